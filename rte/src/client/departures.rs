//! What a fault-tolerant launcher has told this rank of the others.

use std::sync::{Mutex, OnceLock};

use muster_pmix_wire::pmix::Info;

use super::link::lock;
use super::pmix::Pmix;
use super::{Client, Departure, Protocol};
use crate::extension::{DEPARTURES_KEY, job_number};

#[derive(Default)]
pub(super) struct Departures {
    all: Mutex<Vec<Departure>>,
    listener: OnceLock<fn()>,
    latest_spawn: Mutex<Option<u64>>,
}

impl Departures {
    pub fn add(&self, infos: &[Info]) {
        let bytes = Info::find(infos, DEPARTURES_KEY).and_then(|value| value.as_bytes());
        let new = bytes.and_then(|bytes| borsh::from_slice::<Vec<Departure>>(bytes).ok());
        lock(&self.all).extend(new.into_iter().flatten());
        self.listener.get().inspect(|listener| listener());
    }

    pub fn note_spawn(&self, namespace: &str) {
        *lock(&self.latest_spawn) = job_number(namespace);
    }

    /// Whether a rank of the job that was spawned last has died.
    pub fn has_spawned_rank_died(&self) -> bool {
        let spawned = *lock(&self.latest_spawn);
        self.has_died(|job, _| Some(job) == spawned)
    }

    fn has_died(&self, is_wanted: impl Fn(u64, u32) -> bool) -> bool {
        let is_it =
            |it: &Departure| matches!(*it, Departure::Died { job, rank } if is_wanted(job, rank));
        lock(&self.all).iter().any(is_it)
    }
}

impl Client {
    pub(super) fn fault_tolerant_launcher(&self) -> Option<&Pmix> {
        match &self.protocol {
            Protocol::Pmix(pmix) if pmix.is_fault_tolerant => Some(pmix),
            _ => None,
        }
    }

    /// The number by which [`Departure`]s name this job. There is one only if the launcher lets the job
    /// go on when ranks die. It does so for a rank once that has [said](Self::set_idle) that it is busy.
    pub fn job_number(&self) -> Option<u64> {
        self.fault_tolerant_launcher().and_then(|_| job_number(&self.job.namespace))
    }

    /// The departures that have arrived, less the first `known`. Any call may bring more, and
    /// [`poll_event`](Self::poll_event) does nothing else.
    pub fn departures(&self, known: usize) -> Vec<Departure> {
        let rest = |pmix: &Pmix| lock(&pmix.departures.all).get(known..).map(Vec::from);
        self.fault_tolerant_launcher().and_then(rest).unwrap_or_default()
    }

    /// Whether news has arrived of the death of a process whose job and rank satisfy `is_wanted`.
    pub fn has_died(&self, is_wanted: impl Fn(u64, u32) -> bool) -> bool {
        self.fault_tolerant_launcher().is_some_and(|it| it.departures.has_died(is_wanted))
    }

    /// Has `listener` called when departures arrive, on whichever thread reads them. It must not use
    /// this client. Only the first listener counts.
    pub fn on_departure(&self, listener: fn()) {
        self.fault_tolerant_launcher().inspect(|it| _ = it.departures.listener.set(listener));
    }
}
