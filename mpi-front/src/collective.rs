//! Operations in which every rank takes part.

use muster_coll::{Blocks, Collective, Ticket};
use muster_engine::{Buffer, block_on, spawn};

use crate::element::{packed_size, readable, writable, zero, zeros};
use crate::job::enter;
use crate::op::{Max, Min, Operation};
use crate::{Communicator, Element, Error, ErrorClass, Request, Result};

/// The length of each of `parts` equal blocks.
fn block_len(len: usize, parts: u32) -> Result<usize> {
    if !len.is_multiple_of(parts as usize) {
        return Err(Error::new(
            ErrorClass::Count,
            format!("{len} elements do not make {parts} equal blocks"),
        ));
    }
    Ok(len.checked_div(parts as usize).unwrap_or(0))
}

pub(crate) fn expect_blocks(len: usize, parts: u32, each: usize) -> Result<()> {
    if each.checked_mul(parts as usize) != Some(len) {
        let message = format!("{len} elements are not {parts} blocks of {each}");
        return Err(Error::new(ErrorClass::Count, message));
    }
    Ok(())
}

/// Room for `parts` blocks of `len` elements.
pub(crate) fn room<T: Element>(len: usize, parts: u32) -> Result<(Vec<T>, Blocks)> {
    let mut values = zeros(len.saturating_mul(parts as usize))?;
    let blocks = Blocks::even(writable(&mut values), parts);
    Ok((values, blocks))
}

/// Room for blocks of these `lens`.
fn ragged_room<T: Element>(lens: &[u64]) -> Result<(Vec<Vec<T>>, Blocks)> {
    let mut values = lens.iter().map(|&len| zeros(len as usize)).collect::<Result<Vec<_>>>()?;
    let blocks = Blocks::listed(values.iter_mut().map(|block| writable(block)).collect());
    Ok((values, blocks))
}

/// The lengths of one block for each of `parts` ranks, and the blocks.
fn ragged<T: Element>(blocks: &[impl AsRef<[T]>], parts: u32) -> Result<(Vec<u64>, Blocks)> {
    if blocks.len() != parts as usize {
        return Err(Error::new(
            ErrorClass::Count,
            format!("there are {} blocks for {parts} ranks", blocks.len()),
        ));
    }
    let (lens, buffers) = blocks
        .iter()
        .map(|block| block.as_ref())
        .map(|block| (block.len() as u64, readable(block)))
        .unzip();
    Ok((lens, Blocks::listed(buffers)))
}

fn exchange<T: Element>(all: Collective<'_>, data: &[T]) -> Result<Vec<T>> {
    let parts = all.comm().target_count();
    let (values, blocks) = room(block_len(data.len(), parts)?, parts)?;
    block_on(all.all_to_all(Some(&Blocks::even(readable(data), parts)), &blocks)).map(|()| values)
}

/// Collectives without a root. Between two groups, each rank gets what the other group has given.
impl<Kind> Communicator<Kind> {
    /// Returns when every rank has called it.
    pub fn barrier(&self) -> Result<()> {
        block_on(self.collective(&"barrier")?.barrier())
    }

    /// Every rank's `data`, end to end. All have the same length.
    pub fn all_gather<T: Element>(&self, data: &[T]) -> Result<Vec<T>> {
        let (values, blocks) = room(data.len(), self.comm.target_count())?;
        block_on(self.collective(&"all_gather")?.all_gather(Some(&readable(data)), &blocks))
            .map(|()| values)
    }

    /// As [`all_gather`](Self::all_gather), into a `buffer` of the right length.
    pub fn all_gather_into<T: Element>(&self, data: &[T], buffer: &mut [T]) -> Result<()> {
        let parts = self.comm.target_count();
        expect_blocks(buffer.len(), parts, data.len())?;
        let blocks = Blocks::even(writable(buffer), parts);
        block_on(self.collective(&"all_gather_into")?.all_gather(Some(&readable(data)), &blocks))
    }

