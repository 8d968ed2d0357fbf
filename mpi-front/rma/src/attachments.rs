//! The memory of a dynamic window.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use muster_datatype::Datatype;
use muster_engine::{Error, ErrorClass, Result};

/// The regions attached to a dynamic window.
#[derive(Default)]
pub struct Attachments {
    /// From start to end.
    regions: BTreeMap<usize, usize>,
    /// The starts of regions of no bytes, which lookups need not step over.
    empty: BTreeSet<usize>,
}

impl Attachments {
    pub fn attach(&mut self, start: usize, len: u64) -> Result<()> {
        let refuse =
            |why| Error::new(ErrorClass::RmaAttach, format!("the {len} bytes at {start:#x} {why}"));
        let end = usize::try_from(len).ok().and_then(|len| start.checked_add(len));
        let end = end.ok_or_else(|| refuse("pass the end of the address space"))?;
        if start == end {
            self.empty.insert(start);
        } else if self.end_of_last_from(end - 1) > start {
            return Err(refuse("overlap memory that is already attached"));
        } else {
            self.regions.insert(start, end);
        }
        Ok(())
    }

    pub fn detach(&mut self, start: usize) -> Result<()> {
        if self.regions.remove(&start).is_some() || self.empty.remove(&start) {
            return Ok(());
        }
        Err(Error::new(ErrorClass::RmaRange, format!("no memory is attached at {start:#x}")))
    }

    /// The end of the last region that starts at or before `address`, or zero.
    fn end_of_last_from(&self, address: usize) -> usize {
        self.regions.range(..=address).next_back().map_or(0, |(_, &end)| end)
    }

    /// Whether these packed `bytes` of `count` elements at `address` lie in attached memory, of one
    /// region or several. A long accumulate asks for each fragment, so the rest costs no time.
    pub fn hold(&self, address: i64, count: u64, datatype: &Datatype, bytes: Range<u64>) -> bool {
        let Some(span) = datatype.span(count) else { return false };
        let whole = addresses(address.wrapping_add(span.start), span.end.abs_diff(span.start));
        if whole.is_some_and(|whole| self.end_of_last_from(whole.start) >= whole.end) {
            return true;
        }
        let mut left = bytes.end - bytes.start;
        let mut accessed = datatype.runs(count, bytes.start).map_while(|(offset, len)| {
            let run = (left > 0).then_some((offset, len.min(left)));
            left = left.saturating_sub(len);
            run
        });
        accessed.all(|(offset, len)| self.hold_bytes(address.wrapping_add(offset), len))
    }

    pub fn hold_bytes(&self, address: i64, len: u64) -> bool {
        let Some(Range { start: mut at, end }) = addresses(address, len) else { return false };
        while at < end {
            match self.end_of_last_from(at) {
                region_end if region_end > at => at = region_end,
                _ => return false,
            }
        }
        true
    }
}

fn addresses(address: i64, len: u64) -> Option<Range<usize>> {
    // On 32 bits, a high address arrives as a negative number.
    let start = address as usize;
    Some(start..start.checked_add(usize::try_from(len).ok()?)?)
}

#[cfg(test)]
mod tests {
    use muster_datatype::Primitive;

    use super::*;

    #[test]
    fn accesses_may_cross_regions_but_not_gaps() {
        let mut attached = Attachments::default();
        for (start, len) in [(100, 8), (108, 8), (104, 0), (124, 4)] {
            attached.attach(start, len).unwrap();
        }
        assert!(attached.hold_bytes(100, 16) && attached.hold_bytes(105, 1));
        assert!(!attached.hold_bytes(100, 17) && !attached.hold_bytes(99, 2));
        let strided = Datatype::from(Primitive::I32).vector(3, 1, 3).unwrap();
        assert!(attached.hold(100, 1, &strided, 0..12) && !attached.hold(104, 1, &strided, 0..12));
        assert!(attached.hold(104, 1, &strided, 0..4) && !attached.hold(104, 1, &strided, 3..5));

        assert_eq!(attached.attach(115, 2).unwrap_err().class(), ErrorClass::RmaAttach);
        attached.detach(108).unwrap();
        assert!(!attached.hold_bytes(108, 1) && attached.detach(108).is_err());
    }
}
