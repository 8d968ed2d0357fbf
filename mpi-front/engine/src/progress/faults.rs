//! What the engine does when it learns that a peer has died, or that the job cannot go on.

use std::time::Instant;

use itertools::Itertools;
use muster_transport::Peer;

use super::Engine;
use crate::process::{self, job, me, node_of, peer_table};
use crate::protocol::{Control, Fault};
use crate::{Error, ErrorClass, os};

/// The most rounds of progress in which to read what the dead had sent.
const LAST_ROUNDS: usize = 64;

impl Engine {
    /// Takes what has arrived from peers that have died, cuts them off, and fails what involves them.
    pub(crate) fn fail_peers(&mut self, dead: &[Peer]) {
        (0..LAST_ROUNDS).take_while(|_| self.poll_everything()).for_each(drop);
        for &peer in dead {
            // SAFETY: the launcher has seen it end.
            unsafe { self.transports.forget(peer, &mut self.protocol) };
            let message = format!("{} has died", peer_table::describe(peer));
            let death = Error::new(ErrorClass::ProcFailed, message);
            self.protocol.fail_peer(&mut self.transports, peer, &death);
        }
    }

    /// Acts on a packet that has ended the job.
    #[inline(always)]
    pub(super) fn exit_if_failed(&mut self) {
        if let Some(fault) = self.protocol.fault {
            self.fail(fault)
        }
    }

    /// Acts on that, or on an abort that a rank of this node knows of.
    pub(super) fn exit_if_aborted(&mut self) {
        if let Some(fault) = self.protocol.fault.or(process::announced_abort().map(Fault::Aborted))
        {
            self.fail(fault)
        }
    }

    #[cold]
    fn fail(&mut self, fault: Fault) -> ! {
        match fault {
            Fault::Aborted(code) => {
                process::announce_abort(code);
                self.pass_on_abort(code);
                os::exit_now(code)
            }
            Fault::Garbled(peer) => {
                let message = format!("{} sent a malformed packet", peer_table::describe(peer));
                process::abort(1, &message)
            }
        }
    }

    /// Sends an abort over every link, whose other end would otherwise take this rank's exit for a
    /// failure of its own. Links need no address from the launcher, which may be frozen. The first
    /// rank to abort also tries the first rank of each other node.
    pub(crate) fn pass_on_abort(&mut self, code: i32) {
        let Some(network) = &self.transports.network else { return };
        let mut peers = network.linked_peers();
        if process::is_aborting() {
            peers.extend((0..job().size).map(Peer).unique_by(|&peer| node_of(peer)));
        }
        let is_elsewhere = |&peer: &Peer| node_of(peer).is_some_and(|it| Some(it) != node_of(me()));
        for peer in peers.into_iter().unique().filter(is_elsewhere) {
            self.protocol.tell(peer, Control::Abort(code));
        }
        let deadline = Instant::now() + process::STEP_TIME;
        while Instant::now() < deadline {
            self.protocol.flush(&mut self.transports);
            let is_local = |&peer: &Peer| self.transports.is_neighbour(peer);
            if self.protocol.backlogged().iter().all(is_local) && !self.transports.has_unsent() {
                return;
            }
            // Peers end meanwhile, so broken links are no news.
            _ = self.transports.network.as_mut().map(|it| it.poll(&mut self.protocol));
            std::thread::yield_now();
        }
    }
}
