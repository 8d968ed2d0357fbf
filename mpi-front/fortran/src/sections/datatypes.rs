//! Datatypes that describe sections where they lie.

use std::ops::Range;

use super::descriptor::{Axis, Section};
use crate::{SUCCESS, glue::*};

fn out<T>(place: &mut T) -> Pointer {
    std::ptr::from_mut(place).cast()
}

/// Where the data of a datatype's items are.
pub struct Footprint {
    extent: i64,
    data: Range<i64>,
}

impl Footprint {
    pub unsafe fn of(datatype: RawHandle) -> Option<Self> {
        let [mut lower, mut extent, mut first, mut length] = [0i64; 4];
        // SAFETY: each query sets two counts.
        let is_known = unsafe {
            PMPI_Type_get_extent_c(datatype, out(&mut lower), out(&mut extent)) == SUCCESS
                && PMPI_Type_get_true_extent_c(datatype, out(&mut first), out(&mut length))
                    == SUCCESS
        };
        is_known.then(|| Self { extent, data: first..first.saturating_add(length) })
    }

    /// Whether `count` items lie within `size` bytes.
    pub fn fits(&self, count: i64, size: usize) -> bool {
        let last = self.extent.saturating_mul(count - 1);
        let start = self.data.start.saturating_add(last.min(0));
        self.data.is_empty()
            || start >= 0 && self.data.end.saturating_add(last.max(0)) <= size as i64
    }

    /// The items in one element of `section` as one more axis, if each lies within an element.
    pub fn axis_in(&self, section: &Section) -> Option<Axis> {
        let extent = usize::try_from(self.extent).ok()?;
        (self.fits(1, extent) && section.element_size.is_multiple_of(extent))
            .then(|| Axis { extent: section.element_size / extent, stride: extent as isize })
    }
}

/// The datatypes that were made for one call. An operation keeps what it needs of them.
#[derive(Default)]
pub struct Datatypes(Vec<RawHandle>);

impl Datatypes {
    fn make(&mut self, constructor: impl FnOnce(Pointer) -> i32) -> Option<RawHandle> {
        let mut datatype: RawHandle = 0;
        (constructor(out(&mut datatype)) == SUCCESS).then(|| *self.0.push_mut(datatype))
    }

    unsafe fn repeat(&mut self, unit: RawHandle, times: usize, axis: Axis) -> Option<RawHandle> {
        let stride = axis.stride as i64;
        // SAFETY: the constructor sets one handle.
        self.make(|new| unsafe { PMPI_Type_create_hvector_c(times as i64, 1, stride, unit, new) })
    }

    /// A datatype of the first `count` items along `axes`: whole steps of the last axis, then of
    /// the one before it, and so on.
    pub unsafe fn prefix(
        &mut self,
        item: RawHandle,
        axes: &[Axis],
        mut count: usize,
    ) -> Option<RawHandle> {
        let mut steps = vec![(item, 1)];
        for &axis in &axes[..axes.len() - 1] {
            let (unit, items) = steps[steps.len() - 1];
            // SAFETY: see the crate.
            steps.push((unsafe { self.repeat(unit, axis.extent, axis) }?, items * axis.extent));
        }
        let (mut parts, mut offsets, mut offset) = (Vec::new(), Vec::new(), 0);
        for (&axis, (unit, items)) in axes.iter().zip(steps).rev() {
            let times = count / items;
            if times > 0 {
                // SAFETY: see the crate.
                parts.push(unsafe { self.repeat(unit, times, axis) }?);
                offsets.push(offset);
                (offset, count) = (offset + times as isize * axis.stride, count % items);
            }
        }
        let mut ones = vec![1i32; parts.len()];
        let (length, ones, offsets) = (parts.len() as i32, ones.as_mut_ptr(), offsets.as_mut_ptr());
        let mut integers: Vec<_> =
            parts.iter().filter(|_| FLAVOR.has_integer_handles).map(|&part| part as i32).collect();
        let parts = if integers.is_empty() {
            parts.as_mut_ptr().cast()
        } else {
            integers.as_mut_ptr().cast()
        };
        // SAFETY: the three arrays are as long as `length` says.
        unsafe {
            let mut whole = self.make(|new| {
                PMPI_Type_create_struct(length, ones.cast(), offsets.cast(), parts, new)
            })?;
            (PMPI_Type_commit(out(&mut whole)) == SUCCESS).then_some(whole)
        }
    }
}

impl Drop for Datatypes {
    #[inline]
    fn drop(&mut self) {
        for datatype in &mut self.0 {
            // SAFETY: `make` got this handle from a constructor.
            unsafe { PMPI_Type_free(out(datatype)) };
        }
    }
}
