//! Operations in which every rank takes part.

use muster_coll::{Blocks, Ticket};
use muster_engine::{Buffer, spawn};

use crate::element::{packed_size, readable, writable, zero, zeros};
use crate::hook::{Data, Description, hooked};
use crate::job::enter;
use crate::op::{Max, Min, Operation, predefined};
use crate::{Communicator, Element, Error, ErrorClass, Request, Result};

/// Runs one blocking collective on `$comm`, inside the tools. `$all` is its `Collective`.
macro_rules! collective {
    ($comm:expr, $name:literal, $kind:ident, $description:expr, |$all:ident| $future:expr) => {
        $crate::hook::hooked!($name, $kind, $description, |step| {
            let $all = $comm.collective(step.name)?;
            muster_engine::block_on($future)
        })
    };
}

pub(crate) use collective;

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

/// Collectives without a root. Between two groups, each rank gets what the other group has given.
impl<Kind> Communicator<Kind> {
    /// Describes a call that passes `data` to or from each of `parts` ranks, and fills `buffer`.
    pub(crate) fn moving<T: Element>(
        &self,
        data: &[T],
        parts: u32,
        buffer: &[T],
    ) -> Description<'_> {
        let blocks = Data::even(buffer, self.comm.target_count());
        self.described().sends(Data::even(data, parts)).receives(blocks)
    }

    fn reducing<T: Element>(
        &self,
        data: &[T],
        buffer: &[T],
        op: &impl Operation<T>,
    ) -> Description<'_> {
        self.described().sends(Data::of(data)).receives(Data::of(buffer)).applying(predefined(op))
    }

    fn reducing_in_place<T: Element>(&self, data: &[T], op: &impl Operation<T>) -> Description<'_> {
        self.described().in_place(Data::of(data)).applying(predefined(op))
    }

    fn broadcasting<T: Element>(&self, data: &[T], root: u32) -> Description<'_> {
        self.described().sends(Data::of(data)).receives(Data::of(data)).rooted(root)
    }

    /// Returns when every rank has called it.
    #[track_caller]
    pub fn barrier(&self) -> Result<()> {
        hooked!("barrier", Barrier, self.described(), |step| {
            self.collective(step.name)?.barrier_now()
        })
    }

    /// Every rank's `data`, end to end. All have the same length.
    #[track_caller]
    pub fn all_gather<T: Element>(&self, data: &[T]) -> Result<Vec<T>> {
        let (values, blocks) = room(data.len(), self.comm.target_count())?;
        collective!(self, "all_gather", Allgather, self.moving(data, 1, &values), |all| all
            .all_gather(Some(&readable(data)), &blocks))?;
        Ok(values)
    }

    /// As [`all_gather`](Self::all_gather), into a `buffer` of the right length.
    #[track_caller]
    pub fn all_gather_into<T: Element>(&self, data: &[T], buffer: &mut [T]) -> Result<()> {
        let parts = self.comm.target_count();
        expect_blocks(buffer.len(), parts, data.len())?;
        collective!(self, "all_gather_into", Allgather, self.moving(data, 1, buffer), |all| all
            .all_gather(Some(&readable(data)), &Blocks::even(writable(buffer), parts)))
    }

    /// Every rank's `data`, whatever their lengths.
    #[track_caller]
    pub fn all_gather_varying<T: Element>(&self, data: &[T]) -> Result<Vec<Vec<T>>> {
        let (values, blocks) = ragged_room(&self.all_gather(&[data.len() as u64])?)?;
        collective!(
            self,
            "all_gather_varying",
            Allgather,
            self.described().sends(Data::of(data)).receives(Data::varying(&values)),
            |all| all.all_gather(Some(&readable(data)), &blocks)
        )?;
        Ok(values)
    }

    /// Cuts `data` into a block for each rank, and returns the blocks that the ranks had for this one.
    #[track_caller]
    pub fn all_to_all<T: Element>(&self, data: &[T]) -> Result<Vec<T>> {
        let parts = self.comm.target_count();
        let (values, blocks) = room(block_len(data.len(), parts)?, parts)?;
        collective!(self, "all_to_all", Alltoall, self.moving(data, parts, &values), |all| all
            .all_to_all(Some(&Blocks::even(readable(data), parts)), &blocks))?;
        Ok(values)
    }

    /// As [`all_to_all`](Self::all_to_all), into a `buffer` as long as `data`.
    #[track_caller]
    pub fn all_to_all_into<T: Element>(&self, data: &[T], buffer: &mut [T]) -> Result<()> {
        let parts = self.comm.target_count();
        expect_blocks(buffer.len(), parts, block_len(data.len(), parts)?)?;
        let [outgoing, incoming] =
            [readable(data), writable(buffer)].map(|whole| Blocks::even(whole, parts));
        collective!(self, "all_to_all_into", Alltoall, self.moving(data, parts, buffer), |all| all
            .all_to_all(Some(&outgoing), &incoming))
    }

    /// As [`all_to_all`](Self::all_to_all), with blocks of any lengths.
    #[track_caller]
    pub fn all_to_all_varying<T: Element>(
        &self,
        blocks: &[impl AsRef<[T]>],
    ) -> Result<Vec<Vec<T>>> {
        let (lens, outgoing) = ragged(blocks, self.comm.target_count())?;
        let (values, incoming) = ragged_room(&self.all_to_all(&lens)?)?;
        collective!(
            self,
            "all_to_all_varying",
            Alltoall,
            self.described().sends(Data::varying(blocks)).receives(Data::varying(&values)),
            |all| all.all_to_all(Some(&outgoing), &incoming)
        )?;
        Ok(values)
    }

    /// Combines every rank's `value`.
    #[inline]
    #[track_caller]
    pub fn all_reduce_value<T: Element>(&self, value: T, op: impl Operation<T>) -> Result<T> {
        let (own, mut result) = (&[value], [value]);
        let into = &mut result;
        hooked!("all_reduce_value", Allreduce, self.reducing(own, into, &op), |step| {
            let all = self.collective(step.name)?;
            all.all_reduce_now(Some(&readable(own)), &writable(into), &op.combiner())
        })?;
        Ok(result[0])
    }

    /// Whether `condition` holds on every rank.
    #[track_caller]
    pub fn all(&self, condition: bool) -> Result<bool> {
        self.all_reduce_value(u8::from(condition), Min).map(|least| least != 0)
    }

    /// Whether `condition` holds on some rank.
    #[track_caller]
    pub fn any(&self, condition: bool) -> Result<bool> {
        self.all_reduce_value(u8::from(condition), Max).map(|greatest| greatest != 0)
    }

    /// Starts a [`barrier`](Self::barrier).
    #[track_caller]
    pub fn start_barrier(&self) -> Result<Request<()>> {
        hooked!("start_barrier", Barrier Nonblocking, self.described(), |step| {
            let ticket = self.ticket(step.name)?;
            let running = spawn(async move {
                ticket.collective().boxed_barrier().await
            });
            Ok(Request::holding(step, running, ()))
        })
    }

    /// Starts an [`all_gather`](Self::all_gather).
    #[track_caller]
    pub fn start_all_gather<T: Element>(&self, data: Vec<T>) -> Result<Request<Vec<T>>> {
        let (values, blocks) = room(data.len(), self.comm.target_count())?;
        let own = readable(&data);
        hooked!("start_all_gather", Allgather Nonblocking, self.moving(&data, 1, &values), |step| {
            let ticket = self.ticket(step.name)?;
            let running = spawn(async move {
                ticket.collective().all_gather(Some(&own), &blocks).await
            });
            Ok(Request::keeping(step, running, values, data))
        })
    }

    /// Starts an [`all_to_all`](Self::all_to_all).
    #[track_caller]
    pub fn start_all_to_all<T: Element>(&self, data: Vec<T>) -> Result<Request<Vec<T>>> {
        let parts = self.comm.target_count();
        let (values, blocks) = room(block_len(data.len(), parts)?, parts)?;
        let own = Blocks::even(readable(&data), parts);
        hooked!("start_all_to_all", Alltoall Nonblocking, self.moving(&data, parts, &values), |step| {
            let ticket = self.ticket(step.name)?;
            let running = spawn(async move {
                ticket.collective().all_to_all(Some(&own), &blocks).await
            });
            Ok(Request::keeping(step, running, values, data))
        })
    }

    fn ticket(&self, call: &'static &'static str) -> Result<Ticket> {
        enter(call).map(|()| Ticket::new(&self.comm))
    }
}

