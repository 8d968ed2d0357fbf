//! Memory that other ranks reach without the owner's help.

use std::cell::{Cell, OnceCell};
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;
use std::slice;

use muster_datatype::Datatype;
use muster_hook::{Integer as Number, Side};
use muster_rma::{Assertions, Lock, Placement, Target};

use crate::communicator::check_rank;
use crate::element::{Integer, datatype, readable, writable, zero};
use crate::hook::{Data, Description, hooked};
use crate::job::{enter, may_close, or_abort};
use crate::op::Atomic;
use crate::{Communicator, Element, Error, ErrorClass, Result};

/// An array on each rank, which every rank can read, write and update atomically.
///
/// Other ranks may change the array at any time, so there are no references into it: a rank reaches
/// its own part as it does the others. Accesses that conflict within an epoch give unspecified values.
/// Dropping a window is collective.
///
/// ```
/// # muster_mpi::run(|world| {
/// let mut counter = muster_mpi::Window::<u64>::new(world, 1)?;
/// let ticket = counter.lock_all(|epoch| epoch.fetch_and_update(1, muster_mpi::op::Sum, 0, 0))?;
/// assert!(ticket < world.size() as u64);
/// # Ok(()) });
/// ```
pub struct Window<T: Element> {
    inner: muster_rma::Window,
    datatype: Datatype,
    /// Stands for the place of the drop, which Rust does not tell.
    made_at: &'static Location<'static>,
    element: PhantomData<T>,
}

/// A period of access to a [`Window`]. When it ends, all its operations are complete; until then,
/// they keep their slices borrowed:
///
/// ```
/// # muster_mpi::run(|world| {
/// let (mut window, mut seen) = (muster_mpi::Window::<u8>::new(world, 1)?, [9]);
/// window.fence(|epoch| {
///     epoch.get(&mut seen, 0, 0)?;
///     Ok(())
/// })?;
/// assert_eq!(seen, [0]);
/// # Ok(()) });
/// ```
/// ```compile_fail,E0503
/// # muster_mpi::run(|world| {
/// let (mut window, mut seen) = (muster_mpi::Window::<u8>::new(world, 1)?, [9]);
/// window.fence(|epoch| {
///     epoch.get(&mut seen, 0, 0)?;
///     Ok(seen[0])
/// })?;
/// # Ok(()) });
/// ```
#[derive(Debug)]
pub struct Epoch<'env, T: Element> {
    window: &'env Window<T>,
    /// Invariant, so that no shorter borrow can pass for `'env`; and for one thread.
    borrows: PhantomData<Cell<&'env ()>>,
}

impl<T: Element> fmt::Debug for Window<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Window").finish_non_exhaustive()
    }
}

impl<T: Element> Window<T> {
    /// Gives this rank `len` elements, all zero. Collective; lengths may differ.
    #[track_caller]
    pub fn new(comm: &Communicator, len: usize) -> Result<Self> {
        enter(&"Window::new")?;
        let (unit, size) =
            (size_of::<T>() as u64, (len as u64).saturating_mul(size_of::<T>() as u64));
        let made = OnceCell::new();
        let place = &made;
        hooked!("Window::new", WinCreate, comm.described().making(place), |_| {
            let inner = muster_rma::Window::allocate(&comm.comm, size, unit, Placement::default());
            inner.map(|inner| _ = place.set(inner))
        })?;
        let inner = made.into_inner().expect("the call has succeeded");
        Ok(Self {
            inner,
            made_at: Location::caller(),
            datatype: datatype::<T>(),
            element: PhantomData,
        })
    }

    fn rank(&self, rank: usize) -> Result<u32> {
        check_rank(rank, self.inner.ranks())
    }

    /// The number of elements that `rank` has.
    pub fn len_at(&self, rank: usize) -> Result<usize> {
        let part = self.inner.parts()[self.rank(rank)? as usize];
        Ok((part.size / part.unit) as usize)
    }

