//! The stacks of all of the application's threads, for a job that is about to be ended.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::signals;
use super::symbols::Objects;
use super::trace::Trace;
use crate::os;

/// A thread that is stuck in the kernel takes no signal.
const TIMEOUT: Duration = Duration::from_secs(2);
const MOST_STACKS: usize = 4;

struct Thread {
    id: usize,
    trace: Trace,
    is_recorded: AtomicBool,
}

static THREADS: OnceLock<Vec<Thread>> = OnceLock::new();

/// It does not return, because the signal would have ended a sleep of the program's early.
extern "C" fn on_signal(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    let id = os::this_thread();
    if let Some(thread) = THREADS.get().into_iter().flatten().find(|thread| thread.id == id) {
        thread.trace.record();
        thread.is_recorded.store(true, Ordering::Release);
        signals::sleep_for_ever();
    }
}

/// Stops the threads for good, and describes each distinct stack.
pub(super) fn describe() -> String {
    let Some(signal) = os::spare_signals().find(|&signal| signals::is_default(signal)) else {
        return "<no stack: the program uses every spare signal>".into();
    };
    // A stopped thread may hold the loader's lock.
    let objects = Objects::loaded();
    let thread = |id| Thread { id, trace: Trace::new(), is_recorded: AtomicBool::new(false) };
    let threads =
        THREADS.get_or_init(|| os::threads_open_to(signal).into_iter().map(thread).collect());
    signals::handle(signal, Some(on_signal));
    let asked = threads.iter().filter(|thread| os::send_signal(thread.id, signal)).collect_vec();
    let is_recorded = |thread: &&Thread| thread.is_recorded.load(Ordering::Acquire);
    let start = Instant::now();
    while !asked.iter().all(is_recorded) && start.elapsed() < TIMEOUT {
        std::thread::sleep(Duration::from_millis(1));
    }
    let describe = |thread: &&Thread| match is_recorded(thread) {
        true => objects.describe_briefly(&thread.trace).join("\n"),
        false => "<no stack: the thread does not answer>".into(),
    };
    let stacks = asked.iter().map(describe).collect_vec();
    let Some((first, others)) = stacks.split_first() else {
        return "<no stack: the program blocks signals>".into();
    };
    // In an order that ranks share.
    let others = others.iter().sorted().dedup_with_count().collect_vec();
    let titled = others.iter().take(MOST_STACKS - 1).map(|(count, stack)| match count {
        1 => format!("<another thread>\n{stack}"),
        _ => format!("<{count} other threads>\n{stack}"),
    });
    let more = (others.len() >= MOST_STACKS).then(|| "<and more threads>".into());
    [first.clone()].into_iter().chain(titled).chain(more).join("\n")
}
