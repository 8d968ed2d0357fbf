//! Carries messages between a daemon's relay and its parent, its children and its own ranks.

use std::mem::take;
use std::time::Instant;

use muster_session::clock;

use super::{DYING, Node, Stage};
use crate::launch::daemons::{GAVE_UP, Loss};
use crate::launch::message::{Branch, Up};

impl Node {
    /// Delivers all that is queued, and whatever that gives rise to.
    pub(super) fn dispatch(&mut self) {
        let (own, now) = (self.server.node, clock::now());
        loop {
            self.connections.settle(&mut self.server);
            self.server.news.drain(..).for_each(|news| self.relay.ascend(own, news, now));
            for Branch { node, host, .. } in take(&mut self.relay.starts) {
                if self.is_ending() || self.daemons.start(&self.poller, node, host).is_err() {
                    self.relay.hand_back(node);
                }
            }
            if self.relay.down.is_empty() {
                break;
            }
            for (child, message) in take(&mut self.relay.down) {
                if child == own { self.obey(message) } else { self.daemons.send(child, &message) }
            }
        }
        if self.is_ending() || self.relay.deadline().is_some_and(|due| now >= due) {
            self.relay.flush_exits();
        }
        self.relay.up.drain(..).for_each(|message| self.link.send(&message));
    }

    fn is_ending(&self) -> bool {
        !matches!(self.stage, Stage::Running | Stage::Failed(_))
    }

    pub(super) fn receive_from(&mut self, child: u32) {
        let ((messages, loss), now) = (self.daemons.receive(child), clock::now());
        for message in messages {
            let message = match message {
                Up::Done if self.is_ending() => continue,
                Up::Done => Up::Lost { nodes: self.relay.lose(child), reason: GAVE_UP.to_owned() },
                message => message,
            };
            self.relay.ascend(child, message, now);
        }
        loss.into_iter().for_each(|loss| self.lose_child(loss, now));
    }

    pub(super) fn watch_daemons(&mut self, now: Instant) {
        self.daemons.beat(now).into_iter().for_each(|loss| self.lose_child(loss, now));
        if self.daemons_deadline.is_some_and(|deadline| now >= deadline) {
            self.daemons.abandon_all();
        }
    }

    fn lose_child(&mut self, Loss { node, reason, had_started }: Loss, now: Instant) {
        if had_started {
            let nodes = self.relay.lose(node);
            self.relay.ascend(node, Up::Lost { nodes, reason }, now);
        } else {
            self.relay.hand_back(node);
        }
    }

    pub(super) fn kill_subtree(&mut self) {
        if self.daemons_deadline.is_none() {
            self.daemons_deadline = Some(clock::now() + DYING);
            self.daemons.kill();
        }
        self.kill();
    }
}
