//! Intercommunicators between groups whose leaders can reach each other.

use bytemuck::{Pod, Zeroable};
use muster_engine::{Channel, Comm, Context, Error, ErrorClass, Group, Plane, ProcessName, Result};

use crate::Collective;
use crate::sequence::{Kind, unordered_tag};
use crate::values::{decode_result, encode_result};

/// A member of one group, as the other learns of it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Member {
    job: u64,
    rank: u32,
    context: u32,
}

/// Appends `part` so that [`parts`] finds it.
fn append(message: &mut Vec<u8>, part: &[u8]) {
    message.extend((part.len() as u32).to_le_bytes());
    message.extend(part);
}

fn parts(mut message: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (len, rest) = message.split_first_chunk()?;
        let part;
        (part, message) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        Some(part)
    })
}

/// One leader's way to the other.
#[derive(Clone, Copy)]
pub(super) struct Bridge<'a> {
    channel: Channel<'a>,
    other: u32,
    tag: i32,
}

impl<'a> Bridge<'a> {
    pub fn new(comm: &'a Comm, other: u32, tag: u32) -> Self {
        Self {
            channel: comm.channel(Plane::Subgroup),
            other,
            tag: unordered_tag(tag) + Kind::Bridge as i32,
        }
    }

    async fn swap(bridge: Option<Self>, message: Vec<u8>) -> Result<Vec<u8>> {
        let Self { channel, other, tag } = bridge.ok_or_else(|| {
            Error::new(ErrorClass::Comm, "the leader has no way to the other group")
        })?;
        let sending = channel.send_vec(message, other, tag);
        let (status, answer) = channel.receive_vec(Some(other), Some(tag)).await;
        sending.await.result().and(status.result()).map(|_| answer)
    }
}

impl Collective<'_> {
    /// An intercommunicator with another group. The `leader` names a `bridge`: a communicator,
    /// the other leader's rank in it, and a tag.
    pub async fn create_inter(
        self,
        leader: u32,
        bridge: Option<(&Comm, u32, i32)>,
    ) -> Result<Comm> {
        self.cross(leader, bridge.map(|(comm, other, tag)| Bridge::new(comm, other, tag as u32)))
            .await
    }

    pub(super) async fn cross(self, leader: u32, bridge: Option<Bridge<'_>>) -> Result<Comm> {
        let group = self.comm().group();
        let mut jobs: Vec<_> =
            (0..group.size()).map(|rank| muster_engine::name_of(group.peer(rank)).job).collect();
        jobs.dedup();
        let ours = bytemuck::cast_slice(&jobs).to_vec();
        let theirs = self
            .through(leader, ours.clone(), async |message| Bridge::swap(bridge, message).await)
            .await?;
        let one_job = jobs.len() == 1 && theirs == ours;
        let process_address = if one_job {
            Vec::new()
        } else {
            self.agree(muster_engine::process_address(false)).await?
        };
        self.exchange_members(leader, process_address, async |message| {
            Bridge::swap(bridge, message).await
        })
        .await
    }

    /// An intercommunicator with a group of any job. Only the `leader` runs `swap`, which exchanges
    /// bytes with the other leader.
    pub async fn join(
        self,
        leader: u32,
        swap: impl AsyncFnOnce(Vec<u8>) -> Result<Vec<u8>>,
    ) -> Result<Comm> {
        let process_address = self.agree(muster_engine::process_address(false)).await?;
        self.exchange_members(leader, process_address, swap).await
    }

    /// Gives all ranks the outcome of the leader's `swap`.
    async fn through(
        self,
        leader: u32,
        message: Vec<u8>,
        swap: impl AsyncFnOnce(Vec<u8>) -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        self.intra_only()?;
        let answer = if self.comm().rank() == leader {
            encode_result(swap(message).await)
        } else {
            Vec::new()
        };
        decode_result(&self.broadcast_bytes(answer, leader).await?).map(<[u8]>::to_vec)
    }

    async fn exchange_members(
        self,
        leader: u32,
        process_address: Vec<u8>,
        swap: impl AsyncFnOnce(Vec<u8>) -> Result<Vec<u8>>,
    ) -> Result<Comm> {
        let (local, context) = (self.duplicate().await?, Context::reserve());
        let ProcessName { job, rank } = muster_engine::name_of(muster_engine::me());
        let own =
            [bytemuck::bytes_of(&Member { job, rank, context: context.id() }), &process_address]
                .concat();
        let mut message = Vec::new();
        self.all_gather_bytes(&own).await?.iter().for_each(|record| append(&mut message, record));
        let answer = self.through(leader, message, swap).await?;

        let garbled = || {
            Error::new(ErrorClass::Other, "the other group's leader sent no list of its members")
        };
        let (mut peers, mut ids) = (Vec::new(), Vec::new());
        for record in parts(&answer) {
            let (member, process_address) =
                record.split_at_checked(size_of::<Member>()).ok_or_else(garbled)?;
            let Member { job, rank, context } = bytemuck::pod_read_unaligned(member);
            let peer = if process_address.is_empty() {
                muster_engine::peer_named(ProcessName { job, rank })
            } else {
                muster_engine::introduce(process_address)?
            };
            if let Some(shared) = local.group().rank_of(peer) {
                return Err(Error::new(
                    ErrorClass::Comm,
                    format!("rank {shared} of the local group is in the remote group too"),
                ));
            }
            peers.push(peer);
            ids.push(context);
        }
        if peers.is_empty() {
            return Err(garbled());
        }
        Ok(Comm::inter(local, Group::from_peers(peers), context, ids))
    }
}
