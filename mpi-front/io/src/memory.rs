//! Allocation that fails with an error of class `NoMem`.

use bytemuck::Zeroable;
use muster_engine::{Error, ErrorClass, Result};

#[cold]
pub(crate) fn exhausted(bytes: u64) -> Error {
    Error::new(ErrorClass::NoMem, format!("no memory for {bytes} bytes of a file access"))
}

/// Room for `length` values, or an error of class `NoMem`.
pub fn zeroed<T: Zeroable>(length: u64) -> Result<Vec<T>> {
    let vector = usize::try_from(length).ok().and_then(|n| bytemuck::try_zeroed_vec(n).ok());
    vector.ok_or_else(|| exhausted(length.saturating_mul(size_of::<T>() as u64)))
}

pub(crate) fn reserve<T>(vector: &mut Vec<T>, more: usize) -> Result<()> {
    vector.try_reserve(more).map_err(|_| {
        exhausted((vector.len() as u64 + more as u64).saturating_mul(size_of::<T>() as u64))
    })
}

/// The first `length` bytes of `scratch`, which is replaced if it is shorter. They hold anything.
pub(crate) fn scratch(scratch: &mut Vec<u8>, length: u64) -> Result<&mut [u8]> {
    if (scratch.len() as u64) < length {
        *scratch = Vec::new();
        *scratch = zeroed(length)?;
    }
    Ok(&mut scratch[..length as usize])
}