/// Collectives within one group. Reductions work element by element, on slices of the same length
/// on every rank. For a given number of ranks their bits never vary.
impl Communicator {
    /// Copies the root's `data` over everybody's, which have the same length.
    #[track_caller]
    pub fn broadcast<T: Element>(&self, data: &mut [T], root: usize) -> Result<()> {
        let root = self.target(root)?;
        collective!(self, "broadcast", Bcast, self.broadcasting(data, root), |all| all
            .broadcast(&writable(data), root))
    }

    /// The root's `value`.
    #[track_caller]
    pub fn broadcast_value<T: Element>(&self, value: T, root: usize) -> Result<T> {
        let mut place = [value];
        self.broadcast(&mut place, root).map(|()| place[0])
    }

    /// Copies the root's `data` over everybody's, whatever their lengths.
    #[track_caller]
    pub fn broadcast_vec<T: Element>(&self, data: &mut Vec<T>, root: usize) -> Result<()> {
        let len = self.broadcast_value(data.len() as u64, root)? as usize;
        let refuse = |_| Error::no_memory((len as u64).saturating_mul(size_of::<T>() as u64));
        data.try_reserve_exact(len.saturating_sub(data.len())).map_err(refuse)?;
        data.resize(len, zero());
        self.broadcast(data, root)
    }

