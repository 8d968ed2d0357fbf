//! The symmetric heap. Allocation is collective, so all PEs make the same choices, and the heap can
//! grow by a chunk whenever it must.

use std::collections::HashMap;
use std::ops::Range;
use std::ptr;

use memmap2::MmapRaw;
use muster_coll::Collective;
use muster_engine::{Error, Result, block_on};
use muster_rma::FreeSpace;
use muster_session::Mapping;

use crate::region::{CHUNK_UNIT, MOST_CHUNKS, NodeMemory, Region};
use crate::{World, invalid, locked, os};

/// Blocks never share a cache line.
const GRANULE: u64 = 64;
/// A chunk takes memory only as it is touched, but RDMA pins the whole of it.
const LEAST_CHUNK: u64 = 32 << 20;

struct Chunk {
    region: Box<Region>,
    alignment: u64,
    free: FreeSpace,
    /// The length of each block, by its offset.
    blocks: HashMap<u64, u64>,
    /// No byte from here on has been part of a block, so all are zero.
    untouched: u64,
    _memory: (MmapRaw, Option<Mapping>),
}

impl Chunk {
    /// The block, and how many of its first bytes may not be zero.
    fn take(&mut self, len: u64, alignment: u64) -> Option<(*mut u8, usize)> {
        let is_empty = self.blocks.is_empty();
        let padding = if is_empty { 0 } else { alignment - GRANULE };
        (alignment <= self.alignment).then_some(())?;
        let taken = self.free.take(len.checked_add(padding)?)?;
        let start = taken.start.next_multiple_of(alignment);
        self.free.give(taken.start..start);
        self.free.give(start + len..taken.end);
        self.blocks.insert(start, len);
        let used = self.untouched.saturating_sub(start).min(len);
        self.untouched = self.untouched.max(start + len);
        Some((
            ptr::with_exposed_provenance_mut(self.region.range.start + start as usize),
            used as usize,
        ))
    }
}

pub struct Heap {
    /// By their slots among the regions.
    chunks: Vec<Option<Chunk>>,
    least_chunk: u64,
}

impl Heap {
    pub fn new(symmetric_size: u64) -> Self {
        Self { chunks: Vec::new(), least_chunk: symmetric_size.max(LEAST_CHUNK) }
    }

    /// The slot of the chunk that has a block at `ptr`, and the block's bytes in it.
    fn block(&self, ptr: *mut u8) -> Result<(usize, Range<u64>)> {
        let find = |(index, chunk): (usize, &Option<Chunk>)| {
            let chunk = chunk.as_ref()?;
            let start = ptr.addr().checked_sub(chunk.region.range.start)? as u64;
            Some((index, start..start + chunk.blocks.get(&start)?))
        };
        let found = self.chunks.iter().enumerate().find_map(find);
        found.ok_or_else(|| {
            invalid(format_args!("ptr ({ptr:p}) is not a block of the symmetric heap"))
        })
    }
}

/// A call on the heap, which all PEs must make alike.
#[derive(Clone, Copy)]
enum Request {
    Allocate = 1,
    Reallocate,
    Free,
}

impl World {
    /// A block of `len` bytes, or null if there are none or too many. `alignment` is a power of two.
    pub fn allocate(&self, len: u64, alignment: u64, is_zeroed: bool) -> Result<*mut u8> {
        if len == 0 {
            return Ok(ptr::null_mut());
        }
        let heap = &mut *locked(&self.heap);
        self.meet([Request::Allocate as u64, len, alignment], "size or alignment")?;
        let Some((block, used)) = self.take(heap, len, alignment)? else {
            return Ok(ptr::null_mut());
        };
        if is_zeroed {
            // SAFETY: they are bytes of the block, which no PE uses before the barrier.
            unsafe { block.write_bytes(0, used) };
            self.barrier_all()?;
        }
        Ok(block)
    }

    /// The block at `ptr` with a new length. Null if that fails, and the block is then unchanged.
    pub fn reallocate(&self, ptr: *mut u8, len: u64) -> Result<*mut u8> {
        if ptr.is_null() || len == 0 {
            return self.free(ptr).and_then(|()| self.allocate(len, 1, false));
        }
        let heap = &mut *locked(&self.heap);
        let (index, old) = heap.block(ptr)?;
        self.meet([Request::Reallocate as u64, len, old.start + index as u64], "ptr or size")?;
        let room = old.end - old.start;
        if len <= room && len > room / 2 {
            return Ok(ptr);
        }
        let Some((block, _)) = self.take(heap, len, 1)? else { return Ok(ptr::null_mut()) };
        let old_block = ptr::with_exposed_provenance(ptr.addr());
        // SAFETY: both blocks have that many bytes, and no PE uses them between the barriers.
        unsafe { ptr::copy_nonoverlapping(old_block, block, len.min(room) as usize) };
        self.give(heap, index, old);
        self.barrier_all().map(|()| block)
    }

