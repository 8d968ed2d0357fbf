//! A short reduction between two ranks of one node is a send and a receive, which need no task.

use muster_engine::{Buffer, Combine, Comm, Plane, Request, Sequence, Side};

use crate::algorithms::SHORT_BYTES;
use crate::combiner::Combiner;
use crate::link::Kind;
use crate::locality::Locality;

/// Starts [`all_reduce`](crate::Collective::all_reduce) as the next collective call on `comm`, if it
/// is such a one. The messages are the general algorithm's, so each rank may choose for itself.
#[inline(always)]
pub fn try_start_all_reduce(
    comm: &Comm,
    input: Option<&Buffer>,
    output: &Buffer,
    combiner: &Combiner,
) -> Option<Request> {
    let (kernel, own) = (combiner.kernel()?, input.unwrap_or(output));
    own.as_run().and(output.as_run())?;
    if !(1..=SHORT_BYTES).contains(&output.len()) || !Locality::of(comm).is_pair {
        return None;
    }
    let (other, incoming) = if comm.rank() == 0 { (1, Side::Right) } else { (0, Side::Left) };
    let (channel, tag) = (
        comm.channel(Plane::Collective),
        comm.next_tag(Sequence::Nonblocking) + Kind::AllReduce as i32,
    );
    channel.send_copy(own, other, tag);
    let combine = Combine { kernel, own: own.clone(), incoming };
    Some(channel.receive_combining(output.clone(), other, tag, combine))
}
