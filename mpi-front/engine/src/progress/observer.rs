//! How a higher layer, the deadlock detector, follows the threads that sleep in MPI.

use std::time::Duration;

use muster_matching::Pattern;
use muster_transport::Peer;

use super::Engine;
use crate::protocol::Id;

/// Its methods run under the engine's lock, and never on the path of a wait that only spins.
pub(crate) trait Observer: Send {
    /// This thread is about to sleep. If its wait could be part of a deadlock, `quiet` is for how long
    /// nothing has happened on this rank.
    fn before_sleep(
        &mut self,
        engine: &mut Engine,
        subject: Subject,
        state: WaitState,
        quiet: Option<Duration>,
    );

    /// This thread has woken, and will look at its condition. Gives the observer's current epoch.
    fn after_sleep(&mut self) -> u64;

    /// One line on what this rank is doing. It `is_away` if it has not made progress of late.
    fn describe(&self, engine: &Engine, is_away: bool) -> String;
}

/// The one thing that a thread waits for.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    Request(Id),
    /// A probed message, or a slot in shared memory.
    Message(Pattern),
    /// An answer from this peer, which need not be in MPI.
    Target(Peer),
    /// Some of the pending requests, or something else.
    Unknown,
}

/// What can wake a sleeping thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WaitState {
    /// Only the engine can wake it, and it had seen this many events.
    Blocked(u64),
    /// It polls memory that other ranks write, and has looked since this [epoch](Observer::after_sleep).
    Polling(u64),
    /// Something outside the job may end its wait.
    Free,
}

impl Engine {
    /// Calls the observer, which is out of the engine meanwhile.
    pub(super) fn observe<T>(&mut self, call: impl FnOnce(&mut dyn Observer, &mut Self) -> T) -> T {
        let mut observer = self.observer.take().expect("an observer does not wait");
        let output = call(&mut *observer, self);
        self.observer = Some(observer);
        output
    }
}