    /// Every rank's `data`, whatever their lengths.
    pub fn all_gather_varying<T: Element>(&self, data: &[T]) -> Result<Vec<Vec<T>>> {
        let all = self.collective(&"all_gather_varying")?;
        let (values, blocks) = ragged_room(&block_on(all.all_gather_value(data.len() as u64))?)?;
        block_on(all.all_gather(Some(&readable(data)), &blocks)).map(|()| values)
    }

    /// Cuts `data` into a block for each rank, and returns the blocks that the ranks had for this one.
    pub fn all_to_all<T: Element>(&self, data: &[T]) -> Result<Vec<T>> {
        exchange(self.collective(&"all_to_all")?, data)
    }

    /// As [`all_to_all`](Self::all_to_all), into a `buffer` as long as `data`.
    pub fn all_to_all_into<T: Element>(&self, data: &[T], buffer: &mut [T]) -> Result<()> {
        let parts = self.comm.target_count();
        expect_blocks(buffer.len(), parts, block_len(data.len(), parts)?)?;
        let [outgoing, incoming] =
            [readable(data), writable(buffer)].map(|whole| Blocks::even(whole, parts));
        block_on(self.collective(&"all_to_all_into")?.all_to_all(Some(&outgoing), &incoming))
    }

    /// As [`all_to_all`](Self::all_to_all), with blocks of any lengths.
    pub fn all_to_all_varying<T: Element>(
        &self,
        blocks: &[impl AsRef<[T]>],
    ) -> Result<Vec<Vec<T>>> {
        let (lens, outgoing) = ragged(blocks, self.comm.target_count())?;
        let all = self.collective(&"all_to_all_varying")?;
        let (values, incoming) = ragged_room(&exchange(all, &lens)?)?;
        block_on(all.all_to_all(Some(&outgoing), &incoming)).map(|()| values)
    }

    /// Combines every rank's `value`.
    #[inline]
    pub fn all_reduce_value<T: Element>(&self, value: T, op: impl Operation<T>) -> Result<T> {
        let (own, mut result) = ([value], [value]);
        block_on(self.collective(&"all_reduce_value")?.all_reduce(
            Some(&readable(&own)),
            &writable(&mut result),
            &op.combiner(),
        ))?;
        Ok(result[0])
    }

    /// Whether `condition` holds on every rank.
    pub fn all(&self, condition: bool) -> Result<bool> {
        self.all_reduce_value(u8::from(condition), Min).map(|least| least != 0)
    }

    /// Whether `condition` holds on some rank.
    pub fn any(&self, condition: bool) -> Result<bool> {
        self.all_reduce_value(u8::from(condition), Max).map(|greatest| greatest != 0)
    }

    /// Starts a [`barrier`](Self::barrier).
    pub fn start_barrier(&self) -> Result<Request<()>> {
        let ticket = self.ticket(&"start_barrier")?;
        Ok(Request::holding(spawn(async move { ticket.collective().barrier().await }), ()))
    }

    /// Starts an [`all_gather`](Self::all_gather).
    pub fn start_all_gather<T: Element>(&self, data: Vec<T>) -> Result<Request<Vec<T>>> {
        let ticket = self.ticket(&"start_all_gather")?;
        let (values, blocks) = room(data.len(), self.comm.target_count())?;
        let run =
            async move { ticket.collective().all_gather(Some(&readable(&data)), &blocks).await };
        Ok(Request::holding(spawn(run), values))
    }

    /// Starts an [`all_to_all`](Self::all_to_all).
    pub fn start_all_to_all<T: Element>(&self, data: Vec<T>) -> Result<Request<Vec<T>>> {
        let parts = self.comm.target_count();
        let (values, blocks) = room(block_len(data.len(), parts)?, parts)?;
        let ticket = self.ticket(&"start_all_to_all")?;
        let run = async move {
            ticket
                .collective()
                .all_to_all(Some(&Blocks::even(readable(&data), parts)), &blocks)
                .await
        };
        Ok(Request::holding(spawn(run), values))
    }

