//! A call's arguments, by meaning.

use muster_coll::topology::Neighbors;
use muster_datatype::Datatype;
use muster_engine::{Comm, Group, Status};
use muster_reduce::Op;
use muster_rma::Window;

/// One of a call's buffers, with the peer and the tag that go with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Data leaves it: a send buffer, the origin of a put, or what is written to a file.
    Out,
    /// Data arrives in it: a receive buffer, the origin of a get, or a result.
    In,
    /// What an access reaches in a window. It has no address.
    Target,
    /// What `MPI_Compare_and_swap` expects.
    Compare,
}

/// A rank argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rank {
    /// One that the communicator or the window has.
    Is(u32),
    /// `MPI_ANY_SOURCE`.
    Any,
    /// `MPI_PROC_NULL`.
    Null,
    /// `MPI_ROOT`.
    Root,
}

/// Some elements in the program's memory.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    /// What the datatype's displacements count from.
    pub address: *mut u8,
    /// The number of elements.
    pub count: u64,
    /// Their type.
    pub datatype: &'a Datatype,
}

impl Block<'_> {
    /// Its packed size.
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.count.saturating_mul(self.datatype.size())
    }
}

/// One side of a point-to-point call.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    /// Its communicator.
    pub comm: &'a Comm,
    /// A rank that this has, or `None` for any.
    pub peer: Option<u32>,
    /// `None` stands for any tag.
    pub tag: Option<i32>,
    /// Outwards, the [`first_bytes`](Arguments::first_bytes). Inwards, 0.
    pub bytes: u64,
}

/// A reduction operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// One of MPI's.
    Predefined(Op),
    /// One of the program's.
    User,
}

/// An argument that is a plain number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Integer {
    /// Of `MPI_Pcontrol`.
    Level,
    /// Of an access, in the target's units.
    Displacement,
    /// The address of memory that is exposed, withdrawn or freed.
    Base,
    /// The bytes of memory that is exposed.
    Size,
    /// 1 if a lock is exclusive, else 0.
    Exclusive,
    /// 1 if `MPI_MODE_NOCHECK` is asserted, else 0. The next four are alike.
    NoCheck,
    /// `MPI_MODE_NOSTORE`.
    NoStore,
    /// `MPI_MODE_NOPUT`.
    NoPut,
    /// `MPI_MODE_NOPRECEDE`.
    NoPrecede,
    /// `MPI_MODE_NOSUCCEED`.
    NoSucceed,
    /// What a test has answered, once it has run.
    Flag,
}

/// Names a request while it exists. A later one may get the same key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(pub u32);

/// What a call does with a [`Handle`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    /// It reads it.
    In,
    /// It reads it, and may free the object.
    InOut,
    /// It has set it.
    Out,
}

/// An argument that names an object which the program can free.
#[derive(Clone, Copy, Debug)]
pub struct Handle {
    /// No two objects have the same, whatever their kinds. A request's is its [`Key`].
    pub id: u32,
    /// Such as "communicator".
    pub noun: &'static str,
    /// What the call does with it.
    pub passing: Passing,
    /// The buffer whose datatype it is.
    pub side: Option<Side>,
}

/// What a binding tells of a call. An argument that is absent or invalid gives `None`.
pub trait Arguments {
    /// The first communicator, or that of a message. A call that frees it has none afterwards.
    fn comm(&self) -> Option<&Comm>;

    /// The communicator's neighbours.
    fn neighbors(&self) -> Option<&Neighbors>;

    /// The window, also one that the call has made.
    fn window(&self) -> Option<&Window>;

    /// The group that the call is given.
    fn group(&self) -> Option<&Group>;

    /// Outwards the destination, or the target of an access, a lock or a flush. Inwards the source.
    fn peer(&self, side: Side) -> Option<Rank>;

    /// `None` also stands for any tag.
    fn tag(&self, side: Side) -> Option<i32>;

    /// Several arguments at once, which a binding can decode sooner than one by one.
    fn message(&self, side: Side) -> Option<Message<'_>> {
        let comm = self.comm()?;
        let peer = match self.peer(side)? {
            Rank::Is(rank) if rank < comm.target_count() => Some(rank),
            Rank::Any => None,
            _ => return None,
        };
        let bytes = if side == Side::Out { self.first_bytes(side)? } else { 0 };
        Some(Message { comm, peer, tag: self.tag(side), bytes })
    }

    /// The packed size of a buffer that is one block, or of one of its partitions.
    fn first_bytes(&self, side: Side) -> Option<u64> {
        Some(self.block(side, 0)?.bytes())
    }

    /// The root of a collective.
    fn root(&self) -> Option<Rank>;

    /// Whether that buffer is `MPI_IN_PLACE`.
    fn is_in_place(&self, side: Side) -> bool;

    /// Whether that buffer's blocks may differ in count or type.
    fn is_varying(&self, side: Side) -> bool;

    /// Whether it is known to report through a flag, instead of waiting.
    fn has_flag(&self) -> bool {
        false
    }

    /// Whether one argument is the buffer of both sides.
    fn has_one_buffer(&self) -> bool {
        false
    }

    /// One of the [`blocks`](crate::Call::blocks) that are significant; the program need not have
    /// described the others. Those that a reduce-scatter sends all have the first one's address.
    fn block(&self, side: Side, index: u32) -> Option<Block<'_>>;

    /// The operation of a reduction or an accumulate.
    fn op(&self) -> Option<Operation>;

    /// A plain number.
    fn integer(&self, which: Integer) -> Option<i64>;

    /// The requests that the call is given, but for null ones.
    fn requests(&self, each: &mut dyn FnMut(Key));

    /// The request that the call has made. One that was complete at once may have no key.
    fn request(&self) -> Option<Key>;

    /// What a blocking receive or a probe has found, even if the program ignores it.
    fn status(&self) -> Option<Status>;

    /// The requests that the call has completed, or found complete. Only a receive's status has a source.
    fn completed(&self, each: &mut dyn FnMut(Key, &Status));

    /// The handles among the arguments, in order, but for arrays of them. The call may ignore some.
    fn handles(&self, _each: &mut dyn FnMut(Handle)) {}

    /// Whether the program has yet to free the object with this [`id`](Handle::id).
    fn is_held(&self, _id: u32) -> bool {
        true
    }
}
