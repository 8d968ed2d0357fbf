//! The one order in which every reduction combines ranks.
//!
//! The tree is a perfect binary tree over a power of two of leaves. The ranks left over make
//! the first leaves pairs. Six ranks give `((0 1) (2 3)) (4 5)`.
//!
//! Ranks stay in order, so operations need not commute, and every subtree is the tree of its own
//! size, so an algorithm may hand a subtree to any other algorithm.

use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tree {
    leaves: u32,
    pairs: u32,
}

/// A subtree that is combined with the one that a rank holds, on the way to the root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Child {
    /// Its ranks.
    pub ranks: Range<u32>,
    /// The rank that holds it.
    pub holder: u32,
}

/// A rank's part in carrying everything to a root.
#[derive(Clone, Debug)]
pub(crate) struct Climb {
    tree: Tree,
    rank: u32,
    root: u32,
    levels: u32,
}

impl Tree {
    #[inline]
    pub fn new(size: u32) -> Self {
        let leaves = 1 << size.ilog2();
        Self { leaves, pairs: size - leaves }
    }

    #[inline]
    pub fn leaves(self) -> u32 {
        self.leaves
    }

    /// The number of levels above the leaves.
    #[inline]
    pub fn depth(self) -> u32 {
        self.leaves.ilog2()
    }

    #[inline]
    pub fn leaf_of(self, rank: u32) -> u32 {
        rank - (rank / 2 + rank % 2).min(self.pairs)
    }

    #[inline]
    pub fn first_rank(self, leaf: u32) -> u32 {
        leaf + leaf.min(self.pairs)
    }

    /// The first rank of the right half, in a tree of two ranks or more.
    #[inline]
    pub fn middle(self) -> u32 {
        self.first_rank(self.leaves / 2)
    }

    /// The subtree around `rank`: at level 0 itself, at level 1 its leaf, then twice as many leaves.
    pub fn subtree(self, rank: u32, level: u32) -> Range<u32> {
        let Some(doublings) = level.checked_sub(1) else { return rank..rank + 1 };
        let first = self.leaf_of(rank) >> doublings << doublings;
        self.first_rank(first)..self.first_rank(first + (1 << doublings))
    }

    pub fn climb(self, rank: u32, root: u32) -> Climb {
        let holds = |level: &u32| holder(&self.subtree(rank, level + 1), root) == rank;
        let levels = (0..=self.depth()).take_while(holds).count() as u32;
        Climb { tree: self, rank, root, levels }
    }
}

fn holder(ranks: &Range<u32>, root: u32) -> u32 {
    if ranks.contains(&root) { root } else { ranks.start }
}

impl Climb {
    /// The ranks whose data passes through this one.
    pub fn held(&self) -> Range<u32> {
        self.tree.subtree(self.rank, self.levels)
    }

    /// The subtrees that come to this rank, lowest first.
    pub fn children(&self) -> impl DoubleEndedIterator<Item = Child> + use<> {
        let Self { tree, rank, root, levels } = *self;
        (0..levels).filter_map(move |level| {
            let (own, both) = (tree.subtree(rank, level), tree.subtree(rank, level + 1));
            let ranks =
                if own.start > both.start { both.start..own.start } else { own.end..both.end };
            (!ranks.is_empty()).then(|| Child { holder: holder(&ranks, root), ranks })
        })
    }

    /// The rank that takes over what this one holds.
    pub fn parent(&self) -> Option<u32> {
        (self.rank != self.root)
            .then(|| holder(&self.tree.subtree(self.rank, self.levels + 1), self.root))
    }
}

/// Walks the tree over `operands`. `combine(left, right)` leaves its result in `right`, so the whole
/// result ends in the last one.
pub(crate) fn fold<E>(
    operands: Range<u32>,
    combine: &mut impl FnMut(u32, u32) -> Result<(), E>,
) -> Result<(), E> {
    let size = operands.end - operands.start;
    if size < 2 {
        return Ok(());
    }
    let middle = operands.start + Tree::new(size).middle();
    fold(operands.start..middle, combine)?;
    fold(middle..operands.end, combine)?;
    combine(middle - 1, operands.end - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled(size: u32) -> String {
        let mut texts: Vec<_> = (0..size).map(|rank| rank.to_string()).collect();
        let Ok(()) = fold::<std::convert::Infallible>(0..size, &mut |left, right| {
            texts[right as usize] = format!("({} {})", texts[left as usize], texts[right as usize]);
            Ok(())
        });
        texts.pop().unwrap()
    }

    /// Users' sums keep their bits from one release to the next only while this holds.
    #[test]
    fn the_order_is_fixed() {
        assert_eq!(spelled(1), "0");
        assert_eq!(spelled(3), "((0 1) 2)");
        assert_eq!(spelled(6), "(((0 1) (2 3)) (4 5))");
        assert_eq!(spelled(9), "((((0 1) 2) (3 4)) ((5 6) (7 8)))");
    }

    #[test]
    fn every_rank_is_expected_by_its_parent() {
        for size in 1..40 {
            let tree = Tree::new(size);
            for (root, rank) in (0..size).flat_map(|root| (0..size).map(move |rank| (root, rank))) {
                let climb = tree.climb(rank, root);
                let Some(parent) = climb.parent() else {
                    assert_eq!(climb.held(), 0..size);
                    continue;
                };
                let expected = Child { ranks: climb.held(), holder: rank };
                assert!(tree.climb(parent, root).children().any(|child| child == expected));
            }
        }
    }
}
