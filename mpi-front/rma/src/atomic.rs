//! The processor's atomic instructions, as values that can also be sent to a target.

use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

/// What an [`Atomic`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[allow(missing_docs, reason = "they are named as in `std::sync::atomic`")]
pub enum AtomicOp {
    Load,
    /// It does not give the old value.
    Store,
    Swap,
    CompareExchange,
    Add,
    And,
    Or,
    Xor,
}

impl AtomicOp {
    pub(crate) const ALL: [Self; 8] = {
        use AtomicOp::*;
        [Load, Store, Swap, CompareExchange, Add, And, Or, Xor]
    };
}

/// The size of a word, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Width {
    One = 1,
    Two = 2,
    Four = 4,
    Eight = 8,
}

/// Runs `$body` with `$word` and `$atomic` standing for the types of a width.
macro_rules! for_width {
    ($width:expr, $word:ident, $atomic:ident, $body:expr) => {
        for_width!($width, $word, $atomic, $body, One u8 AtomicU8, Two u16 AtomicU16, Four u32 AtomicU32, Eight u64 AtomicU64)
    };
    ($width:expr, $word:ident, $atomic:ident, $body:expr, $($name:ident $plain:ident $shared:ident),*) => {
        match $width {
            $(Width::$name => {
                type $word = $plain;
                #[allow(dead_code)]
                type $atomic = $shared;
                #[allow(clippy::useless_conversion)]
                let output = $body;
                output
            })*
        }
    };
}

impl Width {
    /// The width of `bytes`, if there is one.
    #[inline(always)]
    pub const fn of(bytes: usize) -> Option<Self> {
        match bytes {
            8 => Some(Self::Eight),
            4 => Some(Self::Four),
            2 => Some(Self::Two),
            1 => Some(Self::One),
            _ => None,
        }
    }

    /// Whether a word may lie at `address`.
    #[inline(always)]
    pub fn is_aligned(self, address: usize) -> bool {
        address & (self as usize - 1) == 0
    }

    /// The word at `from`, which need not be aligned.
    ///
    /// # Safety
    /// It can be read.
    #[inline(always)]
    pub unsafe fn read(self, from: *const u8) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { for_width!(self, Word, Shared, from.cast::<Word>().read_unaligned().into()) }
    }

    /// Stores the low bytes of `value` at `to`, which need not be aligned.
    ///
    /// # Safety
    /// It can be written.
    #[inline(always)]
    pub unsafe fn write(self, to: *mut u8, value: u64) {
        // SAFETY: the caller's promise.
        unsafe { for_width!(self, Word, Shared, to.cast::<Word>().write_unaligned(value as Word)) }
    }
}

/// One atomic operation on a word.
#[derive(Clone, Copy, Debug)]
pub struct Atomic {
    /// What it does.
    pub op: AtomicOp,
    /// The size of the word.
    pub width: Width,
    /// The operand.
    pub value: u64,
    /// What a compare-and-exchange must find.
    pub expected: u64,
}

impl Atomic {
    /// One that compares nothing.
    #[inline(always)]
    pub fn new(op: AtomicOp, width: Width, value: u64) -> Self {
        Self { op, width, value, expected: 0 }
    }

    /// Carries it out, and gives the old value.
    ///
    /// # Safety
    /// `word` is aligned, and valid for the operation.
    #[inline(always)]
    pub unsafe fn apply(self, word: *mut u8) -> u64 {
        for_width!(self.width, Word, Shared, {
            // SAFETY: the caller's promise.
            let (word, value) = (unsafe { Shared::from_ptr(word.cast()) }, self.value as Word);
            u64::from(match self.op {
                AtomicOp::Load => word.load(Acquire),
                AtomicOp::Store => {
                    word.store(value, Release);
                    0
                }
                AtomicOp::Swap => word.swap(value, SeqCst),
                AtomicOp::CompareExchange => {
                    let found = word.compare_exchange(self.expected as Word, value, SeqCst, SeqCst);
                    found.unwrap_or_else(|old| old)
                }
                AtomicOp::Add => word.fetch_add(value, SeqCst),
                AtomicOp::And => word.fetch_and(value, SeqCst),
                AtomicOp::Or => word.fetch_or(value, SeqCst),
                AtomicOp::Xor => word.fetch_xor(value, SeqCst),
            })
        })
    }
}

#[test]
fn a_narrow_word_wraps_and_leaves_its_neighbours_alone() {
    let mut words = [0xffff_u16, 0xffff, 7, 7];
    let second = (&raw mut words[1]).cast();
    // SAFETY: it is an aligned word of two bytes.
    let apply = |atomic: Atomic| unsafe { atomic.apply(second) };
    assert_eq!(apply(Atomic::new(AtomicOp::Add, Width::Two, 0x10_0003)), 0xffff);
    let exchange = Atomic::new(AtomicOp::CompareExchange, Width::Two, 9);
    assert_eq!([1, 2].map(|expected| apply(Atomic { expected, ..exchange })), [2, 2]);
    assert_eq!(words, [0xffff, 9, 7, 7]);
}
