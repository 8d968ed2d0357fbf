//! Making windows. A failure on any rank is a failure on all.

use std::ptr;

use muster_coll::Collective;
use muster_engine::{Comm, Error, ErrorClass, Result, block_on};
use muster_session::Segment;

use crate::am::ActiveMessages;
use crate::memory::{
    Allocation, Backing, CHECKED_SIZE, Mapping, addressable, expect_room, page_size,
};
use crate::segment::share_segment;
use crate::spare::Shared;
use crate::window::{Flavor, Mechanism, Part, Window};

/// Where the library may put a rank's part.
#[derive(Clone, Copy, Debug, Default)]
pub struct Placement {
    /// The parts of a shared window need not follow each other. It holds if any rank says so.
    pub scattered: bool,
    /// A power of two that the part's address is a multiple of, or zero.
    pub alignment: u32,
}

/// What each rank tells the others.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Shape {
    size: u64,
    unit: u64,
    scattered: u32,
    alignment: u32,
}

/// A window's communicator, and every rank's shape.
struct Plan {
    comm: Comm,
    shapes: Vec<Shape>,
}

impl Window {
    /// Exposes `size` bytes at `base`. Collective.
    ///
    /// # Safety
    /// They must stay valid until [`free`](Self::free) has succeeded.
    pub unsafe fn create(comm: &Comm, base: *mut u8, size: u64, unit: u64) -> Result<Self> {
        let plan = Plan::new(comm, size, unit, Placement::default())?;
        let (parts, locks) = (plan.parts_with_own(base), plan.map_locks());
        Ok(plan.serve(Flavor::Create, parts, Backing::Application, locks))
    }

    /// A window to [`attach`](Self::attach) memory to. Collective.
    pub fn dynamic(comm: &Comm) -> Result<Self> {
        let shapes =
            vec![Shape { size: 0, unit: 1, scattered: 0, alignment: 0 }; comm.size() as usize];
        let plan = Plan { comm: private(comm)?, shapes };
        let parts = plan.parts_with_own(ptr::null_mut());
        Ok(plan.serve(Flavor::Dynamic, parts, Backing::Application, None))
    }

    /// Allocates and exposes `size` bytes, which are zero. Collective.
    pub fn allocate(comm: &Comm, size: u64, unit: u64, placement: Placement) -> Result<Self> {
        let plan = Plan::new(comm, size, unit, Placement { scattered: true, ..placement })?;
        plan.expect_room()?;
        if plan.all_ranks(muster_engine::shares_memory) && plan.is_mappable() {
            let layout = plan.layout()?;
            match plan.map(&layout) {
                Ok(mapping) => {
                    return Ok(plan.into_shared_memory(Flavor::Allocate, mapping, &layout));
                }
                Err(error) => log::info!("a window uses messages, not shared memory: {error}"),
            }
        } else if plan.is_mappable()
            && let Some((parts, backing)) = plan.map_node()?
        {
            // Ranks that allocate alone may fail.
            plan.agree(Ok(()))?;
            return Ok(plan.serve(Flavor::Allocate, parts, backing, None));
        }
        plan.serve_allocated(Flavor::Allocate)
    }

    /// Like [`allocate`](Self::allocate), and every rank can load and store every part.
    pub fn allocate_shared(
        comm: &Comm,
        size: u64,
        unit: u64,
        placement: Placement,
    ) -> Result<Self> {
        let plan = Plan::new(comm, size, unit, placement)?;
        if comm.size() == 1 {
            return plan.serve_allocated(Flavor::Shared);
        }
        if !plan.all_ranks(may_be_here) {
            return Err(Error::new(ErrorClass::RmaShared, "the ranks are not all on one node"));
        }
        plan.expect_room()?;
        let layout = plan.layout()?;
        let mapping = plan.map(&layout)?;
        Ok(plan.into_shared_memory(Flavor::Shared, mapping, &layout))
    }
}

