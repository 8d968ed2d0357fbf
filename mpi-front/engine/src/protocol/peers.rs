//! What is kept for each peer: packets that wait for room, and credit for eager messages.
//!
//! A receiver buffers at most an allowance of each sender's unmatched eager messages. Past it, the
//! sender sends an RTS instead and keeps the data, so a flood slows the sender and spares the receiver.
//!
//! Accounts are made on first use, a page at a time, so a rank pays for the peers that it talks to.

use std::collections::VecDeque;

use muster_transport::Peer;

use super::fragments::Incomplete;
use super::{Control, Id};
use crate::Error;

/// What a rank buffers for its whole job, unless that leaves a sender under the least allowance.
const BUDGET: u32 = 64 << 20;
const LEAST_ALLOWANCE: u32 = 256 << 10;
const MOST_ALLOWANCE: u32 = 8 << 20;
/// Between jobs, whose sizes may differ.
const OUTSIDE_ALLOWANCE: u32 = 1 << 20;
/// A message's place in the unexpected queue.
const ENTRY_BYTES: u32 = 96;
/// Consecutive peers whose accounts are made together.
const PAGE_LEN: usize = 32;

pub(super) enum Outgoing {
    /// This send's next packet: its data, its RTS or a fragment.
    Send(Id),
    Control(Control),
    /// What a cancelled send leaves, so that the others keep their places.
    Cancelled,
}

pub(super) struct Account {
    allowance: u32,
    /// What the peer will still buffer.
    credit: u32,
    /// What the peer has not yet been told is free again.
    owed: u32,
    pub(super) backlog: VecDeque<Outgoing>,
    /// The place of the backlog's head. Places count up, and wrap.
    head: usize,
    /// The sends to it that have not ended.
    pub(super) sends: usize,
    pub(super) incomplete: Option<Box<Incomplete>>,
    /// The packets sent to it, less those received from it. It wraps.
    pub(super) balance: u64,
    /// Set once it has died. It then has no credit, so that every send comes to look here.
    pub(super) death: Option<Error>,
}

pub(super) struct Peers {
    pages: Vec<Option<Box<[Account; PAGE_LEN]>>>,
    job_size: u32,
    /// The allowance of each rank of this job.
    allowance: u32,
    /// Those with a backlog. Each is served in turn, so that a stalled one starves no other.
    pub(super) waiting: Vec<Peer>,
}

impl Account {
    fn new(allowance: u32) -> Self {
        Self {
            allowance,
            credit: allowance,
            owed: 0,
            backlog: VecDeque::new(),
            head: 0,
            sends: 0,
            incomplete: None,
            balance: 0,
            death: None,
        }
    }

    #[inline(always)]
    pub(super) fn affords(&self, size: usize) -> bool {
        cost(size) <= self.credit
    }

    #[inline(always)]
    pub(super) fn spend(&mut self, size: usize) {
        self.credit -= cost(size);
    }

    /// The place of the next entry to join the backlog.
    pub(super) fn next_place(&self) -> usize {
        self.head.wrapping_add(self.backlog.len())
    }

    pub(super) fn pop(&mut self) {
        if self.backlog.pop_front().is_some() {
            self.head = self.head.wrapping_add(1);
        }
    }

    pub(super) fn refund(&mut self, amount: u32) {
        self.credit = self.credit.saturating_add(amount);
    }
}

#[inline(always)]
fn cost(size: usize) -> u32 {
    size as u32 + ENTRY_BYTES
}

impl Peers {
    pub(super) fn new(job_size: u32, allowance: Option<u32>) -> Self {
        let allowance =
            allowance.unwrap_or((BUDGET / job_size).clamp(LEAST_ALLOWANCE, MOST_ALLOWANCE));
        Self { pages: Vec::new(), job_size, allowance, waiting: Vec::new() }
    }

    #[inline(always)]
    pub(super) fn account(&mut self, peer: Peer) -> &mut Account {
        let page = peer.index() / PAGE_LEN;
        if !matches!(self.pages.get(page), Some(Some(_))) {
            return self.add_page(peer);
        }
        &mut self.pages[page].as_mut().expect("the page was just seen")[peer.index() % PAGE_LEN]
    }