    fn described(&self) -> Description<'_> {
        Description::in_window(&self.inner)
    }

    /// What closes the epoch must follow, and leave no operation running even if it fails.
    fn during<'env, R>(&'env self, code: impl FnOnce(&Epoch<'env, T>) -> Result<R>) -> Result<R> {
        or_abort(|| code(&Epoch { window: self, borrows: PhantomData }))
    }

    /// An epoch that all ranks open and close together. Collective.
    #[track_caller]
    pub fn fence<'env, R>(
        &'env mut self,
        code: impl FnOnce(&Epoch<'env, T>) -> Result<R>,
    ) -> Result<R> {
        enter(&"Window::fence")?;
        let (inner, last) = (&self.inner, Assertions { no_succeed: true, ..Assertions::default() });
        hooked!("Window::fence", Fence, self.described(), |_| inner.fence(Assertions::default()))?;
        let outcome = self.during(code);
        let closed =
            hooked!("Window::fence", Fence, self.described().given(Number::NoSucceed, 1), |_| {
                inner.fence(last)
            });
        outcome.and_then(|value| closed.map(|()| value))
    }

    /// An epoch on one `rank`, while no other rank has one there.
    #[track_caller]
    pub fn lock<'env, R>(
        &'env mut self,
        rank: usize,
        code: impl FnOnce(&Epoch<'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.locked(Lock::Exclusive, rank, code)
    }

    /// An epoch on one `rank`, while no other rank has an exclusive one there.
    #[track_caller]
    pub fn lock_shared<'env, R>(
        &'env mut self,
        rank: usize,
        code: impl FnOnce(&Epoch<'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.locked(Lock::Shared, rank, code)
    }

    #[track_caller]
    fn locked<'env, R>(
        &'env self,
        lock: Lock,
        rank: usize,
        code: impl FnOnce(&Epoch<'env, T>) -> Result<R>,
    ) -> Result<R> {
        enter(&"Window::lock")?;
        let (inner, rank) = (&self.inner, self.rank(rank)?);
        let described = || {
            self.described().target(rank).given(Number::Exclusive, (lock == Lock::Exclusive).into())
        };
        hooked!("Window::lock", Lock, described(), |_| inner.lock(
            lock,
            rank,
            Assertions::default()
        ))?;
        let outcome = self.during(code);
        let closed = hooked!("Window::lock", Unlock, described(), |_| inner.unlock(rank));
        outcome.and_then(|value| closed.map(|()| value))
    }

    /// A shared epoch on every rank. The others need not take part.
    #[track_caller]
    pub fn lock_all<'env, R>(
        &'env mut self,
        code: impl FnOnce(&Epoch<'env, T>) -> Result<R>,
    ) -> Result<R> {
        enter(&"Window::lock_all")?;
        let inner = &self.inner;
        hooked!("Window::lock_all", Lock, self.described(), |_| inner
            .lock_all(Assertions::default()))?;
        let outcome = self.during(code);
        let closed = hooked!("Window::lock_all", Unlock, self.described(), |_| inner.unlock_all());
        outcome.and_then(|value| closed.map(|()| value))
    }

    /// A copy of all that `rank` has, taken under a shared lock.
    #[track_caller]
    pub fn to_vec(&mut self, rank: usize) -> Result<Vec<T>> {
        let (len, mut values) = (self.len_at(rank)?, Vec::new());
        values.try_reserve_exact(len).map_err(|error| {
            Error::new(ErrorClass::NoMem, format!("cannot copy {len} elements: {error}"))
        })?;
        values.resize(len, zero());
        self.lock_shared(rank, |epoch| epoch.get(&mut values, rank, 0)).map(|()| values)
    }
}

impl<T: Element> Drop for Window<T> {
    fn drop(&mut self) {
        if may_close(&"Window::drop") {
            // It fails only while an epoch is open, and none outlives its closure.
            let inner = &self.inner;
            _ = hooked!("Window::drop", WinFree, self.described().at(self.made_at), |_| inner
                .free());
        }
    }
}