    /// Frees the block at `ptr`, unless that is null.
    pub fn free(&self, ptr: *mut u8) -> Result<()> {
        if ptr.is_null() {
            return Ok(());
        }
        let heap = &mut *locked(&self.heap);
        let (index, block) = heap.block(ptr)?;
        self.meet([Request::Free as u64, block.start, index as u64], "ptr")?;
        self.give(heap, index, block);
        Ok(())
    }

    fn take(&self, heap: &mut Heap, len: u64, alignment: u64) -> Result<Option<(*mut u8, usize)>> {
        let alignment = alignment.max(GRANULE);
        let Some(len) = len.checked_next_multiple_of(GRANULE) else { return Ok(None) };
        let take = |heap: &mut Heap| {
            heap.chunks.iter_mut().flatten().find_map(|it| it.take(len, alignment))
        };
        match take(heap) {
            None if self.grow(heap, len, alignment)? => Ok(take(heap)),
            block => Ok(block),
        }
    }

    /// A chunk goes with its last block, unless the heap would at once need it again.
    fn give(&self, heap: &mut Heap, index: usize, block: Range<u64>) {
        let is_kept =
            |chunk: &Chunk| index == 0 && chunk.region.range.len() as u64 <= heap.least_chunk;
        let unused = heap.chunks[index].take_if(|chunk| {
            chunk.blocks.remove(&block.start);
            chunk.free.give(block);
            chunk.blocks.is_empty() && !is_kept(chunk)
        });
        unused.into_iter().for_each(|chunk| self.remove_chunk(index, chunk));
    }

    fn remove_chunk(&self, index: usize, chunk: Chunk) {
        self.regions.remove(index, &chunk.region);
        chunk.region.close();
    }

    /// No PE has anything under way.
    pub(crate) fn remove_heap(&self) {
        let chunks = std::mem::take(&mut locked(&self.heap).chunks).into_iter().enumerate();
        chunks
            .filter_map(|(index, it)| Some((index, it?)))
            .for_each(|(index, it)| self.remove_chunk(index, it));
    }

    /// Doubles the heap, or adds as much as can be had. False if that is less than `needed`.
    fn grow(&self, heap: &mut Heap, needed: u64, alignment: u64) -> Result<bool> {
        let index = heap.chunks.iter().position(Option::is_none).unwrap_or(heap.chunks.len());
        let total: u64 = heap.chunks.iter().flatten().map(|it| it.region.range.len() as u64).sum();
        if index == MOST_CHUNKS {
            return Ok(false);
        }
        let mut len = total.max(heap.least_chunk).max(needed);
        let alignment = alignment.max(CHUNK_UNIT as u64);
        loop {
            let all = Collective::blocking(&self.comm);
            match block_on(all.agree(self.map_chunk(len, alignment))) {
                Ok((range, own, shared)) => {
                    self.debug(format_args!("the heap grows by {} bytes", range.len()));
                    let mut free = FreeSpace::default();
                    free.give(0..range.len() as u64);
                    // SAFETY: all PEs have mapped this length, and the chunk keeps the mappings.
                    let region =
                        unsafe { Region::open(&self.comm, range, &self.node, shared.as_ref()) };
                    let region = Box::new(region?);
                    // SAFETY: the chunk keeps the box until it is removed.
                    unsafe { self.regions.insert(index, &region) };
                    let _memory = (own, shared.map(|it| it.segment.into_mapping()));
                    let blocks = HashMap::new();
                    heap.chunks.resize_with(heap.chunks.len().max(index + 1), || None);
                    heap.chunks[index] =
                        Some(Chunk { region, alignment, free, blocks, untouched: 0, _memory });
                    return Ok(true);
                }
                Err(error) if len <= needed.max(CHUNK_UNIT as u64) => {
                    self.debug(format_args!("the heap cannot grow: {error}"));
                    return Ok(false);
                }
                Err(_) => len = needed.max(len / 2),
            }
        }
    }

    /// This PE's part of a new chunk, the mapping around it, and the node's parts. Collective over the node.
    fn map_chunk(
        &self,
        len: u64,
        alignment: u64,
    ) -> Result<(Range<usize>, MmapRaw, Option<NodeMemory>)> {
        let too_much = || Error::no_memory(len);
        let fit =
            |bytes: Option<u64>| bytes.and_then(|it| usize::try_from(it).ok()).ok_or_else(too_much);
        let len = fit(len.checked_next_multiple_of(CHUNK_UNIT as u64))?;
        let padded = fit(alignment.checked_add(len as u64))?;
        let shared =
            (self.node.size() > 1).then(|| NodeMemory::share(&self.node, len)).transpose()?;
        let own = os::private_memory(padded).map_err(|_| too_much())?;
        let start = own.as_mut_ptr().expose_provenance().next_multiple_of(alignment as usize);
        // The segment is aligned only to a page, so the PE's own part is mapped once more.
        if let Some(NodeMemory { segment, own }) = &shared {
            // SAFETY: the pages were just mapped, and nothing has used them.
            unsafe { os::map_over(start..start + len, segment, own.start) }
                .map_err(|_| too_much())?;
        }
        Ok((start..start + len, own, shared))
    }
}
