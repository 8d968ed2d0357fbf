//! The profiler's thread.

mod alignment;
mod collector;
mod ending;
mod link;
mod tracing;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use alignment::Alignment;
use collector::Collector;
use ending::Stage;
use itertools::Itertools;
use link::Link;
use muster_engine::{self as engine, Job};
use muster_session::clock::now;
use tracing::Tracing;

use crate::clock::{Nanos, local_time, time_without_core};
use crate::control::{Control, Pong};
use crate::output::Output;
use crate::record::Run;
use crate::state::Profiler;

/// Questions wait this long, so that many share one wake-up of the rank that answers.
const TICK: Duration = Duration::from_millis(100);
const SHORTEST_TICK: Duration = Duration::from_millis(5);
/// How often the clock of another node than rank 0's is aligned, and with how many round trips.
const ALIGNMENT_INTERVAL: Duration = Duration::from_secs(1);
const ROUND_TRIPS: u32 = 8;
const START_WAIT: Duration = Duration::from_secs(60);
const FAN_OUT: u32 = 8;

struct Service {
    profiler: &'static Profiler,
    job: &'static Job,
    output: Output,
    link: Link,
    /// In a tree of the nodes' first ranks, to each of which the rest of its node belongs.
    parent: Option<u32>,
    children: Vec<u32>,
    alignment: Alignment,
    round_trips_left: u32,
    next_alignment: Instant,
    /// Pings that have come before this rank knew the job's time.
    early_pings: Vec<(u32, i64)>,
    tick: Duration,
    next_tick: Instant,
    tracing: Tracing,
    run: Run,
    stage: Stage,
    failure: Option<String>,
    collector: Collector,
}

/// Starts the thread, and waits until it knows the job's time.
pub fn start(profiler: &'static Profiler, output: Output) -> Result<(), String> {
    let job = engine::job();
    let file = if job.rank == 0 { output.create()? } else { None };
    let failure = |cause: &dyn std::fmt::Display| format!("cannot start the profiler: {cause}");
    let link = Link::open().map_err(|cause| failure(&cause))?;
    let leaders: Vec<u32> = (0..job.size).unique_by(|&rank| job.node_of[rank as usize]).collect();
    let parent = |rank: u32| match job.node_of[rank as usize] {
        node if leaders[node as usize] != rank => Some(leaders[node as usize]),
        node => Some(leaders[(node.checked_sub(1)? / FAN_OUT) as usize]),
    };
    let mut service = Service {
        profiler,
        job,
        link,
        parent: parent(job.rank),
        children: (0..job.size).filter(|&rank| parent(rank) == Some(job.rank)).collect(),
        alignment: Alignment::starting_at(local_time()),
        round_trips_left: 0,
        next_alignment: now(),
        early_pings: Vec::new(),
        tick: SHORTEST_TICK,
        next_tick: now(),
        tracing: Tracing::new(job, &output, file),
        output,
        run: placement(job),
        stage: Stage::Aligning,
        failure: None,
        collector: Collector::default(),
    };
    let body = move || {
        _ = catch_unwind(AssertUnwindSafe(|| service.serve()));
        profiler.state().is_on = false;
        profiler.advance(|progress| progress.is_done = true);
        // Closing a socket could discard what its peer has yet to read.
        std::mem::forget(service);
    };
    engine::tool::spawn_thread(body).map_err(|cause| failure(&cause))?;
    profiler.wait(START_WAIT, |progress| progress.has_started);
    let has_started = profiler.progress().has_started;
    has_started.then_some(()).ok_or_else(|| failure(&"another rank cannot be reached over TCP"))
}

fn placement(job: &Job) -> Run {
    Run {
        host: job.host.clone(),
        cpus: crate::report::words::ranges(
            muster_rte::cpus::allowed().into_iter().map(|it| it as u32),
        )
        .join(","),
        transport: engine::transports().into(),
        ..Run::default()
    }
}

