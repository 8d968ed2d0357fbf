//! One call on its way through the tools.

use std::cell::Cell;
use std::ops::Deref;

use muster_reduce::Op;

use crate::{Arguments, Caller, Function, Kind, Operation, Rank, Side, Site, Tool};

/// A call as its binding holds it.
pub trait Binding: Arguments {
    /// Carries it out, and says whether it has succeeded.
    fn run(&mut self) -> bool;

    /// Has a send in standard or ready mode wait for its receive.
    fn forbid_buffering(&mut self);

    /// Itself, for the tools that serve every binding.
    fn erased(&mut self) -> &mut dyn Binding;
}

/// A call that a tool surrounds.
pub struct Call<'a, B: ?Sized = dyn Binding + 'a> {
    function: &'static Function,
    caller: Caller,
    depth: u32,
    binding: &'a mut B,
    /// The tools that have yet to see it.
    inner: &'static [&'static dyn Tool],
    has_succeeded: bool,
}

thread_local! {
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// Restores the depth, also when a callback throws a C++ exception.
struct Nesting<'a>(&'a Cell<u32>, u32);

impl Drop for Nesting<'_> {
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

/// Runs a call inside the tools.
#[inline]
pub fn dispatch(function: &'static Function, caller: Caller, binding: &mut dyn Binding) {
    dispatch_alone(function, caller, binding, |call| {
        call.inner = crate::tools();
        call.run();
    });
}

/// Runs a call inside the only tool that is on. That can then be compiled for the binding.
#[inline(always)]
pub fn dispatch_alone<B: Binding + ?Sized>(
    function: &'static Function,
    caller: Caller,
    binding: &mut B,
    tool: impl FnOnce(&mut Call<'_, B>),
) {
    // SAFETY: the cell has no destructor, so it lasts as long as this thread.
    let nesting = unsafe { &*DEPTH.with(std::ptr::from_ref) };
    let depth = nesting.replace(nesting.get() + 1);
    let _nesting = Nesting(nesting, depth);
    tool(&mut Call { function, caller, depth, binding, inner: &[], has_succeeded: false });
}

impl<B: ?Sized> Deref for Call<'_, B> {
    type Target = B;

    #[inline]
    fn deref(&self) -> &Self::Target {
        self.binding
    }
}

impl<B: Binding + ?Sized> Call<'_, B> {
    /// What is called.
    #[inline]
    pub fn function(&self) -> &'static Function {
        self.function
    }

    /// Where the program calls it.
    #[inline]
    pub fn site(&self) -> Site {
        Site::of(self.caller)
    }

    /// The caller's stack pointer, unless the caller is Rust code.
    pub fn stack(&self) -> Option<usize> {
        match self.caller {
            Caller::Frame { stack, .. } => Some(stack),
            Caller::Location(_) => None,
        }
    }

    /// Has a send in standard or ready mode wait for its receive, as the standard allows.
    pub fn forbid_buffering(&mut self) {
        self.binding.forbid_buffering();
    }

    /// The number of this thread's calls that it is nested in, through callbacks.
    #[inline]
    pub fn depth(&self) -> u32 {
        self.depth
    }

    /// Carries it out, and says whether it has succeeded.
    #[inline(always)]
    pub fn run(&mut self) -> bool {
        let Self { function, caller, depth, .. } = *self;
        self.has_succeeded = match self.inner.split_first() {
            Some((tool, inner)) => {
                let binding = self.binding.erased();
                let mut call =
                    Call { function, caller, depth, binding, inner, has_succeeded: false };
                tool.call(&mut call);
                call.has_succeeded
            }
            None => self.binding.run(),
        };
        self.has_succeeded
    }

    /// How many blocks of a buffer are significant on this rank. One in place has none.
    pub fn blocks(&self, side: Side) -> u32 {
        match self.function.kind {
            kind if kind.is_collective() => self.collective_blocks(side).unwrap_or(0),
            Kind::GetAccumulate
                if side == Side::Out && self.op() == Some(Operation::Predefined(Op::NoOp)) =>
            {
                0
            }
            kind => {
                let way = if kind.is_access() { Side::Out } else { side };
                (self.peer(way) != Some(Rank::Null)).into()
            }
        }
    }

    fn collective_blocks(&self, side: Side) -> Option<u32> {
        let (comm, kind) = (self.comm()?, self.function.kind);
        let (is_root, is_member) = match self.root() {
            Some(Rank::Is(root)) => (!comm.is_inter() && root == comm.rank(), true),
            root => (root == Some(Rank::Root), false),
        };
        let all = comm.target_count();
        let [out, into] = match kind {
            _ if self.is_in_place(side) => return None,
            Kind::Bcast => [is_root.into(), (is_member && !is_root).into()],
            Kind::Gather => [is_member.into(), all * u32::from(is_root)],
            Kind::Scatter => [all * u32::from(is_root), is_member.into()],
            Kind::Allgather => [1, all],
            Kind::Alltoall => [all, all],
            Kind::NeighborAllgather | Kind::NeighborAlltoall => {
                let neighbors = self.neighbors()?;
                let most = if kind == Kind::NeighborAllgather { 1 } else { u32::MAX };
                [neighbors.out_degree().min(most), neighbors.in_degree()]
            }
            Kind::Reduce => [is_member.into(), is_root.into()],
            Kind::Allreduce | Kind::Scan => [1, 1],
            Kind::Exscan => [1, (comm.rank() > 0 || self.is_in_place(Side::Out)).into()],
            Kind::ReduceScatter => [comm.size(), 1],
            _ => return None,
        };
        match side {
            Side::Out => Some(out),
            Side::In => Some(into),
            Side::Target | Side::Compare => None,
        }
    }

    /// The packed size of a buffer's significant blocks.
    pub fn bytes(&self, side: Side) -> u64 {
        let size = |index| self.block(side, index).map_or(0, |block| block.bytes());
        match self.blocks(side) {
            0 => 0,
            1 => size(0),
            blocks if self.is_varying(side) => (0..blocks).map(size).fold(0, u64::saturating_add),
            blocks => size(0).saturating_mul(blocks.into()),
        }
    }
}
