//! Frames that have been taken and not yet written.

use crate::net::frame::{self, PREFIX_LEN};
use crate::{Header, Payload};

#[derive(Default)]
pub struct Outbox {
    /// Kept at its greatest length, so that it is zeroed only once.
    bytes: Vec<u8>,
    start: usize,
    end: usize,
}

impl Outbox {
    #[inline]
    pub fn pending(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }

    #[inline]
    pub fn push_frame(&mut self, header: Header, payload: &dyn Payload) {
        let len = payload.size();
        let (prefix, body) = self.extend(PREFIX_LEN + len).split_at_mut(PREFIX_LEN);
        prefix.copy_from_slice(&frame::prefix(header, len));
        payload.write_to(body);
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.extend(bytes.len()).copy_from_slice(bytes);
    }

    #[inline]
    pub fn consume(&mut self, len: usize) {
        self.start += len;
        if self.is_empty() {
            (self.start, self.end) = (0, 0);
        }
    }

    /// Gives back the memory, unless it is in use.
    pub fn trim(&mut self) {
        if self.is_empty() {
            *self = Self::default();
        }
    }

    #[inline]
    fn extend(&mut self, len: usize) -> &mut [u8] {
        if self.bytes.len() < self.end + len {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            self.bytes.resize(self.bytes.len().max(self.end + len), 0);
        }
        self.end += len;
        &mut self.bytes[self.end - len..self.end]
    }
}
