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

/// The deadline after `timeout`, which does not run while this process is stopped.
pub(super) fn within(timeout: Duration) -> Deadline {
    clock::now().checked_add(timeout)
}

pub(super) struct ServerLink {
    socket: OwnedFd,
    writing: Mutex<()>,
    received: Mutex<Received>,
    arrived: Condvar,
}

#[derive(Default)]
struct Received {
    bytes: Vec<u8>,
    has_reader: bool,
    lost: Option<Error>,
}

impl ServerLink {
    pub fn new(socket: OwnedFd) -> Self {
        Self {
            socket,
            writing: Mutex::new(()),
            received: Mutex::default(),
            arrived: Condvar::new(),
        }
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    pub fn send(&self, mut bytes: &[u8], deadline: Deadline) -> Result<()> {
        let _writing = lock_by(&self.writing, deadline)?;
        while !bytes.is_empty() {
            match rustix::net::send(&self.socket, bytes, crate::os::NO_SIGNAL | SendFlags::DONTWAIT)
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
        let mut received = lock(&self.received);
        loop {
            if let Some(found) = received.take(&mut take)? {
                return Ok(found);
            }
            received = self.await_bytes(received, time_left(deadline)?);
        }
    }

    /// Like `receive`, for a thread that has seen the descriptor readable and must not stay.
    pub fn poll<T>(
        &self,
        take: impl FnMut(&mut Vec<u8>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let received = lock(&self.received);
        // Giving the reader time to empty the socket keeps the caller from spinning on it.
        let readable = || wait_for(self.descriptor(), PollFlags::IN, Some(Duration::ZERO));
        let timeout = Duration::from_millis(if received.has_reader && readable() { 10 } else { 0 });
        self.await_bytes(received, Some(timeout)).take(take)
    }

    fn await_bytes<'a>(
        &'a self,
        mut received: MutexGuard<'a, Received>,
        timeout: Option<Duration>,
    ) -> MutexGuard<'a, Received> {
        if received.has_reader {
            let woken = self.arrived.wait_timeout(received, timeout.unwrap_or(Duration::MAX));
            return woken.unwrap_or_else(PoisonError::into_inner).0;
        }
        received.has_reader = true;
        drop(received);
        wait_for(self.descriptor(), PollFlags::IN, timeout);
        let mut received = lock(&self.received);
        received.bytes.reserve(READ_SIZE);
        match rustix::net::recv(
            &self.socket,
            spare_capacity(&mut received.bytes),
            RecvFlags::DONTWAIT,
        ) {
            Ok((0, _)) => received.lost = Some(Error::other("the launcher closed the connection")),
            Ok(_) | Err(Errno::AGAIN | Errno::INTR) => {}
            Err(errno) => received.lost = Some(errno.into()),
        }
        received.has_reader = false;
        self.arrived.notify_all();
        received
    }
}

impl Received {
    fn take<T>(
        &mut self,
        mut take: impl FnMut(&mut Vec<u8>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let found = take(&mut self.bytes)?;
        if found.is_some() && self.bytes.is_empty() {
            // One long message must not cost memory for the rest of the run.
            self.bytes.shrink_to(READ_SIZE);
        }
        match (found, &self.lost) {
            (None, Some(lost)) => Err(lost.clone()),
            (found, _) => Ok(found),
        }
    }
}

/// Sleeps until `descriptor` is ready, `timeout` has passed or a signal comes. True if it is
/// ready, and has no error.
pub(super) fn wait_for(descriptor: BorrowedFd, what: PollFlags, timeout: Option<Duration>) -> bool {
    let mut watched = [PollFd::from_borrowed_fd(descriptor, what)];
    let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
    let _ = rustix::event::poll(&mut watched, timeout.as_ref());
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
