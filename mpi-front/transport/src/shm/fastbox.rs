//! One sender's own way to one rank: a ring, and bounce buffers that carry payloads in both directions.

use muster_shm_core::{BounceBuffers, CellHeader, INLINE_BYTES, OwnershipMask};

use super::layout::{FASTBOX_CELLS, FASTBOX_LINES};
use super::stores::Stores;
use crate::{Full, Header, Payload};

pub(super) type FastboxReader<'a> = muster_shm_core::Consumer<'a, FASTBOX_CELLS, FASTBOX_LINES>;
pub(super) type FastboxWriter<'a> = muster_shm_core::Producer<'a, FASTBOX_CELLS, FASTBOX_LINES>;

/// The first word of a cell's cell header in a fastbox.
#[derive(Clone, Copy)]
pub(super) struct Label {
    kind: u8,
    /// The first bounce buffer of the payload, with [`READERS_OWN`] if it belongs to the reader's fastbox.
    bounce_buffer: u8,
    /// The size of a payload in bounce buffers, or zero.
    size: u16,
}

const READERS_OWN: u8 = 1 << 7;

impl Label {
    #[inline(always)]
    fn in_ring(header: Header) -> CellHeader {
        Self { kind: header.kind, bounce_buffer: 0, size: 0 }.onto(header.words)
    }

    #[inline(always)]
    fn onto(self, [a, b, c]: [u32; 3]) -> CellHeader {
        [
            u32::from(self.kind) | u32::from(self.bounce_buffer) << 8 | u32::from(self.size) << 16,
            a,
            b,
            c,
        ]
    }

    #[inline(always)]
    pub(super) fn from([word, a, b, c]: CellHeader) -> (Self, Header) {
        let label =
            Self { kind: word as u8, bounce_buffer: (word >> 8) as u8, size: (word >> 16) as u16 };
        (label, Header { kind: label.kind, words: [a, b, c] })
    }
}

/// What this rank holds of the bounce buffers of the two fastboxes between it and one peer.
#[derive(Default)]
pub(super) struct OwnershipMasks<'a> {
    /// For the peer's fastbox, and for this rank's own.
    masks: [Option<OwnershipMask<'a>>; 2],
    /// Whether the last payload came in bounce buffers of this rank's own fastbox.
    own_is_warm: bool,
}

impl<'a> OwnershipMasks<'a> {
    /// # Safety
    /// They are the bounce buffers of a fastbox that this rank has just claimed.
    pub(super) unsafe fn add_own(&mut self, bounce_buffers: &'a BounceBuffers) {
        // SAFETY: a fastbox is claimed once.
        self.masks[1] = Some(unsafe { OwnershipMask::full(bounce_buffers) });
    }

    pub(super) fn add_peers(&mut self, bounce_buffers: &'a BounceBuffers) {
        self.masks[0] = Some(OwnershipMask::empty(bounce_buffers));
    }

    /// Sends a packet in its cell if it fits, else in bounce buffers if there are enough, else in the ring.
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        fastbox: &mut FastboxWriter<'_>,
        stores: &mut Stores,
        header: Header,
        payload: &impl Payload,
    ) -> Result<(), Full> {
        let size = payload.size();
        if size > INLINE_BYTES {
            return self.send_long(fastbox, stores, header, payload);
        }
        fastbox
            .send(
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
        fastbox: &mut FastboxWriter<'_>,
        stores: &mut Stores,
        header: Header,
        payload: &impl Payload,
    ) -> Result<(), Full> {
        for is_own in [self.own_is_warm, !self.own_is_warm] {
            if let Ok(size) = u16::try_from(payload.size())
                && let Some(mask) = &mut self.masks[usize::from(is_own)]
                && let Some(room) = mask.room(size.into())
            {
                let bounce_buffer = room.first() | if is_own { 0 } else { READERS_OWN };
                let cell_header =
                    Label { kind: header.kind, bounce_buffer, size }.onto(header.words);
                let fill = |_: &mut [u8]| room.fill(|out| payload.write_to(out));
                return fastbox.send(cell_header, 0, fill).map_err(|_| Full);
            }
        }
        let fill = |out: &mut [u8]| stores.write(payload, out);
        fastbox.send(Label::in_ring(header), payload.size(), fill).map_err(|_| Full)
    }

    /// The payload of a packet, if it lies in bounce buffers.
    ///
    /// # Safety
    /// The label has just come through the peer's fastbox.
    #[inline(always)]
    pub(super) unsafe fn take(&mut self, label: Label) -> Option<&[u8]> {
        if label.size == 0 {
            return None;
        }
        self.own_is_warm = label.bounce_buffer & READERS_OWN != 0;
        let mask = self.masks[usize::from(self.own_is_warm)].as_mut()?;
        // SAFETY: the peer filled these bounce buffers before it published the cell.
        unsafe { mask.take(label.bounce_buffer & !READERS_OWN, label.size.into()) }
    }
}
