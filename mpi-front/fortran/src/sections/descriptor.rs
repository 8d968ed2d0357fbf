//! How Fortran passes an assumed-rank argument.

use std::slice;

use smallvec::SmallVec;

use crate::Pointer;

/// The two kinds of descriptor. In both, three words for each dimension follow the head.
#[derive(Clone, Copy)]
pub enum Descriptor {
    /// gfortran's own, since version 8.
    Native,
    /// `CFI_cdesc_t`, for a procedure with `BIND(C)`.
    Interoperable,
}

#[repr(C)]
pub struct NativeHead {
    base: Pointer,
    offset: isize,
    pub element_size: usize,
    version: i32,
    rank: u8,
    type_code: u8,
    attributes: u16,
    /// The unit of the strides, in bytes.
    span: isize,
}

#[repr(C)]
struct InteroperableHead {
    base: Pointer,
    element_size: usize,
    version: i32,
    rank: u8,
    attribute: u8,
    type_code: u16,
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

/// The dimensions after a head.
unsafe fn dimensions<'a, Head>(head: *const Head, rank: u8) -> slice::Iter<'a, [isize; 3]> {
    // SAFETY: see the crate.
    unsafe { slice::from_raw_parts(head.add(1).cast(), rank.into()) }.iter()
}

impl Descriptor {
    /// The address of the first element, with which either kind starts.
    #[inline]
    pub unsafe fn base(descriptor: Pointer) -> Pointer {
        // SAFETY: see the crate.
        unsafe { descriptor.cast::<Pointer>().read() }
    }

    /// Gives `None` for a scalar, and for an array that is contiguous or empty.
    #[inline]
    pub unsafe fn section(self, descriptor: Pointer) -> Option<Section> {
        // SAFETY: see the crate.
        unsafe {
            match self {
                Self::Native => {
                    let head = descriptor.cast::<NativeHead>();
                    let shape = dimensions(head, (*head).rank).map(|&[stride, lower, upper]| {
                        (upper - lower + 1, stride.wrapping_mul((*head).span))
                    });
                    Section::new((*head).base, (*head).element_size, shape)
                }
                Self::Interoperable => {
                    let head = descriptor.cast::<InteroperableHead>();
                    // gfortran 8 passes its own kind here too, which has zeros in these places.
                    if ((*head).attribute, (*head).type_code) == (0, 0) {
                        return Self::Native.section(descriptor);
                    }
                    let shape =
                        dimensions(head, (*head).rank).map(|&[_, extent, stride]| (extent, stride));
                    Section::new((*head).base, (*head).element_size, shape)
                }
            }
        }
    }
}

impl Section {
    /// `shape` has each dimension's extent and stride.
    #[inline]
    fn new(
        base: Pointer,
        element_size: usize,
        shape: impl Iterator<Item = (isize, isize)> + Clone,
    ) -> Option<Self> {
        // The last extent of an assumed-size array is -1, and such an array is contiguous.
        if element_size == 0 || shape.clone().any(|(extent, _)| extent <= 0) {
            return None;
        }
        let axes = shape
            .map(|(extent, stride)| Axis { extent: extent as usize, stride })
            .filter(|axis| axis.extent > 1);
        let follows =
            |size: usize, axis: Axis| (axis.stride == size as isize).then_some(size * axis.extent);
        let has_gaps = axes.clone().try_fold(element_size, follows).is_none();
        has_gaps.then(|| Self { base, element_size, axes: axes.collect() })
    }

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