impl<'env, T: Element> Epoch<'env, T> {
    #[inline]
    fn target(&self, rank: usize, offset: usize, len: usize) -> Result<Target<'env>> {
        let displacement = i64::try_from(offset).map_err(|_| {
            Error::new(ErrorClass::RmaRange, format!("offset {offset} is outside the window"))
        })?;
        Ok(Target {
            rank: self.window.rank(rank)?,
            displacement,
            count: len as u64,
            datatype: &self.window.datatype,
        })
    }

    /// Describes an access whose buffer on `side` is `values`.
    fn accessing(&self, side: Side, values: &[T], target: Target<'_>) -> Description<'_> {
        let access = self.window.described().target(target.rank).with(side, Data::of(values));
        access.with(Side::Target, Data::of(values)).given(Number::Displacement, target.displacement)
    }

    /// Waits until no operation on `rank` needs its buffers.
    #[track_caller]
    fn await_result(&self, rank: u32) -> Result<()> {
        hooked!("Epoch::flush", FlushLocal, self.window.described().target(rank), |_| {
            self.window.inner.request(rank).wait().result().map(drop)
        })
    }

    /// Copies `data` to `rank`'s array, from element `offset` on.
    #[track_caller]
    pub fn put(&self, data: &'env [T], rank: usize, offset: usize) -> Result<()> {
        let target = self.target(rank, offset, data.len())?;
        hooked!("Epoch::put", Put, self.accessing(Side::Out, data, target), |_| {
            self.window.inner.put(&readable(data), target)
        })
    }

    /// Fills `buffer` from `rank`'s array, from element `offset` on.
    #[track_caller]
    pub fn get(&self, buffer: &'env mut [T], rank: usize, offset: usize) -> Result<()> {
        let target = self.target(rank, offset, buffer.len())?;
        hooked!("Epoch::get", Get, self.accessing(Side::In, buffer, target), |_| {
            self.window.inner.get(&writable(buffer), target)
        })
    }

    /// Combines `data` into `rank`'s array, each element atomically.
    #[track_caller]
    pub fn update<Op: Atomic<T>>(
        &self,
        data: &'env [T],
        _: Op,
        rank: usize,
        offset: usize,
    ) -> Result<()> {
        let target = self.target(rank, offset, data.len())?;
        hooked!(
            "Epoch::update",
            Accumulate,
            self.accessing(Side::Out, data, target).applying(Some(Op::OP)),
            |_| self.window.inner.accumulate(&readable(data), target, Op::OP)
        )
    }

    /// Combines `value` into one element atomically, and returns what the element was.
    #[track_caller]
    pub fn fetch_and_update<Op: Atomic<T>>(
        &self,
        value: T,
        _: Op,
        rank: usize,
        offset: usize,
    ) -> Result<T> {
        let (target, data, mut old) =
            (self.target(rank, offset, 1)?, slice::from_ref(&value), [value]);
        let result = writable(&mut old);
        hooked!(
            "Epoch::fetch_and_update",
            GetAccumulate,
            self.accessing(Side::Out, data, target).applying(Some(Op::OP)),
            |_| self.window.inner.get_accumulate(&readable(data), &result, target, Op::OP)
        )?;
        self.await_result(target.rank).map(|()| old[0])
    }

    /// Stores `new` in one element if it is `expected`, atomically, and returns what the element was.
    #[track_caller]
    pub fn compare_and_swap(&self, expected: T, new: T, rank: usize, offset: usize) -> Result<T>
    where
        T: Integer,
    {
        let (target, operands, mut old) = (self.target(rank, offset, 1)?, [new, expected], [new]);
        let ((new, expected), result) = (operands.split_at(1), writable(&mut old));
        hooked!(
            "Epoch::compare_and_swap",
            CompareAndSwap,
            self.accessing(Side::Out, new, target),
            |_| {
                self.window.inner.compare_and_swap(
                    &readable(new),
                    &readable(expected),
                    &result,
                    target,
                )
            }
        )?;
        self.await_result(target.rank).map(|()| old[0])
    }

    /// In a locked epoch, completes the operations so far on `rank`, so that others can see them.
    #[track_caller]
    pub fn flush(&self, rank: usize) -> Result<()> {
        let rank = self.window.rank(rank)?;
        hooked!("Epoch::flush", Flush, self.window.described().target(rank), |_| {
            self.window.inner.flush(rank)
        })
    }
}
