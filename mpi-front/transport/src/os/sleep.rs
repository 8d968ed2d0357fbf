//! Sleeping on descriptors.

use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::time::Duration;
use std::{io, thread};

use smallvec::SmallVec;

/// What a thread sleeps on. It borrows nothing, since a descriptor that closes only ends the sleep.
#[derive(Clone, Default)]
pub struct Descriptors(SmallVec<[libc::pollfd; 6]>);

impl Descriptors {
    /// Adds a descriptor to read from.
    pub fn add(&mut self, descriptor: impl AsFd) {
        self.push(descriptor.as_fd().as_raw_fd(), libc::POLLIN);
    }

    pub(super) fn push(&mut self, fd: RawFd, events: i16) {
        self.0.push(libc::pollfd { fd, events, revents: 0 });
    }

    /// Sleeps until one of these is ready, or one of the `others` has something to read or has
    /// closed. Says whether any of these may be, and which of the others.
    pub fn sleep<const N: usize>(
        mut self,
        others: [Option<RawFd>; N],
        limit: Duration,
    ) -> (bool, [bool; N]) {
        let own = self.0.len();
        others.iter().flatten().for_each(|&fd| self.push(fd, libc::POLLIN));
        if super::poll(&mut self.0, limit).is_err_and(|it| it.kind() != io::ErrorKind::Interrupted)
        {
            // A sandbox or a limit of descriptors forbids the call, so the caller has to look itself.
            thread::sleep(limit.min(Duration::from_millis(2)));
            return (own > 0, others.map(|fd| fd.is_some()));
        }
        let mut ready = self.0.iter().map(|entry| entry.revents != 0);
        let count = ready.by_ref().take(own).filter(|&is_ready| is_ready).count();
        (count > 0, others.map(|fd| fd.is_some() && ready.next() == Some(true)))
    }
}
