//! The trace. Calls add events to a log, the profiler's thread encodes them, and rank 0 writes them.

mod file;
mod perfetto;

pub use file::TraceFile;
pub use perfetto::Encoder;

use crate::clock::Nanos;
use crate::recorder::{Lane, Stream};

/// The events in all ranks' logs together, which bounds what can be on its way to rank 0.
const JOB_EVENTS: usize = 1 << 21;

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Enter {
        lane: Lane,
        site: u32,
        time: Nanos,
    },
    Exit {
        lane: Lane,
        time: Nanos,
        bytes: u64,
    },
    /// Follows the entry of the call that sends it, and the exit of the call that receives it.
    Message {
        stream: Stream,
        key: u64,
    },
}

pub struct Log {
    events: Vec<Event>,
    room: usize,
}

impl Log {
    /// For one rank in a job of `size`.
    pub fn new(size: u32) -> Self {
        Self { events: Vec::new(), room: (JOB_EVENTS / size as usize).clamp(1 << 8, 1 << 15) }
    }

    #[inline(never)]
    pub fn add(&mut self, event: Event) {
        self.events.push(event);
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.events.len() >= self.room
    }

    pub fn take(&mut self) -> Vec<Event> {
        let room = self.events.len();
        std::mem::replace(&mut self.events, Vec::with_capacity(room))
    }
}
