//! The stacks of all of the application's threads, for a job that is about to be ended.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::signals;
use super::symbols::Objects;
use super::trace::Trace;

/// A thread that is stuck in the kernel takes no signal.
const TIMEOUT: Duration = Duration::from_secs(2);
const MOST_STACKS: usize = 4;

struct Thread {
    id: c_int,
    trace: Trace,
    is_recorded: AtomicBool,
}

static THREADS: OnceLock<Vec<Thread>> = OnceLock::new();

/// It does not return, because the signal would have ended a sleep of the program's early.
extern "C" fn on_signal(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    let id = signals::this_thread();
    if let Some(thread) = THREADS.get().into_iter().flatten().find(|thread| thread.id == id) {
        thread.trace.record();
        thread.is_recorded.store(true, Ordering::Release);
        signals::sleep_for_ever();
    }
}

/// The threads that take `signal`, oldest first. The library's own block it.
fn threads_open_to(signal: c_int) -> Vec<Thread> {
    let open = |task: std::fs::DirEntry| {
        let status = std::fs::read(task.path().join("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let blocked = u128::from_str_radix(field("SigBlk:")?, 16).ok()?;
        (blocked >> (signal - 1) & 1 == 0 && !field("State:")?.starts_with('Z')).then_some(())?;
        let id = task.file_name().to_str()?.parse().ok()?;
        Some(Thread { id, trace: Trace::new(), is_recorded: AtomicBool::new(false) })
    };
    std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten().filter_map(open).collect()
}

/// Stops the threads for good, and describes each distinct stack.
pub(super) fn describe() -> String {
    // Valgrind and qemu keep the highest for themselves.
    let mut unused = (libc::SIGRTMIN()..libc::SIGRTMAX() - 4).rev();
    let Some(signal) = unused.find(|&signal| signals::is_default(signal)) else {
        return "<no stack: the program uses every real-time signal>".into();
    };
    // A stopped thread may hold the loader's lock.
    let objects = Objects::loaded();
    let threads = THREADS.get_or_init(|| threads_open_to(signal));
    signals::handle(signal, Some(on_signal));
    let asked = threads.iter().filter(|thread| signals::send(thread.id, signal)).collect_vec();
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
