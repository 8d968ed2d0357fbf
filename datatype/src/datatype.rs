//! The datatype handle and its queries.

use alloc::{sync::Arc, vec::Vec};
use core::{fmt, mem, ops::Range};

use crate::Primitive;
use crate::bounds::Bounds;
use crate::construct::Form;
use crate::cursor::{Cursor, Runs};
use crate::plan::Plan;

/// A type map: a sequence of primitives, each at some displacement. Immutable and cheap to clone.
#[derive(Clone)]
pub struct Datatype(pub(crate) Arc<Node>);

// The fields that every message reads come first, to share a cache line.
#[repr(C)]
pub(crate) struct Node {
    pub size: u64,
    pub extent: i64,
    pub true_lower_bound: i64,
    /// The largest count for which the data is one run of bytes.
    pub contiguous_up_to: u64,
    pub uniform: Option<Primitive>,
    pub lower_bound: i64,
    pub true_extent: i64,
    pub elements: u64,
    /// Saturates at `u64::MAX`.
    pub external_size: u64,
    pub bounds: Bounds,
    pub plan: Plan,
    /// The constructor that made this type, and the types that it was given.
    pub form: Form,
    pub items: Vec<Datatype>,
}

impl Drop for Node {
    /// Frees any depth of nesting in a loop. Each plan goes while its items still hold theirs.
    fn drop(&mut self) {
        self.plan = Plan::EMPTY;
        let mut pending = mem::take(&mut self.items);
        while let Some(item) = pending.pop() {
            if let Some(mut node) = Arc::into_inner(item.0) {
                pending.append(&mut node.items);
            }
        }
    }
}

impl Datatype {
    /// The bytes of data in one element.
    #[inline]
    pub fn size(&self) -> u64 {
        self.0.size
    }

    /// Where an element begins, for the purpose of placing it beside others.
    #[inline]
    pub fn lower_bound(&self) -> i64 {
        self.0.lower_bound
    }

    /// The distance from one element of an array to the next.
    #[inline]
    pub fn extent(&self) -> i64 {
        self.0.extent
    }

    /// The displacement of the lowest byte of data.
    #[inline]
    pub fn true_lower_bound(&self) -> i64 {
        self.0.true_lower_bound
    }

    /// The distance from the lowest byte of data to just past the highest.
    #[inline]
    pub fn true_extent(&self) -> i64 {
        self.0.true_extent
    }

    /// The primitive that all the data is made of, if there is data and just one.
    #[inline]
    pub fn uniform_primitive(&self) -> Option<Primitive> {
        self.0.uniform
    }

    /// The packed size of `count` elements, unless it exceeds `i64::MAX`.
    #[inline]
    pub fn packed_size(&self, count: u64) -> Option<u64> {
        self.0.size.checked_mul(count).filter(|&size| size <= i64::MAX as u64)
    }

    /// The displacements that the data of `count` elements lies between, unless they overflow.
    pub fn span(&self, count: u64) -> Option<Range<i64>> {
        let (low, high) = self.data_bounds(count)?.data.unwrap_or_default();
        Some(low..high)
    }

    /// Whether each packed byte of `count` elements lies above the one before.
    pub fn is_ascending(&self, count: u64) -> bool {
        self.data_bounds(count).is_some_and(|bounds| bounds.ascending)
    }

    fn data_bounds(&self, count: u64) -> Option<Bounds> {
        let data =
            Bounds { padded_end: None, lower_marker: None, upper_marker: None, ..self.0.bounds };
        data.repeat(0, count, self.extent()).ok()
    }

    /// The offset and length of `count` elements, if they pack as one run of bytes.
    #[inline]
    pub fn run(&self, count: u64) -> Option<(i64, u64)> {
        (count <= self.0.contiguous_up_to).then(|| (self.0.true_lower_bound, count * self.0.size))
    }

    /// The offset and length of each piece of the packed stream of `count` elements, from byte
    /// `offset` on. No piece is empty, and neighbours may touch.
    pub fn runs(&self, count: u64, offset: u64) -> Runs<'_> {
        Runs::new(Cursor::new(self.plan(), count, self.extent(), offset))
    }

    /// Whether both handles came from the same call of a constructor.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[inline]
    pub(crate) fn plan(&self) -> &Plan {
        &self.0.plan
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Datatype")
            .field("size", &self.size())
            .field("lower_bound", &self.lower_bound())
            .field("extent", &self.extent())
            .field("primitive", &self.uniform_primitive())
            .finish_non_exhaustive()
    }
}