/// The node of another job's process is not known.
fn may_be_here(peer: muster_engine::Peer) -> bool {
    muster_engine::node_of(peer)
        .is_none_or(|node| Some(node) == muster_engine::node_of(muster_engine::me()))
}

fn private(comm: &Comm) -> Result<Comm> {
    if comm.is_inter() {
        return Err(Error::new(ErrorClass::Comm, "a window needs an intracommunicator"));
    }
    let private = block_on(Collective::blocking(comm).duplicate())?;
    private.make_indivisible();
    let name = comm.name();
    private.set_name(&if name.is_empty() {
        "a window".into()
    } else {
        format!("a window on {name}")
    });
    Ok(private)
}

/// Where the parts lie in a segment.
struct Layout {
    offsets: Vec<u64>,
    len: usize,
}

impl Plan {
    fn new(comm: &Comm, size: u64, unit: u64, placement: Placement) -> Result<Self> {
        let comm = private(comm)?;
        let Placement { scattered, alignment } = placement;
        let shape = Shape { size, unit, scattered: scattered.into(), alignment };
        let shapes = block_on(Collective::blocking(&comm).all_gather_value(shape))?;
        Ok(Self { comm, shapes })
    }

    fn own_rank(&self) -> usize {
        self.comm.rank() as usize
    }

    fn all_ranks(&self, test: impl Fn(muster_engine::Peer) -> bool) -> bool {
        (0..self.comm.size()).all(|rank| test(self.comm.group().peer(rank)))
    }

    fn is_scattered(&self) -> bool {
        self.shapes.iter().any(|shape| shape.scattered != 0)
    }

    /// A lone rank needs no segment, and a segment is aligned only to a page.
    fn is_mappable(&self) -> bool {
        let page = page_size();
        self.shapes.len() > 1 && self.shapes.iter().all(|shape| shape.alignment as usize <= page)
    }

    fn agree<T>(&self, result: Result<T>) -> Result<T>
    where
        T: Send,
    {
        block_on(Collective::blocking(&self.comm).agree(result))
    }

    /// Fails on every rank unless each node can hold all its parts at once.
    fn expect_room(&self) -> Result<()> {
        if self.shapes.iter().fold(0, |sum, shape| shape.size.saturating_add(sum)) < CHECKED_SIZE {
            return Ok(());
        }
        let parts = self.comm.group().peers().zip(&self.shapes);
        let here = parts.filter(|&(peer, _)| may_be_here(peer));
        self.agree(expect_room(here.fold(0, |sum, (_, shape)| shape.size.saturating_add(sum))))
    }

    fn layout(&self) -> Result<Layout> {
        let page = page_size() as u64;
        let scattered = self.is_scattered();
        let mut end = Mapping::header_len(self.shapes.len()) as u64;
        let mut offsets = Vec::new();
        for shape in &self.shapes {
            // A part on pages of its own can sit in the memory nearest to its rank.
            if scattered || offsets.is_empty() {
                end = end.checked_next_multiple_of(page).unwrap_or(u64::MAX);
            }
            offsets.push(end);
            end = end.saturating_add(shape.size);
        }
        Ok(Layout { offsets, len: addressable(end)? })
    }

    fn map(&self, layout: &Layout) -> Result<Mapping> {
        let start = layout.offsets[self.own_rank()] as usize;
        let part = start..start + self.shapes[self.own_rank()].size as usize;
        let controls = Mapping::header_len(self.shapes.len());
        let make = || share_segment(&self.comm, layout.len, controls, part.clone());
        let (segment, is_used) =
            Shared::find_or(&self.comm, layout.len, || make().map(Segment::into_mapping))?;
        if is_used {
            for range in [part].into_iter().chain((self.own_rank() == 0).then_some(0..controls)) {
                // SAFETY: it lies in the segment, which nobody else uses before the barrier.
                unsafe { segment.mapping.as_ptr().add(range.start).write_bytes(0, range.len()) };
            }
            Collective::blocking(&self.comm).barrier_now()?;
        }
        Ok(Mapping::new(segment))
    }

