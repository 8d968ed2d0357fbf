//! Partitioned communication: one message, whose parts leave as they become ready.
//!
//! The two ends match once, in the order in which they were made: the sender's first message, under
//! the user's tag, gives a tag that is the pair's own. Under that, each run of ready partitions is
//! announced and then sent as an ordinary message, straight between the users' buffers.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bytemuck::{Pod, Zeroable, bytes_of};
use rangemap::RangeSet;

use crate::{
    Buffer, Channel, Comm, Completer, Context, Error, ErrorClass, Mode, Plane, Request, Result,
    Status, VecRequest, spawn,
};

/// What the sender says once.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Terms {
    tag: i32,
    partitions: u32,
    bytes: u64,
}

/// The partitions that the next message holds.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Run {
    first: u32,
    end: u32,
}

/// One end of a partitioned operation.
pub struct Partitioning {
    /// The communicator.
    pub comm: Comm,
    /// The rank at the other end.
    pub rank: u32,
    /// The user's tag.
    pub tag: i32,
    /// All the partitions, one after the other.
    pub buffer: Buffer,
    /// How many there are. The two ends may differ in this.
    pub partitions: u32,
}

impl Partitioning {
    fn data(&self) -> Channel<'_> {
        self.comm.channel(Plane::Service)
    }

    /// The part of the buffer that `bytes` names, as far as the buffer reaches.
    fn part(&self, bytes: &Range<u64>) -> Buffer {
        self.buffer.slice(bytes.start.min(self.buffer.len())..bytes.end.min(self.buffer.len()))
    }
}

