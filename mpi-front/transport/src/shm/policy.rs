//! Decides which senders hold a rank's fastboxes. It touches no shared memory.
//!
//! A sender gets a free fastbox after a few packets. Traffic is counted in epochs. When an epoch
//! ends, senders that were refused displace much quieter holders of small fastboxes, and the sender
//! of the most bytes may displace one holder of a large fastbox.

use std::cmp::Reverse;

use super::layout::LARGE_FASTBOXES;

/// A sender is offered a fastbox once in so many packets, which start-up alone does not reach.
const PACKETS_PER_OFFER: u32 = 16;
/// The least number of packets in an epoch: some forty steps of a 27-point stencil.
const EPOCH_PACKETS: usize = 1024;
/// On a large node, an epoch spans this many all-to-all exchanges, so that equal senders look equal.
const EPOCH_PACKETS_PER_RANK: usize = 8;
/// A holder is displaced only by a sender with more than this many times its traffic.
const HYSTERESIS: u64 = 4;
/// The large fastboxes, in a set of fastboxes.
const LARGE: u64 = (1 << LARGE_FASTBOXES) - 1;

#[derive(Clone, Copy, Default)]
struct Sender {
    fastbox: Option<u8>,
    /// Its fastbox has been asked back.
    is_revoked: bool,
    /// In this epoch: whether it found no free fastbox, and its traffic.
    was_refused: bool,
    packets: u32,
    bytes: u64,
}

impl Sender {
    fn has_large(&self) -> bool {
        self.fastbox.is_some_and(|index| usize::from(index) < LARGE_FASTBOXES)
    }
}

pub(super) struct Policy {
    senders: Box<[Sender]>,
    /// Sets of fastboxes, with a bit for each. An unused one has never been granted.
    free: u64,
    unused: u64,
    /// The sender that gets the next free large fastbox.
    promoted: Option<u16>,
    packets_in_epoch: usize,
}

impl Policy {
    pub(super) fn new(ranks: usize, fastboxes: usize) -> Self {
        let (senders, all) = (vec![Sender::default(); ranks].into(), (1 << fastboxes) - 1);
        Self { senders, free: all, unused: all, promoted: None, packets_in_epoch: 0 }
    }

    pub(super) fn withhold_small(&mut self) {
        self.free &= LARGE;
    }

    #[inline(always)]
    pub(super) fn has_fastbox(&self, sender: u16) -> bool {
        self.senders[usize::from(sender)].fastbox.is_some()
    }

    /// Counts a packet from the receive queue or a small fastbox.
    #[inline(always)]
    pub(super) fn count_packet(&mut self, sender: u16, bytes: usize) {
        let sender = &mut self.senders[usize::from(sender)];
        sender.packets += 1;
        sender.bytes += (muster_shm_core::LINE_BYTES + bytes) as u64;
        self.packets_in_epoch += 1;
    }

    /// Counts a whole epoch's traffic in a large fastbox.
    pub(super) fn count_bytes(&mut self, sender: u16, bytes: u64) {
        self.senders[usize::from(sender)].bytes += bytes;
    }

    /// Whether to try for a fastbox after the sender's `dequeued`th packet in the receive queue.
    #[inline(always)]
    pub(super) fn is_offer_due(&self, sender: u16, dequeued: u32) -> bool {
        dequeued.is_multiple_of(PACKETS_PER_OFFER) || self.promoted == Some(sender)
    }

    /// Assigns a free fastbox to a sender that has none. `reserve` is asked for a fastbox's memory
    /// before its first use, and one that gets none is never tried again.
    pub(super) fn assign(
        &mut self,
        sender: u16,
        reserve: impl FnOnce(usize) -> bool,
    ) -> Option<usize> {
        let is_promoted = self.promoted.take_if(|promoted| *promoted == sender).is_some();
        let eligible = if is_promoted { self.free } else { self.free & (self.unused | !LARGE) };
        let sender = &mut self.senders[usize::from(sender)];
        sender.was_refused = eligible == 0;
        let index = (eligible != 0).then(|| eligible.trailing_zeros() as usize)?;
        self.free &= !(1 << index);
        let is_unused = self.unused & 1 << index != 0;
        self.unused &= !(1 << index);
        if is_unused && !reserve(index) {
            return None;
        }
        sender.fastbox = Some(index as u8);
        Some(index)
    }

    pub(super) fn is_revoked(&self, sender: u16) -> bool {
        self.senders[usize::from(sender)].is_revoked
    }

    pub(super) fn note_revoked(&mut self, sender: u16) {
        self.senders[usize::from(sender)].is_revoked = true;
    }

    pub(super) fn note_released(&mut self, sender: u16) {
        let sender = &mut self.senders[usize::from(sender)];
        self.free |= sender.fastbox.take().map_or(0, |index| 1 << index);
        sender.is_revoked = false;
    }

    #[inline(always)]
    pub(super) fn is_epoch_over(&self) -> bool {
        self.packets_in_epoch >= EPOCH_PACKETS.max(EPOCH_PACKETS_PER_RANK * self.senders.len())
    }

    /// Starts a new epoch, and gives the senders whose fastboxes should be revoked.
    pub(super) fn end_epoch(&mut self) -> Vec<u16> {
        let mut displaced = self.displaced_from_small();
        displaced.extend(self.promote());
        for sender in &mut self.senders {
            (sender.packets, sender.bytes, sender.was_refused) = (0, 0, false);
        }
        self.packets_in_epoch = 0;
        displaced
    }

    fn those(&self, test: fn(&Sender) -> bool) -> impl Iterator<Item = (u16, &Sender)> {
        (0..=u16::MAX).zip(&self.senders).filter(move |(_, sender)| test(sender))
    }

    /// Pairs the quietest holders with the busiest of the refused senders.
    fn displaced_from_small(&self) -> Vec<u16> {
        let holds_small = |it: &Sender| it.fastbox.is_some() && !it.has_large() && !it.is_revoked;
        let mut holders: Vec<_> = self.those(holds_small).collect();
        let mut refused: Vec<_> = self.those(|it| it.was_refused).collect();
        holders.sort_by_key(|(_, holder)| holder.packets);
        refused.sort_by_key(|(_, rival)| Reverse(rival.packets));
        std::iter::zip(holders, refused)
            .filter(|((_, holder), (_, rival))| {
                u64::from(holder.packets) * HYSTERESIS < rival.packets.into()
            })
            .map(|((holder, _), _)| holder)
            .collect()
    }

    /// Takes the next step in moving the heaviest other sender to a large fastbox: first the
    /// lightest holder gives that up, and an epoch later the sender gives up its small one.
    fn promote(&mut self) -> Option<u16> {
        self.promoted = None;
        let (heaviest, &Sender { bytes, fastbox, .. }) = self
            .those(|it| !it.has_large() && it.packets >= PACKETS_PER_OFFER)
            .max_by_key(|(_, sender)| sender.bytes)?;
        if self.free & LARGE != 0 {
            self.promoted = Some(heaviest);
            return fastbox.map(|_| heaviest);
        }
        let (lightest, holder) = self
            .those(|it| it.has_large() && !it.is_revoked)
            .min_by_key(|(_, sender)| sender.bytes)?;
        (holder.bytes * HYSTERESIS < bytes).then_some(lightest)
    }
}

#[test]
fn a_fastbox_without_memory_is_tried_once() {
    let mut policy = Policy::new(3, 2);
    assert_eq!(policy.assign(1, |_| false), None);
    assert_eq!(policy.assign(1, |index| index == 1), Some(1));
    assert_eq!(policy.assign(2, |_| unreachable!()), None);
}
