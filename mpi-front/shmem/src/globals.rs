//! Makes the program's global variables symmetric.
//!
//! Their pages are copied to a segment of the node, which is then mapped in their place. So the
//! node's PEs reach them as they do the heap, wherever each was loaded. That lasts for the life of
//! the process. A forked child gets a private copy, as it would have had.

use std::cell::RefCell;
use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use memmap2::MmapRaw;
use muster_coll::Collective;
use muster_engine::{self as engine, Comm, Error, ErrorClass, Result, block_on};

use crate::os;
use crate::region::{NodeMemory, Region};

/// Each range of variables, with its segment if it could be moved to one.
static VARIABLES: OnceLock<Vec<(Range<usize>, Option<NodeMemory>)>> = OnceLock::new();

thread_local! {
    /// During a fork: the start of each shared range, and the child's copy of it.
    static SNAPSHOTS: RefCell<Vec<(usize, io::Result<MmapRaw>)>> = const { RefCell::new(Vec::new()) };
}

/// The regions of the `variables`. There are none if the PEs run different programs. Collective.
pub fn open(world: &Comm, node: &Comm, variables: &[Range<usize>]) -> Result<Vec<Region>> {
    let mix = |sum: u64, range: &Range<usize>| sum.wrapping_mul(1_000_003) ^ range.len() as u64;
    let layout = variables.iter().fold(0, mix);
    if block_on(Collective::blocking(world).first_difference([layout]))?.is_some() {
        return Ok(Vec::new());
    }
    if VARIABLES.get().is_none() {
        let shared = variables.iter().map(|range| Ok((range.clone(), share(node, range.clone())?)));
        _ = VARIABLES.set(shared.collect::<Result<_>>()?);
    }
    let open = |(range, memory): &(Range<usize>, Option<NodeMemory>)| {
        // SAFETY: the lengths were just compared, and neither variables nor segment are ever unmapped.
        unsafe { Region::open(world, range.clone(), node, memory.as_ref()) }
    };
    VARIABLES.get().into_iter().flatten().map(open).collect()
}

/// `None` if the node's PEs must use messages instead.
fn share(node: &Comm, pages: Range<usize>) -> Result<Option<NodeMemory>> {
    if node.size() == 1 || !os::CAN_SHARE_VARIABLES {
        return Ok(None);
    }
    // Another thread's store between the copy and the mapping would be lost.
    let threads = || Error::new(ErrorClass::Other, "a PE has started threads already");
    let is_alone = engine::is_only_thread().then_some(()).ok_or_else(threads);
    let memory = block_on(Collective::blocking(node).agree(is_alone))
        .and_then(|()| NodeMemory::share(node, pages.len()))
        .inspect_err(|error| log::info!("global variables are reached by messages: {error}"));
    let Ok(memory) = memory else { return Ok(None) };
    // SAFETY: the part is as long as the pages, and holds the same once they are copied. Nothing
    // else runs in between that could write to them.
    let moved = engine::without_signals(|| unsafe {
        os::copy_nonzero(pages.clone(), memory.segment.as_ptr().add(memory.own.start));
        os::map_over(pages, &memory.segment, memory.own.start)
    });
    let failed =
        |error| Error::new(ErrorClass::Other, format!("cannot share global variables: {error}"));
    moved.map(|()| Some(memory)).map_err(failed)
}

/// Gives forked children their own variables. Call it once, before the program can add handlers of
/// its own: those of a child run in that order, and may write to variables.
pub fn watch_forks() {
    extern "C" fn before() {
        // The variables of a PE's child are its own already.
        let shared = VARIABLES.get().filter(|_| !engine::is_forked_child());
        for (range, memory) in shared.into_iter().flatten() {
            if let Some(NodeMemory { segment, own }) = memory {
                SNAPSHOTS.with_borrow_mut(|it| {
                    it.push((range.start, os::snapshot(segment, own.clone())))
                });
            }
        }
    }

    extern "C" fn in_parent() {
        static HAS_CHILD: OnceLock<engine::ExpectingConnections> = OnceLock::new();
        // The child shares the heap, so it could end a wait.
        if !SNAPSHOTS.take().is_empty() {
            HAS_CHILD.get_or_init(engine::expect_connections);
        }
    }

    extern "C" fn in_child() {
        for (start, copy) in SNAPSHOTS.take() {
            // SAFETY: the copy holds what the variables did at the fork.
            if let Err(error) = copy.and_then(|copy| unsafe { os::move_over(start, copy) }) {
                eprintln!("muster: cannot copy the global variables for a forked child: {error}");
                // SAFETY: it has no preconditions. Exit handlers would write to the parent's variables.
                unsafe { libc::_exit(127) }
            }
        }
    }

    // SAFETY: the handlers stay loaded, and the C library makes allocation safe after a fork.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
