/// The result of building or decoding a datatype.
pub type Result<T> = core::result::Result<T, Error>;

/// Why a datatype could not be built or decoded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("the datatype's size or bounds do not fit in 63 bits")]
    Overflow,
    #[error("an array needs at least one dimension")]
    NoDimensions,
    #[error("dimension {dimension}: {length} elements from {start} do not fit in {size}")]
    WindowOutsideArray { dimension: usize, size: u64, start: u64, length: u64 },
    #[error("dimension {dimension}: {processes} blocks of {block} do not cover {size} elements")]
    BadDistribution { dimension: usize, size: u64, block: u64, processes: u64 },
    #[error("rank {rank} is outside a grid of {processes} processes")]
    RankOutsideGrid { rank: u64, processes: u64 },
    #[error("the encoded datatype is malformed: {0}")]
    Malformed(&'static str),
    #[error("there is no memory for the datatype's description")]
    NoMemory,
}
