//! Partitioned communication.

use std::{ops::Range, sync::Arc};

use engine::{PartitionedReceive, PartitionedSend, Partitioning};

use super::p2p::FROM_NOBODY;
use crate::prelude::*;

/// The extension of a partitioned request.
struct End<T> {
    partitions: u32,
    /// `None` if the other end is `MPI_PROC_NULL`.
    link: Option<Arc<T>>,
}

pub(super) fn is_partitioned(request: &Request) -> bool {
    request.extension::<End<PartitionedSend>>().is_some()
        || request.extension::<End<PartitionedReceive>>().is_some()
}

fn describe(
    buf: Address,
    partitions: u32,
    count: u64,
    datatype: &Type,
    rank: Int,
    tag: Int,
    comm: &Communicator,
) -> Result<Option<Partitioning>> {
    let buffer = buf.buffer(count.saturating_mul(partitions.into()), datatype)?;
    let tag = tag.to::<u32>()? as i32;
    if rank.is(constants::PROC_NULL) {
        return Ok(None);
    }
    let rank = rank.below(comm.engine.target_count())?;
    Ok(Some(Partitioning { comm: comm.engine.clone(), rank, tag, buffer, partitions }))
}

pub fn psend_init(
    buf: Address,
    partitions: u32,
    count: u64,
    datatype: Obj<Type>,
    dest: Int,
    tag: Int,
    comm: Obj<Communicator>,
    _info: Option<Obj<Info>>,
    request: OutHandle<Request>,
) -> Result<()> {
    let end = describe(buf, partitions, count, &datatype, dest, tag, &comm)?;
    let link = end.map(PartitionedSend::new).map(Arc::new);
    let extension = End { partitions, link: link.clone() };
    let start =
        move || Ok(link.as_deref().map_or_else(engine::Request::done, PartitionedSend::start));
    request.start(Request::persistent(comm, start).with_extension(extension))
}

pub fn precv_init(
    buf: Address,
    partitions: u32,
    count: u64,
    datatype: Obj<Type>,
    source: Int,
    tag: Int,
    comm: Obj<Communicator>,
    _info: Option<Obj<Info>>,
    request: OutHandle<Request>,
) -> Result<()> {
    let end = describe(buf, partitions, count, &datatype, source, tag, &comm)?;
    let link = end.map(PartitionedReceive::new);
    let extension = End { partitions, link: link.clone() };
    let from_nobody = || engine::Request::finished(FROM_NOBODY);
    let start = move || Ok(link.as_ref().map_or_else(from_nobody, PartitionedReceive::start));
    request.start(Request::persistent(comm, start).with_extension(extension))
}

/// Runs `call` on a request that `maker` has made, and sends its errors to the request's handler.
fn with_end<T: 'static>(
    handle: &Handle<Request>,
    maker: &str,
    call: impl FnOnce(&Request, &End<T>) -> Result<()>,
) -> Result<()> {
    let request = handle.get()?;
    let end =
        request.extension().ok_or_else(|| handle.invalid(format_args!("must come from {maker}")));
    end.and_then(|end| call(&request, end)).map_err(|error| error.on(request.owner()))
}

/// Sends the runs of partitions that `runs` picks, given how many there are.
fn make_ready<R: IntoIterator<Item = Range<u32>>>(
    handle: Handle<Request>,
    runs: impl FnOnce(u32) -> Result<R>,
) -> Result<()> {
    with_end(&handle, "MPI_Psend_init", |request, end: &End<PartitionedSend>| {
        if !request.is_active() {
            return Err(handle.invalid("has not been started"));
        }
        let mut runs = runs(end.partitions)?.into_iter();
        let Some(link) = &end.link else { return Ok(()) };
        runs.try_for_each(|run| link.ready(run))?;
        // The caller goes back to computing, and the data should not wait for it.
        engine::progress();
        Ok(())
    })
}

pub fn pready(partition: Int, request: Handle<Request>) -> Result<()> {
    pready_range(partition, partition, request)
}

pub fn pready_range(low: Int, high: Int, request: Handle<Request>) -> Result<()> {
    make_ready(request, |partitions| {
        // Programs that share partitions out among threads pass an empty range for an idle one.
        let is_empty = low.get() > high.get();
        Ok(if is_empty { None } else { Some(low.below(partitions)?..high.below(partitions)? + 1) })
    })
}

pub fn pready_list(length: usize, list: Ints, request: Handle<Request>) -> Result<()> {
    make_ready(request, |partitions| {
        let mut listed = list.map(length, |partition| partition.below(partitions))?;
        listed.sort_unstable();
        let mut listed = listed.into_iter().peekable();
        Ok(std::iter::from_fn(move || {
            let mut run = listed.next().map(|first| first..first + 1)?;
            while listed.next_if_eq(&run.end).is_some() {
                run.end += 1;
            }
            Some(run)
        }))
    })
}

pub fn parrived(request: Handle<Request>, partition: Int, flag: Out) -> Result<()> {
    if request.is_null() {
        return flag.set(true);
    }
    with_end(&request, "MPI_Precv_init", |request, end: &End<PartitionedReceive>| {
        let partition = partition.below(end.partitions)?;
        let is_here = || end.link.as_ref().is_none_or(|link| link.has_arrived(partition));
        if !is_here() {
            engine::progress();
        }
        let failure =
            request.with_operation(engine::Request::status).flatten().and_then(|it| it.error);
        match failure.filter(|error| error.is_failure() && !is_here()) {
            Some(error) => Err(Error::from(error).on(request.owner())),
            None => flag.set(is_here() || request.is_complete()),
        }
    })
}