impl Service {
    fn serve(&mut self) {
        match self.parent {
            Some(_) => self.align(),
            None => self.begin_recording(),
        }
        while !self.is_done() {
            let limit = self.next_tick.saturating_duration_since(now());
            self.link.progress(&self.profiler.wake_up, limit);
            while let Some((from, control)) = self.link.receive() {
                self.handle(from, control);
            }
            let is_tick = now() >= self.next_tick;
            if is_tick {
                self.tick();
            }
            self.send_trace(is_tick);
            self.advance_ending();
        }
    }

    fn handle(&mut self, from: u32, control: Control) {
        match control {
            Control::Ping(asked) if self.stage == Stage::Aligning => {
                self.early_pings.push((from, asked))
            }
            Control::Ping(asked) => {
                let Alignment { offset, error, .. } = self.alignment;
                self.link
                    .send(from, Control::Pong(Pong { asked, time: local_time(), offset, error }));
            }
            Control::Pong(pong) => self.hear_time(from, pong),
            Control::Trace(packets) => self.write_trace(from, &packets),
            Control::Traced(wants_more) => self.hear_traced(wants_more),
            Control::Failure(cause) => self.fail(cause),
            Control::Probe => {}
            Control::Tails(tails) => self.collector.add_tails(from, tails),
            Control::Record(record) => self.collector.add_record(from, record),
            Control::Done => self.stage = Stage::Done(now()),
            control => {
                if matches!(control, Control::MergedTails(_)) {
                    self.stage = Stage::Settling(from, now());
                }
                self.profiler.state().recorder.receive(from, control);
                self.send_outbox();
            }
        }
    }

    fn send_outbox(&mut self) {
        let outbox = self.profiler.state().recorder.take_outbox();
        outbox.into_iter().for_each(|(to, control)| self.link.send(to, control));
    }

    fn tick(&mut self) {
        let reach = {
            let state = &mut *self.profiler.state();
            if state.is_on {
                state.clock.calibrate(self.alignment.offset);
            }
            state.recorder.flush();
            state.is_on.then(|| state.recorder.reach(state.clock.now())).flatten()
        };
        self.send_outbox();
        // Other ranks' histories likely reach as far as this one's, and questions must come in time.
        let longest = reach.map_or(TICK, |reach: Nanos| Duration::from_nanos(reach / 4));
        self.tick = (self.tick * 2).min(longest).clamp(SHORTEST_TICK, TICK);
        self.next_tick = now() + self.tick;
        let is_elsewhere = self.job.node_of[self.job.rank as usize] != 0;
        if is_elsewhere && self.round_trips_left == 0 && now() >= self.next_alignment {
            self.align();
        }
    }

    fn is_on_this_node(&self, rank: u32) -> bool {
        self.job.node_of[rank as usize] == self.job.node_of[self.job.rank as usize]
    }

    fn align(&mut self) {
        let Some(parent) = self.parent else { return };
        self.round_trips_left = if self.is_on_this_node(parent) { 1 } else { ROUND_TRIPS };
        self.link.send(parent, Control::Ping(local_time()));
    }

    fn hear_time(&mut self, parent: u32, pong: Pong) {
        self.alignment.hear(pong, local_time(), self.is_on_this_node(parent));
        self.round_trips_left -= 1;
        if self.round_trips_left > 0 {
            return self.link.send(parent, Control::Ping(local_time()));
        }
        self.next_alignment = now() + ALIGNMENT_INTERVAL;
        self.run.clock_error = self.run.clock_error.max(self.alignment.error);
        if self.stage == Stage::Aligning {
            self.begin_recording();
        }
    }

    fn begin_recording(&mut self) {
        {
            let state = &mut *self.profiler.state();
            state.clock.calibrate(self.alignment.offset);
            crate::calls::open_world(&mut state.recorder);
            (self.run.start, state.is_on) = (state.clock.now(), true);
        }
        (self.stage, self.run.without_core) = (Stage::Recording, time_without_core());
        for (rank, asked) in std::mem::take(&mut self.early_pings) {
            self.handle(rank, Control::Ping(asked));
        }
        self.profiler.advance(|progress| progress.has_started = true);
    }
}
