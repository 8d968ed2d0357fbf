//! Memory for messages that arrive before their receives.
//!
//! The C library gives freed memory back to the kernel. An all-to-all whose blocks came early would
//! spend most of its time on page faults.

use std::collections::VecDeque;

/// The allocator caches shorter blocks itself.
const LEAST_BYTES: usize = 1 << 10;
const MOST_BYTES: usize = 4 << 20;
const MOST_BLOCKS: usize = 64;

#[derive(Default)]
pub(super) struct Spares {
    /// In the order in which they were freed.
    blocks: VecDeque<Vec<u8>>,
    bytes: usize,
}

impl Spares {
    /// An empty vector with room for `len` bytes, and little more.
    pub(super) fn take(&mut self, len: usize) -> Vec<u8> {
        let fits = |block: &Vec<u8>| (len..=len + len / 4).contains(&block.capacity());
        let place = (len >= LEAST_BYTES).then(|| self.blocks.iter().rposition(fits)).flatten();
        place.and_then(|place| self.remove(place)).unwrap_or_else(|| Vec::with_capacity(len))
    }

    pub(super) fn give_back(&mut self, mut block: Vec<u8>) {
        if block.capacity() < LEAST_BYTES {
            return;
        }
        block.clear();
        self.bytes += block.capacity();
        self.blocks.push_back(block);
        while self.bytes > MOST_BYTES || self.blocks.len() > MOST_BLOCKS {
            self.remove(0);
        }
    }

    fn remove(&mut self, place: usize) -> Option<Vec<u8>> {
        self.blocks.remove(place).inspect(|block| self.bytes -= block.capacity())
    }
}

#[test]
fn blocks_are_used_again_and_only_so_many_are_kept() {
    let mut spares = Spares::default();
    spares.give_back(vec![1; 5000]);
    assert_eq!([2000, 6000].map(|len| spares.take(len).capacity()), [2000, 6000]);
    let block = spares.take(4500);
    assert_eq!((block.len(), block.capacity(), spares.bytes), (0, 5000, 0));
    for (size, kept) in [(2 << 10, MOST_BLOCKS), (128 << 10, 32)] {
        (0..100).for_each(|_| spares.give_back(Vec::with_capacity(size)));
        assert_eq!((spares.blocks.len(), spares.bytes), (kept, kept * size));
    }
}
