//! The launcher's events, from an edge-triggered epoll set.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

pub use mio::Waker;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

/// Reports a descriptor once it is ready, and may not again before [`rearm`].
pub struct Poller(Poll, Events);

impl Poller {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Poll::new()?, Events::with_capacity(256)))
    }

    pub fn add(&self, descriptor: BorrowedFd, token: Token, interest: Interest) -> io::Result<()> {
        self.0.registry().register(&mut SourceFd(&descriptor.as_raw_fd()), token, interest)
    }

    pub fn waker(&self, token: Token) -> io::Result<Waker> {
        Waker::new(self.0.registry(), token)
    }

    pub fn wait(&mut self, limit: Option<Duration>) -> io::Result<Vec<Token>> {
        self.0.poll(&mut self.1, limit)?;
        Ok(self.1.iter().map(|event| event.token()).collect())
    }
}

/// The kernel does this itself.
pub fn rearm(_: BorrowedFd, _: Interest) {}
