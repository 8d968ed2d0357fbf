//! The three layouts of `MPI_Status`.

use super::{Abi, current};

/// The program's `MPI_Status`, seen as `int`s. Fortran's has the same layout.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct RawStatus(*mut i32);

/// Whether Open MPI's byte count, a `size_t`, has a second word.
const WIDE: bool = size_of::<usize>() == 8;

impl RawStatus {
    /// # Safety
    /// `place` must be a status for as long as the result is used, and writable if that is written.
    #[inline]
    pub unsafe fn new(place: *mut u8) -> Self {
        Self(place.cast())
    }

    /// The size of a status, in bytes.
    #[inline]
    pub fn size() -> usize {
        match current() {
            Abi::Standard => 32,
            Abi::OpenMpi if WIDE => 24,
            Abi::Mpich | Abi::OpenMpi => 20,
        }
    }

    #[inline]
    fn get(self, word: usize) -> i32 {
        // SAFETY: this file only names words inside the ABI's status.
        unsafe { self.0.add(word).read() }
    }

    #[inline]
    fn put(self, word: usize, value: i32) {
        // SAFETY: as in `get`.
        unsafe { self.0.add(word).write(value) }
    }

    /// Where the source is; the tag and the error follow it.
    #[inline]
    fn public() -> usize {
        if current() == Abi::Mpich { 2 } else { 0 }
    }

    pub fn source(self) -> i32 {
        self.get(Self::public())
    }

    pub fn tag(self) -> i32 {
        self.get(Self::public() + 1)
    }

    pub fn error(self) -> i32 {
        self.get(Self::public() + 2)
    }

    #[inline]
    pub fn set_source(self, source: i32) {
        self.put(Self::public(), source);
    }

    #[inline]
    pub fn set_tag(self, tag: i32) {
        self.put(Self::public() + 1, tag);
    }

    #[inline]
    pub fn set_error(self, code: i32) {
        self.put(Self::public() + 2, code);
    }

    /// The number of bytes, and whether the operation was cancelled.
    pub fn outcome(self) -> (u64, bool) {
        let word = |index| u64::from(self.get(index) as u32);
        match current() {
            Abi::Mpich => (word(0) | word(1) >> 1 << 32, word(1) & 1 != 0),
            Abi::OpenMpi if !WIDE => (word(4), word(3) != 0),
            Abi::Standard | Abi::OpenMpi => (word(4) | word(5) << 32, word(3) != 0),
        }
    }

    #[inline]
    pub fn set_outcome(self, bytes: u64, cancelled: bool) {
        let (low, high) = (bytes as i32, (bytes >> 32) as i32);
        if current() == Abi::Mpich {
            self.put(0, low);
            self.put(1, high << 1 | i32::from(cancelled));
        } else {
            self.put(3, cancelled.into());
            self.put(4, low);
            if WIDE || current() == Abi::Standard {
                self.put(5, high);
            }
        }
    }
}
