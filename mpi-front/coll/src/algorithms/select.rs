//! Chooses each collective's algorithm.
//!
//! The choice depends only on what all ranks of a team know alike: its size, where its ranks are,
//! and the length of the data. A rank's load, or its use of "in place", never enters into it.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use muster_engine::SLOT_BYTES;

use super::all_gather::row_width;
use super::shared::PIPELINE_BYTES;
use super::shared::varying::longest_block;
use super::{BUNDLED_BYTES, RADIX, SEGMENT_BYTES, SHORT_BYTES};
use crate::combiner::Combiner;
use crate::link::Link;
use crate::sequence::Kind;
use crate::team::{Spread, Team};

macro_rules! algorithms {
    ($($variant:ident $name:literal,)*) => {
        /// The collectives that have an algorithm of the same idea share its name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Algorithm {
            $($variant,)*
        }

        impl Algorithm {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// As `MUSTER_ALGORITHM` and the log spell it.
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }
        }
    };
}

algorithms! {
    Hierarchical "hierarchical",
    MultiLeader "multi-leader",
    SharedTree "shared-tree",
    SharedExchange "shared-exchange",
    SharedDirect "shared-direct",
    Linear "linear",
    Pairwise "pairwise",
    Binomial "binomial",
    PipelinedTree "pipelined-tree",
    ScatterAllgather "scatter-allgather",
    RecursiveDoubling "recursive-doubling",
    Rabenseifner "rabenseifner",
    Bruck "bruck",
    Ring "ring",
    Chain "chain",
}

/// With more ranks than this, short blocks are forwarded in bundles instead of sent one by one.
const MANY_RANKS: u32 = 32;
/// Longer blocks of an alltoall are not worth forwarding log P times.
const BRUCK_BYTES: u64 = 128;
/// The most that a hierarchical alltoall sets aside, twice over.
const BUNDLE_MEMORY: u64 = 32 << 20;
/// From here on, cutting a vector up saves more in bytes than the extra rounds cost.
const LONG_BYTES: u64 = 16 << 10;

/// What the process adds to the choice.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Policy {
    /// Whether the node's ranks outnumber its cores. Other nodes may differ.
    pub is_oversubscribed: bool,
    /// Runs wherever it can.
    pub forced: Option<Algorithm>,
}

/// What a call moves.
#[derive(Clone, Copy)]
pub(super) enum Data<'a> {
    /// So many bytes in all, or in each block.
    Even(u64),
    /// Blocks of different lengths: their mean, rounded up, if all ranks know it, and otherwise zero.
    Varying(u64),
    Operands(usize, &'a Combiner),
}