    #[cold]
    fn add_page(&mut self, peer: Peer) -> &mut Account {
        let page = peer.index() / PAGE_LEN;
        let accounts = std::array::from_fn(|index| {
            let is_in_job = page * PAGE_LEN + index < self.job_size as usize;
            Account::new(if is_in_job { self.allowance } else { OUTSIDE_ALLOWANCE })
        });
        self.pages.resize_with(self.pages.len().max(page + 1), || None);
        &mut self.pages[page].insert(Box::new(accounts))[peer.index() % PAGE_LEN]
    }

    pub(super) fn enqueue(&mut self, to: Peer, outgoing: Outgoing) {
        let Account { backlog, death: None, .. } = self.account(to) else { return };
        backlog.push_back(outgoing);
        if backlog.len() == 1 {
            self.waiting.push(to);
        }
    }

    /// Takes back a send that has not sent a packet yet.
    pub(super) fn dequeue(&mut self, to: Peer, place: usize) {
        let Account { backlog, head, .. } = self.account(to);
        backlog[place.wrapping_sub(*head)] = Outgoing::Cancelled;
        while backlog.pop_back_if(|last| matches!(last, Outgoing::Cancelled)).is_some() {}
        if backlog.is_empty() {
            self.waiting.retain(|&peer| peer != to);
        }
    }

    /// Drops all that waits for a peer that has died.
    pub(super) fn close(&mut self, peer: Peer, death: Error) {
        let account = self.account(peer);
        (account.death, account.credit, account.backlog) = (Some(death), 0, VecDeque::new());
        self.waiting.retain(|&other| other != peer);
    }

    /// The sum over the living.
    pub(super) fn balance(&self) -> u64 {
        let accounts = self.pages.iter().flatten().flat_map(|page| page.iter());
        accounts.filter(|it| it.death.is_none()).fold(0, |sum, it| sum.wrapping_add(it.balance))
    }

    /// Those to which a send is under way.
    pub(super) fn destinations(&self) -> impl Iterator<Item = Peer> {
        let pages = (0..).step_by(PAGE_LEN).zip(&self.pages);
        let accounts = pages.filter_map(|(first, page)| Some((first..).zip(page.as_deref()?)));
        accounts.flatten().filter(|(_, account)| account.sends > 0).map(|(to, _)| Peer(to))
    }

    /// An eager message of `size` bytes has been received. Credit goes back in large amounts.
    #[inline(always)]
    pub(super) fn release(&mut self, from: Peer, size: usize) {
        self.release_counting(from, size, 0);
    }

    /// The same for one that has only just arrived, whose packet is yet to be counted.
    #[inline(always)]
    pub(super) fn release_at_once(&mut self, from: Peer, size: usize) {
        self.release_counting(from, size, 1);
    }

    #[inline(always)]
    fn release_counting(&mut self, from: Peer, size: usize, packets: u64) {
        let account = self.account(from);
        account.balance = account.balance.wrapping_sub(packets);
        account.owed += cost(size);
        if account.owed >= account.allowance / 4 {
            self.repay(from);
        }
    }

    #[cold]
    fn repay(&mut self, to: Peer) {
        let owed = std::mem::take(&mut self.account(to).owed);
        self.enqueue(to, Outgoing::Control(Control::Credit(owed)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_peers_in_use_have_accounts() {
        let mut peers = Peers::new(100_001, None);
        for peer in [100_000, 100_001, 5] {
            peers.account(Peer(peer)).sends += 1;
        }
        assert_eq!(peers.pages.iter().flatten().count(), 2);
        assert!(peers.destinations().eq([5, 100_000, 100_001].map(Peer)));
        assert_eq!(peers.account(Peer(100_000)).credit, LEAST_ALLOWANCE);
        assert_eq!(peers.account(Peer(100_001)).credit, OUTSIDE_ALLOWANCE);
    }
}
