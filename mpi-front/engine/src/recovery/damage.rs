//! Fails a communicator's operations after a death or a revocation.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use muster_transport::Peer;

use crate::comm::Damage;
use crate::progress::{Engine, engine};
use crate::{Chore, Comm, ExpectingConnections, Plane, add_chore, expect_connections};

/// How long the collective calls under way may go on after a death. The dead rank may have done its part,
/// and a program should not lose a call for that. One that waits for the dead fails at once. But one
/// that waits for a rank which has given the call up cannot tell.
const GRACE: Duration = Duration::from_millis(100);

impl Comm {
    /// This, and the private side of an inter-communicator.
    fn with_local(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.is_inter().then(|| self.local()))
    }

    /// Acts on those of the `dead` that are members, and says whether any is. It may be repeated.
    pub(super) fn note_deaths(&self, engine: &mut Engine, dead: &[Peer]) -> bool {
        let is_member =
            |peer: &&Peer| self.with_local().any(|it| it.targets().rank_of(**peer).is_some());
        let members: Vec<Peer> = dead.iter().filter(is_member).copied().collect();
        let Some(first) = members.first().and_then(|&peer| engine.protocol.death_of(peer)) else {
            return false;
        };
        let mut deaths = self.health().deaths();
        // Both lists are in the same order.
        if members.len() > deaths.peers.len() && !self.health().has(Damage::Revoked) {
            engine.protocol.losses.unacknowledged.insert(self.own_context());
            // That ends a wait for many requests.
            engine.protocol.requests.failures += 1;
        }
        deaths.peers = members;
        drop(deaths);
        for comm in self.with_local() {
            comm.health().first_death.get_or_init(|| first.clone());
            comm.damage(Damage::Death);
            comm.fail_waits_for_the_dead(engine);
        }
        if self.health().is_indivisible.load(Ordering::Relaxed) {
            self.close(engine, Damage::Services);
        }
        true
    }

    fn fail_waits_for_the_dead(&self, engine: &mut Engine) {
        let Engine { protocol, slot_waits, .. } = engine;
        for channel in Plane::ALL.map(|plane| self.channel(plane)) {
            for id in protocol.receives_on(|context| context == channel.context()) {
                channel.fail_if_in_vain(protocol, id);
            }
        }
        let (context, dead) = (self.channel(Plane::Collective).context(), self.health().deaths());
        slot_waits.fail(&mut protocol.requests, |pattern| {
            let rank = pattern.source().filter(|_| pattern.context() == context)?;
            dead.peers.contains(&self.targets().peer(rank)).then(|| self.health().error())
        });
        protocol.requests.events += 1;
    }

    /// Closes the planes that `damage` concerns.
    pub(super) fn close(&self, engine: &mut Engine, damage: Damage) {
        for comm in self.with_local().filter(|comm| comm.damage(damage)) {
            comm.context().retire();
            for channel in Plane::ALL.map(|plane| comm.channel(plane)) {
                let (Err(error), context) = (channel.check_open(), channel.context()) else {
                    continue;
                };
                engine.protocol.close(&mut engine.transports, context, &error);
                engine.slot_waits.fail(&mut engine.protocol.requests, |pattern| {
                    (pattern.context() == context).then(|| error.clone())
                });
            }
        }
    }

    /// Fails all collective calls from now on. A call must do so before it passes on data that it may
    /// have failed to get.
    #[cold]
    pub fn close_collectives(&self) {
        self.close(&mut engine(), Damage::Collectives);
    }
}

/// Closes the collectives of some communicators when their time is up.
struct Grace {
    end: Instant,
    /// With the reference that keeps this chore until then.
    comms: Mutex<Option<(Vec<Comm>, Arc<Self>)>>,
    _no_deadlock: ExpectingConnections,
}

impl Chore for Grace {
    fn run(&self) {
        let due = self
            .comms
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take_if(|_| Instant::now() >= self.end);
        due.iter().flat_map(|(comms, _)| comms).for_each(Comm::close_collectives);
    }
}

pub(super) fn close_collectives_soon(comms: Vec<Comm>) {
    let (end, _no_deadlock) = (Instant::now() + GRACE, expect_connections());
    let grace = Arc::new(Grace { end, comms: Mutex::new(None), _no_deadlock });
    *grace.comms.lock().unwrap_or_else(PoisonError::into_inner) = Some((comms, grace.clone()));
    add_chore(Arc::<Grace>::downgrade(&grace));
}
