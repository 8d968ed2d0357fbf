//! Communicators, and how to make more of them.

use std::fmt;
use std::marker::PhantomData;

use muster_coll::Collective;
use muster_engine::Comm;

use crate::collective::collective;
use crate::hook::Description;
use crate::job::enter;
use crate::message::check_tag;
use crate::{Error, ErrorClass, Group, Result};

/// Marks an ordinary communicator, whose ranks address each other.
#[derive(Debug)]
pub enum Intra {}

/// Marks a communicator between two groups, whose ranks address the other group.
#[derive(Debug)]
pub enum Inter {}

/// Ranks that can exchange messages, apart from all other traffic. Dropping it frees it.
///
/// Any thread may use it. Every rank must make a communicator's *collective* calls in the same
/// order; if they do not, the job ends with a report of who waits for whom.
pub struct Communicator<Kind = Intra> {
    pub(crate) comm: Comm,
    kind: PhantomData<Kind>,
}

impl<Kind> fmt::Debug for Communicator<Kind> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.comm.fmt(formatter)
    }
}

#[inline]
pub(crate) fn check_rank(rank: usize, size: u32) -> Result<u32> {
    let valid = u32::try_from(rank).ok().filter(|&rank| rank < size);
    valid.ok_or_else(|| {
        Error::new(ErrorClass::Rank, format!("there is no rank {rank} among {size}"))
    })
}

impl<Kind> Communicator<Kind> {
    pub(crate) fn new(comm: Comm) -> Self {
        Self { comm, kind: PhantomData }
    }

    /// This process's number in its group, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.comm.rank() as usize
    }

    /// The number of ranks in its group.
    #[inline]
    pub fn size(&self) -> usize {
        self.comm.size() as usize
    }

    /// Its group.
    pub fn group(&self) -> Group {
        Group(self.comm.group().clone())
    }

    /// Names the communicator in deadlock reports.
    pub fn set_name(&self, name: &str) {
        self.comm.set_name(name);
    }

    /// A communicator of the same ranks, as a library should take for itself. Collective.
    #[track_caller]
    pub fn duplicate(&self) -> Result<Self> {
        collective!(self, "duplicate", Construct, self.described(), |all| all.duplicate())
            .map(Self::new)
    }

    pub(crate) fn described(&self) -> Description<'_> {
        Description::on(&self.comm)
    }

    #[inline]
    pub(crate) fn target(&self, rank: usize) -> Result<u32> {
        check_rank(rank, self.comm.target_count())
    }

    #[inline]
    pub(crate) fn collective(&self, call: &'static &'static str) -> Result<Collective<'_>> {
        enter(call).map(|()| Collective::blocking(&self.comm))
    }
}

fn joined(comm: Option<Comm>) -> Communicator {
    Communicator::new(comm.expect("a rank that takes part in a split gets a communicator"))
}

impl Communicator {
    /// The ranks that pass the same `color`, ordered by `key` and then by rank. Collective.
    #[track_caller]
    pub fn split(&self, color: usize, key: i32) -> Result<Self> {
        let color = u32::try_from(color).map_err(|_| {
            Error::new(ErrorClass::Arg, format!("color {color} does not fit in 32 bits"))
        })?;
        collective!(self, "split", Construct, self.described(), |all| all.split(Some(color), key))
            .map(joined)
    }

    /// The ranks on the same machine as this one. Collective.
    #[track_caller]
    pub fn split_by_node(&self) -> Result<Self> {
        collective!(self, "split_by_node", Construct, self.described(), |all| all
            .split_by_node(true, 0))
        .map(joined)
    }

    /// A communicator of `group`, or `None` on the ranks outside it. Collective.
    #[track_caller]
    pub fn subset(&self, group: &Group) -> Result<Option<Self>> {
        Ok(collective!(self, "subset", Construct, self.described(), |all| all.create(&group.0))?
            .map(Self::new))
    }

    /// Links this group with another. Rank 0 of each is in `parent`, where the other is
    /// `other_leader`. Collective in both groups, which pass the same `tag`.
    #[track_caller]
    pub fn link(
        &self,
        parent: &Self,
        other_leader: usize,
        tag: u32,
    ) -> Result<Communicator<Inter>> {
        let bridge = (&parent.comm, parent.target(other_leader)?, check_tag(tag)?);
        collective!(self, "link", Construct, self.described(), |all| all
            .create_inter(0, Some(bridge)))
        .map(Communicator::new)
    }
}

impl Communicator<Inter> {
    /// The number of ranks in the other group.
    pub fn remote_size(&self) -> usize {
        self.comm.target_count() as usize
    }

    /// Both groups in one, with the one that says `high` last. Collective.
    #[track_caller]
    pub fn merge(&self, high: bool) -> Result<Communicator> {
        collective!(self, "merge", Construct, self.described(), |all| all.merge(high))
            .map(Communicator::new)
    }
}