/// Where `run` lies among `partitions` that share `bytes` equally.
fn span(run: Range<u32>, partitions: u32, bytes: u64) -> Range<u64> {
    let each = bytes.checked_div(partitions.into()).unwrap_or_default();
    each.saturating_mul(run.start.into())..each.saturating_mul(run.end.into())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn decode<T: Pod>(message: VecRequest) -> Result<T> {
    let malformed = |_| Error::new(ErrorClass::Intern, "a partitioned message is malformed");
    let (status, bytes) = message.await;
    status.result()?;
    bytemuck::try_pod_read_unaligned(&bytes).map_err(malformed)
}

/// Waits for all, and gives the first death or revocation that any has met.
async fn finish(requests: Vec<Request>) -> Result<()> {
    let mut failure = None;
    for request in requests {
        failure = failure.or(request.await.error.filter(Error::is_failure));
    }
    failure.map_or(Ok(()), Err)
}

/// The sending end. Any number of threads may mark partitions as ready.
pub struct PartitionedSend {
    end: Partitioning,
    /// Reserves the pair's own tag.
    context: Context,
    round: Mutex<Option<Round>>,
}

/// From a start until the last partition is ready.
struct Round {
    ready: RangeSet<u32>,
    sends: Vec<Request>,
    completer: Completer,
}

impl PartitionedSend {
    /// Takes its place in the matching order.
    pub fn new(end: Partitioning) -> Self {
        let context = Context::reserve();
        let terms =
            Terms { tag: context.as_tag(), partitions: end.partitions, bytes: end.buffer.len() };
        let matching = end.comm.channel(Plane::Partitioned);
        matching.send_vec(bytes_of(&terms).into(), end.rank, end.tag);
        Self { end, context, round: Mutex::new(None) }
    }

    /// Starts a round, which ends once every partition has been made ready and has left.
    pub fn start(&self) -> Request {
        if self.end.partitions == 0 {
            return Request::done();
        }
        let (request, completer) = Request::manual();
        *lock(&self.round) = Some(Round { ready: RangeSet::new(), sends: Vec::new(), completer });
        request
    }

    /// Sends these partitions, which the caller has checked to exist.
    pub fn ready(&self, run: Range<u32>) -> Result<()> {
        if run.is_empty() {
            return Ok(());
        }
        // The lock also keeps each announcement next to its data.
        let (Self { end, context, .. }, mut guard) = (self, lock(&self.round));
        let Some(round) = guard.as_mut().filter(|round| !round.ready.overlaps(&run)) else {
            let earlier = guard.iter().flat_map(|round| round.ready.overlapping(&run)).next();
            let partition = earlier.map_or(run.start, |earlier| earlier.start.max(run.start));
            return Err(Error::new(
                ErrorClass::Arg,
                format!("partition {partition} is ready already"),
            ));
        };
        let announcement = Run { first: run.start, end: run.end };
        end.data().send_vec(bytes_of(&announcement).into(), end.rank, context.as_tag());
        let data = end.part(&span(run.clone(), end.partitions, end.buffer.len()));
        round.sends.push(end.data().send(&data, end.rank, context.as_tag(), Mode::Standard));
        round.ready.insert(run);
        let finished = guard.take_if(|round| round.ready.get(&0) == Some(&(0..end.partitions)));
        drop(guard);
        if let Some(Round { sends, completer, .. }) = finished {
            spawn(async move {
                completer.complete(finish(sends).await.into());
            });
        }
        Ok(())
    }
}

/// The receiving end.
pub struct PartitionedReceive {
    end: Partitioning,
    /// Sets `terms`. It goes on if this end is dropped, so that later ones match in their turn.
    matching: Mutex<Option<Request>>,
    terms: Arc<OnceLock<Result<Terms>>>,
    /// The bytes that this round has stored.
    arrived: Mutex<RangeSet<u64>>,
}

impl PartitionedReceive {
    /// Takes its place in the matching order.
    pub fn new(end: Partitioning) -> Arc<Self> {
        let first = end.comm.channel(Plane::Partitioned).receive_vec(Some(end.rank), Some(end.tag));
        let terms = Arc::new(OnceLock::new());
        let place = terms.clone();
        let matching = Mutex::new(Some(spawn(async move { _ = place.set(decode(first).await) })));
        Arc::new(Self { end, matching, terms, arrived: Mutex::default() })
    }

    /// Starts a round, which ends once all of the sender's partitions have arrived.
    pub fn start(self: &Arc<Self>) -> Request {
        lock(&self.arrived).clear();
        spawn(self.clone().round())
    }

    /// Whether all of a partition has arrived in this round. Makes no progress.
    pub fn has_arrived(&self, partition: u32) -> bool {
        let bytes = span(partition..partition + 1, self.end.partitions, self.end.buffer.len());
        lock(&self.arrived).get(&bytes.start).is_some_and(|stored| stored.end >= bytes.end)
    }

    async fn round(self: Arc<Self>) -> Result<Status> {
        let (end, matching) = (&self.end, lock(&self.matching).take());
        matching.unwrap_or(Request::done()).await.result()?;
        let terms =
            self.terms.get().cloned().ok_or_else(|| Error::other("the ends never matched"))??;
        let (mut awaited, mut receives) = (terms.partitions, Vec::new());
        while awaited > 0 {
            let run: Run =
                match decode(end.data().receive_vec(Some(end.rank), Some(terms.tag))).await {
                    Ok(run) => run,
                    Err(error) => return finish(receives).await.and(Err(error)),
                };
            awaited = awaited.saturating_sub(run.end.saturating_sub(run.first));
            let bytes = span(run.first..run.end.max(run.first), terms.partitions, terms.bytes);
            let data = end.data().receive(end.part(&bytes), Some(end.rank), Some(terms.tag));
            receives.push(spawn(self.clone().store(data, bytes)));
        }
        finish(receives).await?;
        let (sent, room) = (terms.bytes, end.buffer.len());
        let error = (sent > room).then(|| Error::truncated(end.rank, end.tag, sent, room));
        Ok(Status { source: end.rank, tag: end.tag, bytes: sent.min(room), error, ..Status::EMPTY })
    }

    async fn store(self: Arc<Self>, data: Request, bytes: Range<u64>) -> Result<()> {
        finish(vec![data]).await?;
        if !bytes.is_empty() {
            lock(&self.arrived).insert(bytes);
        }
        Ok(())
    }
}
