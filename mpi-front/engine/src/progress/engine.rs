//! The process's one engine, and one round of its progress.

use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use muster_matching::Pattern;
use muster_transport::Peer;

use super::home_cpu::HomeCpu;
use super::lock::{Guard, Lock};
use super::observer::Observer;
use super::sleep::Sleepers;
use super::slot_waits::SlotWaits;
use super::transports::Transports;
use crate::protocol::{Counters, DONE, Id, Protocol, Unposted, Work};
use crate::{Buffer, Status, process};

/// Polling the network is a system call, which would slow messages within the node if each round
/// made one.
const ROUNDS_PER_NETWORK_POLL: u32 = 16;

/// How long a receive stays unposted, without a network and with one that goes unpolled meanwhile.
const UNPOSTED_ROUNDS: [u32; 2] = [512, 64];

/// The most rounds in one call that does not wait, however much keeps arriving.
const MOST_ROUNDS: u32 = 64;

/// A sender that is in MPI, and has a core, sends a fragment within this time.
const STALL_TIME: Duration = Duration::from_micros(5);
/// Where ranks share cores, the sender is likely to be waiting for its turn.
const OVERSUBSCRIBED_STALL_TIME: Duration = Duration::from_micros(300);

pub(crate) static LOCK: Lock<Option<Engine>> = Lock::new(None);

pub(crate) struct Engine {
    pub(crate) protocol: Protocol,
    pub(crate) transports: Transports,
    pub(crate) sleepers: Sleepers,
    pub(crate) slot_waits: SlotWaits,
    /// Absent while it is being called.
    pub(super) observer: Option<Box<dyn Observer>>,
    pub(super) home_cpu: HomeCpu,
    /// Until then, waits do not yield.
    pub(super) yields_from: Instant,
    /// Since when the count of packets has had this value, while a stream was expected.
    stalled_since: (Instant, u64),
    /// How many alerts this process has sent.
    pub(super) alerts: u64,
    /// Rounds since the network was last polled.
    rounds: u32,
    /// Sends that the network has taken but holds back, in the hope of writing several at once.
    unwritten: Vec<Id>,
}

impl Engine {
    pub(crate) fn new(
        protocol: Protocol,
        transports: Transports,
        observer: Box<dyn Observer>,
        home_cpu: HomeCpu,
    ) -> Self {
        let (sleepers, unwritten) = Default::default();
        Self {
            protocol,
            transports,
            sleepers,
            slot_waits: SlotWaits::default(),
            observer: Some(observer),
            home_cpu,
            yields_from: Instant::now(),
            stalled_since: (Instant::now(), 0),
            alerts: 0,
            rounds: 0,
            unwritten,
        }
    }

    /// One round of progress. True if anything moved.
    #[inline(always)]
    pub(crate) fn poll(&mut self) -> bool {
        let mut moved = self.transports.endpoint.poll(&mut self.protocol);
        moved |= self.protocol.flush(&mut self.transports);
        moved |= self.slot_waits.poll(&mut self.protocol.requests);
        if self.transports.network.is_some() {
            moved |= self.poll_network_if_due();
        }
        moved
    }

    /// Whether a few rounds of [`receive_unposted`](Self::receive_unposted) would hold up nothing else.
    /// `source` gives the sender, unless it may be any.
    #[inline(always)]
    pub(crate) fn may_receive_unposted(&self, source: impl FnOnce() -> Option<Peer>) -> bool {
        let Self { protocol, transports, .. } = self;
        protocol.has_nothing_to_match()
            && !transports.oversubscribed
            && !protocol.needs_flush()
            && protocol.requests.ready_tasks() == 0
            && self.slot_waits.is_empty()
            && (transports.network.is_none()
                || self.rounds < ROUNDS_PER_NETWORK_POLL
                    && !transports.has_unsent()
                    && source().is_some_and(|peer| transports.is_neighbour(peer)))
    }

    /// Looks only at shared memory, and only for a while. If the message is not the first thing to come,
    /// this gives the request of a posted receive.
    #[inline(always)]
    pub(super) fn receive_unposted(
        &mut self,
        pattern: Pattern,
        buffer: &Buffer,
        label: u32,
    ) -> Result<Status, Id> {
        let mut receive = Unposted::new(&mut self.protocol, pattern, buffer, label);
        let (most, mut rounds) =
            (UNPOSTED_ROUNDS[usize::from(self.transports.network.is_some())], 1);
        while !self.transports.endpoint.poll(&mut receive) && rounds < most && !LOCK.is_wanted() {
            rounds += 1;
        }
        self.rounds = self.rounds.saturating_add(rounds);
        let outcome = receive.finish();
        self.protocol.flush(&mut self.transports);
        outcome
    }

