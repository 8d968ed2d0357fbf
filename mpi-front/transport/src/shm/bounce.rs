//! The payloads of a large fastbox: in the cell, in bounce buffers, or in the ring's pool.
//!
//! Two ranks with a large fastbox in each direction share both sets of bounce buffers. A buffer
//! stays with its reader, who writes a reply in it while it is still in the cache.

use muster_shm_core::{BounceBuffers, CellHeader, INLINE_BYTES, OwnershipMask};

use super::route::LargeWriter;
use super::stores::Stores;
use crate::{Full, Header, Payload};

/// The first word of a cell header in a fastbox. No buffer's index is all ones, so no label is
/// taken for a marker.
#[derive(Clone, Copy)]
pub(super) struct Label {
    kind: u8,
    /// The payload's first bounce buffer, with [`REPLY`] if that is one of the opposite fastbox.
    bounce_buffer: u8,
    /// The size of a payload in bounce buffers, or zero.
    size: u16,
}

const REPLY: u8 = 1 << 7;

impl Label {
    #[inline(always)]
    pub(super) fn in_ring(header: Header) -> CellHeader {
        Self { kind: header.kind, bounce_buffer: 0, size: 0 }.encode(header.words)
    }

    #[inline(always)]
    fn encode(self, [a, b, c]: [u32; 3]) -> CellHeader {
        let word = u32::from(self.kind) | u32::from(self.bounce_buffer) << 8;
        [word | u32::from(self.size) << 16, a, b, c]
    }

    #[inline(always)]
    pub(super) fn decode([word, a, b, c]: CellHeader) -> (Self, Header) {
        let label =
            Self { kind: word as u8, bounce_buffer: (word >> 8) as u8, size: (word >> 16) as u16 };
        (label, Header { kind: label.kind, words: [a, b, c] })
    }
}

const INCOMING: usize = 0;
const OUTGOING: usize = 1;

/// The bounce buffers that this rank owns, of the two large fastboxes between it and one peer.
#[derive(Default)]
pub(super) struct OwnershipMasks<'a> {
    /// Indexed by [`INCOMING`] and [`OUTGOING`].
    masks: [Option<OwnershipMask<'a>>; 2],
    /// Whether the last payload came in buffers of the outgoing fastbox.
    outgoing_is_warm: bool,
    /// The incoming fastbox is not revoked, so its buffers may carry replies.
    may_reply: bool,
    received_bytes: u64,
}

impl<'a> OwnershipMasks<'a> {
    /// # Safety
    /// They are the bounce buffers of a fastbox that has just been granted to this rank.
    pub(super) unsafe fn open_outgoing(&mut self, bounce_buffers: &'a BounceBuffers) {
        // SAFETY: both masks of the last lease were dropped before the fastbox was granted again.
        self.masks[OUTGOING] = Some(unsafe { OwnershipMask::full(bounce_buffers) });
    }

    pub(super) fn close_outgoing(&mut self) {
        self.masks[OUTGOING] = None;
    }

    pub(super) fn open_incoming(&mut self, bounce_buffers: &'a BounceBuffers) {
        self.masks[INCOMING] = Some(OwnershipMask::empty(bounce_buffers));
        (self.may_reply, self.received_bytes) = (true, 0);
    }

    /// The peer could no longer read a reply in the buffers of a fastbox that it has released.
    pub(super) fn stop_replying(&mut self) {
        self.may_reply = false;
    }

    pub(super) fn close_incoming(&mut self) {
        self.masks[INCOMING] = None;
    }

    /// The bytes that have come in bounce buffers since the last call.
    pub(super) fn take_byte_count(&mut self) -> u64 {
        std::mem::take(&mut self.received_bytes)
    }

    /// Sends a payload in its cell if it fits, else in bounce buffers if enough are owned, else in
    /// the ring's pool.
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        fastbox: &mut LargeWriter<'_>,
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
        fastbox: &mut LargeWriter<'_>,
        stores: &mut Stores,
        header: Header,
        payload: &impl Payload,
    ) -> Result<(), Full> {
        for is_outgoing in [self.outgoing_is_warm, !self.outgoing_is_warm] {
            if let Ok(size) = u16::try_from(payload.size())
                && (is_outgoing || self.may_reply)
                && let Some(mask) = &mut self.masks[usize::from(is_outgoing)]
                && let Some(room) = mask.room(size.into())
            {
                let bounce_buffer = room.first() | if is_outgoing { 0 } else { REPLY };
                let label = Label { kind: header.kind, bounce_buffer, size };
                let fill = |_: &mut [u8]| room.fill(|out| payload.write_to(out));
                return fastbox.send(label.encode(header.words), 0, fill).map_err(|_| Full);
            }
        }
        let fill = |out: &mut [u8]| stores.write(payload, out);
        fastbox.send(Label::in_ring(header), payload.size(), fill).map_err(|_| Full)
    }

    /// The payload of a packet, if it lies in bounce buffers.
    ///
    /// # Safety
    /// The label has just come through the incoming fastbox.
    #[inline(always)]
    pub(super) unsafe fn take(&mut self, label: Label) -> Option<&[u8]> {
        if label.size == 0 {
            return None;
        }
        self.received_bytes += u64::from(label.size);
        self.outgoing_is_warm = label.bounce_buffer & REPLY != 0;
        let mask = self.masks[usize::from(self.outgoing_is_warm)].as_mut()?;
        // SAFETY: the peer filled these bounce buffers before it published the cell.
        unsafe { mask.take(label.bounce_buffer & !REPLY, label.size.into()) }
    }
}
