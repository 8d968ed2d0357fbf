//! What the launcher of a fault-tolerant job has said of other processes. None of it needs the engine.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use muster_rte::Event;
use muster_transport::ProcessName;

use super::client;

static IS_FAULT_TOLERANT: AtomicBool = AtomicBool::new(false);
static OWN_NUMBER: AtomicU64 = AtomicU64::new(0);
/// Counts whatever recovery has to act on, other than messages.
static NEWS: AtomicU64 = AtomicU64::new(0);

pub(crate) fn start(own: ProcessName) {
    IS_FAULT_TOLERANT.store(client().job_number().is_some(), Ordering::Relaxed);
    OWN_NUMBER.store(number(own), Ordering::Relaxed);
}

/// Whether the job goes on when ranks die.
#[inline(always)]
pub fn is_fault_tolerant() -> bool {
    IS_FAULT_TOLERANT.load(Ordering::Relaxed)
}

pub(crate) fn count_news() {
    NEWS.fetch_add(1, Ordering::AcqRel);
}

#[inline(always)]
pub(crate) fn news() -> u64 {
    NEWS.load(Ordering::Acquire)
}

/// The jobs of one launcher differ in their lowest bits.
fn number(ProcessName { job, rank }: ProcessName) -> u64 {
    job << 32 | (u64::from(rank) + 1)
}

/// What this process signs a lock in shared memory with. It is not zero.
#[inline(always)]
pub fn own_signature() -> u64 {
    OWN_NUMBER.load(Ordering::Relaxed)
}

pub(crate) fn has_died(name: ProcessName) -> bool {
    is_among_the_dead(number(name))
}

fn is_among_the_dead(wanted: u64) -> bool {
    client().has_died(|job, rank| number(ProcessName { job, rank }) == wanted)
}

/// Whether the process with this [signature](own_signature) has died. This asks the launcher itself,
/// for a caller that may be keeping the helper thread from doing so.
#[cold]
pub fn has_signer_died(signature: u64) -> bool {
    if !is_fault_tolerant() {
        return false;
    }
    match client().poll_event() {
        Some(Event::LauncherLost) => super::lose_launcher(),
        Some(Event::ReportState) => client().report_state("waits for a lock in shared memory"),
        None => {}
    }
    // The thread that has read the news may not have counted it yet.
    is_among_the_dead(signature).then(count_news).is_some()
}
