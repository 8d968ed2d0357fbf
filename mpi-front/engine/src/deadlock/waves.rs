//! Distributed termination detection, by Mattern's four-counter method. No I/O.
//!
//! Rank 0 sends a question down the tree of ranks. A rank passes it on, and later answers for its
//! subtree, only while it is blocked, so a job that computes pays nothing. Counters only grow. If
//! two waves in a row bring the same sums, nothing happened on any rank between them; and if all
//! that was sent has arrived, nothing ever will. A third wave gathers what each rank waits for.

use std::ops::Range;

use super::report::{RankState, Table};
use crate::process::tree;

const ASK_TALLY: u8 = 0;
const ASK_STATES: u8 = 1;
const TALLY: u8 = 2;
const STATES: u8 = 3;

/// Sums over some ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Tally {
    /// Sent less received.
    pub(super) in_flight: u64,
    pub(super) activity: u64,
    /// Ranks that have begun a session.
    pub(super) with_sessions: u64,
    /// Ranks with threads outside MPI, which could call it only by beginning a session.
    pub(super) with_free_threads: u64,
}

impl Tally {
    fn add(&mut self, other: Self) {
        let sums: [u64; 4] = bytemuck::cast(*self);
        let other: [u64; 4] = bytemuck::cast(other);
        *self =
            bytemuck::cast(std::array::from_fn::<_, 4, _>(|it| sums[it].wrapping_add(other[it])));
    }

    fn is_stuck(&self) -> bool {
        self.in_flight == 0 && (self.with_sessions == 0 || self.with_free_threads == 0)
    }
}

pub(super) struct Waves {
    parent: Option<u32>,
    children: Range<u32>,
    current: Option<Wave>,
    /// At rank 0, the last wave's result.
    last: Option<Tally>,
    begun: u64,
}

struct Wave {
    question: u8,
    /// Absent until the children have been asked.
    unanswered: Option<usize>,
    tally: Tally,
    states: Table,
}

/// What a step asks its caller to do.
#[derive(Default)]
pub(super) struct Outcome {
    pub(super) notices: Vec<(u32, Vec<u8>)>,
    /// At rank 0: the job is deadlocked, with its ranks in these states.
    pub(super) deadlock: Option<Table>,
}

impl Wave {
    fn new(question: u8) -> Self {
        Self { question, unanswered: None, tally: Tally::default(), states: Table::default() }
    }
}

impl Waves {
    pub(super) fn new(rank: u32, size: u32) -> Self {
        Self {
            parent: tree::parent(rank),
            children: tree::children(rank, size),
            current: None,
            last: None,
            begun: 0,
        }
    }

    /// Forgets all waves so far, and takes another place among another number of ranks.
    pub(super) fn restart(&mut self, rank: u32, size: u32) {
        *self = Self { begun: self.begun, ..Self::new(rank, size) };
    }

    /// At rank 0, starts a wave unless one is under way.
    pub(super) fn launch(&mut self) {
        if self.parent.is_none() && self.current.is_none() {
            self.begin(ASK_TALLY);
        }
    }

    fn begin(&mut self, question: u8) {
        self.current = Some(Wave::new(question));
        self.begun += 1;
    }

    pub(super) fn begun(&self) -> u64 {
        self.begun
    }

    /// Whether a wave waits for this rank, rather than for its children.
    pub(super) fn can_step(&self) -> bool {
        self.current.as_ref().is_some_and(|wave| wave.unanswered.unwrap_or(0) == 0)
    }

    pub(super) fn hear(&mut self, notice: &[u8]) {
        match (notice, &mut self.current) {
            (&[question @ (ASK_TALLY | ASK_STATES)], _) => self.begin(question),
            ([kind, body @ ..], Some(wave)) => {
                wave.unanswered = wave.unanswered.map(|count| count.saturating_sub(1));
                if let (TALLY, Ok(tally)) = (*kind, bytemuck::try_pod_read_unaligned(body)) {
                    wave.tally.add(tally);
                } else {
                    wave.states.merge(body);
                }
            }
            _ => {}
        }
    }

    /// Takes the wave as far as it can go. This rank is blocked now, with the tally `own`.
    pub(super) fn step(&mut self, own: Tally, state: impl Fn() -> RankState) -> Outcome {
        let mut outcome = Outcome::default();
        while let Some(wave) = &mut self.current {
            if wave.unanswered.is_none() {
                wave.unanswered = Some(self.children.len());
                outcome
                    .notices
                    .extend(self.children.clone().map(|child| (child, vec![wave.question])));
                if wave.question == ASK_STATES {
                    wave.states.add(state());
                }
            }
            let Some(mut wave) = self.current.take_if(|wave| wave.unanswered == Some(0)) else {
                break;
            };
            wave.tally.add(own);
            match (self.parent, wave.question) {
                (Some(parent), ASK_TALLY) => {
                    let notice = [&[TALLY][..], bytemuck::bytes_of(&wave.tally)];
                    outcome.notices.push((parent, notice.concat()));
                }
                (Some(parent), _) => outcome
                    .notices
                    .push((parent, [&[STATES][..], &wave.states.encode()[..]].concat())),
                (None, ASK_TALLY) => {
                    if self.last.replace(wave.tally) == Some(wave.tally) && wave.tally.is_stuck() {
                        self.current = Some(Wave::new(ASK_STATES));
                    }
                }
                (None, _) => outcome.deadlock = Some(wave.states),
            }
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lets the blocked ranks step until all is quiet, and gives the number of states reported.
    fn one_wave(ranks: &mut [Waves], tally: impl Fn(u32) -> Option<Tally>) -> Option<usize> {
        ranks[0].launch();
        loop {
            let mut is_quiet = true;
            for rank in 0..ranks.len() as u32 {
                let Some(own) = tally(rank) else { continue };
                let state = || RankState::new(rank, vec![0], "MPI_Recv".into());
                let outcome = ranks[rank as usize].step(own, state);
                if let Some(states) = outcome.deadlock {
                    return Some(states.ranks() as usize);
                }
                for (to, notice) in outcome.notices {
                    ranks[to as usize].hear(&notice);
                    is_quiet = false;
                }
            }
            if is_quiet {
                return None;
            }
        }
    }

    fn job(size: u32) -> Vec<Waves> {
        (0..size).map(|rank| Waves::new(rank, size)).collect()
    }

    #[test]
    fn two_equal_waves_prove_a_deadlock() {
        for size in [1, 2, 9, 10, 100] {
            let (mut ranks, still) = (job(size), |_| Some(Tally::default()));
            assert_eq!(one_wave(&mut ranks, still), None);
            assert_eq!(one_wave(&mut ranks, still), Some(size as usize));
        }
    }

    #[test]
    fn one_rank_that_could_go_on_prevents_a_report() {
        let odd_ones: [fn(u64) -> Option<Tally>; 4] = [
            |_| None,
            |_| Some(Tally { in_flight: 1, ..Tally::default() }),
            |wave| Some(Tally { activity: wave, ..Tally::default() }),
            |_| Some(Tally { with_sessions: 1, with_free_threads: 1, ..Tally::default() }),
        ];
        for odd_one in odd_ones {
            let mut ranks = job(20);
            for wave in 0..5 {
                let tally = |rank| if rank == 17 { odd_one(wave) } else { Some(Tally::default()) };
                assert_eq!(one_wave(&mut ranks, tally), None);
            }
        }
    }
}
