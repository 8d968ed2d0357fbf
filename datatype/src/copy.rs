//! Moves bytes between scattered memory and a packed stream. `PACK` gives the direction.

use core::ptr;

use crate::Datatype;
use crate::columns::Columns;
use crate::cursor::{Cursor, Leaf};
use crate::plan::Run;

impl Datatype {
    /// Fills `out` with the packed stream of `count` elements at `base`, from byte `offset` on.
    /// It stops early at the end of the stream.
    ///
    /// # Safety
    /// The bytes of the type map that fall in that part of the stream must be readable, relative to
    /// `base`, and outside `out`. `base` is null if the displacements are addresses.
    #[inline]
    pub unsafe fn pack(&self, base: *const u8, count: u64, offset: u64, out: &mut [u8]) {
        // SAFETY: the caller vouches for `base`, which packing only reads.
        unsafe {
            transfer::<true>(self, base.cast_mut(), count, offset, out.as_mut_ptr(), out.len())
        }
    }

    /// The reverse of [`Datatype::pack`]. It writes no byte outside the type map.
    ///
    /// # Safety
    /// As for [`Datatype::pack`], but the bytes must be writable.
    #[inline]
    pub unsafe fn unpack(&self, base: *mut u8, count: u64, offset: u64, input: &[u8]) {
        let packed = input.as_ptr().cast_mut();
        // SAFETY: the caller vouches for `base`, and unpacking only reads `packed`.
        unsafe { transfer::<false>(self, base, count, offset, packed, input.len()) }
    }
}

/// The address `offset` bytes from `base`. A datatype may reach across allocations, so this goes
/// through integers, as C does.
#[inline(always)]
fn at(base: *mut u8, offset: i64) -> *mut u8 {
    ptr::with_exposed_provenance_mut(base.expose_provenance().wrapping_add(offset as usize))
}

unsafe fn transfer<const PACK: bool>(
    datatype: &Datatype,
    base: *mut u8,
    count: u64,
    position: u64,
    mut packed: *mut u8,
    mut room: usize,
) {
    let mut cursor = Cursor::new(datatype.plan(), count, datatype.extent(), position);
    while let Some(mut leaf) = cursor.next() {
        if let Some(columns) = Columns::find(&cursor, &leaf, room) {
            // SAFETY: these columns lie in the requested part of the stream, and fit in `room`.
            let moved = unsafe { columns.transfer::<PACK>(at(base, leaf.offset), packed) };
            cursor.skip_repeats(columns.count as u64);
            (packed, room) = (packed.wrapping_add(moved), room - moved);
            continue;
        }
        let mut index = leaf.current_run();
        while leaf.count > 0 {
            if room == 0 {
                return;
            }
            let moved;
            if leaf.skip == 0 && leaf.item_size <= room as u64 {
                let fits = leaf.count.saturating_mul(leaf.item_size) <= room as u64;
                let items = if fits { leaf.count } else { room as u64 / leaf.item_size };
                moved = (items * leaf.item_size) as usize;
                // SAFETY: these items lie in the requested part of the stream, and fit in `room`.
                unsafe {
                    whole_items::<PACK>(&leaf, at(base, leaf.offset), items as usize, packed)
                };
                leaf.advance(items);
            } else if let Some((start, runs)) = leaf.take_inner_runs(&mut index, room as u64) {
                moved = (leaf.skip - start) as usize;
                // SAFETY: likewise for these runs.
                unsafe { each_run::<PACK>(runs, start, at(base, leaf.offset), packed) };
            } else {
                let (offset, length) = leaf.take_run(&mut index);
                moved = length.min(room as u64) as usize;
                // SAFETY: likewise for these bytes.
                unsafe { any_length::<PACK>(at(base, offset), packed, moved) };
            }
            packed = packed.wrapping_add(moved);
            room -= moved;
        }
    }
}

