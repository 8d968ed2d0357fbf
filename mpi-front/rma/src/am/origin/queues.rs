//! The queues of one window, by rank.

use std::collections::BTreeMap;

use super::queue::{PendingReply, TargetQueue};

const NONE: u32 = u32::MAX;

/// What a queue's operations may still need. Each has a list, so that a call on all ranks takes no
/// time for the idle ones.
#[derive(Clone, Copy)]
pub enum Need {
    Dispatch,
    LocalCompletion,
    RemoteCompletion,
    Transfers,
}

const NEEDS: usize = 4;

struct Entry {
    rank: u32,
    is_listed: [bool; NEEDS],
    queue: TargetQueue,
}

/// A queue for each rank that this process has accessed.
pub struct TargetQueues {
    /// For each rank, its place in `open`.
    places: Box<[u32]>,
    open: Vec<Entry>,
    /// For each need, the places of the queues that may have it.
    lists: [Vec<u32>; NEEDS],
    /// For each rank, an address that it has refused and that no call has reported yet.
    pub refusals: BTreeMap<u32, i64>,
}

impl TargetQueues {
    pub fn new(ranks: u32) -> Self {
        let (open, lists, refusals) = Default::default();
        Self { places: vec![NONE; ranks as usize].into(), open, lists, refusals }
    }

    #[inline(always)]
    pub fn get(&mut self, rank: u32) -> Option<&mut TargetQueue> {
        let place = *self.places.get(rank as usize)?;
        self.open.get_mut(place as usize).map(|entry| &mut entry.queue)
    }

    /// The queue of `rank`, which is new if there was none.
    #[inline(always)]
    pub fn open(&mut self, rank: u32) -> &mut TargetQueue {
        let place = self.place(rank);
        &mut self.open[place].queue
    }

    /// As [`open`](Self::open), for a new operation.
    #[inline(always)]
    pub fn activate(&mut self, rank: u32) -> &mut TargetQueue {
        let place = self.place(rank);
        let entry = &mut self.open[place];
        if entry.is_listed != [true; NEEDS] {
            for (list, is_listed) in self.lists.iter_mut().zip(&mut entry.is_listed) {
                if !std::mem::replace(is_listed, true) {
                    list.push(place as u32);
                }
            }
        }
        &mut entry.queue
    }

    #[inline(always)]
    fn place(&mut self, rank: u32) -> usize {
        match self.places[rank as usize] {
            NONE => self.add(rank),
            place => place as usize,
        }
    }

    #[cold]
    fn add(&mut self, rank: u32) -> usize {
        let place = self.open.len();
        self.places[rank as usize] = place as u32;
        self.open.push(Entry { rank, is_listed: [false; NEEDS], queue: TargetQueue::default() });
        place
    }

    pub fn abandon(&mut self) -> Vec<PendingReply> {
        self.open.iter_mut().flat_map(|entry| entry.queue.abandon()).collect()
    }

    /// Visits the queues that may have `need`. `visit` says whether one still has it.
    pub fn visit(&mut self, need: Need, mut visit: impl FnMut(u32, &mut TargetQueue) -> bool) {
        self.lists[need as usize].retain(|&place| {
            let entry = &mut self.open[place as usize];
            entry.is_listed[need as usize] = visit(entry.rank, &mut entry.queue);
            entry.is_listed[need as usize]
        });
    }
}