    /// At the root, every rank's `data`, end to end. All have the same length.
    #[track_caller]
    pub fn gather<T: Element>(&self, data: &[T], root: usize) -> Result<Option<Vec<T>>> {
        let (values, blocks) =
            (self.rank() == root).then(|| room(data.len(), self.comm.size())).transpose()?.unzip();
        let (root, buffer) = (self.target(root)?, values.as_deref().unwrap_or_default());
        collective!(self, "gather", Gather, self.moving(data, 1, buffer).rooted(root), |all| all
            .gather(Some(&readable(data)), blocks.as_ref(), root))?;
        Ok(values)
    }

    /// At the root, every rank's `data`, whatever their lengths.
    #[track_caller]
    pub fn gather_varying<T: Element>(
        &self,
        data: &[T],
        root: usize,
    ) -> Result<Option<Vec<Vec<T>>>> {
        let lens = self.gather(&[data.len() as u64], root)?;
        let (values, blocks) = lens.map(|lens| ragged_room(&lens)).transpose()?.unzip();
        let (root, buffers) = (self.target(root)?, values.as_deref().unwrap_or_default());
        collective!(
            self,
            "gather_varying",
            Gather,
            self.described().sends(Data::of(data)).receives(Data::varying(buffers)).rooted(root),
            |all| all.gather_varying(Some(&readable(data)), blocks.as_ref(), root)
        )?;
        Ok(values)
    }

    /// Fills each rank's `buffer` with its block of the root's `data`. The others' `data` is ignored.
    #[track_caller]
    pub fn scatter<T: Element>(&self, data: &[T], buffer: &mut [T], root: usize) -> Result<()> {
        let (root, parts) = (self.target(root)?, self.comm.size());
        if self.comm.rank() == root {
            expect_blocks(data.len(), parts, buffer.len())?;
        }
        let blocks = Blocks::even(readable(data), parts);
        collective!(
            self,
            "scatter",
            Scatter,
            self.described().sends(Data::even(data, parts)).receives(Data::of(buffer)).rooted(root),
            |all| all.scatter(Some(&blocks), Some(&writable(buffer)), root)
        )
    }

