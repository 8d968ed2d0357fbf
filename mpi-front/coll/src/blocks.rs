//! A buffer with a part for each rank.

use std::ops::Range;

use muster_engine::Buffer;

/// One [`Buffer`] for each rank, or for each neighbour.
#[derive(Clone)]
pub struct Blocks(Layout);

#[derive(Clone)]
enum Layout {
    Even { whole: Buffer, each: u64 },
    Listed(Vec<Buffer>),
}

impl Blocks {
    /// Cuts `whole` into `parts` equal blocks.
    #[inline]
    pub fn even(whole: Buffer, parts: u32) -> Self {
        let each = whole.len().checked_div(parts.into()).unwrap_or(0);
        Self(Layout::Even { whole, each })
    }

    /// Blocks of any lengths and types. If one rank lists its blocks, all must.
    #[inline]
    pub fn listed(blocks: Vec<Buffer>) -> Self {
        Self(Layout::Listed(blocks))
    }

    /// Cuts `whole` into blocks of the given `lengths` in bytes.
    pub fn consecutive(whole: &Buffer, lengths: &[u64]) -> Self {
        let mut end = 0;
        let cut = |len: &u64| {
            end += len;
            whole.slice(end - len..end)
        };
        Self::listed(lengths.iter().map(cut).collect())
    }

    /// The block of one rank, which must be among them.
    #[inline]
    pub fn block(&self, index: u32) -> Buffer {
        match &self.0 {
            Layout::Even { whole, each } => {
                let start = u64::from(index) * each;
                whole.slice(start..start + each)
            }
            Layout::Listed(blocks) => blocks[index as usize].clone(),
        }
    }

    /// The blocks of consecutive `ranks`, in as few pieces as are known.
    #[inline]
    pub(crate) fn runs(&self, ranks: Range<u32>) -> impl Iterator<Item = Buffer> {
        let Range { start, end } = ranks;
        let (even, listed) = match &self.0 {
            Layout::Even { whole, each } => {
                (Some(whole.slice(u64::from(start) * each..u64::from(end) * each)), &[][..])
            }
            Layout::Listed(blocks) => (None, &blocks[start as usize..end as usize]),
        };
        even.into_iter().chain(listed.iter().cloned())
    }

    #[inline]
    pub(crate) fn len_of(&self, index: u32) -> u64 {
        match &self.0 {
            Layout::Even { each, .. } => *each,
            Layout::Listed(blocks) => blocks[index as usize].len(),
        }
    }

    pub(crate) fn total_len(&self) -> u64 {
        match &self.0 {
            Layout::Even { whole, .. } => whole.len(),
            Layout::Listed(blocks) => blocks.iter().fold(0, |sum, it| sum.saturating_add(it.len())),
        }
    }

    /// The whole buffer and the length of a block, if the blocks are even.
    #[inline]
    pub(crate) fn as_even(&self) -> Option<(&Buffer, u64)> {
        match &self.0 {
            Layout::Even { whole, each } => Some((whole, *each)),
            Layout::Listed(_) => None,
        }
    }
}
