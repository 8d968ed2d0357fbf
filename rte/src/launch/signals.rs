//! The signals that the head and the nodes turn into events.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use crate::os::{self, Poller};
use mio::{Interest, Token};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::backend::SignalDelivery;
use signal_hook::iterator::exfiltrator::SignalOnly;

/// The signals that end a job.
pub const FATAL: [i32; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];

pub struct Signals(SignalDelivery<UnixStream, SignalOnly>);

impl Signals {
    /// Those that have come since the last call.
    pub fn pending(&mut self) -> Vec<i32> {
        os::rearm(self.0.get_read().as_fd(), Interest::READABLE);
        self.0.pending().collect()
    }
}

/// Catches the fatal signals and `others`. Under nohup, SIGHUP stays ignored.
/// No signal stays blocked, here or in the ranks.
pub fn watch(poller: &Poller, token: Token, others: &[i32]) -> io::Result<Signals> {
    let fatal = FATAL.iter().filter(|&&signal| signal != SIGHUP || !os::is_ignored(SIGHUP));
    let (reader, writer) = UnixStream::pair()?;
    writer.set_nonblocking(true)?;
    super::pipe::watch(poller, reader.as_fd(), token, Interest::READABLE)?;
    let signals =
        Signals(SignalDelivery::with_pipe(reader, writer, SignalOnly, fatal.chain(others))?);
    os::unblock_signals();
    Ok(signals)
}
