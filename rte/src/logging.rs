//! Sends the `log` crate's records to standard error, when `MUSTER_LOG` asks for them.

use std::io::Write;
use std::sync::OnceLock;

use crate::settings::Settings;

struct Logger {
    prefix: String,
}

/// Starts to log as `rank`. A Rust program that has a logger of its own gets the records there.
pub fn start(settings: &Settings, rank: u32) {
    start_as(settings, &format!("rank {rank}"));
}

/// Starts to log as a process that is not a rank.
pub fn start_as(settings: &Settings, name: &str) {
    static LOGGER: OnceLock<Logger> = OnceLock::new();
    // Left off, Muster does not take the place of a logger that the program installs later.
    if settings.log == log::LevelFilter::Off {
        return;
    }
    if log::set_logger(LOGGER.get_or_init(|| Logger { prefix: format!("muster: {name}") })).is_ok()
    {
        log::set_max_level(settings.log);
    }
}

impl log::Log for Logger {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &log::Record) {
        // One write, so that the lines of different ranks do not mix.
        let line = format!("{}: {}\n", self.prefix, record.args());
        let _ = std::io::stderr().write_all(line.as_bytes());
    }

    fn flush(&self) {}
}
