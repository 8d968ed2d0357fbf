//! Says what this rank waits for.

use itertools::Itertools;
use muster_matching::{Envelope, Pattern};

use super::Waiter;
use super::report::RankState;
use crate::progress::Engine;
use crate::protocol::{Interest, Slot, Work};
use crate::{Context, Plane, process};

/// Operations, and messages that nearly fit them, that one rank's line lists.
const MOST_LISTED: usize = 3;
const MOST_THREADS: usize = 8;

/// An operation that waits for a peer.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Wait {
    is_send: bool,
    /// With this process's own number for the communicator.
    pattern: Pattern,
}

impl Wait {
    pub(super) fn message(pattern: Pattern) -> Self {
        Self { is_send: false, pattern }
    }

    pub(super) fn of(slot: &Slot) -> Option<Self> {
        match &slot.work {
            Work::Posted(receive) => Some(Self { is_send: false, pattern: receive.pattern }),
            Work::Sending(outflow) => {
                let rank = Context::record(outflow.own_context)
                    .targets
                    .and_then(|g| g.rank_of(outflow.address.to));
                let pattern =
                    Pattern::new(outflow.own_context, rank, Some(outflow.address.envelope.tag));
                Some(Self { is_send: true, pattern })
            }
            _ => None,
        }
    }

    fn plane(&self) -> Plane {
        Plane::of(self.pattern.context())
    }

    fn describe(&self) -> String {
        let (who, comm) =
            (who(self.pattern.context(), self.pattern.source()), comm(self.pattern.context()));
        let tag = self.pattern.tag().map_or("any tag".into(), |tag| format!("tag {tag}"));
        match (self.plane(), self.is_send) {
            (Plane::User, false) => format!("a message from {who} with {tag} on {comm}"),
            (Plane::User, true) => format!("{who} to receive its message with {tag} on {comm}"),
            (Plane::Collective | Plane::Subgroup, _) => {
                format!("{who} to join the same collective on {comm}")
            }
            (Plane::Partitioned, _) => format!("{who} to call MPI_Psend_init with {tag} on {comm}"),
            (Plane::Service, _) => who,
        }
    }

    /// Whether the message differs from what this receive wants in just one way.
    fn nearly_accepts(&self, envelope: Envelope) -> bool {
        let pattern = self.pattern;
        let differences = [
            pattern.context() != envelope.context,
            pattern.source().is_some_and(|source| source != envelope.source),
            pattern.tag().is_some_and(|tag| tag != envelope.tag),
        ];
        // Other members' messages for the same collective are no mistake.
        let is_expected =
            matches!(self.plane(), Plane::Collective | Plane::Subgroup) && differences[1];
        let is_comparable =
            !self.is_send && !is_expected && self.plane() == Plane::of(envelope.context);
        is_comparable && differences.into_iter().filter(|&differs| differs).count() == 1
    }
}

fn job_rank(context: u32, rank: u32) -> Option<u32> {
    let peer = Context::record(context).targets.filter(|group| rank < group.size())?.peer(rank);
    process::node_of(peer).map(|_| peer.0)
}

fn who(context: u32, rank: Option<u32>) -> String {
    match rank.map(|rank| (rank, job_rank(context, rank))) {
        None => "any rank".into(),
        Some((rank, Some(in_job))) if in_job != rank => {
            format!("its rank {rank} (rank {in_job} of the job)")
        }
        Some((rank, _)) => format!("rank {rank}"),
    }
}

fn comm(context: u32) -> String {
    let record = Context::record(context);
    match record.targets {
        _ if !record.name.is_empty() => record.name,
        Some(group) => format!("an unnamed communicator of {} ranks", group.size()),
        None => "a freed communicator".into(),
    }
}

/// Such as "MPI_Recv for a message from rank 1 ...".
fn clause(calls: &str, waits: &[Wait]) -> String {
    let listed = waits.iter().take(MOST_LISTED).map(Wait::describe).join(", and for ");
    match waits.len() {
        0 => calls.into(),
        1..=MOST_LISTED => format!("{calls} for {listed}"),
        _ => format!("{calls} for {listed}, and more"),
    }
}

/// The state of a rank, with the call of each thread that waits.
pub(super) fn describe(engine: &Engine, waiters: &[Waiter]) -> RankState {
    let requests = &engine.protocol.requests;
    // An active-message handler always has a wildcard receive posted, which explains nothing.
    let is_relevant =
        |wait: &Wait| wait.plane() != Plane::Service || wait.pattern.source().is_some();
    let (mut clauses, mut waits, mut other_calls) = (Vec::new(), Vec::new(), Vec::new());
    for waiter in waiters {
        match waiter.wait.filter(is_relevant) {
            Some(wait) => {
                clauses.push(clause(&waiter.spell_call(), &[wait]));
                waits.push(wait);
            }
            None => other_calls.push(waiter.spell_call()),
        }
    }
    if !other_calls.is_empty() {
        let pending = |interest| {
            let slots = requests.iter().filter(|slot| slot.interest == interest);
            let unclaimed = slots.filter_map(Wait::of).filter(|wait| !waits.contains(wait));
            unclaimed.filter(is_relevant).take(MOST_LISTED + 1).collect_vec()
        };
        let mut rest = pending(Interest::Awaited);
        let on_slots =
            engine.slot_waits.iter().map(|it| Wait { is_send: false, pattern: it.pattern });
        rest.extend(on_slots.filter(|wait| !waits.contains(wait)));
        if rest.is_empty() || other_calls.len() > 1 {
            rest.extend(pending(Interest::Held));
        }
        clauses.push(clause(&other_calls.iter().sorted().dedup().join(" and "), &rest));
        waits.extend(rest.into_iter().take(MOST_LISTED));
    }

    let clauses = clauses.into_iter().sorted().dedup().collect_vec();
    let mut text = clauses.iter().take(MOST_THREADS).join("; another thread in ");
    if clauses.len() > MOST_THREADS {
        text += "; and more threads";
    }
    let envelopes = engine.protocol.unexpected.iter().map(|&(envelope, _)| envelope);
    let near = envelopes.filter(|&envelope| waits.iter().any(|wait| wait.nearly_accepts(envelope)));
    for Envelope { context, source, tag } in near.dedup().take(MOST_LISTED) {
        let (who, comm) = (who(context, Some(source)), comm(context));
        text += &match Plane::of(context) {
            Plane::User | Plane::Partitioned => {
                format!("; it holds an unmatched message from {who} with tag {tag} on {comm}")
            }
            Plane::Collective | Plane::Subgroup => {
                format!("; {who} has begun another collective on {comm}")
            }
            Plane::Service => continue,
        };
    }
    for wait in engine.slot_waits.iter().filter(|wait| wait.awaited.is_mismatched()) {
        let context = wait.pattern.context();
        let (who, comm) = (who(context, wait.pattern.source()), comm(context));
        text += &format!("; {who} has begun another collective on {comm}");
    }
    let awaited =
        waits.iter().filter_map(|wait| job_rank(wait.pattern.context(), wait.pattern.source()?));
    RankState::new(process::me().0, awaited.collect(), text)
}
