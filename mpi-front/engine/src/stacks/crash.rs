//! Reports the stack of a thread that crashes, and then lets the signal end the process.
//!
//! Any step may crash again, or wait for a lock that will never be free. So a timer sends more
//! signals, and whenever the handler is entered anew it gives up its step for the next [`Stage`].

use std::ffi::{c_int, c_void};
use std::io::{Cursor, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use itertools::Itertools;
use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
use muster_transport::Notifier;

use super::signals::{self, Handler};
use super::symbols::{self, Objects};
use super::trace::{MOST_FRAMES, Trace};
use crate::os::{self, FAULT_SIGNALS};
use crate::{process, valgrind};

const SIGNALS: [(c_int, &str); 5] = [
    (SIGSEGV, "SIGSEGV"),
    (SIGBUS, "SIGBUS"),
    (SIGFPE, "SIGFPE"),
    (SIGILL, "SIGILL"),
    (SIGABRT, "SIGABRT"),
];

/// How long names and lines may take. Debug information can be gigabytes, on a busy file server.
const TIMEOUT_SECONDS: u8 = 10;
/// How long the helper has to begin. It may be waiting for the lock of a thread that crashed in MPI.
const HELPER_TIMEOUT: Duration = Duration::from_millis(500);

#[repr(u8)]
enum Stage {
    Unwinding,
    Naming,
    PrintingAddresses,
}

/// The thread that crashed first, or 0.
static THREAD: AtomicUsize = AtomicUsize::new(0);
static SIGNAL: AtomicI32 = AtomicI32::new(0);
/// What the faulting instruction accessed.
static ADDRESS: AtomicUsize = AtomicUsize::new(usize::MAX);
static IS_BAD_CALL: AtomicBool = AtomicBool::new(false);
static TRACE: Trace = Trace::new();
static STAGE: AtomicU8 = AtomicU8::new(Stage::Unwinding as u8);
/// Set until some thread begins the report.
static IS_WANTED: AtomicBool = AtomicBool::new(false);
static IS_REPORTED: AtomicBool = AtomicBool::new(false);
/// What wakes the helper, and whether that runs.
static REPORTER: OnceLock<&Notifier> = OnceLock::new();
static HAS_REPORTER: AtomicBool = AtomicBool::new(false);
/// The handler of Rust's runtime, or 0.
static RUNTIME: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    fn backtrace_symbols_fd(addresses: *const usize, count: c_int, descriptor: c_int);
}

fn is_enabled() -> bool {
    // Valgrind prints the stack itself, but only if the signal has no handler.
    process::process().settings.stacks && !valgrind::is_present()
}

/// Handles the signals of a crash that have their default action.
pub(crate) fn catch_crashes() {
    os::enlist_this_thread();
    if !is_enabled() {
        return;
    }
    if signals::is_default(SIGSEGV) && signals::alternate_stack_bytes() == 0 {
        _ = signals::make_alternate_stack();
    }
    let unhandled = SIGNALS.into_iter().filter(|&(signal, _)| signals::is_default(signal));
    unhandled.for_each(|(signal, _)| signals::handle(signal, Some(on_signal)));
    // SAFETY: the C library runs the function before it unloads this one.
    unsafe { libc::atexit(await_crash) };
}

/// Other threads run on during the report, and must not end the process as if all were well.
extern "C" fn await_crash() {
    if THREAD.load(SeqCst) != 0 && !process::is_forked_child() {
        signals::sleep_for_ever();
    }
}

/// For a Rust program, after [`start`](crate::start). Its runtime handles `SIGSEGV` and `SIGBUS`,
/// but only to recognise a stack overflow. It still gets them first; what it leaves is reported.
pub fn follow_rust_runtime() {
    let [first, second] = [SIGSEGV, SIGBUS].map(signals::action);
    let handler = first.sa_sigaction;
    let is_runtime_s = handler == second.sa_sigaction
        && first.sa_flags & (signals::FLAGS | libc::SA_NODEFER) == signals::FLAGS
        && ![libc::SIG_DFL, libc::SIG_IGN, on_signal as Handler as usize].contains(&handler);
    if is_runtime_s && is_enabled() && signals::make_alternate_stack().is_ok() {
        RUNTIME.store(handler, SeqCst);
        [SIGSEGV, SIGBUS].into_iter().for_each(|signal| signals::handle(signal, Some(on_signal)));
    }
}

/// Names what wakes a thread that then calls [`report_crash`]. It is always the same, or none.
pub(crate) fn set_reporter(wake_up: Option<&'static Notifier>) {
    HAS_REPORTER.store(wake_up.inspect(|&it| _ = REPORTER.set(it)).is_some(), SeqCst);
}

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    if THREAD.load(SeqCst) == 0 && !is_left_by_runtime(signal, info, context) {
        return;
    }
    // SAFETY: the kernel passes both. A handler that calls this one in its turn may pass null.
    let (info, context) = unsafe { (info.as_ref(), context.cast::<libc::ucontext_t>().as_mut()) };
    // Such a signal comes again when its instruction is repeated.
    let fault = info.filter(|info| signal != SIGABRT && os::is_fault(info));
    let me = os::this_thread();
    if !process::is_forked_child() {
        match THREAD.compare_exchange(0, me, SeqCst, SeqCst) {
            // SAFETY: a fault has an address.
            Ok(_) => begin(signal, fault.map(|info| unsafe { info.si_addr() }.addr()), context),
            Err(thread) if thread == me => give_up_stage(),
            Err(_) => signals::sleep_for_ever(),
        }
    }
    // The signal waits for the return, so that a core dump shows the program's own state.
    signals::mask(libc::SIG_BLOCK, [signal]);
    signals::handle(signal, None);
    if fault.is_none() || !os::TELLS_FAULTS {
        os::send_signal(me, signal);
    }
}

