//! The operations, as the bindings call them.

use std::ops::Range;

use muster_engine::{Buffer, Circle, Comm, Error, ErrorClass, Meeting, Result, block_on};

use crate::algorithms::{self, Lengths, Outgoing};
use crate::blocks::Blocks;
use crate::combiner::{Combiner, SEGMENT_BYTES};
use crate::direct::{self, Offer};
use crate::link::Step;
use crate::locality::Locality;
use crate::memory::{Operands, Packed, Scratch};
use crate::sequence::Kind;
use crate::ticket::Ticket;
use crate::topology::Neighbors;
use crate::values::lend;

/// Where a rooted operation's data comes from, or goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// This rank: on an intercommunicator, of the other group.
    Rank(u32),
    /// On an intercommunicator, the caller.
    Here,
    /// On an intercommunicator, another member of the caller's group.
    Elsewhere,
}

impl From<u32> for Root {
    fn from(rank: u32) -> Self {
        Self::Rank(rank)
    }
}

/// One collective call, which may run any number of steps one after another.
///
/// A buffer given as `None` is in place, or is not significant on this rank.
#[derive(Clone, Copy)]
pub struct Collective<'a> {
    comm: &'a Comm,
    tag: i32,
    blocking: bool,
    ticket: Option<&'a Ticket>,
}

#[inline]
fn required<T>(buffer: Option<T>) -> Result<T> {
    buffer.ok_or_else(|| {
        Error::new(ErrorClass::Buffer, "this rank needs a buffer that is not in place")
    })
}

/// How much of each of some consecutive `lengths` lies in `segment`.
fn clip(lengths: &[u64], segment: &Range<u64>) -> Vec<u64> {
    let (mut end, inside) = (0, |offset: u64| offset.clamp(segment.start, segment.end));
    let part = |len| {
        end += len;
        inside(end) - inside(end - len)
    };
    lengths.iter().map(part).collect()
}

impl<'a> Collective<'a> {
    /// Takes the next place in `comm`'s sequence of blocking collective calls.
    #[inline]
    pub fn new(comm: &'a Comm) -> Self {
        let tag = Locality::of(comm).sequences.next_blocking();
        Self { comm, tag, blocking: false, ticket: None }
    }

    #[inline]
    pub(crate) fn with_ticket(ticket: &'a Ticket) -> Self {
        Self { comm: &ticket.comm, tag: ticket.tag, blocking: false, ticket: Some(ticket) }
    }

    /// As [`new`](Self::new), for a caller that only waits for the result: its steps may wait
    /// inside `poll`, and go straight through shared memory. All ranks must choose alike.
    #[inline]
    pub fn blocking(comm: &'a Comm) -> Self {
        Self { blocking: true, ..Self::new(comm) }
    }

