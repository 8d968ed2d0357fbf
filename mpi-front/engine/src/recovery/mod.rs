//! What a program does after a death: the calls of User Level Failure Mitigation (ULFM).
//!
//! The launcher is the only failure detector. It says that a process has died only once that is so, or
//! it has cut the process's host off, and it tells every rank.

mod agreement;
mod damage;
mod members;
mod revocation;
mod service;
#[cfg(test)]
mod simulation;

use std::sync::atomic::Ordering;

use self::agreement::Decision;
use self::members::Members;
use crate::comm::{Damage, registry};
use crate::process::{Survivors, departures, peer_table};
use crate::progress::engine;
use crate::protocol::BoxedFuture;
use crate::{Comm, Context, Error, ErrorClass, Group, Result, Status};

/// Acts on the messages that have arrived, and on the news.
pub(crate) fn task() -> BoxedFuture {
    Box::pin(async {
        service::with(|_| ());
        Status::EMPTY
    })
}

/// Has any death end the job, although it is fault-tolerant. `why` completes "rank 3 has died, and".
pub fn end_job_on_death(why: &'static str) {
    service::NEEDS_ALL_RANKS.get_or_init(|| why);
}

impl Comm {
    /// Ends every operation on it with an error, on all ranks, and every later one but agreements.
    pub fn revoke(&self) {
        service::with(|service| service.revoke(self, None));
    }

    /// Whether this rank knows that it has been revoked. Makes no progress.
    pub fn is_revoked(&self) -> bool {
        self.health().has(Damage::Revoked)
    }

    /// The members of either group that this rank knows to have died, in the order in which it has learnt
    /// of them, and how many of those it has acknowledged.
    pub fn failed(&self) -> (Group, usize) {
        service::with(|_| {
            let deaths = self.health().deaths();
            (Group::from_peers(deaths.peers.clone()), deaths.acknowledged)
        })
    }

    /// Acknowledges the first `count` deaths, and says how many have been by now. Those no longer disturb
    /// a receive from any source, or an agreement.
    pub fn acknowledge(&self, count: usize) -> usize {
        service::with(|_| {
            let (mut engine, mut deaths) = (engine(), self.health().deaths());
            deaths.acknowledged = deaths.acknowledged.max(count.min(deaths.peers.len()));
            if deaths.acknowledged == deaths.peers.len() {
                engine.protocol.losses.unacknowledged.remove(&self.own_context());
            }
            deaths.acknowledged
        })
    }

    /// Begins an agreement, whatever has died or been revoked. All survivors get the bitwise AND of the
    /// flags of those that they address. They also get the same error, if a member has died before it
    /// took part and any of them had not acknowledged that.
    pub fn agree(&self, flag: i32) -> impl Future<Output = (i32, Result<()>)> + Send + use<> {
        let deciding = self.decide(flag, [0; 2]);
        async move {
            let (members, Decision { ballot, dead }) = match deciding.await {
                Ok(decided) => decided,
                Err(error) => return (flag, Err(error)),
            };
            let side = members.locate(members.own).0 ^ usize::from(members.is_inter());
            let death =
                dead.iter().find(|it| ballot.acknowledged.binary_search(it).is_err()).map(|&it| {
                    let who = peer_table::describe(members.address(it).0);
                    Error::new(ErrorClass::ProcFailed, format!("{who} has died"))
                });
            (ballot.flags[side], death.map_or(Ok(()), Err))
        }
    }

    /// Begins to make a communicator of the survivors, in their order. That counts as an agreement.
    pub fn shrink(&self) -> impl Future<Output = Result<Self>> + Send + use<> {
        let (context, private) = (Context::reserve(), self.is_inter().then(Context::reserve));
        let deciding = self.decide(0, [context.id(), private.as_ref().map_or(0, Context::id)]);
        async move {
            let (members, Decision { ballot, dead }) = deciding.await?;
            let (survivors, own_side) =
                (Survivors::new(members.size(), dead), members.locate(members.own).0);
            let side = |side: usize, which: usize| {
                let chosen = survivors.iter().filter(|&member| members.locate(member).0 == side);
                let (peers, ids) =
                    chosen.map(|it| (members.address(it).0, ballot.contexts_of(it)[which])).unzip();
                (Group::from_peers(peers), ids)
            };
            let Some(private) = private else {
                let (group, ids) = side(own_side, 0);
                return Ok(Self::intra(group, context, ids));
            };
            let ((local, local_ids), (remote, remote_ids)) =
                (side(own_side, 1), side(1 - own_side, 0));
            if remote.size() == 0 {
                return Err(Error::new(ErrorClass::ProcFailed, "all of the remote group has died"));
            }
            Ok(Self::inter(Self::intra(local, private, local_ids), remote, context, remote_ids))
        }
    }

    fn decide(
        &self,
        flag: i32,
        contexts: [u32; 2],
    ) -> impl Future<Output = Result<(Members, Decision)>> + Send + use<> {
        let (comm, (request, outcome)) =
            (self.clone(), service::with(|it| it.agree(self, flag, contexts)));
        async move {
            request.await;
            let absent = || {
                Error::new(ErrorClass::ProcFailed, "a member has failed to make the communicator")
            };
            Ok((Members::of(&comm), outcome.get().cloned().flatten().ok_or_else(absent)?))
        }
    }

    /// Says that the communicator is of no use without all its members, as that of a window or a file is.
    /// A death then closes all its planes.
    pub fn make_indivisible(&self) {
        self.health().is_indivisible.store(true, Ordering::Relaxed);
        if departures::is_fault_tolerant() {
            registry::add(self);
        }
    }

    /// Fails if this process has been told that a member has died.
    #[inline(always)]
    pub fn check_members(&self) -> Result<()> {
        if departures::news() == 0 { Ok(()) } else { self.check_members_after_news() }
    }

    #[inline(never)]
    fn check_members_after_news(&self) -> Result<()> {
        if service::is_behind() {
            service::with(|_| ());
        }
        self.check_sound()
    }
}
