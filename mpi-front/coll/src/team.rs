//! The ranks that run an algorithm together, and the smaller teams that they divide into.

use std::ops::Range;
use std::sync::OnceLock;

use muster_engine::{Buffer, Combine, Error, ErrorClass, Result, Side, Status};
use smallvec::SmallVec;

use crate::algorithms::select::Policy;
use crate::combiner::Combiner;
use crate::hierarchy::{Hierarchy, Scope};
use crate::link::Link;
use crate::memory::{Scratch, Span};
use crate::nodes::Placement;

/// The communicator's rank for each of a team's.
#[derive(Clone, Copy)]
pub(crate) enum Members<'a> {
    Strided {
        first: u32,
        stride: u32,
    },
    Listed(&'a [u32]),
    /// A list with the entry at an index replaced.
    Amended(&'a [u32], u32, u32),
}

impl From<u32> for Members<'_> {
    #[inline]
    fn from(first: u32) -> Self {
        Self::Strided { first, stride: 1 }
    }
}

impl Members<'_> {
    #[inline]
    pub fn get(self, index: u32) -> u32 {
        match self {
            Self::Strided { first, stride } => first + index * stride,
            Self::Amended(_, at, rank) if at == index => rank,
            Self::Listed(list) | Self::Amended(list, ..) => list[index as usize],
        }
    }
}

/// Where a team's ranks are.
#[derive(Clone, Copy)]
pub(crate) enum Spread<'a> {
    OneNode,
    /// On several nodes, and treated as if each had its own.
    Network,
    /// On several nodes, some of which have more than one. Only a whole communicator is so.
    Nodes(&'a Placement),
}

/// What all teams of one collective call have in common.
pub(crate) struct Common<'a, L> {
    pub link: L,
    /// Present if the communicator's ranks on this node have slots.
    pub hierarchy: Option<&'a Hierarchy>,
    pub policy: Policy,
    pub fault: OnceLock<Error>,
}

/// A team's place among the slots of its node.
#[derive(Clone, Copy)]
pub(crate) struct Shared<'a> {
    pub hierarchy: &'a Hierarchy,
    /// The local rank of the team's first. The others follow it.
    pub first: u32,
    /// The levels among just these ranks, if they are known.
    pub scope: Option<&'a Scope>,
}

