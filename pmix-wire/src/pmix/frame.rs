use alloc::vec::Vec;

use super::MAX_PAYLOAD;
use crate::Result;
use crate::error::within_limit;

/// The tag of the frames that carry events.
pub const EVENT_TAG: u32 = 0;
/// The tag of a client's first request. Lower ones are reserved.
pub const FIRST_TAG: u32 = 101;

/// One message of the stream, after the handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    /// The client's index, from its [`Welcome`](super::Welcome).
    pub index: u32,
    /// Pairs a reply with its request.
    pub tag: u32,
    /// An encoded request, reply or event.
    pub payload: &'a [u8],
}

pub(super) const HEADER_LEN: usize = 16;

impl<'a> Frame<'a> {
    /// The frame at the start of `bytes` and its length, or `None` until all of it has arrived.
    /// A length over [`MAX_PAYLOAD`] is refused as soon as the header is there.
    pub fn decode(bytes: &'a [u8]) -> Result<Option<(Self, usize)>> {
        Self::decode_with(bytes, u32::from_be_bytes, MAX_PAYLOAD)
    }

    /// The header and the payload.
    pub fn encode(&self) -> Vec<u8> {
        self.encode_with(u32::to_be_bytes)
    }

    pub(super) fn decode_with(
        bytes: &'a [u8],
        word: fn([u8; 4]) -> u32,
        limit: usize,
    ) -> Result<Option<(Self, usize)>> {
        let Some((frame, len)) = Self::decode_start(bytes, word, limit)? else { return Ok(None) };
        Ok((frame.payload.len() == len).then_some((frame, HEADER_LEN + len)))
    }

    /// The frame with as much of its payload as has arrived, and the length of the whole payload.
    pub(super) fn decode_start(
        bytes: &'a [u8],
        word: fn([u8; 4]) -> u32,
        limit: usize,
    ) -> Result<Option<(Self, usize)>> {
        let ([index, tag, len, _padding, ..], _) = bytes.as_chunks() else { return Ok(None) };
        let len = within_limit("a message's length", word(*len).into(), limit)?;
        let payload = &bytes[HEADER_LEN..bytes.len().min(HEADER_LEN + len)];
        Ok(Some((Self { index: word(*index), tag: word(*tag), payload }, len)))
    }

    pub(super) fn encode_with(&self, word: fn(u32) -> [u8; 4]) -> Vec<u8> {
        let len = u32::try_from(self.payload.len()).unwrap_or(u32::MAX);
        [[self.index, self.tag, len, 0].map(word).as_flattened(), self.payload].concat()
    }
}
