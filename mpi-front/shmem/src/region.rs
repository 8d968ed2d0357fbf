//! Ranges of symmetric memory, and how an address in one is found on another PE.

use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use std::sync::{Arc, RwLock};

use muster_engine::{Comm, Error, Result};
use muster_rma::share_segment;
use muster_session::Segment;

use crate::completion::Remote;
use crate::{reading, writing};

/// A chunk of the heap begins and ends at a multiple of this, which is a huge page.
pub const CHUNK_UNIT: usize = 2 << 20;
/// The heap doubles, so only a lack of memory makes it need so many.
pub const MOST_CHUNKS: usize = 64;

/// A segment that holds a part of one length for each PE of a node.
pub struct NodeMemory {
    pub segment: Segment,
    /// Where this PE's part lies in it.
    pub own: Range<usize>,
}

impl NodeMemory {
    /// Collective over the `node`.
    pub fn share(node: &Comm, len: usize) -> Result<Self> {
        let total = len.checked_mul(node.size() as usize).filter(|&it| isize::try_from(it).is_ok());
        let total = total.ok_or_else(|| Error::no_memory(len as u64))?;
        let own = node.rank() as usize * len..(node.rank() as usize + 1) * len;
        Ok(Self { segment: share_segment(node, total, 0, own.clone())?, own })
    }
}

/// How another PE's copy of some symmetric bytes is reached.
pub enum Place<'a> {
    Mapped(*mut u8),
    /// At an offset in the region.
    Remote(&'a Remote, usize),
}

pub struct Region {
    /// This PE's copy.
    pub range: Range<usize>,
    first_mapped: u32,
    /// For the PEs from that one on, where their copies are mapped, or zero.
    bases: Box<[usize]>,
    /// Present unless all PEs have mapped each other's copies.
    pub remote: Option<Arc<Remote>>,
}

impl Region {
    /// Collective over the `world`. `memory` has the copies of the `node`'s PEs, if they share any.
    ///
    /// # Safety
    /// All PEs' ranges are of one length. They and the segment stay mapped until [`close`](Self::close).
    pub unsafe fn open(
        world: &Comm,
        range: Range<usize>,
        node: &Comm,
        memory: Option<&NodeMemory>,
    ) -> Result<Self> {
        let (me, start) = (world.rank(), range.start);
        let mut mapped = vec![(me, start)];
        if let Some(memory) = memory {
            let first = memory.segment.as_ptr().expose_provenance();
            let base =
                |(pe, place)| (pe, if pe == me { start } else { first + place * range.len() });
            mapped = node.group().peers().map(|peer| peer.0).zip(0..).map(base).collect();
        }
        let first_mapped = mapped[0].0;
        let mut bases = vec![0; (mapped[mapped.len() - 1].0 - first_mapped) as usize + 1];
        mapped.iter().for_each(|&(pe, base)| bases[(pe - first_mapped) as usize] = base);
        // SAFETY: the caller's promise.
        let open = || unsafe { Remote::open(world, range.clone()) }.map(Arc::new);
        let remote = (mapped.len() < world.size() as usize).then(open).transpose()?;
        Ok(Self { range, first_mapped, bases: bases.into(), remote })
    }

    /// Whether it has all `len` bytes at `address`.
    #[inline(always)]
    fn holds(&self, address: usize, len: usize) -> bool {
        self.range.contains(&address) && len <= self.range.end - address
    }

    /// `None` if there is no such PE. The region has the address.
    #[inline(always)]
    pub fn place(&self, address: usize, pe: u32) -> Option<Place<'_>> {
        let offset = address - self.range.start;
        match self.bases.get(pe.wrapping_sub(self.first_mapped) as usize) {
            Some(&base @ 1..) => {
                Some(Place::Mapped(ptr::with_exposed_provenance_mut(base + offset)))
            }
            _ => self.remote.as_deref().map(|remote| Place::Remote(remote, offset)),
        }
    }

    /// No PE has anything under way.
    pub fn close(&self) {
        self.remote.iter().for_each(|remote| remote.close());
    }
}

/// A chunk's place in the table. Threads look through these while another frees a chunk, so they
/// must not follow `region` unless `extent` has their address.
#[derive(Default)]
struct Slot {
    /// In units: the start, above 28 bits of length. Zero if this slot and the later ones are new.
    extent: AtomicU64,
    region: AtomicPtr<Region>,
}

const LENGTH_BITS: u32 = 28;
/// The extent of a slot whose chunk has gone.
const VACATED: u64 = 1 << LENGTH_BITS;

/// All symmetric memory.
pub struct Regions {
    globals: Vec<Region>,
    chunks: [Slot; MOST_CHUNKS],
    remotes: RwLock<Vec<Arc<Remote>>>,
}

impl Regions {
    pub fn new(globals: Vec<Region>) -> Self {
        let remotes = RwLock::new(globals.iter().filter_map(|it| it.remote.clone()).collect());
        let chunks = std::array::from_fn(|_| Slot::default());
        Self { globals, chunks, remotes }
    }

    pub fn globals(&self) -> &[Region] {
        &self.globals
    }

    /// Those of the regions that have one.
    pub fn remotes(&self) -> impl std::ops::Deref<Target = Vec<Arc<Remote>>> {
        reading(&self.remotes)
    }

    /// The region that has all `len` bytes at `address`.
    #[inline(always)]
    pub fn find(&self, address: usize, len: usize) -> Option<&Region> {
        let unit = (address / CHUNK_UNIT) as u64;
        for slot in &self.chunks {
            // Acquire: pairs with the Release in `insert`.
            let extent = slot.extent.load(Acquire);
            if unit.wrapping_sub(extent >> LENGTH_BITS) < extent % (1 << LENGTH_BITS) {
                // SAFETY: a chunk goes only when the program has freed all of its addresses.
                let region = unsafe { &*slot.region.load(Relaxed) };
                if len > region.range.end - address {
                    std::hint::cold_path();
                    return None;
                }
                return Some(region);
            }
            if extent == 0 {
                break;
            }
        }
        self.globals.iter().find(|it| it.holds(address, len))
    }

    /// Puts a chunk in the first free slot, `index`.
    ///
    /// # Safety
    /// `region` stays where it is until [`remove`](Self::remove).
    pub unsafe fn insert(&self, index: usize, region: &Region) {
        let [start, len] =
            [region.range.start, region.range.len()].map(|it| (it / CHUNK_UNIT) as u64);
        self.chunks[index].region.store(ptr::from_ref(region).cast_mut(), Relaxed);
        self.chunks[index].extent.store(start << LENGTH_BITS | len, Release);
        writing(&self.remotes).extend(region.remote.clone());
    }

    pub fn remove(&self, index: usize, region: &Region) {
        self.chunks[index].extent.store(VACATED, Release);
        if let Some(gone) = &region.remote {
            writing(&self.remotes).retain(|remote| !Arc::ptr_eq(remote, gone));
        }
    }
}
