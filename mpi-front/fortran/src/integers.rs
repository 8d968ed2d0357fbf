//! Integers that Fortran counts or stores in its own way.

use smallvec::{SmallVec, smallvec};

use crate::glue::*;

#[inline]
pub unsafe fn value<T>(place: Pointer) -> T {
    // SAFETY: see the crate.
    unsafe { place.cast::<T>().read() }
}

/// Sets `ierror`, which `mpi_f08` makes optional.
#[inline]
pub unsafe fn report(ierror: Pointer, code: i32) {
    if !ierror.is_null() {
        // SAFETY: see the crate.
        unsafe { ierror.cast::<i32>().write(code) }
    }
}

/// Positions in an array of requests, which Fortran counts from one.
pub struct Indices {
    places: *mut i32,
    from_zero: SmallVec<[i32; 16]>,
}

impl Indices {
    const UNSET: i32 = i32::MIN;

    pub unsafe fn new(places: Pointer, count: i64) -> Self {
        let from_zero = smallvec![Self::UNSET; count.try_into().unwrap_or(0)];
        Self { places: places.cast(), from_zero }
    }

    pub fn pointer(&mut self) -> Pointer {
        self.from_zero.as_mut_ptr().cast()
    }
}

impl Drop for Indices {
    fn drop(&mut self) {
        let set = self.from_zero.iter().take_while(|&&index| index != Self::UNSET);
        for (place, &index) in set.enumerate() {
            // SAFETY: the promise made to the constructor. `MPI_UNDEFINED` is negative, and stays.
            unsafe { self.places.add(place).write(index + i32::from(index >= 0)) };
        }
    }
}

/// Default integers that MPI-1 has for addresses, as addresses.
pub unsafe fn widened(integers: Pointer, count: i64) -> Vec<isize> {
    let indices = 0..count.try_into().unwrap_or(0);
    // SAFETY: see the crate.
    indices.map(|index| unsafe { integers.cast::<i32>().add(index).read() } as isize).collect()
}

/// An address or attribute value that the call sets, of which MPI-1 keeps the low half.
pub struct Narrowed(*mut i32, isize);

impl Narrowed {
    pub unsafe fn new(place: Pointer) -> Self {
        // SAFETY: see the crate.
        Self(place.cast(), unsafe { value::<i32>(place) } as isize)
    }

    pub fn pointer(&mut self) -> Pointer {
        (&raw mut self.1).cast()
    }
}

impl Drop for Narrowed {
    fn drop(&mut self) {
        // SAFETY: the promise made to the constructor.
        unsafe { self.0.write(self.1 as i32) }
    }
}

/// The address of a detached buffer, and the `C_PTR` that is to have it, if any.
pub struct Detached(Option<*mut Pointer>, Pointer);

impl Detached {
    pub unsafe fn new(place: Option<Pointer>) -> Self {
        Self(place.map(Pointer::cast), std::ptr::null_mut())
    }

    pub fn pointer(&mut self) -> Pointer {
        (&raw mut self.1).cast()
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        // SAFETY: the promise made to the constructor.
        self.0.inspect(|place| unsafe { place.write(fortran_buffer(self.1)) });
    }
}
