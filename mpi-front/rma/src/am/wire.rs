//! The messages of an active-message window. No I/O.
//!
//! A message starts with its [`Flags`]. In a batch, commands follow, each with its operands. In a
//! reply, the fetched values follow in the order of their commands.

use bytemuck::{Pod, Zeroable};
use muster_engine::Buffer;

use crate::Lock;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Flags(pub u8);

impl Flags {
    const LOCK_SHARED: Self = Self(1);
    const LOCK_EXCLUSIVE: Self = Self(1 << 1);
    /// Release the lock after the batch.
    pub const UNLOCK: Self = Self(1 << 2);
    pub const WANTS_REPLY: Self = Self(1 << 3);
    pub const REPLY: Self = Self(1 << 4);
    /// The reply ends with the address of an access that was refused.
    pub const REFUSED: Self = Self(1 << 5);
    /// A [`LeaseMessage`] follows, and nothing else.
    pub const LEASE: Self = Self(1 << 6);
    /// Asks for the part's remote address. With `REPLY` that follows, unless there is none.
    pub const KEY: Self = Self(1 << 7);

    /// Take the lock before the batch.
    pub fn locking(lock: Lock) -> Self {
        match lock {
            Lock::Shared => Self::LOCK_SHARED,
            Lock::Exclusive => Self::LOCK_EXCLUSIVE,
        }
    }

    pub fn lock(self) -> Option<Lock> {
        [Lock::Shared, Lock::Exclusive].into_iter().find(|&lock| self.has(Self::locking(lock)))
    }

    #[inline]
    pub fn of(message: &[u8]) -> Self {
        Self(message.first().copied().unwrap_or_default())
    }

    #[inline]
    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    #[inline]
    pub fn set_in(self, message: &mut [u8]) {
        message[0] |= self.0;
    }
}

/// The protocol of the lock on the whole window: see [`lease`](super::lease).
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum LeaseMessage {
    /// Requests, by their mode.
    Shared,
    Intent,
    Grant,
    /// A grant and a recall in one: the lease goes back after its current epochs.
    GrantOnce,
    Recall,
    Return,
}

impl LeaseMessage {
    pub fn of(message: &[u8]) -> Option<Self> {
        let all =
            [Self::Shared, Self::Intent, Self::Grant, Self::GrantOnce, Self::Recall, Self::Return];
        all.into_iter().find(|&it| message == [Flags::LEASE.0, it as u8])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Action {
    /// The operand is an encoded datatype, for this origin's scattered commands from now on.
    Describe,
    Put,
    Get,
    /// The data is a message of its own.
    RendezvousPut,
    RendezvousGet,
    Accumulate,
    GetAccumulate,
    /// The operands are the new value and the expected one.
    CompareAndSwap,
    /// One of the processor's. The operands are its value and the expected one, of eight bytes each.
    Atomic,
    FetchingAtomic,
}

impl Action {
    pub const ALL: [Self; 10] = [
        Self::Describe,
        Self::Put,
        Self::Get,
        Self::RendezvousPut,
        Self::RendezvousGet,
        Self::Accumulate,
        Self::GetAccumulate,
        Self::CompareAndSwap,
        Self::Atomic,
        Self::FetchingAtomic,
    ];
}

/// Packed, so that a batch with one small put shares a cache line with its envelope.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Command {
    pub action: u8,
    /// Indices into `Op::ALL` and `Primitive::ALL` for accumulates, or into `AtomicOp::ALL`.
    pub op: u8,
    pub primitive: u8,
    /// Nonzero if a [`Scatter`] follows. Otherwise the memory is one run.
    pub scattered: u8,
    /// In bytes from the part's base.
    pub offset: i64,
    pub len: u64,
}

impl Command {
    #[inline(always)]
    pub fn action(self) -> Option<Action> {
        Action::ALL.get(usize::from(self.action)).copied()
    }
}

/// The memory is `count` elements of the described datatype, less their first `skip` bytes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Scatter {
    pub count: u64,
    pub skip: u64,
}

/// Takes a value from the front of `input`.
#[inline]
pub fn take<T: Pod>(input: &mut &[u8]) -> Option<T> {
    input.split_off(..size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

/// [`extend`] zeroes at least this much, since a fixed amount takes no call.
pub const SHORT: usize = 16;

/// Lengthens `message`, and gives the new part.
#[inline(always)]
pub fn extend(message: &mut Vec<u8>, len: usize) -> &mut [u8] {
    let start = message.len();
    if len <= SHORT {
        message.extend_from_slice(&[0; SHORT]);
        message.truncate(start + len);
    } else {
        message.resize(start + len, 0);
    }
    &mut message[start..]
}

/// Appends `len` bytes of `data`, from `offset` on.
#[inline(always)]
pub fn append(message: &mut Vec<u8>, data: &Buffer, offset: u64, len: u64) {
    if len <= SHORT as u64 {
        data.read(offset, extend(message, len as usize));
    } else {
        data.slice(offset..offset + len).append_to(message);
    }
}
