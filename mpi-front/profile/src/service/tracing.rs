//! Sends the trace to rank 0, one piece at a time, so that a slow disk fills nobody's memory.

use std::fs::File;

use muster_engine::Job;

use super::Service;
use crate::control::Control;
use crate::output::Output;
use crate::sites;
use crate::trace::{Encoder, TraceFile};

pub struct Tracing {
    /// While this rank has anything more to send.
    encoder: Option<Encoder>,
    awaits_answer: bool,
    /// On rank 0.
    pub file: Option<TraceFile>,
}

impl Tracing {
    pub fn new(job: &Job, output: &Output, file: Option<File>) -> Self {
        Self {
            encoder: output.trace.as_ref().map(|_| Encoder::new(job.rank, job.size, &job.host)),
            awaits_answer: false,
            file: output.trace.clone().zip(file).map(|(path, file)| TraceFile::new(path, file)),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.encoder.is_none()
    }
}

impl Service {
    /// Sends the log if it `is_due`, is full, or is the last.
    pub(super) fn send_trace(&mut self, is_due: bool) {
        if self.tracing.encoder.is_some() && self.link.lost.contains(&0) {
            self.hear_traced(false);
        }
        let Tracing { encoder: Some(encoder), awaits_answer: false, .. } = &mut self.tracing else {
            return;
        };
        let is_last = self.stage.has_stopped_recording();
        let (events, new_sites) = {
            let state = &mut *self.profiler.state();
            let events = match &mut state.recorder.trace {
                Some(log) if is_due || is_last || log.is_full() => log.take(),
                _ => Vec::new(),
            };
            (events, state.sites.list[encoder.sites()..].to_vec())
        };
        if events.is_empty() && !is_last {
            return;
        }
        self.profiler.advance(|_| {});
        new_sites.into_iter().for_each(|site| encoder.add_site(&sites::describe(site)));
        self.link.send(0, Control::Trace(encoder.encode(&events)));
        self.tracing.awaits_answer = true;
        self.tracing.encoder.take_if(|_| is_last);
    }

    pub(super) fn write_trace(&mut self, from: u32, packets: &[u8]) {
        let wants_more = self.tracing.file.as_mut().is_some_and(|file| file.append(packets));
        self.link.send(from, Control::Traced(wants_more));
    }

    pub(super) fn hear_traced(&mut self, wants_more: bool) {
        self.tracing.awaits_answer = false;
        if !wants_more {
            self.tracing.encoder = None;
            self.profiler.state().recorder.trace = None;
            self.profiler.advance(|_| {});
        }
    }
}
