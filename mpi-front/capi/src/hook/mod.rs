//! Shows C's calls to the tools.
//!
//! While a tool is on, an entry point's `stub` diverts the call here with its raw arguments. An
//! `Entry`, generated from the table, says what those mean.

mod arguments;
mod completion;
pub mod entry;
mod objects;
mod packing;
pub mod stub;
mod thread_sanitizer;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use arguments::Raw;
use entry::Entry;
use muster_hook::Caller;
use muster_profile::Profiler;
use stub::Frame;

use crate::{entry::PanicGuard, objects::table, prelude::*};

/// Every stub reads it.
pub static IS_ON: AtomicBool = AtomicBool::new(false);

/// The profiler, if no other tool is on. Compiled for this binding, it costs a call a fifth less.
static ONLY_TOOL: OnceLock<&Profiler> = OnceLock::new();

/// Starts the tools that the settings ask for.
pub fn start() {
    let choose = || {
        let (hider, profiler) = (thread_sanitizer::tool(), muster_profile::start());
        let checker = muster_check::start().inspect(|_| table::delay_reuse());
        if let (None, Some(profiler), None) = (hider, profiler, checker) {
            ONLY_TOOL.get_or_init(|| profiler);
        }
        [hider, profiler.map(|it| it as _), checker]
    };
    IS_ON.store(muster_hook::start(choose), Ordering::Release);
}

/// Keeps further calls from the tools, and says whether they have been getting them.
pub fn turn_off() -> bool {
    IS_ON.swap(false, Ordering::Relaxed)
}

/// Stops the tools, and then the engine.
pub fn stop_engine() {
    if turn_off() {
        muster_hook::stop();
    }
    engine::stop();
}

/// # Safety
/// `frame` holds the arguments of a call of `entry`.
unsafe extern "C-unwind" fn divert(entry: &'static Entry, frame: Frame) -> i32 {
    let guard = PanicGuard(&entry.function.name);
    // SAFETY: the caller's promise.
    let mut call = unsafe { Raw::new(entry) };
    // SAFETY: the same.
    let address = unsafe {
        frame.copy_words(entry.words.into(), &mut call.words);
        frame.return_address()
    };
    if crate::os::PACKS_STACK_ARGUMENTS {
        call.words = packing::unpack(entry.stack_parameters(), call.words);
    }
    let (function, caller) = (&entry.function, Caller::Frame { address, stack: frame.stack() });
    match ONLY_TOOL.get() {
        Some(profiler) => {
            muster_hook::dispatch_alone(
                function,
                caller,
                &mut call,
                #[inline(always)]
                |it| profiler.surround(it),
            );
        }
        None => muster_hook::dispatch(function, caller, &mut call),
    }
    std::mem::forget(guard);
    call.code
}
