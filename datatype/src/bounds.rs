//! The standard's definition of bounds, evaluated without expanding the type map.

use crate::{Error, Result};

/// The extremes of a type map: of its data, and of the markers that resizing leaves in it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub data: Option<(i64, i64)>,
    /// Where the padding of the types inside ends. As in MPICH and Open MPI, an outer type covers it.
    pub padded_end: Option<i64>,
    pub lower_marker: Option<i64>,
    pub upper_marker: Option<i64>,
    pub alignment: u64,
    /// Whether each byte of data lies above the one before.
    pub ascending: bool,
}

pub(crate) fn narrow(wide: i128) -> Result<i64> {
    wide.try_into().map_err(|_| Error::Overflow)
}

fn merge<T>(a: Option<T>, b: Option<T>, both: impl Fn(T, T) -> T) -> Option<T> {
    a.into_iter().chain(b).reduce(both)
}

impl Bounds {
    pub const EMPTY: Self = Self {
        data: None,
        padded_end: None,
        lower_marker: None,
        upper_marker: None,
        alignment: 1,
        ascending: true,
    };

    /// The bounds of `count` copies, the first at `offset` and the others `stride` apart.
    pub fn repeat(self, offset: i64, count: u64, stride: i64) -> Result<Self> {
        let Some(steps) = count.checked_sub(1) else { return Ok(Self::EMPTY) };
        let reach = i128::from(steps) * i128::from(stride);
        let shift =
            |bound: i64, by: i128| narrow(by.saturating_add(bound as i128 + offset as i128));
        let (down, up) = (|bound| shift(bound, reach.min(0)), |bound| shift(bound, reach.max(0)));
        Ok(Self {
            data: self.data.map(|(low, high)| Ok((down(low)?, up(high)?))).transpose()?,
            padded_end: self.padded_end.map(up).transpose()?,
            lower_marker: self.lower_marker.map(down).transpose()?,
            upper_marker: self.upper_marker.map(up).transpose()?,
            alignment: self.alignment,
            ascending: self.ascending
                && self
                    .data
                    .is_none_or(|(low, high)| steps == 0 || low.saturating_add(stride) >= high),
        })
    }

    /// The bounds of this type map followed by `other`.
    pub fn then(self, other: Self) -> Self {
        Self {
            data: merge(self.data, other.data, |a, b| (a.0.min(b.0), a.1.max(b.1))),
            padded_end: self.padded_end.max(other.padded_end),
            lower_marker: merge(self.lower_marker, other.lower_marker, i64::min),
            upper_marker: merge(self.upper_marker, other.upper_marker, i64::max),
            alignment: self.alignment.max(other.alignment),
            ascending: self.ascending
                && other.ascending
                && self.data.zip(other.data).is_none_or(|(first, second)| first.1 <= second.0),
        }
    }

    pub fn resize(self, lower_bound: i64, extent: i64) -> Result<Self> {
        let upper_bound = lower_bound.checked_add(extent).ok_or(Error::Overflow)?;
        Ok(Self { lower_marker: Some(lower_bound), upper_marker: Some(upper_bound), ..self })
    }

    /// Markers decide. Without them the data does, padded to a multiple of its alignment.
    pub fn lower_bound_and_extent(&self) -> Result<(i64, i64)> {
        let (low, high) = self.data.unzip();
        let lower = self.lower_marker.or(merge(low, self.upper_marker, i64::min)).unwrap_or(0);
        let extent = match self.upper_marker {
            Some(upper) => i128::from(upper) - i128::from(lower),
            None => {
                let span = high.max(self.padded_end).unwrap_or(lower).max(lower).abs_diff(lower);
                u128::from(span).next_multiple_of(self.alignment.into()) as i128
            }
        };
        narrow(extent + i128::from(lower))?;
        Ok((lower, narrow(extent)?))
    }

    pub fn true_lower_bound_and_extent(&self) -> Result<(i64, i64)> {
        let (low, high) = self.data.unwrap_or_default();
        Ok((low, high.checked_sub(low).ok_or(Error::Overflow)?))
    }
}
