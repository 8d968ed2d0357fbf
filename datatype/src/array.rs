//! Parts of multi-dimensional arrays.

use alloc::vec::Vec;

use crate::construct::Form;
use crate::{Datatype, Error, Result};

/// Which index of an array varies fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last.
    C,
    /// The first.
    Fortran,
}

/// One dimension of a subarray.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The size of the whole array.
    pub size: u64,
    /// The first index of the subarray.
    pub start: u64,
    /// The size of the subarray.
    pub length: u64,
}

/// How one dimension of an array is dealt to processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// Each process has at most one block, of this length or else the least that suffices.
    Block(Option<u64>),
    /// Blocks of this length, or else of 1, go round the processes.
    Cyclic(Option<u64>),
    /// The first process has the whole dimension.
    None,
}

/// One dimension of a distributed array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// The size of the whole array.
    pub size: u64,
    /// How it is dealt.
    pub distribution: Distribution,
    /// The size of the process grid.
    pub processes: u64,
}

impl Datatype {
    /// A box within an array of these. Its extent is that of the whole array.
    pub fn subarray(&self, windows: &[Window], order: Order) -> Result<Self> {
        let slice = |(dimension, &Window { size, start, length }): (usize, &Window)| {
            if start.checked_add(length).is_none_or(|end| end > size) {
                return Err(Error::WindowOutsideArray { dimension, size, start, length });
            }
            Ok(Form::Slice { size, start, length, period: size })
        };
        self.nest(windows.iter().enumerate().map(slice).collect::<Result<_>>()?, order)
    }

    /// The share of an array of these that falls to `rank`, in a row-major grid of processes.
    pub fn darray(&self, rank: u64, dimensions: &[Dimension], order: Order) -> Result<Self> {
        let mut slices = Vec::with_capacity(dimensions.len());
        let (mut rest, mut grid) = (rank, 1_u64);
        for (dimension, &Dimension { size, distribution, processes }) in
            dimensions.iter().enumerate().rev()
        {
            let block = match distribution {
                Distribution::Block(Some(block)) | Distribution::Cyclic(Some(block)) => block,
                Distribution::Block(None) => size.div_ceil(processes.max(1)).max(1),
                Distribution::Cyclic(None) => 1,
                Distribution::None => size.max(1),
            };
            let period = block.saturating_mul(processes);
            if period == 0 || (period < size && matches!(distribution, Distribution::Block(_))) {
                return Err(Error::BadDistribution { dimension, size, block, processes });
            }
            let start = block.saturating_mul(rest % processes);
            slices.push(Form::Slice { size, start, length: block, period });
            (rest, grid) = (rest / processes, grid.saturating_mul(processes));
        }
        if rest > 0 {
            return Err(Error::RankOutsideGrid { rank, processes: grid });
        }
        slices.reverse();
        self.nest(slices, order)
    }

    fn nest(&self, mut slices: Vec<Form>, order: Order) -> Result<Self> {
        if slices.is_empty() {
            return Err(Error::NoDimensions);
        }
        if order == Order::C {
            slices.reverse();
        }
        slices.into_iter().try_fold(self.clone(), |inner, slice| inner.derive(slice))
    }
}
