//! The order of a communicator's collective calls, and the tags that keep them apart.
//!
//! The standard wants all collective calls in one order. MPICH and Open MPI order the blocking and
//! the nonblocking ones each among themselves, and programs rely on that. Persistent ones start in
//! any order. So there are three sequences, and a tag holds a call's number, its sequence and the
//! kind of its step. Numbers wrap around, but two calls in progress never have the same one.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Poll, Waker};

use spin::mutex::SpinMutex;

/// A tag has 25 bits for a number, 2 for a sequence and 4 for a [`Kind`].
const NUMBERS: u32 = 1 << 25;
/// A nonblocking call waits for those that lie this far before it, and then uses a tag again.
const NONBLOCKING_NUMBERS: u64 = 1 << 16;

/// The low bits of a tag, so that ranks in different collectives never take each other's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Barrier,
    Broadcast,
    Gather,
    Scatter,
    AllGather,
    AllToAll,
    Reduce,
    AllReduce,
    ReduceScatter,
    Scan,
    ExclusiveScan,
    Neighbor,
    /// Among some of a communicator's ranks, with a tag that the user chose.
    Subgroup,
    /// Between the leaders of two groups, likewise.
    Bridge,
    /// The ranks tell each other their slots.
    SetUp,
}

const _: () = assert!((Kind::SetUp as i32) < 16, "a call has 16 tags");

#[derive(Clone, Copy)]
enum Sequence {
    Blocking,
    Nonblocking,
    Persistent,
    Unordered,
}

#[inline]
fn tag(sequence: Sequence, number: u32) -> i32 {
    ((number % NUMBERS) << 6 | (sequence as u32) << 4) as i32
}

/// The tag of a call that is in no sequence, and has a `number` from the user instead.
pub(crate) fn unordered_tag(number: u32) -> i32 {
    const LARGEST_PRIME_NUMBER: u32 = 33_554_393;
    tag(Sequence::Unordered, number % LARGEST_PRIME_NUMBER)
}

/// The three sequences of one communicator.
#[derive(Default)]
pub(crate) struct Sequences {
    blocking: AtomicU32,
    pub nonblocking: SpinMutex<Nonblocking>,
    pub persistent: SpinMutex<Persistent>,
}

impl Sequences {
    /// The tag of the next blocking call.
    #[inline]
    pub fn next_blocking(&self) -> i32 {
        // MPI orders the collective calls on a communicator, so this needs no locked instruction.
        let number = self.blocking.load(Ordering::Relaxed);
        self.blocking.store(number.wrapping_add(1), Ordering::Relaxed);
        tag(Sequence::Blocking, number)
    }
}

/// The nonblocking calls, from the oldest that has not ended.
#[derive(Default)]
pub(crate) struct Nonblocking {
    oldest: u64,
    calls: VecDeque<Call>,
}

enum Call {
    Running(Option<Waker>),
    Ended,
}

impl Nonblocking {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// The number and the tag of a new call.
    #[inline]
    pub fn begin(&mut self) -> (u64, i32) {
        let number = self.oldest + self.calls.len() as u64;
        self.calls.push_back(Call::Running(None));
        (number, tag(Sequence::Nonblocking, (number % NONBLOCKING_NUMBERS) as u32))
    }

    /// Ready once no earlier call with the same tag is running, or with `is_alone` none at all.
    #[inline]
    pub fn poll_turn(&mut self, number: u64, is_alone: bool, context: &Context<'_>) -> Poll<()> {
        if number - self.oldest < if is_alone { 1 } else { NONBLOCKING_NUMBERS } {
            return Poll::Ready(());
        }
        self.calls[(number - self.oldest) as usize] = Call::Running(Some(context.waker().clone()));
        Poll::Pending
    }

    /// Ends a call, and gives the wakers of those that may now go on.
    #[inline]
    pub fn end(&mut self, number: u64) -> Vec<Waker> {
        let mut due = Vec::new();
        if self.calls.len() == 1 {
            self.calls.pop_front();
            self.oldest += 1;
            return due;
        }
        self.calls[(number - self.oldest) as usize] = Call::Ended;
        while let Some(Call::Ended) = self.calls.front() {
            self.calls.pop_front();
            self.oldest += 1;
            for index in [0, NONBLOCKING_NUMBERS as usize - 1] {
                if let Some(Call::Running(waker)) = self.calls.get_mut(index) {
                    due.extend(waker.take());
                }
            }
        }
        due
    }
}

/// The numbers of the persistent operations. A rank frees one without telling the others, so the
/// ranks must agree on more numbers when they have used up those that all knew to be free.
pub(crate) struct Persistent {
    pub free_everywhere: Range<u32>,
    live: BTreeSet<u32>,
}

impl Default for Persistent {
    fn default() -> Self {
        Self { free_everywhere: 0..NUMBERS, live: BTreeSet::new() }
    }
}

impl Persistent {
    /// The number and the tag of a new operation, if one is left.
    pub fn begin(&mut self) -> Option<(u32, i32)> {
        let number = self.free_everywhere.next()?;
        self.live.insert(number);
        Some((number, tag(Sequence::Persistent, number)))
    }

    pub fn end(&mut self, number: u32) {
        self.live.remove(&number);
    }

    /// The first run of numbers from `first` on that this rank does not use.
    pub fn free_run(&self, mut first: u32) -> Range<u32> {
        let mut live = self.live.range(first..).copied().peekable();
        while live.next_if_eq(&first).is_some() {
            first += 1;
        }
        first..live.next().unwrap_or(NUMBERS)
    }
}

/// The lowest run of numbers that is free on all ranks. `intersect` is given where to look from,
/// and returns the largest start and the least end of all ranks' [`Persistent::free_run`].
pub(crate) fn common_free_run<E>(
    mut intersect: impl FnMut(u32) -> Result<Range<u32>, E>,
) -> Result<Range<u32>, E> {
    let mut run = 0..0;
    while run.is_empty() && run.start < NUMBERS {
        run = intersect(run.start)?;
    }
    Ok(run)
}

#[test]
fn a_persistent_number_that_any_rank_uses_is_not_given_again() {
    let ranks = [[0, 1, 4, 9], [2, 3, 4, 7]]
        .map(|live| Persistent { free_everywhere: 0..0, live: live.into() });
    let intersect = |first| {
        let [a, b] = [0, 1].map(|rank| ranks[rank].free_run(first));
        Ok::<_, ()>(a.start.max(b.start)..a.end.min(b.end))
    };
    assert_eq!(common_free_run(intersect), Ok(5..7));
}

#[test]
fn a_nonblocking_call_waits_for_the_last_user_of_its_tag() {
    let (mut calls, context) = (Nonblocking::default(), Context::from_waker(Waker::noop()));
    let (first, tag) = calls.begin();
    for _ in 1..NONBLOCKING_NUMBERS {
        let (number, other) = calls.begin();
        assert!(other != tag && calls.poll_turn(number, false, &context).is_ready());
        assert!(calls.end(number).is_empty());
    }
    let (late, same) = calls.begin();
    assert!(same == tag && calls.poll_turn(late, false, &context).is_pending());
    assert_eq!(calls.end(first).len(), 1);
    assert!(calls.poll_turn(late, false, &context).is_ready());
}
