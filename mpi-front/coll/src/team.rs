//! What the algorithms run on: a link that moves messages, and the ranks that take part.

use std::ops::Range;
use std::sync::OnceLock;

use muster_engine::{Buffer, Combine, Error, ErrorClass, Result, Side, Status};
use muster_reduce::Kernel;
use smallvec::SmallVec;

use crate::combiner::Combiner;
use crate::memory::{Scratch, Span};
use crate::nodes::Nodes;

/// Moves the messages of one collective. Those between two ranks match in the order they were
/// started, and a send need not finish before its receive has started.
pub(crate) trait Link {
    type Transfer: Future<Output = Status>;

    /// `None` if the send has finished already.
    fn send(&self, data: &Buffer, to: u32) -> Option<Self::Transfer>;
    fn receive(&self, into: Buffer, from: u32) -> Self::Transfer;
    /// As `receive`, for a message that is awaited at once.
    fn receive_promptly(&self, into: Buffer, from: u32) -> Self::Transfer {
        self.receive(into, from)
    }
    /// As `receive`, for a part of something that is too long for the cache.
    fn receive_past_cache(&self, into: Buffer, from: u32) -> Self::Transfer {
        self.receive(into, from)
    }
    /// Combines the message with `own`, and leaves the result in `into`.
    fn receive_combining(
        &self,
        into: Span<'_>,
        from: u32,
        how: (Kernel, Side),
        own: Span<'_>,
    ) -> Self::Transfer;
    /// Receives without a transfer, if this link may hold up its caller.
    fn receive_now(&self, into: &Buffer, from: u32) -> Option<Status>;
}

#[derive(Clone, Copy)]
enum Members<'a> {
    From(u32),
    Listed(&'a [u32]),
}

/// The ranks that run an algorithm together, numbered from 0.
///
/// A failed transfer is noted and the algorithm goes on, so that nobody is left waiting.
pub(crate) struct Team<'a, L> {
    pub rank: u32,
    /// The number of ranks that can be addressed: on an intercommunicator, the other side's.
    pub size: u32,
    /// `None` on one node, and for a part of a communicator.
    pub nodes: Option<&'a Nodes>,
    members: Members<'a>,
    link: &'a L,
    fault: &'a OnceLock<Error>,
}

impl<L> Clone for Team<'_, L> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<L> Copy for Team<'_, L> {}

/// Transfers that have been started.
pub(crate) type Batch<L> = SmallVec<[<L as Link>::Transfer; 8]>;

impl<'a, L: Link> Team<'a, L> {
    #[inline]
    pub fn new(
        link: &'a L,
        rank: u32,
        size: u32,
        nodes: Option<&'a Nodes>,
        fault: &'a OnceLock<Error>,
    ) -> Self {
        Self { rank, size, nodes, members: Members::From(0), link, fault }
    }

    /// Consecutive ranks of this team, among them the caller.
    pub fn range(&self, ranks: Range<u32>) -> Self {
        let members = match self.members {
            Members::From(first) => Members::From(first + ranks.start),
            Members::Listed(list) => {
                Members::Listed(&list[ranks.start as usize..ranks.end as usize])
            }
        };
        Self {
            rank: self.rank - ranks.start,
            size: ranks.end - ranks.start,
            nodes: None,
            members,
            ..*self
        }
    }

    /// Some ranks of the link, of which the caller is number `rank`.
    pub fn listed(&self, members: &'a [u32], rank: u32) -> Self {
        Self {
            rank,
            size: members.len() as u32,
            nodes: None,
            members: Members::Listed(members),
            ..*self
        }
    }

    #[inline]
    fn address(&self, rank: u32) -> u32 {
        match self.members {
            Members::From(first) => first + rank,
            Members::Listed(list) => list[rank as usize],
        }
    }

    /// The rank `distance` places on, in a ring.
    #[inline]
    pub fn after(&self, distance: u32) -> u32 {
        let rank = self.rank + distance;
        if rank >= self.size { rank - self.size } else { rank }
    }

