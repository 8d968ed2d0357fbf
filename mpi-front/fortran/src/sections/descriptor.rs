//! An assumed-rank argument, as gfortran has passed one since version 8.

use smallvec::SmallVec;

use crate::Pointer;

#[repr(C)]
pub struct Descriptor {
    base: Pointer,
    offset: isize,
    element_size: usize,
    version: i32,
    rank: u8,
    type_code: u8,
    attributes: u16,
    /// The unit of the strides, in bytes. The dimensions follow.
    span: isize,
}

#[repr(C)]
struct Dimension {
    stride: isize,
    lower: isize,
    upper: isize,
}

/// One dimension of a section. The stride is in bytes.
#[derive(Clone, Copy)]
pub struct Axis {
    pub extent: usize,
    pub stride: isize,
}

/// An array whose elements do not follow each other in memory.
pub struct Section {
    pub base: Pointer,
    pub element_size: usize,
    /// The one that varies fastest comes first.
    pub axes: SmallVec<[Axis; 4]>,
}

impl Descriptor {
    pub fn element_size(&self) -> usize {
        self.element_size
    }

    /// The address of the first element.
    #[inline]
    pub unsafe fn base(descriptor: Pointer) -> Pointer {
        // SAFETY: see the crate.
        unsafe { (*descriptor.cast::<Self>()).base }
    }

    /// Gives `None` for a scalar, and for an array that is contiguous or empty.
    #[inline]
    pub unsafe fn section(descriptor: Pointer) -> Option<Section> {
        let descriptor = descriptor.cast::<Self>();
        // SAFETY: see the crate.
        let (head, dimensions) = unsafe {
            let first = descriptor.add(1).cast::<Dimension>();
            (&*descriptor, std::slice::from_raw_parts(first, (*descriptor).rank.into()))
        };
        // The last extent of an assumed-size array is -1, and such an array is contiguous.
        let extent = |dimension: &Dimension| dimension.upper - dimension.lower + 1;
        if head.element_size == 0 || dimensions.iter().any(|dimension| extent(dimension) <= 0) {
            return None;
        }
        let axes = dimensions.iter().filter(|dimension| extent(dimension) > 1).map(|dimension| {
            Axis { extent: extent(dimension) as usize, stride: dimension.stride * head.span }
        });
        let follows =
            |size: usize, axis: Axis| (axis.stride == size as isize).then_some(size * axis.extent);
        axes.clone().try_fold(head.element_size, follows).is_none().then(|| Section {
            base: head.base,
            element_size: head.element_size,
            axes: axes.collect(),
        })
    }
}

impl Section {
    /// In bytes, without the gaps.
    pub fn size(&self) -> usize {
        self.axes.iter().fold(self.element_size, |size, axis| size * axis.extent)
    }

    /// Calls `visit` with the address and length of each contiguous run, in array element order.
    pub fn for_each_run(&self, mut visit: impl FnMut(Pointer, usize)) {
        fn walk(start: Pointer, run: usize, axes: &[Axis], visit: &mut impl FnMut(Pointer, usize)) {
            let Some((outer, inner)) = axes.split_last() else { return visit(start, run) };
            for index in 0..outer.extent as isize {
                walk(start.wrapping_offset(index * outer.stride), run, inner, visit);
            }
        }
        let (mut run, mut axes) = (self.element_size, &self.axes[..]);
        while let [first, rest @ ..] = axes
            && first.stride == run as isize
        {
            (run, axes) = (run * first.extent, rest);
        }
        walk(self.base, run, axes, &mut visit);
    }
}