#[inline(always)]
unsafe fn whole_items<const PACK: bool>(
    leaf: &Leaf,
    memory: *mut u8,
    count: usize,
    packed: *mut u8,
) {
    let (size, stride) = (leaf.item_size as usize, leaf.stride as isize);
    let items = Items { memory, stride, packed, size, count };
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    let items = crate::masked::Pattern::find(leaf, count).map_or(items, |pattern| {
        // SAFETY: the caller vouches for the items, and `find` for the processor.
        let done = unsafe { pattern.transfer::<PACK>(memory, stride, packed, count) };
        let memory = memory.wrapping_offset(stride.wrapping_mul(done as isize));
        Items { memory, packed: packed.wrapping_add(done * size), count: count - done, ..items }
    });
    // SAFETY: the caller vouches for `count` items on both sides, and each arm stays inside an item.
    unsafe {
        if !leaf.runs.is_empty() {
            return items.each(|item, packed| each_run::<PACK>(leaf.runs, 0, item, packed));
        }
        match size {
            _ if stride == size as isize => exactly::<PACK>(memory, packed, count * size),
            1 => items.fixed::<PACK, 1>(),
            2 => items.fixed::<PACK, 2>(),
            4 => items.fixed::<PACK, 4>(),
            8 => items.fixed::<PACK, 8>(),
            16 => items.fixed::<PACK, 16>(),
            _ => items.each(|item, packed| any_length::<PACK>(item, packed, size)),
        }
    }
}

/// Moves runs of one item, the first of which begins at `start` in the item's packed stream.
#[inline(always)]
unsafe fn each_run<const PACK: bool>(
    runs: &[Run],
    mut start: u64,
    item: *mut u8,
    mut packed: *mut u8,
) {
    for run in runs {
        let length = (run.packed_end - start) as usize;
        // SAFETY: the caller vouches for the runs on both sides.
        unsafe { any_length::<PACK>(at(item, run.offset), packed, length) };
        (start, packed) = (run.packed_end, packed.wrapping_add(length));
    }
}

/// Equally spaced items in memory, and their place in the packed stream.
#[derive(Clone, Copy)]
struct Items {
    memory: *mut u8,
    stride: isize,
    packed: *mut u8,
    size: usize,
    count: usize,
}

impl Items {
    #[inline(always)]
    fn each(mut self, mut visit: impl FnMut(*mut u8, *mut u8)) {
        for _ in 0..self.count {
            visit(self.memory, self.packed);
            self.memory = self.memory.wrapping_offset(self.stride);
            self.packed = self.packed.wrapping_add(self.size);
        }
    }

    #[inline(never)]
    unsafe fn fixed<const PACK: bool, const SIZE: usize>(self) {
        // SAFETY: the caller vouches for the items, which have `SIZE` bytes.
        Self { size: SIZE, ..self }
            .each(|item, packed| unsafe { exactly::<PACK>(item, packed, SIZE) });
    }
}

#[inline(always)]
unsafe fn exactly<const PACK: bool>(memory: *mut u8, packed: *mut u8, length: usize) {
    let (from, to) = if PACK { (memory, packed) } else { (packed, memory) };
    // SAFETY: the caller vouches for `length` bytes on both sides.
    unsafe { ptr::copy_nonoverlapping(from, to, length) }
}

/// Short runs take two overlapping moves of a fixed size, which costs less than calling `memcpy`.
#[inline(always)]
pub(crate) unsafe fn any_length<const PACK: bool>(memory: *mut u8, packed: *mut u8, length: usize) {
    macro_rules! both_ends {
        ($width:literal) => {{
            exactly::<PACK>(memory, packed, $width);
            exactly::<PACK>(memory.add(length - $width), packed.add(length - $width), $width);
        }};
    }
    // SAFETY: the caller vouches for `length` bytes on both sides, and no width exceeds `length`.
    unsafe {
        match length {
            8..=16 => both_ends!(8),
            4..8 => both_ends!(4),
            17..=32 => both_ends!(16),
            33..=64 => both_ends!(32),
            2..4 => both_ends!(2),
            1 => exactly::<PACK>(memory, packed, 1),
            _ => exactly::<PACK>(memory, packed, length),
        }
    }
}
