//! Accepting, connecting and disconnecting.
//!
//! The caller knocks, the port's leader invites it, and the caller confirms that it is still there.
//! The first two letters say whether the sender's side needs more than loopback.

use std::cell::OnceCell;
use std::ops::Deref;
use std::time::Duration;

use muster_coll::Collective;
use muster_engine::{Comm, Result, block_on};
use muster_session::clock;

use crate::line::{Exchange, Line};
use crate::port::{self, Port};
use crate::{poll_for, port_error};

/// How long a port's process may run without accepting anybody.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const SECOND: Duration = Duration::from_secs(1);

/// Waits for a group to [`connect`] to the port that `root` gives.
///
/// Only the root's `port` is called. Its failure becomes every rank's.
pub fn accept<P: Deref<Target = Port>>(
    comm: &Comm,
    root: u32,
    port: impl FnOnce() -> Result<P>,
) -> Result<Comm> {
    let held = OnceCell::new();
    meet(comm, root, || {
        let port = port()?;
        next_caller(held.get_or_init(|| port), || Ok(()))
    })
}

/// Connects to the port that `root` names, and waits to be accepted.
///
/// Only the root's `target` is called. It gives the port's name, and how long to wait at most.
pub fn connect(
    comm: &Comm,
    root: u32,
    target: impl FnOnce() -> Result<(String, Option<Duration>)>,
) -> Result<Comm> {
    let exchange = OnceCell::new();
    meet(comm, root, || {
        let (name, timeout) = target()?;
        let opened = Exchange::for_calling(port::decode(&name)?)?;
        let line = exchange.get_or_init(|| opened).call();
        let outside = port::job_listens_outside();
        line.post(&[outside.into()]);
        let invitation = await_invitation(&line, timeout)?;
        line.post(&[]);
        Ok((line, outside || invitation == [1]))
    })
}

/// Waits until the communicator's messages have all arrived. Once it is dropped too, its members
/// in other jobs can end or fail without harm to this one.
pub fn disconnect(comm: &Comm) -> Result<()> {
    muster_engine::wait_until(|| !comm.has_pending_messages());
    match Collective::new(comm).barrier_now() {
        Err(error) if !error.is_failure() => return Err(error),
        _ => {}
    }
    muster_engine::flush();
    Ok(())
}

fn await_invitation(line: &Line, timeout: Option<Duration>) -> Result<Vec<u8>> {
    let (started, mut idle_seconds) = (clock::now(), 0);
    let mut next_ping = Some(started + SECOND);
    let mut overdue = || {
        let now = clock::now();
        // A second counts only if the port's process has shown that it is not stopped.
        if let Some(has_moved) = line.take_pong() {
            idle_seconds = if has_moved { 0 } else { idle_seconds + 1 };
            next_ping = Some(now + SECOND);
        }
        if timeout.is_none() && next_ping.take_if(|due| *due <= now).is_some() {
            line.ping();
        }
        let limit = timeout.unwrap_or(DEFAULT_TIMEOUT);
        let waited = if timeout.is_some() { now - started } else { SECOND * idle_seconds };
        let late = || port_error(format_args!("nobody accepted the connection in {limit:?}"));
        (waited >= limit).then(|| Err(late()))
    };
    let unreachable = |cause| {
        port_error(format_args!(
            "the port is closed or out of reach ({cause}); a job on one node takes calls from \
             other hosts only if it sets MUSTER_INTERFACE"
        ))
    };
    poll_for(|| line.collect().map(|letter| letter.map_err(unreachable)).or_else(&mut overdue))
}

/// Passes over callers who have given up. Waits for as long as `check` succeeds.
pub(crate) fn next_caller(port: &Port, check: impl Fn() -> Result<()>) -> Result<(Line<'_>, bool)> {
    loop {
        let line = poll_for(|| check().and_then(|()| port.exchange.answer()).transpose())?;
        let Ok(knock) = line.receive() else { continue };
        let outside = port.is_outside || knock == [1];
        line.post(&[outside.into()]);
        if line.receive().is_ok() {
            return Ok((line, outside));
        }
    }
}

pub(crate) async fn join_groups(
    collective: Collective<'_>,
    root: u32,
    swap: impl AsyncFnOnce(Vec<u8>) -> Result<Vec<u8>>,
) -> Result<Comm> {
    let joined = collective.join(root, swap).await?;
    // This opens a link between the groups, so that each notices if the other's job dies.
    Collective::new(&joined).boxed_barrier().await?;
    Ok(joined)
}

/// Joins two groups whose roots have a line, and have agreed whether they need more than loopback.
pub(crate) fn meet<'a>(
    comm: &Comm,
    root: u32,
    find_line: impl FnOnce() -> Result<(Line<'a>, bool)>,
) -> Result<Comm> {
    let found = (comm.rank() == root).then(find_line).transpose();
    let collective = Collective::new(comm);
    block_on(async {
        let (line, outside) = collective.agree(found).await?.unzip();
        let outside = collective.broadcast_value(u8::from(outside == Some(true)), root).await?;
        collective.agree(muster_engine::process_address(outside == 1)).await?;
        let swap = async |letter: Vec<u8>| line.expect("the root has a line").swap(&letter);
        join_groups(collective, root, swap).await
    })
}