#[inline(always)]
pub(super) fn select<L: Link>(kind: Kind, team: &Team<'_, L>, data: Data<'_>) -> Algorithm {
    use Algorithm::*;
    const SLOT: u64 = SLOT_BYTES as u64;

    let (len, is_even, combiner) = match data {
        Data::Even(len) => (len, true, None),
        Data::Varying(mean) => (mean, false, None),
        Data::Operands(len, combiner) => (len as u64, true, Some(combiner)),
    };
    let (size, Policy { is_oversubscribed, forced }) = (team.size, team.common.policy);
    let others = u64::from(size - 1);
    let (nodes, is_network) = match team.spread {
        Spread::OneNode => (None, false),
        Spread::Network => (None, true),
        Spread::Nodes(placement) => (Some(&*placement.nodes), true),
    };
    let spans = nodes.is_some();
    let row = nodes.map_or(1, |nodes| nodes.run_divisor());
    let element = combiner.map_or(1, Combiner::element_size) as u64;
    // A user's operation may be slow, and in slots one rank applies it many times in a row.
    // That costs nothing where ranks take turns anyway, or are so few that a tree is no shallower.
    let is_user_defined = combiner.is_some_and(Combiner::is_user_defined);
    let slots = team.shared.is_some()
        && size > 1
        && (!is_user_defined || (is_oversubscribed || size <= 3) && element <= PIPELINE_BYTES);
    let levels = team.shared.and_then(|it| it.scope).filter(|_| slots).map(|it| it.levels.len());
    let direct = slots && others * element <= SLOT;
    let divisible = size > 1 && len >= u64::from(size).saturating_mul(element);
    let is_long = len >= LONG_BYTES;
    // Where ranks share cores, each further step in which all take part costs a context switch.
    let one_step = len.saturating_mul(others) <= SLOT;
    // Combining every vector whole reads P - 1 of them, where sharing out the work reads two.
    let undivided = len.saturating_mul(others.saturating_sub(1));

    // Among a few ranks with a core each, long blocks move faster as messages, whose rings are larger.
    let suits_slots = len <= SLOT / 8 || size > RADIX || is_oversubscribed;
    // There, a block with one reader is faster as a message too, unless it fits in a cache line.
    let suits_one_reader = suits_slots && (len <= 64 || size > RADIX || is_oversubscribed);
    // A block that has several readers is copied in only once.
    let has_several_readers = others > 1;

    /// Each entry says whether an algorithm can run, and whether it should. The forced one wins if
    /// it can, then the first that should, and then the last.
    macro_rules! first {
        ($($algorithm:ident if $can:expr => $should:expr,)* _ => $last:ident) => {
            match forced {
                $(Some($algorithm) if $can => $algorithm,)*
                Some($last) => $last,
                $(_ if $can && $should => $algorithm,)*
                _ => $last,
            }
        };
    }
    let chosen = match kind {
        Kind::Barrier => first! {
            SharedExchange if levels.is_some() => true,
            Hierarchical if spans => true,
            _ => RecursiveDoubling
        },
        Kind::Broadcast => first! {
            SharedTree if levels.is_some() => has_several_readers || is_oversubscribed,
            Hierarchical if spans => true,
            // Between the lengths at which its P steps, and filling a pipeline, cost too much.
            ScatterAllgather if divisible => {
                let shortest = u64::from(size) * LONG_BYTES / 2;
                let longest = 2 * SEGMENT_BYTES * u64::from(size.ilog2());
                is_network && size > 4 && (shortest..longest).contains(&len)
            },
            _ => PipelinedTree
        },
        Kind::Gather | Kind::Scatter => first! {
            SharedDirect if direct && is_even =>
                suits_one_reader && if kind == Kind::Gather { len <= SLOT } else { one_step },
            Hierarchical if is_even && nodes.is_some_and(|it| it.are_consecutive()) =>
                len <= BUNDLED_BYTES,
            Binomial if is_even => size > MANY_RANKS && len <= SHORT_BYTES,
            _ => Linear
        },
        Kind::AllGather => first! {
            SharedExchange if levels.is_some() && len.saturating_mul(size.into()) <= SLOT =>
                levels > Some(1) && len <= SHORT_BYTES / 4,
            SharedDirect if slots => has_several_readers || suits_slots,
            // Each rank then has a few peers on other nodes.
            MultiLeader if is_even && nodes.is_some_and(|it| it.are_even()) =>
                size / row <= 4 * row_width(row, len) && len <= BUNDLED_BYTES / 2,
            Hierarchical if spans => true,
            Pairwise if true => size <= RADIX,
            Ring if true => is_long,
            _ => Bruck
        },
        Kind::AllToAll => first! {
            SharedDirect if direct && (is_even || longest_block(size) > 0) => match is_even {
                true => suits_slots && (one_step || !is_oversubscribed && !is_long),
                false => size > RADIX || is_oversubscribed,
            },
            Hierarchical if is_even && row > 1 =>
                len <= BUNDLED_BYTES && size > RADIX && len * u64::from(size) <= BUNDLE_MEMORY,
            Bruck if is_even && len > 0 => size > MANY_RANKS && len <= BRUCK_BYTES,
            _ => Pairwise
        },
        Kind::Reduce => first! {
            // Where ranks share cores, each runs ahead by a whole ring of slots in one turn.
            SharedTree if levels.is_some() => {
                let beats_messages = others > 1 || suits_one_reader;
                suits_slots && beats_messages && undivided <= SLOT || is_oversubscribed
            },
            SharedDirect if direct && divisible => suits_slots && others > 1,
            Rabenseifner if divisible => is_long && size > 3,
            Hierarchical if spans => true,
            _ => Binomial
        },
        Kind::AllReduce => first! {
            // Where ranks take turns, each would wait while all others apply a user's operation.
            SharedExchange if levels.is_some() => {
                let is_repeated_work = is_user_defined && is_oversubscribed;
                (suits_slots || len <= 4 * SLOT) && undivided <= SLOT && !is_repeated_work
            },
            SharedTree if levels.is_some() => {
                // A slot holds little for each of many ranks, so sharing out the work takes many steps.
                let is_slow_to_share = is_oversubscribed && size > 2 * RADIX && len > 4 * SLOT;
                is_slow_to_share || is_user_defined && !is_long
            },
            SharedDirect if direct && divisible => suits_slots,
            MultiLeader if row.is_multiple_of(2) && len >= u64::from(row) * element => is_long,
            // Below four ranks it moves no fewer bytes, and only shares out the arithmetic.
            Rabenseifner if divisible => is_long && (size > 3 || is_network || len > SEGMENT_BYTES),
            Hierarchical if spans => true,
            _ => RecursiveDoubling
        },
        Kind::ReduceScatter => first! {
            SharedTree if levels.is_some() =>
                is_oversubscribed && len >= u64::from(size) * LONG_BYTES,
            SharedDirect if direct => true,
            Rabenseifner if divisible => is_long,
            _ => RecursiveDoubling
        },
        // A chain combines in another order, which only exact arithmetic does not notice.
        _ => first! {
            Chain if combiner.is_some_and(Combiner::is_exact) =>
                len >= SEGMENT_BYTES * u64::from(size),
            _ => RecursiveDoubling
        },
    };
    #[cfg(test)]
    crate::simulation::note_choice(kind, chosen);
    if log::log_enabled!(log::Level::Debug) {
        report(kind, size, len, chosen);
    }
    chosen
}

/// Logs a choice, unless one like it has been logged before.
#[cold]
fn report(kind: Kind, size: u32, len: u64, chosen: Algorithm) {
    static SEEN: Mutex<BTreeSet<[u32; 4]>> = Mutex::new(BTreeSet::new());
    let key = [kind as u32, size, len.leading_zeros(), chosen as u32];
    if SEEN.lock().unwrap_or_else(PoisonError::into_inner).insert(key) {
        let name = format!("{kind:?}").to_lowercase();
        log::debug!("{name} of {len} bytes on {size} ranks: {}", chosen.name());
    }
}
