//! The launcher's events, from `poll`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use libc::{POLLIN, POLLNVAL, POLLOUT};
use mio::{Interest, Token};

thread_local! {
    /// Each descriptor's token, and the events that it may still report. A closed descriptor's entry
    /// gives at most one event too many.
    static WATCHED: RefCell<BTreeMap<RawFd, (Token, i16)>> = RefCell::default();
}

fn events(interest: Interest) -> i16 {
    POLLIN * i16::from(interest.is_readable()) + POLLOUT * i16::from(interest.is_writable())
}

/// Reports a descriptor once it is ready, and not again before [`rearm`]. A thread has one.
pub struct Poller {
    waker: RefCell<Option<UnixStream>>,
}

pub struct Waker(UnixStream);

impl Waker {
    pub fn wake(&self) -> io::Result<()> {
        (&self.0).write(&[0]).map(drop)
    }
}

impl Poller {
    pub fn new() -> io::Result<Self> {
        Ok(Self { waker: RefCell::default() })
    }

    pub fn add(&self, descriptor: BorrowedFd, token: Token, interest: Interest) -> io::Result<()> {
        WATCHED
            .with_borrow_mut(|all| all.insert(descriptor.as_raw_fd(), (token, events(interest))));
        Ok(())
    }

    pub fn waker(&self, token: Token) -> io::Result<Waker> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true).and(writer.set_nonblocking(true))?;
        self.add(reader.as_fd(), token, Interest::READABLE)?;
        self.waker.replace(Some(reader));
        Ok(Waker(writer))
    }

    pub fn wait(&mut self, limit: Option<Duration>) -> io::Result<Vec<Token>> {
        let (mut entries, mut ready) = (Vec::new(), Vec::new());
        WATCHED.with_borrow(|all| {
            let armed = all.iter().filter(|(_, (_, events))| *events != 0);
            entries.extend(armed.map(|(&fd, &(_, events))| libc::pollfd {
                fd,
                events,
                revents: 0,
            }));
        });
        let millis = limit.map_or(-1, |it| it.as_micros().div_ceil(1000).try_into().unwrap_or(-1));
        // SAFETY: there are that many entries. The call only watches, so stale descriptors do no harm.
        if unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, millis) } < 0 {
            return Err(io::Error::last_os_error());
        }
        for &libc::pollfd { fd, revents, .. } in entries.iter().filter(|entry| entry.revents != 0) {
            WATCHED.with_borrow_mut(|all| {
                if let Some((token, armed)) = all.get_mut(&fd) {
                    // An error or the end of the stream counts for both directions.
                    *armed &= if revents & !(POLLIN | POLLOUT) == 0 { !revents } else { 0 };
                    ready.extend((revents != POLLNVAL).then_some(*token));
                }
            });
            if let Some(waker) = self.waker.get_mut().as_mut().filter(|it| it.as_raw_fd() == fd)
                && waker.read(&mut [0; 256]).is_ok_and(|len| len > 0)
            {
                rearm(waker.as_fd(), Interest::READABLE);
            }
        }
        Ok(ready)
    }
}

/// Asks for the next event, after a read, or after a write that found no room.
pub fn rearm(descriptor: BorrowedFd, interest: Interest) {
    WATCHED.with_borrow_mut(|all| {
        all.entry(descriptor.as_raw_fd()).and_modify(|(_, armed)| *armed |= events(interest));
    });
}
