//! The addresses that a buffer covers.

use std::fmt;
use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};
use muster_hook::Block;
use smallvec::SmallVec;

/// Bounds the time for a buffer in many pieces. The later ones are not checked.
const MOST_RUNS: usize = 16 << 10;

/// Ranges that are sorted, apart and not empty.
#[derive(Clone, Debug, Default)]
pub struct Footprint(SmallVec<[Range<usize>; 1]>);

impl Footprint {
    pub fn range(start: usize, len: usize) -> Self {
        Self::merge(std::iter::once(start..start.saturating_add(len)).collect()).0
    }

    /// Also gives an address that two of the elements share, if there is one.
    pub fn of<'a>(blocks: impl IntoIterator<Item = Block<'a>>) -> (Self, Option<usize>) {
        let mut runs = SmallVec::new();
        for Block { address, count, datatype } in blocks {
            let range = |(offset, len): (i64, u64)| {
                let start = address.addr().wrapping_add(offset as usize);
                start..start.saturating_add(len.try_into().unwrap_or(usize::MAX))
            };
            match datatype.run(count) {
                Some(run) => runs.push(range(run)),
                // The call refuses a buffer whose size overflows.
                None if datatype.packed_size(count).and(datatype.span(count)).is_none() => {}
                None => {
                    let room = MOST_RUNS.saturating_sub(runs.len());
                    runs.extend(datatype.runs(count, 0).take(room).map(range));
                }
            }
        }
        Self::merge(runs)
    }

    fn merge(mut runs: SmallVec<[Range<usize>; 1]>) -> (Self, Option<usize>) {
        let mut shared = None;
        runs.retain(|run| run.start < run.end);
        runs.sort_unstable_by_key(|run| run.start);
        runs.dedup_by(|next, last| {
            if next.start < last.end {
                shared.get_or_insert(next.start);
            }
            let touches = next.start <= last.end;
            if touches {
                last.end = last.end.max(next.end);
            }
            touches
        });
        (Self(runs), shared)
    }

    pub fn runs(&self) -> &[Range<usize>] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// From its first byte to just past its last.
    pub fn span(&self) -> Range<usize> {
        self.0.first().zip(self.0.last()).map_or(0..0, |(first, last)| first.start..last.end)
    }

    /// Its first `bytes`.
    pub fn head(&self, mut bytes: usize) -> Self {
        let cut = |run: &Range<usize>| {
            let len = run.len().min(bytes);
            bytes -= len;
            (len > 0).then(|| run.start..run.start + len)
        };
        Self(self.0.iter().map_while(cut).collect())
    }

    /// The lowest address in both.
    pub fn first_common(&self, other: &Self) -> Option<usize> {
        let (mut ahead, mut behind) = (self.runs(), other.runs());
        loop {
            let run = ahead.first()?;
            behind = &behind[behind.partition_point(|it| it.end <= run.start)..];
            if behind.first()?.start < run.end {
                return Some(run.start.max(behind[0].start));
            }
            (ahead, behind) = (behind, ahead);
        }
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let span = self.span();
        match self.0.len() {
            1 => write!(formatter, "{} bytes at {:#x}", span.len(), span.start),
            pieces => {
                write!(formatter, "{pieces} pieces from {:#x} to {:#x}", span.start, span.end)
            }
        }
    }
}

impl BorshSerialize for Footprint {
    fn serialize<W: std::io::Write>(&self, writer: &mut W) -> std::io::Result<()> {
        self.runs().serialize(writer)
    }
}

impl BorshDeserialize for Footprint {
    fn deserialize_reader<R: std::io::Read>(reader: &mut R) -> std::io::Result<Self> {
        Ok(Self::merge(Vec::deserialize_reader(reader)?.into()).0)
    }
}

#[test]
fn columns_interleave_without_overlapping() {
    use muster_datatype::{Datatype, Primitive};

    let column = Datatype::from(Primitive::I32).contiguous(2).unwrap().resized(0, 64).unwrap();
    let at = |address: usize| Block { address: address as *mut u8, count: 10, datatype: &column };
    let one = |address| Footprint::of([at(address)]).0;
    assert_eq!(one(1000).first_common(&one(1008)), None);
    assert_eq!(one(1000).first_common(&one(1000 + 9 * 64 + 7)), Some(1000 + 9 * 64 + 7));
    assert_eq!(one(1000 + 10 * 64).first_common(&one(1000)), None);
    assert_eq!(Footprint::of([at(1000), at(1008)]).1, None);
    assert_eq!(Footprint::of([at(1068), at(1000)]).1, Some(1068));
    assert_eq!(one(1000).head(9).runs(), [1000..1008, 1064..1065]);
}
