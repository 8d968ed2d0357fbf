//! The socket to the launcher, shared by all threads.
//!
//! What arrives stays in one buffer until the thread that waits for it takes it out. One waiter at
//! a time sleeps on the socket, and wakes the others when it has read something.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

use muster_session::clock;
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};

use super::{Error, Result};

const READ_SIZE: usize = 16 << 10;

/// When to give up; `None` waits for as long as the launcher lives.
pub(super) type Deadline = Option<Instant>;

/// The deadline after `patience`, which does not run while this process is stopped.
pub(super) fn within(patience: Duration) -> Deadline {
    clock::now().checked_add(patience)
}

pub(super) struct Link {
    socket: OwnedFd,
    writing: Mutex<()>,
    inbox: Mutex<Inbox>,
    arrived: Condvar,
}

#[derive(Default)]
struct Inbox {
    bytes: Vec<u8>,
    has_reader: bool,
    lost: Option<Error>,
}

impl Link {
    pub fn new(socket: OwnedFd) -> Self {
        Self { socket, writing: Mutex::new(()), inbox: Mutex::default(), arrived: Condvar::new() }
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    pub fn send(&self, mut bytes: &[u8], deadline: Deadline) -> Result<()> {
        let _writing = lock_by(&self.writing, deadline)?;
        while !bytes.is_empty() {
            match rustix::net::send(&self.socket, bytes, SendFlags::NOSIGNAL | SendFlags::DONTWAIT)
            {
                Ok(sent) => bytes = &bytes[sent..],
                Err(Errno::AGAIN | Errno::INTR) => {
                    wait_for(self.descriptor(), PollFlags::OUT, time_left(deadline)?);
                }
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    /// Waits until `take` finds what it wants among the bytes that have arrived, and removes it.
    pub fn receive<T>(
        &self,
        deadline: Deadline,
        mut take: impl FnMut(&mut Vec<u8>) -> Result<Option<T>>,
    ) -> Result<T> {
        let mut inbox = lock(&self.inbox);
        loop {
            if let Some(found) = inbox.take(&mut take)? {
                return Ok(found);
            }
            inbox = self.await_bytes(inbox, time_left(deadline)?);
        }
    }

    /// Like `receive`, for a thread that has seen the descriptor readable and must not stay.
    pub fn poll<T>(
        &self,
        take: impl FnMut(&mut Vec<u8>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let inbox = lock(&self.inbox);
        // Giving the reader time to empty the socket keeps the caller from spinning on it.
        let readable = || wait_for(self.descriptor(), PollFlags::IN, Some(Duration::ZERO));
        let patience = Duration::from_millis(if inbox.has_reader && readable() { 10 } else { 0 });
        self.await_bytes(inbox, Some(patience)).take(take)
    }

    fn await_bytes<'a>(
        &'a self,
        mut inbox: MutexGuard<'a, Inbox>,
        patience: Option<Duration>,
    ) -> MutexGuard<'a, Inbox> {
        if inbox.has_reader {
            let woken = self.arrived.wait_timeout(inbox, patience.unwrap_or(Duration::MAX));
            return woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        inbox.has_reader = true;
        drop(inbox);
        wait_for(self.descriptor(), PollFlags::IN, patience);
        let mut inbox = lock(&self.inbox);
        inbox.bytes.reserve(READ_SIZE);
        match rustix::net::recv(&self.socket, spare_capacity(&mut inbox.bytes), RecvFlags::DONTWAIT)
        {
            Ok((0, _)) => inbox.lost = Some(Error::other("the launcher closed the connection")),
            Ok(_) | Err(Errno::AGAIN | Errno::INTR) => {}
            Err(errno) => inbox.lost = Some(errno.into()),
        }
        inbox.has_reader = false;
        self.arrived.notify_all();
        inbox
    }
}

impl Inbox {
    fn take<T>(
        &mut self,
        mut take: impl FnMut(&mut Vec<u8>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        match (take(&mut self.bytes)?, &self.lost) {
            (None, Some(lost)) => Err(lost.clone()),
            (found, _) => Ok(found),
        }
    }
}

/// Sleeps until `descriptor` is ready, `patience` has passed or a signal comes. True if it is
/// ready, and has no error.
pub(super) fn wait_for(
    descriptor: BorrowedFd,
    what: PollFlags,
    patience: Option<Duration>,
) -> bool {
    let mut watched = [PollFd::from_borrowed_fd(descriptor, what)];
    let patience = patience.and_then(|patience| patience.try_into().ok());
    let _ = rustix::event::poll(&mut watched, patience.as_ref());
    watched[0].revents() == what
}

/// How long to sleep before asking again.
pub(super) fn time_left(deadline: Deadline) -> Result<Option<Duration>> {
    let late = || Error::other("the launcher did not answer in time");
    deadline.map(|end| clock::nap(end).ok_or_else(late)).transpose()
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn lock_by<T>(mutex: &Mutex<T>, deadline: Deadline) -> Result<MutexGuard<'_, T>> {
    while time_left(deadline)?.is_some() {
        match mutex.try_lock() {
            Ok(guard) => return Ok(guard),
            Err(TryLockError::Poisoned(poisoned)) => return Ok(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
        }
    }
    Ok(lock(mutex))
}