    /// Locks in shared memory, if all ranks are on this node. They need no help from the target.
    fn map_locks(&self) -> Option<Mapping> {
        (self.all_ranks(muster_engine::shares_memory) && self.is_mappable()).then_some(())?;
        let empty = Shape { size: 0, unit: 1, scattered: 0, alignment: 0 };
        let plan = Self { comm: self.comm.clone(), shapes: vec![empty; self.shapes.len()] };
        let mapping = plan.layout().and_then(|layout| plan.map(&layout));
        mapping.inspect_err(|error| log::info!("a window's locks use messages: {error}")).ok()
    }

    /// Puts the parts of this node's ranks in one segment, in a window that has others too. `None` if
    /// this rank is alone here, or there is no segment to be had. Other nodes may fare differently.
    fn map_node(&self) -> Result<Option<(Box<[Part]>, Backing)>> {
        let is_here = |&rank: &u32| muster_engine::shares_memory(self.comm.group().peer(rank));
        let ranks: Box<[u32]> = (0..self.comm.size()).filter(is_here).collect();
        let node = block_on(Collective::blocking(&self.comm).split_by_node(ranks.len() > 1, 0))?;
        let Some(comm) = node else { return Ok(None) };
        comm.set_name(&self.comm.name());
        let plan =
            Self { comm, shapes: ranks.iter().map(|&it| self.shapes[it as usize]).collect() };
        let mapped = plan.layout().and_then(|layout| Ok((plan.map(&layout)?, layout)));
        let mapped = mapped.inspect_err(|error| log::info!("a window uses messages here: {error}"));
        let Ok((mapping, layout)) = mapped else { return Ok(None) };
        let parts = self.parts(|rank| match ranks.binary_search(&(rank as u32)) {
            Ok(place) => mapping.at(layout.offsets[place]),
            Err(_) => ptr::null_mut(),
        });
        Ok(Some((parts, Backing::Node(mapping, ranks))))
    }

    fn parts_with_own(&self, base: *mut u8) -> Box<[Part]> {
        self.parts(|rank| if rank == self.own_rank() { base } else { ptr::null_mut() })
    }

    fn parts(&self, base_of: impl Fn(usize) -> *mut u8) -> Box<[Part]> {
        let part = |(rank, &Shape { size, unit, .. })| Part { base: base_of(rank), size, unit };
        self.shapes.iter().enumerate().map(part).collect()
    }

    fn into_shared_memory(self, flavor: Flavor, mapping: Mapping, layout: &Layout) -> Window {
        // In a contiguous window even an empty part has a place, and programs count from it.
        let has_gaps = flavor == Flavor::Shared && self.is_scattered();
        let parts = self.parts(|rank| match self.shapes[rank].size {
            0 if has_gaps => ptr::null_mut(),
            _ => mapping.at(layout.offsets[rank]),
        });
        Window::new(self.comm, flavor, parts, Mechanism::SharedMemory(mapping))
    }

    fn serve_allocated(self, flavor: Flavor) -> Result<Window> {
        let Shape { size, alignment, .. } = self.shapes[self.own_rank()];
        let allocation = self.agree(Allocation::zeroed(size, alignment))?;
        let parts = self.parts_with_own(allocation.base());
        Ok(self.serve(flavor, parts, Backing::Private(allocation), None))
    }

    fn serve(
        self,
        flavor: Flavor,
        parts: Box<[Part]>,
        backing: Backing,
        locks: Option<Mapping>,
    ) -> Window {
        let (part, dynamic) = (parts[self.own_rank()], flavor == Flavor::Dynamic);
        let am = ActiveMessages::start(self.comm.clone(), part, backing, locks, dynamic);
        Window::new(self.comm, flavor, parts, Mechanism::ActiveMessages(am))
    }
}