    fn ticket(&self, call: &'static &'static str) -> Result<Ticket> {
        enter(call).map(|()| Ticket::new(&self.comm))
    }
}

/// Collectives within one group. Reductions work element by element, on slices of the same length
/// on every rank. For a given number of ranks their bits never vary.
impl Communicator {
    /// Copies the root's `data` over everybody's, which have the same length.
    pub fn broadcast<T: Element>(&self, data: &mut [T], root: usize) -> Result<()> {
        let root = self.target(root)?;
        block_on(self.collective(&"broadcast")?.broadcast(&writable(data), root))
    }

    /// The root's `value`.
    pub fn broadcast_value<T: Element>(&self, value: T, root: usize) -> Result<T> {
        let mut place = [value];
        self.broadcast(&mut place, root).map(|()| place[0])
    }

    /// Copies the root's `data` over everybody's, whatever their lengths.
    pub fn broadcast_vec<T: Element>(&self, data: &mut Vec<T>, root: usize) -> Result<()> {
        let (root, all) = (self.target(root)?, self.collective(&"broadcast_vec")?);
        let len = block_on(all.broadcast_value(data.len() as u64, root))? as usize;
        let refuse = |_| Error::no_memory((len as u64).saturating_mul(size_of::<T>() as u64));
        data.try_reserve_exact(len.saturating_sub(data.len())).map_err(refuse)?;
        data.resize(len, zero());
        block_on(all.broadcast(&writable(data), root))
    }

    /// At the root, every rank's `data`, end to end. All have the same length.
    pub fn gather<T: Element>(&self, data: &[T], root: usize) -> Result<Option<Vec<T>>> {
        self.gather_in(self.collective(&"gather")?, data, root)
    }

    fn gather_in<T: Element>(
        &self,
        all: Collective<'_>,
        data: &[T],
        root: usize,
    ) -> Result<Option<Vec<T>>> {
        let (values, blocks) =
            (self.rank() == root).then(|| room(data.len(), self.comm.size())).transpose()?.unzip();
        block_on(all.gather(Some(&readable(data)), blocks.as_ref(), self.target(root)?))
            .map(|()| values)
    }

    /// At the root, every rank's `data`, whatever their lengths.
    pub fn gather_varying<T: Element>(
        &self,
        data: &[T],
        root: usize,
    ) -> Result<Option<Vec<Vec<T>>>> {
        let all = self.collective(&"gather_varying")?;
        let (values, blocks) = self
            .gather_in(all, &[data.len() as u64], root)?
            .map(|lens| ragged_room(&lens))
            .transpose()?
            .unzip();
        block_on(all.gather_varying(Some(&readable(data)), blocks.as_ref(), self.target(root)?))
            .map(|()| values)
    }

    /// Fills each rank's `buffer` with its block of the root's `data`. The others' `data` is ignored.
    pub fn scatter<T: Element>(&self, data: &[T], buffer: &mut [T], root: usize) -> Result<()> {
        self.scatter_in(self.collective(&"scatter")?, data, buffer, root)
    }

    fn scatter_in<T: Element>(
        &self,
        all: Collective<'_>,
        data: &[T],
        buffer: &mut [T],
        root: usize,
    ) -> Result<()> {
        if self.rank() == root {
            expect_blocks(data.len(), self.comm.size(), buffer.len())?;
        }
        let blocks = Blocks::even(readable(data), self.comm.size());
        block_on(all.scatter(Some(&blocks), Some(&writable(buffer)), self.target(root)?))
    }

    /// This rank's block of the root's `blocks`, whatever their lengths. The others' `blocks` are ignored.
    pub fn scatter_varying<T: Element>(
        &self,
        blocks: &[impl AsRef<[T]>],
        root: usize,
    ) -> Result<Vec<T>> {
        let (lens, blocks) =
            (self.rank() == root).then(|| ragged(blocks, self.comm.size())).transpose()?.unzip();
        let (all, mut len) = (self.collective(&"scatter_varying")?, [0]);
        self.scatter_in(all, &lens.unwrap_or_default(), &mut len, root)?;
        let mut values = zeros(len[0] as usize)?;
        block_on(all.scatter_varying(
            blocks.as_ref(),
            Some(&writable(&mut values)),
            self.target(root)?,
        ))
        .map(|()| values)
    }

