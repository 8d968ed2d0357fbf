//! One segment of shared memory for some ranks of a node.

use std::io::ErrorKind;
use std::ops::Range;
use std::time::Duration;

use muster_coll::Collective;
use muster_engine::{Comm, Result, block_on};
use muster_rte::settings;
use muster_session::{Segment, SegmentServer};

use crate::memory::no_memory;

/// How long one attempt to pass a segment to the other ranks may take, and how many there are. The ranks agree on the
/// outcome between attempts, with no deadline, so a rank that is stopped costs one attempt.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);
const HANDOVER_ATTEMPTS: u32 = 30;

/// A segment of `len` bytes for all ranks of `comm`. The first `common` bytes can be used, and each
/// rank's `part`. Collective; a failure on any rank is a failure on all.
pub fn share_segment(
    comm: &Comm,
    len: usize,
    common: usize,
    part: Range<usize>,
) -> Result<Segment> {
    let (all, failed) = (|| Collective::blocking(comm), |error| no_memory(len as u64, error));
    let make = || {
        let folder = settings::load().ok().and_then(|settings| settings.shm_dir.as_deref());
        let segment = Segment::create(len, folder)?;
        segment.reserve(0..common)?;
        Ok((segment, SegmentServer::new()?))
    };
    let made = block_on(all().agree((comm.rank() == 0).then(make).transpose().map_err(failed)))?;
    let address = made.as_ref().map(|(_, server)| server.address().to_vec()).unwrap_or_default();
    let address = block_on(all().broadcast_bytes(address, 0))?;
    let (mut segment, server) = made.unzip();
    let mut takers = comm.size() as usize - 1;
    let agree = |result: Result<()>| block_on(all().agree(result));
    for _ in 0..HANDOVER_ATTEMPTS {
        let attempt = match (&segment, &server) {
            (Some(segment), Some(server)) => server.serve(segment, takers, HANDOVER_TIMEOUT),
            (Some(_), None) => Ok(()),
            (None, _) => Segment::fetch(&address, HANDOVER_TIMEOUT).map(|it| segment = Some(it)),
        };
        let failure = attempt.err().filter(|error| error.kind() != ErrorKind::TimedOut);
        agree(failure.map(failed).map_or(Ok(()), Err))?;
        let lacks = block_on(all().all_gather_value(u8::from(segment.is_none())))?;
        takers = lacks.into_iter().map(usize::from).sum();
        if let Some(segment) = segment.take_if(|_| takers == 0) {
            return agree(segment.reserve_lazily(part).map_err(failed)).map(|()| segment);
        }
    }
    Err(no_memory(len as u64, format_args!("{takers} ranks could not fetch the segment")))
}