    /// This rank's block of the root's `blocks`, whatever their lengths. The others' `blocks` are ignored.
    #[track_caller]
    pub fn scatter_varying<T: Element>(
        &self,
        blocks: &[impl AsRef<[T]>],
        root: usize,
    ) -> Result<Vec<T>> {
        let (lens, outgoing) =
            (self.rank() == root).then(|| ragged(blocks, self.comm.size())).transpose()?.unzip();
        let mut len = [0];
        self.scatter(&lens.unwrap_or_default(), &mut len, root)?;
        let (root, mut values) = (self.target(root)?, zeros(len[0] as usize)?);
        let buffer = writable(&mut values);
        collective!(
            self,
            "scatter_varying",
            Scatter,
            self.described().sends(Data::varying(blocks)).receives(Data::of(&values)).rooted(root),
            |all| all.scatter_varying(outgoing.as_ref(), Some(&buffer), root)
        )?;
        Ok(values)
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
    #[track_caller]
    pub fn all_reduce<T: Element>(&self, data: &mut [T], op: impl Operation<T>) -> Result<()> {
        hooked!("all_reduce", Allreduce, self.reducing_in_place(data, &op), |step| {
            self.collective(step.name)?.all_reduce_now(None, &writable(data), &op.combiner())
        })
    }

    /// At the root, the combination of every rank's `data`.
    #[track_caller]
    pub fn reduce<T: Element>(
        &self,
        data: &[T],
        op: impl Operation<T>,
        root: usize,
    ) -> Result<Option<Vec<T>>> {
        let mut values = (self.rank() == root).then(|| zeros(data.len())).transpose()?;
        let (root, output): (_, Option<Buffer>) =
            (self.target(root)?, values.as_deref_mut().map(writable));
        collective!(
            self,
            "reduce",
            Reduce,
            self.reducing(data, values.as_deref().unwrap_or_default(), &op).rooted(root),
            |all| all.reduce(Some(&readable(data)), output.as_ref(), &op.combiner(), root)
        )?;
        Ok(values)
    }

    /// Cuts the combination of every rank's `data` into equal blocks, and returns this rank's.
    #[track_caller]
    pub fn reduce_scatter<T: Element>(&self, data: &[T], op: impl Operation<T>) -> Result<Vec<T>> {
        let mut values = zeros(block_len(data.len(), self.comm.size())?)?;
        let lengths = vec![values.len() as u64 * packed_size::<T>(); self.size()];
        let buffer = writable(&mut values);
        collective!(
            self,
            "reduce_scatter",
            ReduceScatter,
            self.reducing(&data[..values.len()], &values, &op),
            |all| all.reduce_scatter(&readable(data), &buffer, &lengths, &op.combiner())
        )?;
        Ok(values)
    }

    /// Replaces `data` with the combination of this rank's and all lower ranks'.
    #[track_caller]
    pub fn scan<T: Element>(&self, data: &mut [T], op: impl Operation<T>) -> Result<()> {
        collective!(self, "scan", Scan, self.reducing_in_place(data, &op), |all| all.scan(
            None,
            &writable(data),
            &op.combiner()
        ))
    }

    /// The combination of all lower ranks' `value`s, of which rank 0 has none.
    #[track_caller]
    pub fn exclusive_scan<T: Element>(&self, value: T, op: impl Operation<T>) -> Result<Option<T>> {
        let mut place = [value];
        let data = &mut place;
        collective!(self, "exclusive_scan", Exscan, self.reducing_in_place(data, &op), |all| all
            .exclusive_scan(None, &writable(data), &op.combiner()))?;
        Ok((self.rank() > 0).then_some(place[0]))
    }

    /// Starts a [`broadcast`](Self::broadcast).
    #[track_caller]
    pub fn start_broadcast<T: Element>(
        &self,
        mut data: Vec<T>,
        root: usize,
    ) -> Result<Request<Vec<T>>> {
        let (root, buffer) = (self.target(root)?, writable(&mut data));
        hooked!("start_broadcast", Bcast Nonblocking, self.broadcasting(&data, root), |step| {
            let ticket = self.ticket(step.name)?;
            let running = spawn(async move {
                ticket.collective().broadcast(&buffer, root).await
            });
            Ok(Request::holding(step, running, data))
        })
    }

    /// Starts an [`all_reduce`](Self::all_reduce).
    #[track_caller]
    pub fn start_all_reduce<T: Element>(
        &self,
        mut data: Vec<T>,
        op: impl Operation<T>,
    ) -> Result<Request<Vec<T>>> {
        hooked!("start_all_reduce", Allreduce Nonblocking, self.reducing_in_place(&data, &op), |step| {
            let ticket = self.ticket(step.name)?;
            let (buffer, combiner) = (writable(&mut data), op.combiner());
            let running = spawn(async move {
                ticket.collective().all_reduce(None, &buffer, &combiner).await
            });
            Ok(Request::holding(step, running, data))
        })
    }
}
