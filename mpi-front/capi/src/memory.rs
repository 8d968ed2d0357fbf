//! Vectors whose length the program decides. A lack of memory for them is `MPI_ERR_NO_MEM`.

use crate::prelude::*;

fn reserve<T>(list: &mut Vec<T>, more: usize) -> Result<()> {
    let bytes = (more as u64).saturating_mul(size_of::<T>() as u64);
    list.try_reserve_exact(more).map_err(|_| engine::Error::no_memory(bytes).into())
}

pub fn with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    let mut list = Vec::new();
    reserve(&mut list, capacity).map(|()| list)
}

pub fn extend<T>(list: &mut Vec<T>, items: impl ExactSizeIterator<Item = T>) -> Result<()> {
    reserve(list, items.len()).map(|()| list.extend(items))
}

#[inline(always)]
pub fn collect<T>(items: impl ExactSizeIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut list = with_capacity(items.len())?;
    for item in items {
        list.push(item?);
    }
    Ok(list)
}
