//! Room for payloads that changes hands with every message.
//!
//! To write a line that another core has read, a core must first take it away from that one. A
//! line that it has just read itself is at hand. So two parties who answer each other do best to
//! write each answer where the last message lay.

use core::ops::Range;

use crate::sync::Plain;

/// The size of one tray. A longer payload takes several in a row.
pub const TRAY_BYTES: usize = 4096;
const COUNT: usize = u32::BITS as usize;

/// Thirty-two trays, each of which is in one of two [`Hand`]s or on its way between them.
#[repr(C, align(64))]
pub struct Trays(Plain<[u8; TRAY_BYTES], COUNT>);

// SAFETY: a tray is in one hand at a time.
unsafe impl Sync for Trays {}

impl Default for Trays {
    fn default() -> Self {
        Self(Plain::new([0; TRAY_BYTES]))
    }
}

/// The trays that one party holds.
pub struct Hand<'a> {
    trays: &'a Trays,
    held: u32,
}

/// Trays in a row, which a hand has found for a payload.
pub struct Room<'a, 'h> {
    hand: &'h mut Hand<'a>,
    first: u8,
    size: usize,
}

impl<'a> Hand<'a> {
    /// The hand that starts with all the trays.
    ///
    /// # Safety
    /// The trays never have another full hand, in any process.
    pub unsafe fn full(trays: &'a Trays) -> Self {
        Self { trays, held: u32::MAX }
    }

    /// The hand that starts with none.
    pub fn empty(trays: &'a Trays) -> Self {
        Self { trays, held: 0 }
    }

    /// The first row of trays in this hand that holds `size` bytes. Taking the first keeps the
    /// same few in use. `None` if there is no such row, as for more than all the trays hold.
    #[inline(always)]
    pub fn room(&mut self, size: usize) -> Option<Room<'a, '_>> {
        let (mut starts, mut covered, count) = (self.held, 1, size.div_ceil(TRAY_BYTES));
        if count > COUNT {
            return None;
        }
        while covered < count && starts != 0 {
            let step = covered.min(count - covered);
            starts &= starts >> step;
            covered += step;
        }
        (starts != 0).then_some(Room { first: starts.trailing_zeros() as u8, size, hand: self })
    }

    /// Takes the trays from `first` on, and gives the `size` bytes that they hold. `None` if there
    /// are no such trays.
    ///
    /// # Safety
    /// The other hand has filled just these, that happened before this call, and they are taken once.
    #[inline(always)]
    pub unsafe fn take(&mut self, first: u8, size: usize) -> Option<&[u8]> {
        let row = row(first, size);
        (row.end <= COUNT).then(|| {
            self.held |= mask(&row);
            // SAFETY: the trays are now this hand's, which stays borrowed.
            &unsafe { self.trays.0.read(row) }.as_flattened()[..size]
        })
    }
}

impl Room<'_, '_> {
    /// What the other hand needs to know, beside the size.
    #[inline(always)]
    pub fn first(&self) -> u8 {
        self.first
    }

    /// Lets `fill` write the payload, and gives the trays up.
    #[inline(always)]
    pub fn fill(self, fill: impl FnOnce(&mut [u8])) {
        let row = row(self.first, self.size);
        self.hand.held &= !mask(&row);
        // SAFETY: this hand has held the trays, and the other cannot take them before this returns.
        fill(&mut unsafe { self.hand.trays.0.write(row) }.as_flattened_mut()[..self.size]);
    }
}

#[inline(always)]
fn row(first: u8, size: usize) -> Range<usize> {
    usize::from(first)..usize::from(first) + size.div_ceil(TRAY_BYTES)
}

#[inline(always)]
fn mask(row: &Range<usize>) -> u32 {
    ((1u64 << row.end) - (1 << row.start)) as u32
}
