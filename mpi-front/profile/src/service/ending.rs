//! How a rank gives its part of the report.
//!
//! It stops recording after the job's last barrier, or when it hears of a failure. It sends its tails
//! to the collector, which is the first rank that has not been lost, and gets them back merged. Once
//! its questions are answered it sends its record, and it answers others' until the collector is done.

use std::time::{Duration, Instant};

use muster_session::clock::now;

use super::Service;
use crate::clock::time_without_core;
use crate::control::Control;
use crate::recorder::Exit;
use crate::sites;

/// How long the last questions may go unanswered.
const ANSWER_WAIT: Duration = Duration::from_secs(2);
/// How long the last messages may take to leave.
const FLUSH_WAIT: Duration = Duration::from_secs(2);

/// A rank in it is the collector.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Aligning,
    Recording,
    AwaitingTails(u32),
    Settling(u32, Instant),
    Reported(u32),
    Done(Instant),
}

impl Stage {
    pub fn has_stopped_recording(self) -> bool {
        !matches!(self, Self::Aligning | Self::Recording)
    }
}

impl Service {
    /// Passes on the first failure that this rank hears of.
    pub(super) fn fail(&mut self, cause: String) {
        if self.failure.is_none() {
            let collector = self.first_live_rank();
            for &rank in self.children.iter().chain(&self.parent).chain([&collector]) {
                self.link.send(rank, Control::Failure(cause.clone()));
            }
            self.failure = Some(cause);
        }
    }

    fn first_live_rank(&self) -> u32 {
        (0..self.job.rank).find(|rank| !self.link.lost.contains(rank)).unwrap_or(self.job.rank)
    }

    pub(super) fn advance_ending(&mut self) {
        let (must_end, failure) = {
            let mut progress = self.profiler.progress();
            (progress.must_end, progress.failure.take())
        };
        failure.into_iter().for_each(|cause| self.fail(cause));
        let is_lost = |rank| self.link.lost.contains(&rank);
        match self.stage {
            Stage::Aligning if self.parent.is_some_and(is_lost) => self.stage = Stage::Done(now()),
            Stage::Recording if must_end || self.failure.is_some() => {
                self.stop_recording(must_end);
                self.send_tails();
            }
            Stage::Reported(collector) if is_lost(collector) && self.failure.is_none() => {
                self.stage = Stage::Done(now());
            }
            Stage::AwaitingTails(collector)
            | Stage::Settling(collector, _)
            | Stage::Reported(collector)
                if is_lost(collector) =>
            {
                self.send_tails();
            }
            Stage::Settling(collector, since) if self.tracing.is_complete() => {
                // Those for a lost rank will never be.
                let is_hopeless = now() >= since + ANSWER_WAIT;
                if is_hopeless || self.profiler.state().recorder.is_settled() {
                    self.send_record(collector);
                }
            }
            _ => {}
        }
        if self.stage.has_stopped_recording() && self.first_live_rank() == self.job.rank {
            self.collect();
        }
    }

    fn stop_recording(&mut self, is_own_ending: bool) {
        let exit = if is_own_ending && self.failure.is_none() { Exit::Returned } else { Exit::Cut };
        {
            let state = &mut *self.profiler.state();
            (self.run.end, state.is_on) = (state.clock.now(), false);
            state.recorder.end_calls(self.run.end, exit);
            state.recorder.flush();
        }
        self.run.without_core = time_without_core().saturating_sub(self.run.without_core);
        self.send_outbox();
    }

    fn send_tails(&mut self) {
        let (collector, tails) =
            (self.first_live_rank(), self.profiler.state().recorder.collectives.tails());
        if let Some(cause) = &self.failure {
            self.link.send(collector, Control::Failure(cause.clone()));
        }
        self.link.send(collector, Control::Tails(tails));
        self.stage = Stage::AwaitingTails(collector);
    }

    fn send_record(&mut self, collector: u32) {
        let record = self.output.has_profile().then(|| {
            let sites = self.profiler.state().sites.list.clone();
            let sites = sites.into_iter().map(sites::describe).collect();
            Box::new(self.profiler.state().recorder.finish(self.run.clone(), sites))
        });
        self.link.send(collector, Control::Record(record));
        self.stage = Stage::Reported(collector);
    }

    pub(super) fn is_done(&self) -> bool {
        matches!(self.stage, Stage::Done(since) if self.link.is_flushed() || now() >= since + FLUSH_WAIT)
    }
}
