//! The types that messages are made of.

use std::alloc;
use std::any::TypeId;
use std::cell::RefCell;
use std::collections::HashMap;
use std::mem::offset_of;

use muster_datatype::{Datatype, Field, Primitive};
use muster_engine::Buffer;

use crate::{Error, ErrorClass, Result};

/// A type that can be sent: a number, an array or tuple of elements, or a struct that derives this trait.
///
/// A struct travels as its fields in the order of declaration, without padding, whatever its `repr`.
///
/// ```
/// #[derive(Clone, Copy, muster_mpi::Element)]
/// struct Particle {
///     position: [f64; 3],
///     charge: i8,
/// }
/// ```
///
/// A message may hold any bits, so references, `bool`, `char` and enums are not elements:
///
/// ```compile_fail,E0277
/// #[derive(Clone, Copy, muster_mpi::Element)]
/// struct Particle {
///     position: [f64; 3],
///     charge: bool,
/// }
/// ```
///
/// # Safety
/// Only the derive macro implements this trait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent",
    note = "numbers can, and so can arrays, tuples and `#[derive(Element)]` structs of them"
)]
pub unsafe trait Element: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    const PACKING: Packing;

    #[doc(hidden)]
    fn layout() -> Layout;
}

/// How an element's memory compares with its packed form.
#[derive(Clone, Copy, Debug)]
pub struct Packing {
    size: usize,
    /// The packed form is the first `size` bytes of the memory.
    in_order: bool,
}

impl Packing {
    /// A struct with no fields yet.
    pub const EMPTY: Self = Self { size: 0, in_order: true };

    /// Adds a field.
    pub const fn then<T: Element>(self, offset: usize) -> Self {
        Self {
            size: self.size + T::PACKING.size,
            in_order: self.in_order && T::PACKING.in_order && offset == self.size,
        }
    }
}

/// Where an element's numbers lie.
#[derive(Debug)]
pub struct Layout(Datatype);

const FITS: &str = "a Rust type's layout fits in 64 bits";

impl Layout {
    /// From the offsets and layouts of the fields of `T`.
    pub fn of_struct<T>(fields: &[(usize, Self)]) -> Self {
        let fields = fields.iter().map(|(offset, layout)| Field {
            length: 1,
            displacement: *offset as i64,
            datatype: &layout.0,
        });
        Self(
            Datatype::structure(fields)
                .and_then(|fields| fields.resized(0, size_of::<T>() as i64))
                .expect(FITS),
        )
    }
}

/// Seals [`Number`], since no other crate can name it.
pub trait Uniform {
    /// What the type consists of.
    const PRIMITIVE: Primitive;
}

/// A built-in integer or floating-point type, or an array of them, which combines place by place.
pub trait Number: Element + Uniform {}

/// A built-in integer type.
pub trait Integer: Number {}

const WIDE: bool = usize::BITS == 64;

macro_rules! numbers {
    ($($number:ty $(as $integer:ident)? = $primitive:expr),*) => {$(
        // SAFETY: any bits are a number.
        unsafe impl Element for $number {
            const PACKING: Packing = Packing { size: size_of::<Self>(), in_order: true };

            fn layout() -> Layout {
                Layout(Self::PRIMITIVE.into())
            }
        }

        impl Number for $number {}

        impl Uniform for $number {
            const PRIMITIVE: Primitive = { use Primitive::*; $primitive };
        }

        $(impl $integer for $number {})?
    )*};
}

numbers! {
    i8 as Integer = I8, i16 as Integer = I16, i32 as Integer = I32, i64 as Integer = I64, i128 as Integer = I128,
    u8 as Integer = U8, u16 as Integer = U16, u32 as Integer = U32, u64 as Integer = U64, u128 as Integer = U128,
    isize as Integer = if WIDE { I64 } else { I32 }, usize as Integer = if WIDE { U64 } else { U32 },
    f32 = F32, f64 = F64
}

// SAFETY: an array is its elements, one after another.
unsafe impl<T: Element, const N: usize> Element for [T; N] {
    const PACKING: Packing = Packing { size: N * T::PACKING.size, in_order: is_packed::<T>() };

