//! A non-blocking byte stream with a buffer in each direction.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use crate::os::{self, Poller};
use mio::{Interest, Token};
use muster_session::clock;
use rustix::buffer::spare_capacity;
use rustix::io::Errno;

/// How an attempt to read ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Some bytes came, and more may be there.
    More,
    /// Nothing more will come before the next event.
    Dry,
    Closed,
}

/// Makes a descriptor non-blocking and has its events reported under `token`.
pub fn watch(
    poller: &Poller,
    descriptor: BorrowedFd,
    token: Token,
    interest: Interest,
) -> io::Result<()> {
    rustix::io::ioctl_fionbio(descriptor, true)?;
    poller.add(descriptor, token, interest)
}

/// Waits for events, a signal or a deadline of the [`clock`]. It may return early.
pub fn wait(poller: &mut Poller, deadline: Option<Instant>) -> io::Result<Vec<Token>> {
    match poller.wait(deadline.map(|deadline| clock::nap(deadline).unwrap_or_default())) {
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(Vec::new()),
        result => result,
    }
}

/// Appends what one read gives, making room for at least `room` bytes.
pub fn read_into(descriptor: BorrowedFd, buffer: &mut Vec<u8>, room: usize) -> Flow {
    buffer.reserve(room);
    let flow = match rustix::io::retry_on_intr(|| {
        rustix::io::read(descriptor, spare_capacity(&mut *buffer))
    }) {
        Err(Errno::AGAIN) => Flow::Dry,
        Ok(0) | Err(_) => return Flow::Closed,
        Ok(_) => Flow::More,
    };
    os::rearm(descriptor, Interest::READABLE);
    flow
}

pub struct Pipe {
    input: OwnedFd,
    /// Absent when `input` is a socket that serves both ways.
    output: Option<OwnedFd>,
    pub received: Vec<u8>,
    unsent: VecDeque<u8>,
}

impl Pipe {
    pub fn new(input: OwnedFd, output: Option<OwnedFd>) -> Pipe {
        Pipe { input, output, received: Vec::new(), unsent: VecDeque::new() }
    }

    pub fn watch(&self, poller: &Poller, token: Token) -> io::Result<()> {
        let Some(output) = &self.output else {
            return watch(
                poller,
                self.input.as_fd(),
                token,
                Interest::READABLE | Interest::WRITABLE,
            );
        };
        watch(poller, self.input.as_fd(), token, Interest::READABLE)?;
        watch(poller, output.as_fd(), token, Interest::WRITABLE)
    }

    pub fn read(&mut self) -> Flow {
        read_into(self.input.as_fd(), &mut self.received, 4096)
    }

    pub fn queue(&mut self, bytes: &[u8]) {
        self.unsent.extend(bytes);
    }

    /// Writes what the other end has room for. If it has gone, the bytes are dropped: a read tells.
    pub fn flush(&mut self) {
        let output = self.output.as_ref().unwrap_or(&self.input);
        while !self.unsent.is_empty() {
            match rustix::io::write(output, self.unsent.as_slices().0) {
                Ok(written) => drop(self.unsent.drain(..written)),
                Err(Errno::AGAIN) => return os::rearm(output.as_fd(), Interest::WRITABLE),
                Err(Errno::INTR) => {}
                Err(_) => self.unsent.clear(),
            }
        }
    }

    pub fn is_flushed(&self) -> bool {
        self.unsent.is_empty()
    }
}