    /// Replaces everybody's `data` with the combination of all.
    ///
    /// ```
    /// # muster_mpi::run(|world| {
    /// let mut histogram = [0_u64; 10];
    /// histogram[world.rank() % 10] += 1;
    /// world.all_reduce(&mut histogram, muster_mpi::op::Sum)?;
    /// assert_eq!(histogram.iter().sum::<u64>(), world.size() as u64);
    /// # Ok(()) });
    /// ```
    #[inline]
    pub fn all_reduce<T: Element>(&self, data: &mut [T], op: impl Operation<T>) -> Result<()> {
        block_on(self.collective(&"all_reduce")?.all_reduce(None, &writable(data), &op.combiner()))
    }

    /// At the root, the combination of every rank's `data`.
    pub fn reduce<T: Element>(
        &self,
        data: &[T],
        op: impl Operation<T>,
        root: usize,
    ) -> Result<Option<Vec<T>>> {
        let mut values = (self.rank() == root).then(|| zeros(data.len())).transpose()?;
        let (root, output): (_, Option<Buffer>) =
            (self.target(root)?, values.as_deref_mut().map(writable));
        block_on(self.collective(&"reduce")?.reduce(
            Some(&readable(data)),
            output.as_ref(),
            &op.combiner(),
            root,
        ))
        .map(|()| values)
    }

    /// Cuts the combination of every rank's `data` into equal blocks, and returns this rank's.
    pub fn reduce_scatter<T: Element>(&self, data: &[T], op: impl Operation<T>) -> Result<Vec<T>> {
        let mut values = zeros(block_len(data.len(), self.comm.size())?)?;
        let lengths = vec![values.len() as u64 * packed_size::<T>(); self.size()];
        let all = self.collective(&"reduce_scatter")?;
        block_on(all.reduce_scatter(
            &readable(data),
            &writable(&mut values),
            &lengths,
            &op.combiner(),
        ))
        .map(|()| values)
    }

    /// Replaces `data` with the combination of this rank's and all lower ranks'.
    pub fn scan<T: Element>(&self, data: &mut [T], op: impl Operation<T>) -> Result<()> {
        block_on(self.collective(&"scan")?.scan(None, &writable(data), &op.combiner()))
    }

    /// The combination of all lower ranks' `value`s, of which rank 0 has none.
    pub fn exclusive_scan<T: Element>(&self, value: T, op: impl Operation<T>) -> Result<Option<T>> {
        let mut place = [value];
        block_on(self.collective(&"exclusive_scan")?.exclusive_scan(
            None,
            &writable(&mut place),
            &op.combiner(),
        ))?;
        Ok((self.rank() > 0).then_some(place[0]))
    }

    /// Starts a [`broadcast`](Self::broadcast).
    pub fn start_broadcast<T: Element>(
        &self,
        mut data: Vec<T>,
        root: usize,
    ) -> Result<Request<Vec<T>>> {
        let (root, ticket, buffer) =
            (self.target(root)?, self.ticket(&"start_broadcast")?, writable(&mut data));
        Ok(Request::holding(
            spawn(async move { ticket.collective().broadcast(&buffer, root).await }),
            data,
        ))
    }

    /// Starts an [`all_reduce`](Self::all_reduce).
    pub fn start_all_reduce<T: Element>(
        &self,
        mut data: Vec<T>,
        op: impl Operation<T>,
    ) -> Result<Request<Vec<T>>> {
        let (ticket, buffer, combiner) =
            (self.ticket(&"start_all_reduce")?, writable(&mut data), op.combiner());
        Ok(Request::holding(
            spawn(async move { ticket.collective().all_reduce(None, &buffer, &combiner).await }),
            data,
        ))
    }
}