    fn layout() -> Layout {
        Layout(T::layout().0.contiguous(N as u64).expect(FITS))
    }
}

impl<T: Number, const N: usize> Number for [T; N] {}

impl<T: Number, const N: usize> Uniform for [T; N] {
    const PRIMITIVE: Primitive = T::PRIMITIVE;
}

macro_rules! tuples {
    ($(($($field:ident $index:tt),*))*) => {$(
        // SAFETY: any bits are valid in each field, and the layout lists each at its own offset.
        unsafe impl<$($field: Element),*> Element for ($($field,)*) {
            const PACKING: Packing = Packing::EMPTY$(.then::<$field>(offset_of!(Self, $index)))*;

            fn layout() -> Layout {
                Layout::of_struct::<Self>(&[$((offset_of!(Self, $index), $field::layout())),*])
            }
        }
    )*};
}

tuples! { (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) }

const fn is_packed<T: Element>() -> bool {
    T::PACKING.in_order && T::PACKING.size == size_of::<T>()
}

/// The bytes of one element in a message or a file.
pub(crate) const fn packed_size<T: Element>() -> u64 {
    const { assert!(T::PACKING.size > 0, "an element with no bytes cannot be counted") };
    T::PACKING.size as u64
}

/// How many elements `bytes` hold.
pub(crate) fn count_of<T: Element>(bytes: u64) -> Result<usize> {
    let size = packed_size::<T>();
    usize::try_from(bytes / size).ok().filter(|_| bytes.is_multiple_of(size)).ok_or_else(|| {
        let name = std::any::type_name::<T>();
        Error::new(
            ErrorClass::Type,
            format!("{bytes} bytes are not a whole number of `{name}`, which has {size}"),
        )
    })
}

pub(crate) fn datatype<T: Element>() -> Datatype {
    thread_local!(static KNOWN: RefCell<HashMap<TypeId, Datatype>> = RefCell::default());
    let known = KNOWN.try_with(|known| {
        known.borrow_mut().entry(TypeId::of::<T>()).or_insert_with(|| T::layout().0).clone()
    });
    // The destructor of another thread-local value may get here after that of `KNOWN`.
    known.unwrap_or_else(|_| T::layout().0)
}

/// `len` zeros, whose pages are not touched, or an error of class `NoMem`.
pub(crate) fn zeros<T: Element>(len: usize) -> Result<Vec<T>> {
    let refuse = || Error::no_memory((len as u64).saturating_mul(size_of::<T>() as u64));
    let layout = alloc::Layout::array::<T>(len).map_err(|_| refuse())?;
    if layout.size() == 0 {
        return Ok(vec![zero(); len]);
    }
    // SAFETY: the layout is not empty.
    let first = unsafe { alloc::alloc_zeroed(layout) };
    // SAFETY: the allocation has the layout of `len` elements, and any bits are an element.
    (!first.is_null())
        .then(|| unsafe { Vec::from_raw_parts(first.cast(), len, len) })
        .ok_or_else(refuse)
}

pub(crate) fn zero<T: Element>() -> T {
    // SAFETY: any bits are an element.
    unsafe { std::mem::zeroed() }
}

/// `values`, for an operation to read. It must end while they are still borrowed or owned.
#[inline]
pub(crate) fn readable<T: Element>(values: &[T]) -> Buffer {
    buffer(values.as_ptr().cast_mut(), values.len())
}

/// `values`, for an operation to write. It must end while they are still borrowed or owned.
#[inline]
pub(crate) fn writable<T: Element>(values: &mut [T]) -> Buffer {
    buffer(values.as_mut_ptr(), values.len())
}

#[inline]
fn buffer<T: Element>(first: *mut T, count: usize) -> Buffer {
    // SAFETY: every caller waits for its operation, or hands the memory to a `Request`, a `Scope` or
    // an `Epoch`, none of which lets go of it before the operation has ended. Any bits are a `T`.
    unsafe {
        if is_packed::<T>() {
            Buffer::bytes(first.cast(), count * size_of::<T>())
        } else {
            Buffer::new(first.cast(), count as u64, &datatype::<T>())
        }
    }
}
