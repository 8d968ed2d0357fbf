//! The locks of windows, the guard of accumulates, and the engine's biased lock.

use std::cell::Cell;
use std::time::Duration;

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::{Ordering, fence};
use loom::thread;
use muster_shm_core::LockMode::{Exclusive, Intent, Shared};
use muster_shm_core::{BiasedLock, FairLock, LockMode, SpinLock, Threads, Ticket, Turn};

use crate::{check, until};

const LATE: Duration = Duration::from_secs(1);

/// Loom fails a run in which two accesses to it conflict and nothing orders them.
#[derive(Default)]
struct Count(UnsafeCell<u32>);

// SAFETY: loom stops a run before a conflicting access.
unsafe impl Sync for Count {}

impl Count {
    fn get(&self) -> u32 {
        // SAFETY: as above.
        self.0.with(|count| unsafe { *count })
    }

    fn increment(&self) {
        // SAFETY: as above.
        self.0.with_mut(|count| unsafe { *count += 1 });
    }
}

/// Runs `work` on two threads, with the thread's number.
fn in_pair<T: Default + 'static>(work: fn(&T, usize)) -> Arc<T> {
    let shared = Arc::new(T::default());
    let theirs = shared.clone();
    let other = thread::spawn(move || work(&theirs, 1));
    work(&shared, 0);
    other.join().unwrap();
    shared
}

fn wait(lock: &FairLock, mut ticket: Ticket, now: Duration) {
    until(|| (lock.poll(&mut ticket, now) == Turn::Granted).then_some(()));
}

/// With a `now` of zero, no timeout hides a turn that is lost.
fn acquire(lock: &FairLock, mode: LockMode, now: Duration) {
    if !lock.try_lock(mode) {
        wait(lock, lock.enqueue(mode, Duration::ZERO), now);
    }
}

#[test]
fn a_spin_lock_loses_no_update() {
    check(|| {
        let shared = in_pair(|(lock, count): &(SpinLock, Count), _| {
            while !lock.try_lock() {
                until(|| (!lock.is_locked()).then_some(()));
            }
            count.increment();
            lock.unlock();
        });
        assert_eq!(shared.1.get(), 2);
    });
}

#[test]
fn conflicting_modes_exclude_each_other() {
    fn contend((lock, count): &(FairLock, Count), mode: LockMode) {
        acquire(lock, mode, Duration::ZERO);
        count.increment();
        lock.unlock();
    }
    let pairs: [fn(&_, usize); 3] = [
        |shared, _| contend(shared, Exclusive),
        |shared, thread| contend(shared, [Shared, Exclusive][thread]),
        |shared, thread| contend(shared, [Shared, Intent][thread]),
    ];
    for pair in pairs {
        check(move || {
            let shared = in_pair(pair);
            assert!(shared.1.get() == 2 && shared.0.try_lock(Exclusive));
        });
    }
}

/// A reader holds the lock and a writer is queued, when a second reader comes and polls at `now`.
/// Gives the number of writes that the second reader sees.
fn read_behind_a_writer(now: Duration, first_reader_waits: bool) -> u32 {
    let shared = Arc::new((FairLock::default(), Count::default()));
    let (lock, count) = &*shared;
    assert!(lock.try_lock(Shared));
    let (theirs, ticket) = (shared.clone(), lock.enqueue(Exclusive, Duration::ZERO));
    let reader = thread::spawn(move || {
        acquire(&theirs.0, Shared, now);
        let seen = theirs.1.get();
        theirs.0.unlock();
        seen
    });
    let mut reader = Some(reader);
    let early = reader.take_if(|_| first_reader_waits).map(|it| it.join().unwrap());
    assert_eq!(count.get(), 0);
    lock.unlock();
    wait(lock, ticket, Duration::ZERO);
    count.increment();
    lock.unlock();
    let seen = early.unwrap_or_else(|| reader.unwrap().join().unwrap());
    assert!(lock.try_lock(Exclusive));
    seen
}

#[test]
fn a_reader_lets_an_earlier_writer_go_first() {
    check(|| assert_eq!(read_behind_a_writer(Duration::ZERO, false), 1));
}

#[test]
fn a_reader_that_the_holder_waits_for_overtakes_the_writer() {
    check(|| assert_eq!(read_behind_a_writer(LATE, true), 0));
}

#[test]
fn overtaking_races_with_the_writers_turn() {
    check(|| assert!(read_behind_a_writer(LATE, false) <= 1));
}

loom::thread_local! {
    static THREAD: Cell<usize> = Cell::new(OWNER);
}

const OWNER: usize = 1;
const HELPER: usize = 2;
const APPLICATION: usize = 3;

/// A model of `membarrier`: a full fence here, and one in place of the owner's compiler fence.
struct Model;

// SAFETY: each test numbers its threads apart, and under loom the owner fences itself.
unsafe impl Threads for Model {
    /// Each turn at the mutex passes the bias on.
    const STREAK: u32 = 1;

    fn id() -> usize {
        THREAD.with(Cell::get)
    }

    fn is_helper() -> bool {
        Self::id() == HELPER
    }

    fn register_fences() -> bool {
        true
    }

    fn fence_all() {
        fence(Ordering::SeqCst);
    }

    fn wait_until(mut condition: impl FnMut() -> bool) {
        until(|| condition().then_some(()));
    }
}

/// The owner takes the lock twice, and so does the other thread.
fn share_biased_lock(other: usize) {
    let add_two = |lock: &BiasedLock<Count, Model>| {
        for _ in 0..2 {
            // SAFETY: the last guard has been dropped.
            unsafe { lock.lock() }.increment();
        }
    };
    let lock = Arc::new(BiasedLock::new(Count::default()));
    // SAFETY: this thread holds no guard.
    unsafe { lock.favour_this_thread() };
    let theirs = lock.clone();
    let contender = thread::spawn(move || {
        THREAD.with(|id| id.set(other));
        add_two(&theirs);
    });
    add_two(&lock);
    contender.join().unwrap();
    // SAFETY: as above.
    assert_eq!(unsafe { lock.lock() }.get(), 4);
    assert_eq!(lock.is_shared(), other == APPLICATION);
}

#[test]
fn a_helper_thread_excludes_the_owner_of_a_biased_lock() {
    check(|| share_biased_lock(HELPER));
}

#[test]
fn a_second_thread_revokes_the_bias_and_either_may_inherit_it() {
    check(|| share_biased_lock(APPLICATION));
}