/// The ranks that run an algorithm together, numbered from 0.
///
/// A failed transfer is noted and the algorithm goes on, so that nobody is left waiting.
pub(crate) struct Team<'a, L> {
    pub rank: u32,
    /// The number of ranks that can be addressed: on an intercommunicator, the other side's.
    pub size: u32,
    pub spread: Spread<'a>,
    /// Present if the team may use slots.
    pub shared: Option<Shared<'a>>,
    pub common: &'a Common<'a, L>,
    members: Members<'a>,
    /// The index in `members` of rank 0.
    offset: u32,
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
    /// A whole communicator, which has a `placement` if it spans nodes.
    #[inline]
    pub fn new(
        common: &'a Common<'a, L>,
        rank: u32,
        size: u32,
        placement: Option<&'a Placement>,
    ) -> Self {
        let spread = match placement {
            None => Spread::OneNode,
            Some(placement) if placement.nodes.count() == size => Spread::Network,
            Some(placement) => Spread::Nodes(placement),
        };
        let team = Self { rank, size, spread, shared: None, common, members: 0.into(), offset: 0 };
        if placement.is_some() { team } else { team.with_slots(0, |it| Some(&it.node)) }
    }

    #[inline]
    fn with_slots(self, first: u32, scope: impl FnOnce(&Hierarchy) -> Option<&Scope>) -> Self {
        let shared = |hierarchy| Shared { hierarchy, first, scope: scope(hierarchy) };
        Self { spread: Spread::OneNode, shared: self.common.hierarchy.map(shared), ..self }
    }

    /// Some ranks of the communicator, of which the caller is number `rank`. They use messages.
    pub fn among(&self, members: Members<'a>, rank: u32, size: u32) -> Self {
        let spread = match self.spread {
            Spread::OneNode => Spread::OneNode,
            Spread::Network | Spread::Nodes(_) => Spread::Network,
        };
        Self { rank, size, spread, shared: None, members, offset: 0, ..*self }
    }

    /// Consecutive ranks of this team, among them the caller. They use messages.
    pub fn range(&self, ranks: Range<u32>) -> Self {
        let part = self.among(self.members, self.rank - ranks.start, ranks.len() as u32);
        Self { offset: self.offset + ranks.start, ..part }
    }

    /// The ranks on the caller's node.
    pub fn node(&self, at: &'a Placement) -> Self {
        let node = self.among(at.nodes.members(at.node), at.local_rank, at.local_size());
        node.with_slots(0, |it| Some(&it.node))
    }

    /// The caller's [subtree](Placement::subtree). Other ranks of the node may be in a smaller one,
    /// so all must choose alike whether to use the slots, whatever the size of their team.
    pub fn subtree(&self, at: &Placement) -> Self {
        let first = at.local_subtree(self.rank).start;
        self.range(at.subtree.clone()).with_slots(first, |it| Some(&it.subtree))
    }

    /// Arranges the ranks in rows of `width`, which divides each node's runs of ranks. Gives the
    /// caller's row, which is on its node, and its column, which has one rank of each row.
    pub fn row_and_column(&self, at: &Placement, width: u32) -> (Self, Self) {
        let (row, column) = (self.rank / width, self.rank % width);
        let members = Members::Strided { first: column, stride: width };
        let own_row = self.range(row * width..(row + 1) * width);
        (
            own_row.with_slots(at.local_rank - column, |_| None),
            self.among(members, row, self.size / width),
        )
    }

    /// One rank of each node: `root`, and the lowest of every other node. The caller's rank in that
    /// team is its node's. Also gives the root's rank there, and the local rank of this node's leader.
    pub fn leaders(&self, at: &'a Placement, root: u32) -> (Self, u32, u32) {
        let (root_node, local_root) = at.nodes.locate(root);
        let members = Members::Amended(at.nodes.leaders(), root_node, root);
        let leader = if root_node == at.node { local_root } else { 0 };
        (self.among(members, at.node, at.nodes.count()), root_node, leader)
    }

    /// The communicator's rank for one of this team's.
    #[inline]
    pub fn address(&self, rank: u32) -> u32 {
        self.members.get(self.offset + rank)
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
        if error.is_failure() {
            self.common.link.close();
        }
        self.common.fault.get_or_init(|| error);
    }

    /// The first failure that has been noted.
    #[inline]
    pub fn outcome(&self) -> Result<()> {
        self.common.fault.get().cloned().map_or(Ok(()), Err)
    }

    /// Notes that `rank` has brought another amount of data than this one expects.
    #[cold]
    pub fn fail_unequal(&self, rank: u32, theirs: u64, ours: u64) {
        self.fail(Error::unequal(self.address(rank), theirs, ours));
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
        self.common.link.send(data, self.address(to))
    }

    pub fn start_synchronous_send(&self, data: &Buffer, to: u32) -> Option<L::Transfer> {
        self.common.link.send_synchronously(data, self.address(to))
    }

    #[inline]
    pub fn start_receive(&self, into: Buffer, from: u32) -> L::Transfer {
        self.common.link.receive(into, self.address(from))
    }

    pub fn start_receive_past_cache(&self, into: Buffer, from: u32) -> L::Transfer {
        self.common.link.receive_past_cache(into, self.address(from))
    }

    #[inline]
    pub async fn finish(&self, transfer: Option<L::Transfer>) {
        if let Some(transfer) = transfer {
            self.checked(transfer.await);
        }
    }

    /// In the order in which they were started, which is mostly the one in which they end.
    #[inline]
    pub async fn finish_all(&self, batch: &mut Batch<L>) {
        batch.reverse();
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
        let (link, from) = (&self.common.link, self.address(from));
        match link.receive_now(&into, from) {
            Some(status) => self.checked(status),
            None => self.checked(link.receive_promptly(into, from).await),
        }
    }

    /// Receives a reduction's operand, none of which may be missing.
    #[inline]
    pub async fn receive_operand(&self, into: Span<'_>, from: u32) {
        let arrived = self.receive(into.buffer(), from).await;
        if arrived < into.len() as u64 {
            // What stands in for the rest goes on to the user's operation, and to other ranks.
            into.slice(arrived as usize..into.len()).clear();
            self.fail_unequal(from, arrived, into.len() as u64);
        }
    }

    #[inline]
    pub async fn send_receive(&self, data: &Buffer, to: u32, into: Buffer, from: u32) {
        let sending = self.start_send(data, to);
        self.receive(into, from).await;
        self.finish(sending).await;
    }

    /// Sets `out` to the combination of `own` with what `from` sends. The lower rank is on the left.
    pub async fn receive_and_reduce(
        &self,
        from: u32,
        own: Span<'_>,
        out: Span<'_>,
        combiner: &Combiner,
    ) -> Result<()> {
        let side = if from < self.rank { Side::Left } else { Side::Right };
        if let Some(kernel) = combiner.kernel().filter(|&kernel| Combine::takes(kernel)) {
            let from = self.address(from);
            let status = self.common.link.receive_combining(out, from, (kernel, side), own).await;
            out.slice(self.checked(status) as usize..out.len()).clear();
            return Ok(());
        }
        // A user's operation leaves its result in the right operand, so that is best put in `out`.
        if side == Side::Right && !own.is(out) {
            self.receive_operand(out, from).await;
            return self.combine(combiner, own, out, out);
        }
        let incoming = Scratch::new(out.len())?;
        self.copy_span(own, out);
        self.receive_operand(incoming.span(), from).await;
        match side {
            Side::Left => self.combine(combiner, incoming.span(), out, out),
            Side::Right => self.combine(combiner, out, incoming.span(), out),
        }
    }

    /// Sets `out` to `left op right`. `out` is either of them, or apart from both.
    #[inline(always)]
    pub fn combine(
        &self,
        op: &Combiner,
        left: Span<'_>,
        right: Span<'_>,
        out: Span<'_>,
    ) -> Result<()> {
        self.common.link.combine(op, left, right, out)
    }

    /// Copies `data`, unless it is `into` already.
    #[inline(always)]
    pub fn copy_span(&self, data: Span<'_>, into: Span<'_>) {
        if !data.is(into) {
            self.common.link.copy(&data.buffer(), &into.buffer());
        }
    }

    /// A rank's message to itself.
    #[inline(always)]
    pub fn copy(&self, data: &Buffer, into: &Buffer) {
        if data.as_run().is_none() || data.as_run() != into.as_run() {
            self.common.link.copy(data, into);
        }
        if data.len() > into.len() {
            self.fail(does_not_fit(data.len(), into.len()));
        }
    }
}

#[cold]
fn does_not_fit(len: u64, room: u64) -> Error {
    Error::new(ErrorClass::Truncate, format!("a block of {len} bytes does not fit in {room}"))
}
