//! An empty message that must arrive before a route over the `tcp` provider is used.
//!
//! When two processes connect to each other at once, libfabric 2.6 may take the rejected request for
//! that of a restarted peer, and drop the good connection with all that is on its way. A hello can be
//! lost like that, and is then sent again. Once one has been confirmed, the connection lasts.

use hashbrown::HashMap;

use super::Ofi;
use super::endpoint::Refusal;
use super::link::Route;
use super::slots::Slot;
use crate::Peer;

#[derive(Default)]
pub struct Hellos {
    unposted: Vec<(Peer, Route)>,
    /// By slot.
    posted: HashMap<usize, (Peer, Route)>,
}

impl Hellos {
    pub fn has_unposted(&self) -> bool {
        !self.unposted.is_empty()
    }

    pub fn take_posted(&mut self, slot: &Slot) -> Option<(Peer, Route)> {
        self.posted.remove(&slot.index())
    }
}

impl Ofi {
    /// Uses `route` at once, or after a hello.
    pub(super) fn try_route(&mut self, peer: Peer, route: Route) {
        if self.provider == "tcp" && !self.link(peer).incoming.has_begun() {
            self.link(peer).is_resolving = true;
            self.hellos.unposted.push((peer, route));
            self.post_hellos();
        } else {
            self.use_route(peer, route);
        }
    }

    /// A peer that never takes one is given up for its silence.
    pub(super) fn post_hellos(&mut self) {
        for (peer, route) in std::mem::take(&mut self.hellos.unposted) {
            if !self.link(peer).ended
                && let Err(cause) = self.post_hello(peer, route)
            {
                self.fail(peer, cause);
            }
        }
    }

    fn post_hello(&mut self, peer: Peer, route: Route) -> Result<(), String> {
        let slot = self.endpoint.take_slot(0)?;
        let index = slot.index();
        match self.endpoint.send(slot, 0, route.address, true) {
            Ok(()) => _ = self.hellos.posted.insert(index, (peer, route)),
            Err(Refusal::Busy(slot)) => self.end_hello(slot, (peer, route), false),
            Err(Refusal::Failed(slot, cause)) => {
                self.endpoint.slots.release(slot);
                return Err(cause);
            }
        }
        Ok(())
    }

    pub(super) fn end_hello(
        &mut self,
        slot: Slot,
        (peer, route): (Peer, Route),
        has_arrived: bool,
    ) {
        self.endpoint.slots.release(slot);
        if has_arrived {
            self.use_route(peer, route);
        } else {
            self.hellos.unposted.push((peer, route));
        }
    }
}
