//! Turns addresses into functions, files and lines.

use std::ffi::{CStr, c_void};

use itertools::Itertools;

use super::trace::{Frame, MOST_FRAMES, Trace};
use crate::os::{self, Object};

/// C++ templates make names of any length.
const LONGEST_NAME: usize = 160;
/// Stands for the frames that a trace had no room for.
const CUT: &str = "...";

pub(super) struct Objects(os::Objects);

/// Takes the blocks in this thread's cache out of use. They may be from another thread's arena,
/// which growing one would lock, and a thread that a signal has stopped may hold that lock.
pub(super) fn avoid_other_arenas() {
    // glibc caches seven blocks of each size up to about a kilobyte.
    for (bytes, _) in (8..=1032).step_by(16).cartesian_product(0..7) {
        std::mem::forget(std::hint::black_box(Vec::<u8>::with_capacity(bytes)));
    }
}

impl Object {
    /// Muster's libraries for C and for Fortran.
    fn is_mpi(&self) -> bool {
        self.name.starts_with("libmpi")
    }
}

impl Objects {
    pub(super) fn loaded() -> Self {
        Self(os::Objects::loaded())
    }

    fn of(&self, frame: &Frame) -> Option<Object> {
        self.0.of(frame.address)
    }

    /// A line for each function, from the innermost outwards.
    pub(super) fn describe(&self, trace: &Trace) -> Vec<String> {
        self.lines(trace, trace.frames())
    }

    /// The same, without what differs by chance between ranks that wait in the same call: all that
    /// lies within MPI, unless that has called the program back.
    pub(super) fn describe_briefly(&self, trace: &Trace) -> Vec<String> {
        let frames = trace.frames().collect_vec();
        let name = |frame: &Frame| self.of(frame).map(|object| object.name);
        let is_mpi = |frame: &Frame| self.of(frame).is_some_and(|object| object.is_mpi());
        let Some(entry) = frames.iter().rposition(is_mpi) else {
            return without_engine(self.describe(trace));
        };
        let caller = frames.get(entry + 1).map(name);
        let callback = frames[..entry].iter().rposition(|frame| Some(name(frame)) == caller);
        let inner = self.lines(trace, frames[..callback.map_or(0, |it| it + 1)].iter().copied());
        let call = exported_name(&frames[entry]);
        let outer = self.lines(trace, frames[entry + 1..].iter().copied());
        let inner = inner.into_iter().filter(|line| line != CUT);
        inner.chain([call.unwrap_or("an MPI call".into())]).chain(outer).collect()
    }

    fn lines(&self, trace: &Trace, frames: impl Iterator<Item = Frame>) -> Vec<String> {
        let mut lines = Vec::new();
        for frame in frames {
            let offset = self.of(&frame).map_or_else(
                || format!("{:#x}", frame.address),
                |object| format!("{}+{:#x}", object.name, frame.address.wrapping_sub(object.bias)),
            );
            let call = self.of(&frame).filter(|it| it.is_mpi()).and_then(|_| exported_name(&frame));
            let mut functions = call.map_or_else(|| functions(&frame), |call| vec![(call, None)]);
            if functions.is_empty() {
                functions.push(("??".into(), None));
            }
            let times = (frame.times > 1).then(|| format!(" ({} times)", frame.times));
            for (function, source) in functions {
                // From here outwards, all programs are alike.
                if function.contains("__rust_begin_short_backtrace") {
                    return lines;
                }
                let place = source.map_or_else(|| format!("in {offset}"), |it| format!("at {it}"));
                lines.push(format!("{function} {place}{}", times.as_deref().unwrap_or("")));
                if function == "main" {
                    return lines;
                }
            }
        }
        lines.extend((trace.frames().count() == MOST_FRAMES).then(|| CUT.into()));
        lines
    }
}

/// Debug information would give an entry point's name in Rust.
fn exported_name(frame: &Frame) -> Option<String> {
    // SAFETY: `dladdr` takes any address. The structure is plain data, and its name null or a string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(frame.address as *const c_void, &mut info);
        (!info.dli_sname.is_null()).then(|| CStr::from_ptr(info.dli_sname).to_string_lossy().into())
    }
}

/// A function's name as its source has it.
pub fn demangle(name: backtrace::SymbolName) -> String {
    // C++'s demangler would take a plain `f` for the type `float`.
    let plain = name.as_str().filter(|plain| !plain.starts_with('_'));
    plain.map_or_else(|| format!("{name:#}"), String::from)
}

/// The function at an address, after those that were inlined into it, each with its file and line.
fn functions(frame: &Frame) -> Vec<(String, Option<String>)> {
    let mut functions = Vec::new();
    // The crate expects a return address.
    backtrace::resolve(frame.address.wrapping_add(1) as *mut c_void, |symbol| {
        let mut name = symbol.name().map_or("??".into(), demangle);
        if name.len() > LONGEST_NAME {
            name = format!("{}...", &name[..name.floor_char_boundary(LONGEST_NAME)]);
        }
        let source = symbol.filename().zip(symbol.lineno());
        functions.push((name, source.map(|(file, line)| format!("{}:{line}", file.display()))));
    });
    functions
}

/// A Rust program has Muster linked in, so only names tell where its call begins.
fn without_engine(mut lines: Vec<String>) -> Vec<String> {
    let is_of = |line: &String, prefix| line.trim_start_matches('<').starts_with(prefix);
    if let Some(engine) = lines.iter().rposition(|line| is_of(line, "muster_engine::")) {
        let is_library = |line: &&String| {
            ["muster_", "core::", "alloc::", "std::"].into_iter().any(|it| is_of(line, it))
        };
        let library = lines[engine..].iter().take_while(is_library).collect_vec();
        let call = library.iter().rposition(|line| is_of(line, "muster_")).unwrap_or(0);
        lines.drain(..engine + call);
    }
    lines
}

#[test]
fn a_rust_program_s_stack_begins_with_its_call() {
    let outer = ["muster_mpi::Communicator::barrier", "heat::step", "muster_mpi::job::run", "main"];
    let inner =
        ["ppoll", "muster_engine::block_on", "core::future::poll", "<muster_coll::Team>::run"];
    let lines = |names: &[&str]| names.iter().map(|name| name.to_string()).collect_vec();
    assert_eq!(without_engine(lines(&[inner, outer].concat())), outer);
    assert_eq!(without_engine(lines(&outer[1..])), outer[1..]);
}

#[test]
fn only_mangled_names_are_demangled() {
    let names = ["f", "_start", "_ZN4Heat4stepEi", "_ZN4heat4step17h0123456789abcdefE"];
    let demangled = names.map(|name| demangle(backtrace::SymbolName::new(name.as_bytes())));
    assert_eq!(demangled, ["f", "_start", "Heat::step(int)", "heat::step"]);
}
