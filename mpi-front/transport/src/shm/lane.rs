//! One sender's own way to one rank: a ring, and trays that carry payloads in both directions.

use muster_shm_core::{Envelope, Hand, INLINE_BYTES, Trays};

use super::layout::{LANE_CELLS, LANE_LINES};
use super::stores::Stores;
use crate::{Full, Header, Payload};

pub(super) type LaneReader<'a> = muster_shm_core::Consumer<'a, LANE_CELLS, LANE_LINES>;
pub(super) type LaneWriter<'a> = muster_shm_core::Producer<'a, LANE_CELLS, LANE_LINES>;

/// The first word of a cell's envelope in a lane.
#[derive(Clone, Copy)]
pub(super) struct Label {
    kind: u8,
    /// The first tray of the payload, with [`READERS_OWN`] if it belongs to the reader's lane.
    tray: u8,
    /// The size of a payload in trays, or zero.
    size: u16,
}

const READERS_OWN: u8 = 1 << 7;

impl Label {
    #[inline(always)]
    fn in_ring(header: Header) -> Envelope {
        Self { kind: header.kind, tray: 0, size: 0 }.onto(header.words)
    }

    #[inline(always)]
    fn onto(self, [a, b, c]: [u32; 3]) -> Envelope {
        [u32::from(self.kind) | u32::from(self.tray) << 8 | u32::from(self.size) << 16, a, b, c]
    }

    #[inline(always)]
    pub(super) fn from([word, a, b, c]: Envelope) -> (Self, Header) {
        let label = Self { kind: word as u8, tray: (word >> 8) as u8, size: (word >> 16) as u16 };
        (label, Header { kind: label.kind, words: [a, b, c] })
    }
}

/// What this rank holds of the trays of the two lanes between it and one peer.
#[derive(Default)]
pub(super) struct Hands<'a> {
    /// For the peer's lane, and for this rank's own.
    hands: [Option<Hand<'a>>; 2],
    /// Whether the last payload came in trays of this rank's own lane.
    own_is_warm: bool,
}

impl<'a> Hands<'a> {
    /// # Safety
    /// They are the trays of a lane that this rank has just claimed.
    pub(super) unsafe fn add_own(&mut self, trays: &'a Trays) {
        // SAFETY: a lane is claimed once.
        self.hands[1] = Some(unsafe { Hand::full(trays) });
    }

    pub(super) fn add_peers(&mut self, trays: &'a Trays) {
        self.hands[0] = Some(Hand::empty(trays));
    }

    /// Sends a packet in its cell if it fits, else in trays if there are enough, else in the ring.
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        lane: &mut LaneWriter<'_>,
        stores: &mut Stores,
        header: Header,
        payload: &impl Payload,
    ) -> Result<(), Full> {
        let size = payload.size();
        if size > INLINE_BYTES {
            return self.send_long(lane, stores, header, payload);
        }
        lane.send(
            Label::in_ring(header),
            size,
            #[inline(always)]
            |out| payload.write_to(out),
        )
        .map_err(|_| Full)
    }

    #[inline(never)]
    fn send_long(
        &mut self,
        lane: &mut LaneWriter<'_>,
        stores: &mut Stores,
        header: Header,
        payload: &impl Payload,
    ) -> Result<(), Full> {
        for is_own in [self.own_is_warm, !self.own_is_warm] {
            if let Ok(size) = u16::try_from(payload.size())
                && let Some(hand) = &mut self.hands[usize::from(is_own)]
                && let Some(room) = hand.room(size.into())
            {
                let tray = room.first() | if is_own { 0 } else { READERS_OWN };
                let envelope = Label { kind: header.kind, tray, size }.onto(header.words);
                let fill = |_: &mut [u8]| room.fill(|out| payload.write_to(out));
                return lane.send(envelope, 0, fill).map_err(|_| Full);
            }
        }
        let fill = |out: &mut [u8]| stores.write(payload, out);
        lane.send(Label::in_ring(header), payload.size(), fill).map_err(|_| Full)
    }

    /// The payload of a packet, if it lies in trays.
    ///
    /// # Safety
    /// The label has just come through the peer's lane.
    #[inline(always)]
    pub(super) unsafe fn take(&mut self, label: Label) -> Option<&[u8]> {
        if label.size == 0 {
            return None;
        }
        self.own_is_warm = label.tray & READERS_OWN != 0;
        let hand = self.hands[usize::from(self.own_is_warm)].as_mut()?;
        // SAFETY: the peer filled these trays before it published the cell.
        unsafe { hand.take(label.tray & !READERS_OWN, label.size.into()) }
    }
}