    /// The communicator.
    #[inline]
    pub fn comm(self) -> &'a Comm {
        self.comm
    }

    /// The same call, within the caller's own group.
    pub(crate) fn local(self) -> Self {
        Self { comm: self.comm.local(), ..self }
    }

    #[inline]
    pub(crate) async fn step(self, kind: Kind) -> Step<'a> {
        if let Some(ticket) = self.ticket {
            ticket.own_tag().await;
        }
        Step::new(self.comm, self.tag, kind, self.blocking)
    }

    /// The way through shared memory, if it suits a call that reads `each` bytes from every rank.
    #[inline(always)]
    fn meeting(self, kind: Kind, each: u64) -> Result<Option<Meeting<'a>>> {
        if !self.blocking || !direct::suits(self.comm, each) {
            return Ok(None);
        }
        let circle = Locality::of(self.comm).circle(|| self.form_circle())?;
        circle.map(|circle| circle.meet(self.tag + kind as i32)).transpose()
    }

    #[cold]
    fn form_circle(self) -> Result<Option<Circle>> {
        let all_gather = |desk| {
            let (step, mut desks) =
                (block_on(self.step(Kind::Circle)), vec![desk; self.comm.size() as usize]);
            let blocks = Blocks::even(lend(&mut desks), self.comm.size());
            block_on(algorithms::all_gather(&step.team(), None, &blocks))?;
            step.outcome().map(|()| desks)
        };
        // SAFETY: all ranks come here in the same call, and no other step has messages of this kind.
        unsafe { Circle::form(self.comm, all_gather) }
    }

    /// The root's rank, or `None` on an intercommunicator.
    #[inline]
    fn intra_root(self, root: Root) -> Result<Option<u32>> {
        let (inter, count) = (self.comm.is_inter(), self.comm.target_count());
        match root {
            Root::Rank(rank) if rank < count => Ok((!inter).then_some(rank)),
            Root::Here | Root::Elsewhere if inter => Ok(None),
            Root::Rank(rank) => Err(Error::new(
                ErrorClass::Root,
                format!("root is {rank}, but must be below {count}"),
            )),
            _ => Err(Error::new(ErrorClass::Root, "the root must be a rank")),
        }
    }

    #[inline]
    pub(crate) fn intra_only(self) -> Result<()> {
        if self.comm.is_inter() {
            return Err(Error::new(
                ErrorClass::Comm,
                "this call is not defined on an intercommunicator",
            ));
        }
        Ok(())
    }

    /// Returns when all ranks have called it.
    #[inline]
    pub async fn barrier(self) -> Result<()> {
        if let Some(meeting) = self.meeting(Kind::Barrier, 0)? {
            direct::barrier(meeting);
            return Ok(());
        }
        let step = self.step(Kind::Barrier).await;
        if self.comm.is_inter() {
            Box::pin(step.sides().barrier()).await?;
        } else {
            algorithms::barrier(&step.team()).await?;
        }
        step.outcome()
    }

    /// Copies the root's `data` to all.
    pub async fn broadcast(self, data: &Buffer, root: impl Into<Root>) -> Result<()> {
        let (step, root) = (self.step(Kind::Broadcast).await, root.into());
        match self.intra_root(root)? {
            Some(root) => algorithms::broadcast(&step.team(), data, root).await,
            None => step.sides().broadcast(data, root).await,
        }
        step.outcome()
    }

    /// Collects each rank's `own` block in the root's even `blocks`.
    pub async fn gather(
        self,
        own: Option<&Buffer>,
        blocks: Option<&Blocks>,
        root: impl Into<Root>,
    ) -> Result<()> {
        self.gather_as(own, blocks, root.into(), Lengths::Equal).await
    }

    /// As [`gather`](Self::gather), with blocks of any lengths.
    pub async fn gather_varying(
        self,
        own: Option<&Buffer>,
        blocks: Option<&Blocks>,
        root: impl Into<Root>,
    ) -> Result<()> {
        self.gather_as(own, blocks, root.into(), Lengths::Varying).await
    }

    async fn gather_as(
        self,
        own: Option<&Buffer>,
        blocks: Option<&Blocks>,
        root: Root,
        lengths: Lengths,
    ) -> Result<()> {
        let step = self.step(Kind::Gather).await;
        match self.intra_root(root)? {
            Some(root) => {
                algorithms::gather(&step.team(), own, self.at_root(blocks, root)?, root, lengths)
                    .await?
            }
            None => step.sides().gather(own, blocks, root).await,
        }
        step.outcome()
    }

    /// Gives each rank its `own` block of the root's even `blocks`.
    pub async fn scatter(
        self,
        blocks: Option<&Blocks>,
        own: Option<&Buffer>,
        root: impl Into<Root>,
    ) -> Result<()> {
        self.scatter_as(blocks, own, root.into(), Lengths::Equal).await
    }

    /// As [`scatter`](Self::scatter), with blocks of any lengths.
    pub async fn scatter_varying(
        self,
        blocks: Option<&Blocks>,
        own: Option<&Buffer>,
        root: impl Into<Root>,
    ) -> Result<()> {
        self.scatter_as(blocks, own, root.into(), Lengths::Varying).await
    }

    async fn scatter_as(
        self,
        blocks: Option<&Blocks>,
        own: Option<&Buffer>,
        root: Root,
        lengths: Lengths,
    ) -> Result<()> {
        let step = self.step(Kind::Scatter).await;
        match self.intra_root(root)? {
            Some(root) => {
                algorithms::scatter(&step.team(), self.at_root(blocks, root)?, own, root, lengths)
                    .await?
            }
            None => step.sides().scatter(blocks, own, root).await,
        }
        step.outcome()
    }

    fn at_root<T>(self, buffer: Option<T>, root: u32) -> Result<Option<T>> {
        (self.comm.rank() == root).then(|| required(buffer)).transpose()
    }

    /// Collects each rank's `own` block in everybody's `blocks`.
    pub async fn all_gather(self, own: Option<&Buffer>, blocks: &Blocks) -> Result<()> {
        if let Some((_, each)) = blocks.as_even()
            && let Some(meeting) = self.meeting(Kind::AllGather, each)?
        {
            let own = own.cloned().unwrap_or_else(|| blocks.block(self.comm.rank()));
            return direct::exchange(meeting, self.comm, Offer::Same(&own), blocks);
        }
        let step = self.step(Kind::AllGather).await;
        if self.comm.is_inter() {
            Box::pin(step.sides().all_gather(required(own)?, blocks)).await?;
        } else {
            algorithms::all_gather(&step.team(), own, blocks).await?;
        }
        step.outcome()
    }

    /// Sends a block to each rank, and receives one from each.
    pub async fn all_to_all(self, outgoing: Option<&Blocks>, incoming: &Blocks) -> Result<()> {
        let offered = outgoing.unwrap_or(incoming);
        if let Some(((_, each), (_, sent))) = incoming.as_even().zip(offered.as_even())
            && let Some(meeting) = self.meeting(Kind::AllToAll, each)?
        {
            return direct::exchange(meeting, self.comm, Offer::Each(offered, sent), incoming);
        }
        let step = self.step(Kind::AllToAll).await;
        if self.comm.is_inter() {
            step.sides().exchange(Outgoing::Each(required(outgoing)?), incoming).await?;
        } else {
            algorithms::all_to_all(&step.team(), outgoing, incoming).await?;
        }
        step.outcome()
    }

    /// Combines all ranks' `input` in the root's `output`.
    pub async fn reduce(
        self,
        input: Option<&Buffer>,
        output: Option<&Buffer>,
        combiner: &Combiner,
        root: impl Into<Root>,
    ) -> Result<()> {
        let (step, root) = (self.step(Kind::Reduce).await, root.into());
        let own_root = self.intra_root(root)?;
        if root == Root::Elsewhere {
            return Ok(());
        }
        for segment in combiner.segments(required(input.or(output))?.len()) {
            let [input, output] =
                [input, output].map(|all| all.map(|all| all.slice(segment.clone())));
            let (input, output) = (input.as_ref(), output.as_ref());
            match (own_root, root) {
                (Some(root), _) if root == self.comm.rank() => {
                    let (ends, team) = (Operands::new(input, required(output)?)?, step.team());
                    algorithms::reduce(&team, ends.input(), Some(ends.output()), combiner, root)
                        .await?;
                    ends.write_back();
                }
                (Some(root), _) => {
                    let input = Packed::reading(required(input)?)?;
                    algorithms::reduce(&step.team(), input.span(), None, combiner, root).await?;
                }
                (None, Root::Rank(root)) => {
                    let input = Packed::reading(required(input)?)?;
                    Box::pin(step.sides().contribute(input.span(), combiner, root)).await?;
                }
                (None, _) => _ = step.sides().remote.receive(required(output)?.clone(), 0).await,
            }
        }
        step.outcome()
    }

    /// Combines all ranks' `input` in everybody's `output`.
    #[inline]
    pub async fn all_reduce(
        self,
        input: Option<&Buffer>,
        output: &Buffer,
        combiner: &Combiner,
    ) -> Result<()> {
        if output.len() <= SEGMENT_BYTES {
            return self.all_reduce_segment(input, output, combiner).await;
        }
        for segment in combiner.segments(output.len()) {
            let (input, output) =
                (input.map(|all| all.slice(segment.clone())), output.slice(segment));
            Box::pin(self.all_reduce_segment(input.as_ref(), &output, combiner)).await?;
        }
        Ok(())
    }

    #[inline]
    async fn all_reduce_segment(
        self,
        input: Option<&Buffer>,
        output: &Buffer,
        combiner: &Combiner,
    ) -> Result<()> {
        if let Some(kernel) = combiner.kernel()
            && let Some(meeting) = self.meeting(Kind::AllReduce, output.len())?
        {
            return direct::all_reduce(meeting, self.comm, (input, output), kernel);
        }
        let step = self.step(Kind::AllReduce).await;
        if self.comm.is_inter() {
            let input = Packed::reading(required(input)?)?;
            Box::pin(step.sides().all_reduce(input.span(), output, combiner)).await?;
        } else {
            let ends = Operands::new(input, output)?;
            algorithms::all_reduce(&step.team(), ends.input(), ends.output(), combiner).await?;
            ends.write_back();
        }
        step.outcome()
    }

    /// Combines all ranks' `input`, and shares out the result in `lengths`, which are in bytes.
    /// `output` may be the start of `input`.
    pub async fn reduce_scatter(
        self,
        input: &Buffer,
        output: &Buffer,
        lengths: &[u64],
        combiner: &Combiner,
    ) -> Result<()> {
        let (step, mut done) = (self.step(Kind::ReduceScatter).await, 0);
        for segment in combiner.segments(input.len()) {
            let lengths = clip(lengths, &segment);
            let own = lengths[self.comm.rank() as usize];
            let (input, output) = (input.slice(segment), output.slice(done..done + own));
            done += own;
            let input = Packed::reading(&input)?;
            if self.comm.is_inter() {
                Box::pin(step.sides().reduce_scatter(input.span(), &output, &lengths, combiner))
                    .await?;
            } else {
                let (work, team) = (Scratch::new(input.span().len())?, step.team());
                let share = algorithms::reduce_scatter(
                    &team,
                    input.span(),
                    work.span(),
                    &lengths,
                    combiner,
                );
                output.copy_from(&work.span().slice(share.await?).buffer());
            }
        }
        step.outcome()
    }

    /// Combines the `input` of this rank and those before it.
    pub async fn scan(
        self,
        input: Option<&Buffer>,
        output: &Buffer,
        combiner: &Combiner,
    ) -> Result<()> {
        self.intra_only()?;
        let step = self.step(Kind::Scan).await;
        for segment in combiner.segments(output.len()) {
            let (input, output) =
                (input.map(|all| all.slice(segment.clone())), output.slice(segment));
            let ends = Operands::new(input.as_ref(), &output)?;
            algorithms::scan(&step.team(), ends.input(), ends.output(), combiner).await?;
            ends.write_back();
        }
        step.outcome()
    }

    /// Combines the `input` of the ranks before this one. Rank 0's `output` is left as it was.
    pub async fn exclusive_scan(
        self,
        input: Option<&Buffer>,
        output: &Buffer,
        combiner: &Combiner,
    ) -> Result<()> {
        self.intra_only()?;
        let step = self.step(Kind::ExclusiveScan).await;
        for segment in combiner.segments(output.len()) {
            let (input, output) =
                (input.map(|all| all.slice(segment.clone())), output.slice(segment));
            let ends = Operands::new(input.as_ref(), &output)?;
            algorithms::exclusive_scan(&step.team(), ends.input(), ends.output(), combiner).await?;
            if self.comm.rank() > 0 {
                ends.write_back();
            }
        }
        step.outcome()
    }

    /// Sends `own` to every destination, and receives a block from every source.
    pub async fn neighbor_all_gather(
        self,
        neighbors: &Neighbors,
        own: &Buffer,
        incoming: &Blocks,
    ) -> Result<()> {
        self.with_neighbors(neighbors, Outgoing::Same(own), incoming).await
    }

    /// Sends a block to every destination, and receives one from every source.
    pub async fn neighbor_all_to_all(
        self,
        neighbors: &Neighbors,
        outgoing: &Blocks,
        incoming: &Blocks,
    ) -> Result<()> {
        self.with_neighbors(neighbors, Outgoing::Each(outgoing), incoming).await
    }

    async fn with_neighbors(
        self,
        neighbors: &Neighbors,
        outgoing: Outgoing<'_>,
        incoming: &Blocks,
    ) -> Result<()> {
        let step = self.step(Kind::Neighbor).await;
        algorithms::neighbor_exchange(&step.team(), neighbors, outgoing, incoming).await;
        step.outcome()
    }
}
