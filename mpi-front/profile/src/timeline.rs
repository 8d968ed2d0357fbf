//! One rank's timeline, in bounded memory: sums for each slice of time, and the longest calls.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::clock::Nanos;

/// What all ranks of a job may keep together, which bounds the page.
const JOB_BINS: usize = 1 << 20;
const JOB_CALLS: usize = 1 << 17;

#[derive(BorshSerialize, BorshDeserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bin {
    pub in_mpi: Nanos,
    pub waiting: Nanos,
}

#[derive(BorshSerialize, BorshDeserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeptCall {
    /// Counts the rank's calls as they end.
    pub number: u64,
    pub start: Nanos,
    pub duration: Nanos,
    pub waiting: Nanos,
    pub site: u32,
    pub late_rank: u32,
}

#[derive(BorshSerialize, BorshDeserialize, Clone)]
pub struct Timeline {
    /// A bin lasts 2^`shift` nanoseconds. That doubles whenever the bins run out.
    pub shift: u32,
    pub bins: Vec<Bin>,
    /// All calls that lasted `shortest` or more, by number.
    pub calls: Vec<KeptCall>,
    pub shortest: Nanos,
    most_calls: usize,
}

impl Timeline {
    /// For one rank in a job of `size`.
    pub fn new(size: u32) -> Self {
        let share =
            |whole: usize, most| (whole / (size as usize).next_power_of_two()).clamp(2, most);
        Self {
            shift: 8,
            bins: vec![Bin::default(); share(JOB_BINS, 1 << 14)],
            calls: Vec::new(),
            shortest: 0,
            most_calls: share(JOB_CALLS, 1 << 15),
        }
    }

    #[inline(always)]
    pub fn add_call(&mut self, call: KeptCall) {
        self.spread(call.start, call.duration, |bin, time| bin.in_mpi += time);
        if call.duration >= self.shortest {
            self.calls.push(call);
            if self.calls.len() == 2 * self.most_calls {
                self.keep_longest(self.most_calls);
            }
        }
    }

    /// Says that the call `number` waited from its start until `end`.
    pub fn add_waiting(&mut self, number: u64, start: Nanos, end: Nanos, late_rank: u32) {
        self.add_polling(start, end);
        if let Ok(place) = self.calls.binary_search_by_key(&number, |call| call.number) {
            (self.calls[place].waiting, self.calls[place].late_rank) = (end - start, late_rank);
        }
    }

    /// Counts time as waiting, in a call that is known to be all of that.
    #[inline(always)]
    pub fn add_polling(&mut self, start: Nanos, end: Nanos) {
        self.spread(start, end - start, |bin, time| bin.waiting += time);
    }

    #[inline(always)]
    fn spread(&mut self, start: Nanos, duration: Nanos, add: impl Fn(&mut Bin, Nanos)) {
        let (first, end) = (start >> self.shift, start + duration);
        if first == end >> self.shift && first < self.bins.len() as u64 {
            add(&mut self.bins[first as usize], duration);
        } else {
            self.spread_widely(start, end, add);
        }
    }

    #[inline(never)]
    fn spread_widely(&mut self, mut start: Nanos, end: Nanos, add: impl Fn(&mut Bin, Nanos)) {
        self.reach(end);
        while start < end {
            let bin = start >> self.shift;
            let next = end.min((bin + 1) << self.shift);
            add(&mut self.bins[bin as usize], next - start);
            start = next;
        }
    }

    /// Widens the bins until one holds `time`.
    #[inline(always)]
    pub fn reach(&mut self, time: Nanos) {
        while time >> self.shift >= self.bins.len() as u64 {
            self.widen();
        }
    }

    #[cold]
    pub fn widen(&mut self) {
        for place in 0..self.bins.len() {
            let bin = std::mem::take(&mut self.bins[place]);
            self.bins[place / 2].in_mpi += bin.in_mpi;
            self.bins[place / 2].waiting += bin.waiting;
        }
        self.shift += 1;
    }

    /// Leaves in the bins only the calls that are not kept.
    pub fn separate_calls(&mut self) {
        for call in std::mem::take(&mut self.calls) {
            let remove = |sum: &mut Nanos, time| *sum = sum.saturating_sub(time);
            self.spread(call.start, call.duration, |bin, time| remove(&mut bin.in_mpi, time));
            self.spread(call.start, call.waiting, |bin, time| remove(&mut bin.waiting, time));
            self.calls.push(call);
        }
    }

    /// Leaves at most this rank's share of calls.
    pub fn trim(&mut self) {
        self.keep_longest(self.most_calls);
    }

    #[cold]
    fn keep_longest(&mut self, count: usize) {
        if let Some(dropped) = self.calls.len().checked_sub(count + 1) {
            let mut durations: Vec<_> = self.calls.iter().map(|call| call.duration).collect();
            self.shortest = *durations.select_nth_unstable(dropped).1 + 1;
            self.calls.retain(|call| call.duration >= self.shortest);
        }
    }
}

#[test]
fn a_long_job_keeps_its_sums_and_its_longest_calls() {
    let (mut timeline, mut random) = (Timeline::new(1024), fastrand::Rng::with_seed(1));
    let (mut start, mut durations) = (0, Vec::new());
    for number in 0..100_000 {
        let duration = random.u64(1..1 << 30);
        timeline.add_call(KeptCall { number, start, duration, waiting: 0, site: 0, late_rank: 0 });
        timeline.add_waiting(number, start, start + duration / 2, 7);
        start += duration + random.u64(..1 << 30);
        durations.push(duration);
    }
    timeline.trim();
    let sum = |part: fn(&Bin) -> Nanos| timeline.bins.iter().map(part).sum::<Nanos>();
    assert_eq!(sum(|bin| bin.in_mpi), durations.iter().sum());
    assert_eq!(sum(|bin| bin.waiting), durations.iter().map(|it| it / 2).sum());
    assert!(timeline.bins.iter().all(|bin| bin.in_mpi <= 1 << timeline.shift));
    let long = durations.iter().filter(|&&duration| duration >= timeline.shortest).count();
    assert_eq!((timeline.bins.len(), timeline.calls.len(), long), (1024, 128, 128));
    assert!(timeline.calls.iter().all(|it| (it.waiting, it.late_rank) == (it.duration / 2, 7)));
}
