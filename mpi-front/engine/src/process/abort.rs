//! Ends the job. Every wait on the way has a deadline, and none needs the engine's lock.

use std::io::Write;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError, mpsc};
use std::time::{Duration, Instant};

use muster_rte::client::Presence;
use muster_session::clock;
use muster_transport::{LinkError, Peer};

use super::ending::{self, Ending};
use super::{CLIENT, PROCESS, departures, job, peer_table};
use crate::os;

/// For each step that something else could hold up.
pub(crate) const STEP_TIME: Duration = Duration::from_millis(250);
/// After this, any thread that notices an abort ends the process.
const ABORT_TIME: Duration = Duration::from_millis(1200);
/// How long a rank with a broken link leaves the report to the launcher, which knows why the peer died.
const LAUNCHER_TIMEOUT: Duration = Duration::from_secs(1);
/// The same for a peer that was free to end, whose launcher has only to notice that it has.
const IDLE_PEER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to tolerate a lost process of another job. It may have returned from
/// `MPI_Comm_disconnect` and ended, while this one is still in that call.
const DISCONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// How long a fault-tolerant job waits to hear that the peer of a broken link has died. It is twice
/// the time that the launcher gives a silent host, unless that is told otherwise.
const DEATH_TIMEOUT: Duration = Duration::from_secs(30);

/// The code of this process's first abort, and its deadline.
static ABORTING: OnceLock<(i32, Instant)> = OnceLock::new();

/// Ends the whole job with `code`. An empty `message` stands for a plain `MPI_Abort`.
pub fn abort(code: i32, message: &str) -> ! {
    ending::announce(Ending::Aborted(message));
    if ABORTING.set((code, Instant::now() + ABORT_TIME)).is_err() {
        std::thread::sleep(ABORT_TIME);
        os::exit_now(ABORTING.get().map_or(code, |&(first, _)| first));
    }
    // A forked child holds a copy of what its parent has yet to write.
    if !super::is_forked_child() {
        within_step_time(|| {
            os::flush_c_streams();
            _ = std::io::stdout().flush();
        });
    }
    match CLIENT.get() {
        Some(client) => client.abort(code, message),
        None if message.is_empty() => say(format!("muster: called MPI_Abort with code {code}")),
        None => say(format!("muster: {message}")),
    }
    // The launcher may be frozen, so the ranks are told as well.
    if PROCESS.get().is_some() {
        announce_abort(code);
        pass_on(code);
    }
    os::exit_now(code)
}

fn pass_on(code: i32) {
    let process = super::process();
    if process.local_ranks < job().size && !super::is_forked_child() {
        within_step_time(move || (process.pass_on_abort)(code));
    }
}

/// Tells the ranks of this node.
pub(crate) fn announce_abort(code: i32) {
    super::node().announce_abort(code);
    super::node().wake_all_ranks();
}

fn within_step_time(step: impl FnOnce() + Clone + Send + 'static) {
    let ((running, finished), spare) = (mpsc::channel::<()>(), step.clone());
    let spawned = os::spawn_thread("muster-abort", move || {
        step();
        drop(running);
    });
    if spawned.is_ok() {
        _ = finished.recv_timeout(STEP_TIME);
    } else {
        // The failure to start a thread may be the very reason for the abort, so the step must run.
        os::die_in_a_second();
        spare();
    }
}

fn say(line: String) {
    within_step_time(move || _ = writeln!(std::io::stderr(), "{line}"));
}

/// Whether this process has called [`abort`].
pub(crate) fn is_aborting() -> bool {
    ABORTING.get().is_some()
}

/// The code of another rank's abort, if this node knows of one. If an abort of this process's own is
/// stuck, it ends here.
pub(crate) fn announced_abort() -> Option<i32> {
    match ABORTING.get() {
        Some(&(code, deadline)) if Instant::now() > deadline => os::exit_now(code),
        Some(_) => None,
        None => super::node().abort_code(),
    }
}

/// Ends the process if the job has been aborted. The caller does not hold the engine's lock.
pub(crate) fn exit_if_aborted() {
    if let Some(code) = announced_abort() {
        pass_on(code);
        os::exit_now(code)
    }
}

pub(crate) fn lose_launcher() -> ! {
    if !is_aborting() && job().rank == 0 {
        say("muster: the launcher has gone, so the job ends".into());
    }
    os::exit_now(ABORTING.get().map_or(1, |&(code, _)| code))
}

/// Ends the job, unless the peer has left it in good order or it has been aborted already. A link
/// to another job, or in a fault-tolerant one, is left for [`end_if_peer_is_lost`] to judge.
pub(crate) fn lose_link(error: &LinkError) {
    if is_aborting() {
        return log::debug!("ignoring a broken link: {}", error.reason);
    }
    let whom = error.peer.map_or("the network".into(), peer_table::describe);
    let message = format!("lost {whom}: {}", error.reason);
    let may_die = super::is_fault_tolerant();
    if let Some(peer) = error.peer.filter(|&peer| may_die || super::node_of(peer).is_none()) {
        log::debug!("{message}");
        let timeout = if may_die { DEATH_TIMEOUT } else { DISCONNECT_TIMEOUT };
        return lost_peers().push((peer, clock::now() + timeout, message));
    }
    let (start, mut timeout, mut nap) = (clock::now(), LAUNCHER_TIMEOUT, Duration::from_millis(2));
    while clock::now() - start < timeout {
        if announced_abort().is_some() {
            return;
        }
        match error.peer.map(|peer| super::client().presence(peer.0, LAUNCHER_TIMEOUT)) {
            Some(Presence::Left) => return log::debug!("{message}, because it has left"),
            Some(Presence::Idle) => timeout = IDLE_PEER_TIMEOUT,
            _ => {}
        }
        nap = (nap * 2).min(Duration::from_millis(100));
        std::thread::sleep(nap);
    }
    abort(1, &message)
}

/// Ends the job if it still needs a process whose link has broken, and that is not known to have died.
/// True if that must be checked again soon.
pub(crate) fn end_if_peer_is_lost() -> bool {
    let mut lost = lost_peers();
    let is_needed = |peer| super::node_of(peer).is_some() || peer_table::is_connected(peer);
    lost.retain(|&(peer, ..)| is_needed(peer) && !departures::has_died(super::name_of(peer)));
    if lost.first().is_some_and(|(_, due, _)| *due <= clock::now()) {
        let (peer, _, message) = lost.remove(0);
        drop(lost);
        let presence =
            super::node_of(peer).map(|_| super::client().presence(peer.0, LAUNCHER_TIMEOUT));
        return if presence == Some(Presence::Left) { true } else { abort(1, &message) };
    }
    !lost.is_empty()
}

fn lost_peers() -> MutexGuard<'static, Vec<(Peer, Instant, String)>> {
    static LOST: Mutex<Vec<(Peer, Instant, String)>> = Mutex::new(Vec::new());
    LOST.lock().unwrap_or_else(PoisonError::into_inner)
}