    /// A round that is sure to include the network.
    pub(crate) fn poll_everything(&mut self) -> bool {
        self.rounds = ROUNDS_PER_NETWORK_POLL;
        let moved = self.poll();
        self.exit_if_failed();
        moved
    }

    /// Rounds until one finds nothing, of which the first includes the network. True if anything moved.
    #[inline(never)]
    pub(super) fn poll_while_busy(&mut self) -> bool {
        self.rounds = ROUNDS_PER_NETWORK_POLL;
        let mut rounds = 0;
        while rounds < MOST_ROUNDS && self.poll() {
            rounds += 1;
        }
        self.exit_if_failed();
        rounds > 0
    }

    /// For a round in which nothing has moved: reads part of a message whose sender seems to be away.
    /// True if it has.
    #[inline(always)]
    pub(super) fn read_if_stalled(&mut self) -> bool {
        self.protocol.has_readable() && self.read_after_stall_time()
    }

    #[inline(never)]
    fn read_after_stall_time(&mut self) -> bool {
        let (now, packets) = (Instant::now(), self.protocol.packets());
        if self.stalled_since.1 != packets {
            self.stalled_since = (now, packets);
        }
        let limit =
            if self.transports.oversubscribed { OVERSUBSCRIBED_STALL_TIME } else { STALL_TIME };
        let is_stalled = now - self.stalled_since.0 >= limit;
        if is_stalled {
            self.protocol.read_stalled(&mut self.transports);
        }
        is_stalled
    }

    #[inline(never)]
    fn poll_network_if_due(&mut self) -> bool {
        self.rounds = self.rounds.saturating_add(1);
        let is_due = self.rounds > ROUNDS_PER_NETWORK_POLL
            || !self.transports.has_neighbours
            || self.transports.oversubscribed;
        if !is_due && self.unwritten.is_empty() && !self.transports.has_unsent() {
            return false;
        }
        self.rounds = 0;
        let mut moved = self.poll_network() || !self.unwritten.is_empty();
        for id in self.unwritten.drain(..) {
            self.protocol.requests.complete(id, Status::EMPTY);
        }
        if self.protocol.flush(&mut self.transports) {
            moved = true;
            if self.transports.has_unsent() {
                self.poll_network();
                // What has arrived may have left a packet that a peer waits for.
                self.protocol.flush(&mut self.transports);
            }
        }
        moved
    }

    fn poll_network(&mut self) -> bool {
        let Some(network) = &mut self.transports.network else { return false };
        let polled = network.poll(&mut self.protocol);
        if let Some(memory) = network.remote_memory(None) {
            while let Some(token) = memory.take_completion() {
                self.protocol.transferred(token);
            }
        }
        // A peer's last packet may have said why its link has broken.
        self.exit_if_failed();
        polled.unwrap_or_else(|error| {
            process::lose_link(&error);
            self.exit_if_aborted();
            true
        })
    }

    /// The request for a send that a transport has taken. If the network holds the packet back,
    /// the request lasts until the next poll, so that waiting for it writes the packet out.
    #[inline(always)]
    pub(crate) fn once_written(&mut self) -> Id {
        if self.transports.has_unsent() { self.hold_until_polled() } else { DONE }
    }

    #[inline(never)]
    fn hold_until_polled(&mut self) -> Id {
        let id = self.protocol.requests.insert(Work::Manual, 0);
        self.unwritten.push(id);
        id
    }
}

/// The engine, locked.
pub(crate) struct Locked(Guard<'static, Option<Engine>>);

/// Locks the engine. The caller must not hold it already.
#[inline(always)]
pub(crate) fn engine() -> Locked {
    Locked(LOCK.lock())
}

/// Calls `act` on the [`engine`]. Unlike the drop of a [`Locked`], this is always inlined.
#[inline(always)]
pub(crate) fn with_engine<T>(act: impl FnOnce(&mut Engine) -> T) -> T {
    let mut guard = LOCK.lock();
    let engine = guard.as_mut().expect("MPI has not been started");
    let output = act(engine);
    engine.prepare_to_unlock();
    output
}

impl Engine {
    /// Whatever this thread did may be what a sleeping one waits for.
    #[inline(always)]
    fn prepare_to_unlock(&mut self) {
        if self.sleepers.may_need_waking() {
            self.wake_sleepers();
        }
    }
}

impl Deref for Locked {
    type Target = Engine;

    #[inline(always)]
    fn deref(&self) -> &Engine {
        self.0.as_ref().expect("MPI has not been started")
    }
}

impl DerefMut for Locked {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Engine {
        self.0.as_mut().expect("MPI has not been started")
    }
}

impl Drop for Locked {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(engine) = &mut *self.0 {
            engine.prepare_to_unlock();
        }
    }
}

/// What this process has done and holds. All are zero before it starts.
pub fn counters() -> Counters {
    LOCK.lock().as_ref().map(|engine| engine.protocol.counters()).unwrap_or_default()
}