fn is_left_by_runtime(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) -> bool {
    let runtime = RUNTIME.load(SeqCst);
    if runtime == 0 || ![SIGSEGV, SIGBUS].contains(&signal) {
        return true;
    }
    // It aborts after an overflow, and the small signal stacks that it makes hold only one handler.
    let is_cramped = signals::alternate_stack_bytes() < 32 << 10
        && signals::action(SIGABRT).sa_sigaction == on_signal as Handler as usize;
    is_cramped.then(|| signals::handle(SIGABRT, None));
    // SAFETY: it was installed with `SA_SIGINFO`.
    unsafe { std::mem::transmute::<usize, Handler>(runtime)(signal, info, context) };
    is_cramped.then(|| signals::handle(SIGABRT, Some(on_signal)));
    signals::is_default(signal)
}

fn begin(signal: c_int, address: Option<usize>, context: Option<&mut libc::ucontext_t>) {
    SIGNAL.store(signal, SeqCst);
    for signal in FAULT_SIGNALS.into_iter().chain([signal]) {
        signals::handle(signal, Some(on_signal));
    }
    // Starting a thread blocks all signals but those of faults.
    if !os::start_timer(SIGSEGV, TIMEOUT_SECONDS) {
        return;
    }
    allow_interruption();
    let address = address.filter(|_| [SIGSEGV, SIGBUS].contains(&signal));
    ADDRESS.store(address.unwrap_or(usize::MAX), SeqCst);
    context.as_deref().inspect(|context| TRACE.note_top(context));
    match address.zip(context).is_some_and(|(at, context)| TRACE.record_bad_call(context, at)) {
        true => IS_BAD_CALL.store(true, SeqCst),
        false => TRACE.record(),
    }
    have_reported();
}

fn allow_interruption() {
    signals::mask(libc::SIG_UNBLOCK, os::crash_signals().chain([SIGNAL.load(SeqCst)]));
}

fn give_up_stage() -> ! {
    allow_interruption();
    match STAGE.load(SeqCst) {
        _ if IS_REPORTED.load(SeqCst) => {}
        stage if stage == Stage::Unwinding as u8 => have_reported(),
        stage if stage == Stage::Naming as u8 => print_addresses(),
        _ => {}
    }
    let signal = SIGNAL.load(SeqCst);
    signals::handle(signal, None);
    os::send_signal(os::this_thread(), signal);
    os::exit_now(128 + signal)
}

fn have_reported() {
    STAGE.store(Stage::Naming as u8, SeqCst);
    IS_WANTED.store(true, SeqCst);
    let start = Instant::now();
    let is_woken = HAS_REPORTER.load(SeqCst) && REPORTER.get().is_some_and(|it| it.notify());
    let nap = || std::thread::sleep(Duration::from_millis(1));
    while is_woken && IS_WANTED.load(SeqCst) && start.elapsed() < HELPER_TIMEOUT {
        nap();
    }
    // This thread may be on a signal stack of the program's, too small to read debug information on.
    if IS_WANTED.load(SeqCst) && os::spawn_thread("muster-crash", report_crash).is_err() {
        return print_addresses();
    }
    while !IS_REPORTED.load(SeqCst) {
        nap();
    }
}

/// Reports another thread's crash, if there is one.
pub(crate) fn report_crash() {
    if IS_WANTED.swap(false, SeqCst) {
        symbols::avoid_other_arenas();
        report();
    }
}

fn report() {
    let client = process::client();
    client.report_stack("");
    let frames = Objects::loaded().describe(&TRACE);
    let (signal, cause) = cause();
    let lines = [format!("<{signal}{cause}>")].into_iter().chain(frames).collect_vec();
    if !client.report_stack(&lines.join("\n")) {
        let (rank, host) = (client.job().rank, &client.job().host);
        print(
            format!("muster: rank {rank} on {host} crashed:\n    {}\n", lines.join("\n    "))
                .as_bytes(),
        );
    }
    IS_REPORTED.store(true, SeqCst);
}

/// The signal's name, and what to add to it. Addresses would keep ranks' stacks from being the same.
fn cause() -> (&'static str, &'static str) {
    let signal = SIGNALS.into_iter().find(|&(signal, _)| signal == SIGNAL.load(SeqCst));
    let cause = match ADDRESS.load(SeqCst) {
        _ if IS_BAD_CALL.load(SeqCst) => ", a call through a bad pointer",
        ..4096 => ", a null pointer",
        address if TRACE.is_at_top(address) => ", a stack overflow",
        _ => "",
    };
    (signal.map_or("", |(_, name)| name), cause)
}

/// Needs no allocator.
fn print_addresses() {
    STAGE.store(Stage::PrintingAddresses as u8, SeqCst);
    let (job, (signal, cause)) = (process::job(), cause());
    let mut line = Cursor::new([0; 256]);
    _ = writeln!(line, "muster: rank {} on {} crashed ({signal}{cause}) at:", job.rank, job.host);
    print(&line.get_ref()[..line.position() as usize]);
    let mut addresses = [0; MOST_FRAMES];
    let filled = addresses.iter_mut().zip(TRACE.frames()).map(|(to, frame)| *to = frame.address);
    let count = filled.count() as c_int;
    // SAFETY: the array holds that many.
    unsafe { backtrace_symbols_fd(addresses.as_ptr(), count, libc::STDERR_FILENO) };
}

/// Writes to standard error without its lock.
fn print(mut text: &[u8]) {
    while let Ok(written @ 1..) = rustix::io::write(rustix::stdio::stderr(), text) {
        text = &text[written..];
    }
}
