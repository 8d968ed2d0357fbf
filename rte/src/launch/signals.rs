//! The signals that the head and the nodes turn into events.

use std::io;

use mio::{Interest, Registry, Token};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
pub use signal_hook_mio::v1_0::Signals;

use super::os;

/// The signals that end a job.
pub const FATAL: [i32; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];

/// Catches the fatal signals and `others`. Under nohup, SIGHUP stays ignored.
/// No signal stays blocked, here or in the ranks.
pub fn watch(registry: &Registry, token: Token, others: &[i32]) -> io::Result<Signals> {
    let fatal = FATAL.iter().filter(|&&signal| signal != SIGHUP || !os::is_ignored(SIGHUP));
    let mut signals = Signals::new(fatal.chain(others))?;
    registry.register(&mut signals, token, Interest::READABLE)?;
    os::unblock_signals();
    Ok(signals)
}