    #[inline]
    pub fn before(&self, distance: u32) -> u32 {
        self.after(self.size - distance)
    }

    #[cold]
    pub fn fail(&self, error: Error) {
        self.fault.get_or_init(|| error);
    }

    #[inline]
    fn checked(&self, status: Status) -> u64 {
        if let Some(error) = status.error {
            self.fail(error);
        }
        status.bytes
    }

    #[inline]
    pub fn start_send(&self, data: &Buffer, to: u32) -> Option<L::Transfer> {
        self.link.send(data, self.address(to))
    }

    #[inline]
    pub fn start_receive(&self, into: Buffer, from: u32) -> L::Transfer {
        self.link.receive(into, self.address(from))
    }

    pub fn start_receive_past_cache(&self, into: Buffer, from: u32) -> L::Transfer {
        self.link.receive_past_cache(into, self.address(from))
    }

    #[inline]
    pub async fn finish(&self, transfer: Option<L::Transfer>) {
        if let Some(transfer) = transfer {
            self.checked(transfer.await);
        }
    }

    #[inline]
    pub async fn finish_all(&self, batch: &mut Batch<L>) {
        while let Some(transfer) = batch.pop() {
            self.checked(transfer.await);
        }
    }

    #[inline]
    pub async fn send(&self, data: &Buffer, to: u32) {
        self.finish(self.start_send(data, to)).await;
    }

    /// Returns the length of the message.
    #[inline]
    pub async fn receive(&self, into: Buffer, from: u32) -> u64 {
        match self.link.receive_now(&into, self.address(from)) {
            Some(status) => self.checked(status),
            None => self.checked(self.link.receive_promptly(into, self.address(from)).await),
        }
    }

    /// Receives a reduction's operand, none of which may be missing.
    #[inline]
    pub async fn receive_operand(&self, into: Span<'_>, from: u32) {
        let arrived = self.receive(into.buffer(), from).await;
        self.expect_all(into, arrived, from);
    }

    #[inline]
    fn expect_all(&self, operand: Span<'_>, arrived: u64, from: u32) {
        if arrived < operand.len() as u64 {
            // What stands in for the rest goes on to the user's operation, and to other ranks.
            operand.slice(arrived as usize..operand.len()).clear();
            self.fail(Error::unequal(self.address(from), arrived, operand.len() as u64));
        }
    }

    #[inline]
    pub async fn send_receive(&self, data: &Buffer, to: u32, into: Buffer, from: u32) {
        let sending = self.start_send(data, to);
        self.receive(into, from).await;
        self.finish(sending).await;
    }

    /// Sets `out` to the combination of `own` with what `from` sends. The lower rank is on the left.
    pub async fn absorb(
        &self,
        from: u32,
        own: Span<'_>,
        out: Span<'_>,
        combiner: &Combiner,
    ) -> Result<()> {
        let side = if from < self.rank { Side::Left } else { Side::Right };
        if let Some(kernel) = combiner.kernel().filter(|&kernel| Combine::takes(kernel)) {
            let status =
                self.link.receive_combining(out, self.address(from), (kernel, side), own).await;
            out.slice(self.checked(status) as usize..out.len()).clear();
            return Ok(());
        }
        let incoming = Scratch::new(out.len())?;
        self.receive_operand(incoming.span(), from).await;
        match side {
            Side::Left => combiner.combine(incoming.span(), own, out),
            Side::Right => combiner.combine(own, incoming.span(), out),
        }
    }

    /// A rank's message to itself.
    #[inline]
    pub fn copy(&self, data: &Buffer, into: &Buffer) {
        if data.len() <= into.len() {
            return into.slice(0..data.len()).copy_from(data);
        }
        into.copy_from(&data.slice(0..into.len()));
        let message = format!("a block of {} bytes does not fit in {}", data.len(), into.len());
        self.fail(Error::new(ErrorClass::Truncate, message));
    }
}
