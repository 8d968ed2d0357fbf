//! What a communicator remembers about where its ranks are.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use muster_engine::{Circle, Comm, Result};

use crate::nodes::Nodes;
use crate::sequence::Sequences;

/// A communicator that lives for only a few calls never pays for a circle.
const CALLS_BEFORE_CIRCLE: u32 = 8;
/// If a rank had no desk left, the ranks try again after so many calls.
const CALLS_BETWEEN_TRIES: u32 = 1024;
/// In a circle each rank reads a line from every other. Beyond this many ranks a tree is quicker,
/// unless its levels cost context switches.
const LARGEST_CIRCLE: u32 = 64;

pub(crate) struct Locality {
    /// `None` on one node.
    pub nodes: Option<Nodes>,
    pub sequences: Sequences,
    circle: OnceLock<Circle>,
    /// Calls that could have used a circle. `None` if there will never be one.
    calls: Option<AtomicU32>,
}

impl Locality {
    #[inline]
    pub fn of(comm: &Comm) -> &Self {
        comm.cache(|| Self::new(comm))
    }

    fn new(comm: &Comm) -> Self {
        let peers = comm.group().peers();
        let nodes = match peers.map(muster_engine::node_of).collect::<Option<Vec<_>>>() {
            Some(labels) if labels.iter().all(|&label| label == labels[0]) => None,
            Some(labels) => Nodes::several(labels.into_iter()),
            // Where jobs mix, no member knows all the nodes.
            None => Nodes::several(0..comm.size()),
        };
        let pays = comm.size() <= LARGEST_CIRCLE || muster_engine::is_oversubscribed();
        let calls = (pays && Circle::is_possible(comm)).then(AtomicU32::default);
        Self { nodes, sequences: Sequences::default(), circle: OnceLock::new(), calls }
    }

    /// The circle, if there is one or it is time to `form` one. All ranks get the same answer.
    #[inline]
    pub fn circle(&self, form: impl FnOnce() -> Result<Option<Circle>>) -> Result<Option<&Circle>> {
        if let Some(circle) = self.circle.get() {
            return Ok(Some(circle));
        }
        let count = |calls: &AtomicU32| calls.fetch_add(1, Ordering::Relaxed) % CALLS_BETWEEN_TRIES;
        if self.calls.as_ref().map(count) != Some(CALLS_BEFORE_CIRCLE) {
            return Ok(None);
        }
        Ok(form()?.map(|circle| self.circle.get_or_init(|| circle)))
    }
}
