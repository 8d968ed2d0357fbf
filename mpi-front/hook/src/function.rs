//! What a function does, whatever the language calls it.

/// One entry point.
#[derive(Debug)]
pub struct Function {
    /// As the program spells it.
    pub name: &'static str,
    /// What it does.
    pub kind: Kind,
    /// When it does that.
    pub form: Form,
}

/// Whether a function makes a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// It does not.
    Blocking,
    /// It starts an operation.
    Nonblocking,
    /// It prepares an operation for [`Kind::Start`].
    Persistent,
}

/// A function with its nonblocking, persistent, large-count, varying and `_all` forms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs, reason = "the standard defines them")]
pub enum Kind {
    Other,
    Finalize,
    Pcontrol,
    FreeMem,

    Send,
    Ssend,
    Bsend,
    Rsend,
    Recv,
    Sendrecv,
    Probe,
    Mprobe,
    Mrecv,
    Psend,
    Precv,

    Start,
    /// Waits for all of its requests.
    Wait,
    /// Waits for any or some of its requests.
    Waitsome,
    Test,
    GetStatus,
    Cancel,
    RequestFree,

    Barrier,
    Bcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    NeighborAllgather,
    NeighborAlltoall,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
    Exscan,
    /// Makes a communicator or opens a file, and is collective over its communicator.
    Construct,
    CommFree,

    WinCreate,
    WinFree,
    Attach,
    Detach,
    Put,
    Get,
    Accumulate,
    /// Also `MPI_Fetch_and_op`.
    GetAccumulate,
    CompareAndSwap,
    Fence,
    Post,
    WinStart,
    Complete,
    WinWait,
    WinTest,
    Lock,
    Unlock,
    Flush,
    FlushLocal,

    FileRead,
    FileWrite,
    FileReadAll,
    FileWriteAll,
}

impl Kind {
    /// Whether it is a send in one of the four modes.
    #[inline]
    pub fn is_send(self) -> bool {
        (Self::Send..=Self::Rsend).contains(&self)
    }

    /// Whether it is a barrier, or a collective that moves data.
    #[inline]
    pub fn is_collective(self) -> bool {
        (Self::Barrier..=Self::Exscan).contains(&self)
    }

    /// Whether it reads or writes a window.
    #[inline]
    pub fn is_access(self) -> bool {
        (Self::Put..=Self::CompareAndSwap).contains(&self)
    }

    /// Whether it may complete requests.
    #[inline]
    pub fn completes(self) -> bool {
        (Self::Wait..=Self::Test).contains(&self)
    }
}
