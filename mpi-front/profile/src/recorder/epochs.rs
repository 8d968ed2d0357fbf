//! The epochs of `MPI_Win_post` and `MPI_Win_start`. An origin waits for its targets to post, and a
//! target for its origins to complete. Each of those is like a message that carries no data.

use super::messages::Stream;
use super::operations::Partner;
use super::{Lane, Recorder};

/// No message of the program's has these tags.
const POSTED: i32 = -2;
const COMPLETED: i32 = -3;

/// An epoch on a window, which its series names.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Epoch {
    Access(u64),
    Exposure(u64),
}

impl Epoch {
    fn stream(self, peer: u32, is_outgoing: bool) -> Stream {
        let (series, sent, awaited) = match self {
            Self::Access(series) => (series, COMPLETED, POSTED),
            Self::Exposure(series) => (series, POSTED, COMPLETED),
        };
        let tag = if is_outgoing { sent } else { awaited };
        Stream { peer, context: series as u32, tag, is_outgoing }
    }
}

impl Recorder {
    pub fn open_epoch(&mut self, lane: Lane, epoch: Epoch, peers: impl Iterator<Item = u32>) {
        let mut awaited = Vec::new();
        for peer in peers {
            if self.messages.knows(peer) {
                awaited.push((peer, self.messages.next_key(epoch.stream(peer, false), 1)));
            }
        }
        self.epochs.insert(epoch, awaited);
        match epoch {
            Epoch::Access(_) => self.await_epoch(lane, epoch),
            Epoch::Exposure(_) => self.signal(lane, epoch),
        }
    }

    /// `MPI_Win_complete`, `MPI_Win_wait` or `MPI_Win_test`.
    pub fn close_epoch(&mut self, lane: Lane, epoch: Epoch) {
        self.await_epoch(lane, epoch);
        if let Epoch::Access(_) = epoch {
            self.signal(lane, epoch);
        }
    }

    fn await_epoch(&mut self, lane: Lane, epoch: Epoch) {
        let awaited = self.epochs.get(&epoch).into_iter().flatten();
        self.lanes[lane.0].partners.extend(awaited.map(|&(rank, key)| Partner::Rank { rank, key }));
    }

    fn signal(&mut self, lane: Lane, epoch: Epoch) {
        let call = &self.lanes[lane.0];
        for &(peer, _) in self.epochs.get(&epoch).into_iter().flatten() {
            let key = self.messages.next_key(epoch.stream(peer, true), 1);
            self.messages.stamp(key, call.start, call.site);
        }
    }
}
