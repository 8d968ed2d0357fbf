//! Payload buffers whose ownership passes to the reader with every message.
//!
//! Writing a line that another core has read first invalidates that core's copy, while a line that
//! this core has just read is already in its cache. So a reply is cheapest to write in the buffer
//! that held the request.

use core::ops::Range;

use crate::sync::Plain;

/// The size of one bounce buffer. A longer payload takes consecutive ones.
pub const BOUNCE_BUFFER_BYTES: usize = 4096;
const COUNT: usize = u32::BITS as usize;

/// Thirty-two bounce buffers, each of which is in one of two [`OwnershipMask`]s or on its way between them.
#[repr(C, align(64))]
pub struct BounceBuffers(Plain<[u8; BOUNCE_BUFFER_BYTES], COUNT>);

// SAFETY: a bounce buffer is in one mask at a time.
unsafe impl Sync for BounceBuffers {}

impl Default for BounceBuffers {
    fn default() -> Self {
        Self(Plain::new([0; BOUNCE_BUFFER_BYTES]))
    }
}

/// The bounce buffers that one party owns.
pub struct OwnershipMask<'a> {
    bounce_buffers: &'a BounceBuffers,
    held: u32,
}

/// Consecutive bounce buffers that can take a payload.
pub struct Room<'a, 'h> {
    mask: &'h mut OwnershipMask<'a>,
    first: u8,
    size: usize,
}

impl<'a> OwnershipMask<'a> {
    /// The mask that starts with all the bounce buffers.
    ///
    /// # Safety
    /// The bounce buffers never have another full mask, in any process.
    pub unsafe fn full(bounce_buffers: &'a BounceBuffers) -> Self {
        Self { bounce_buffers, held: u32::MAX }
    }

    /// The mask that starts with none.
    pub fn empty(bounce_buffers: &'a BounceBuffers) -> Self {
        Self { bounce_buffers, held: 0 }
    }

    /// The first run of owned buffers that holds `size` bytes, if there is one. First fit keeps the
    /// same few buffers in the cache.
    #[inline(always)]
    pub fn room(&mut self, size: usize) -> Option<Room<'a, '_>> {
        let (mut starts, mut covered, count) = (self.held, 1, size.div_ceil(BOUNCE_BUFFER_BYTES));
        if count > COUNT {
            return None;
        }
        while covered < count && starts != 0 {
            let step = covered.min(count - covered);
            starts &= starts >> step;
            covered += step;
        }
        (starts != 0).then_some(Room { first: starts.trailing_zeros() as u8, size, mask: self })
    }

    /// Takes the bounce buffers from `first` on, and gives the `size` bytes that they hold. `None` if there
    /// are no such bounce buffers.
    ///
    /// # Safety
    /// The other mask has filled just these, that happened before this call, and they are taken once.
    #[inline(always)]
    pub unsafe fn take(&mut self, first: u8, size: usize) -> Option<&[u8]> {
        let row = row(first, size);
        (row.end <= COUNT).then(|| {
            self.held |= mask(&row);
            // SAFETY: the bounce buffers are now this mask's, which stays borrowed.
            &unsafe { self.bounce_buffers.0.read(row) }.as_flattened()[..size]
        })
    }
}

impl Room<'_, '_> {
    /// The index of the first buffer, which the reader needs along with the size.
    #[inline(always)]
    pub fn first(&self) -> u8 {
        self.first
    }

    /// Lets `fill` write the payload, and gives the bounce buffers up.
    #[inline(always)]
    pub fn fill(self, fill: impl FnOnce(&mut [u8])) {
        let row = row(self.first, self.size);
        self.mask.held &= !mask(&row);
        // SAFETY: this mask has held the bounce buffers, and the other cannot take them before this returns.
        fill(&mut unsafe { self.mask.bounce_buffers.0.write(row) }.as_flattened_mut()[..self.size]);
    }
}

#[inline(always)]
fn row(first: u8, size: usize) -> Range<usize> {
    usize::from(first)..usize::from(first) + size.div_ceil(BOUNCE_BUFFER_BYTES)
}

#[inline(always)]
fn mask(row: &Range<usize>) -> u32 {
    ((1u64 << row.end) - (1 << row.start)) as u32
}
