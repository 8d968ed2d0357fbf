//! Locks: the queue of Mellor-Crummey and Scott, in the two halves of a `long`.
//!
//! On the lock's home PE, the first half names the last PE in the queue. On each PE, the second half
//! names its successor, and has a bit by which its predecessor hands over. PEs are named by their
//! numbers plus one. So PEs get the lock in order, and each waits on its own memory.

use std::ffi::c_long;

use muster_engine::Result;
use muster_rma::{Atomic, AtomicOp, Width};

use crate::access::expect_aligned;
use crate::{Completion, ContextId, World, invalid};

const HALF: Width = Width::of(size_of::<c_long>() / 2).unwrap();
const GRANTED: u64 = 1 << (8 * HALF as u32 - 1);

struct Lock<'a> {
    world: &'a World,
    tail: *mut u8,
    own: *mut u8,
    home: u64,
    me: u64,
}

impl<'a> Lock<'a> {
    fn new(world: &'a World, lock: *mut u8) -> Result<Self> {
        let len = size_of::<c_long>();
        let region = world.regions.find(lock.addr(), len);
        let region = region.ok_or_else(|| world.not_symmetric("lock", lock, len))?;
        expect_aligned("lock", lock, HALF)?;
        if u64::from(world.size) >= GRANTED {
            return Err(invalid(format_args!(
                "a long has room for the locks of {} PEs only",
                GRANTED - 1
            )));
        }
        // Neighbouring locks get different homes, and so do those that begin blocks of the heap.
        let index = ((lock.addr() - region.range.start) / len) as u64;
        let home = (index + index / 8) % u64::from(world.size) + 1;
        let (own, me) = (lock.wrapping_add(HALF as usize), u64::from(world.me()) + 1);
        Ok(Self { world, tail: lock, own, home, me })
    }

    fn fetch(&self, name: u64, half: *mut u8, atomic: Atomic) -> Result<u64> {
        let (access, mut old) = (self.world.access(ContextId::DEFAULT, name as i32 - 1)?, [0; 8]);
        // SAFETY: the call has finished with `old` when it returns.
        unsafe {
            access.atomic(("lock", half), atomic, Some(old.as_mut_ptr()), Completion::Blocking)?;
            Ok(HALF.read(old.as_ptr()))
        }
    }

    /// Whether the tail was `expected`, and is now `value`.
    fn replace_tail(&self, expected: u64, value: u64) -> Result<bool> {
        let exchange = Atomic { op: AtomicOp::CompareExchange, width: HALF, value, expected };
        Ok(self.fetch(self.home, self.tail, exchange)? == expected)
    }

    fn tell(&self, name: u64, bits: u64) -> Result<()> {
        let access = self.world.access(ContextId::DEFAULT, name as i32 - 1)?;
        let atomic = Atomic::new(AtomicOp::Or, HALF, bits);
        // SAFETY: it has no local buffer.
        unsafe { access.atomic(("lock", self.own), atomic, None, Completion::Nonblocking) }?;
        self.world.dispatch();
        Ok(())
    }

    fn on_own(&self, op: AtomicOp) -> u64 {
        // SAFETY: `new` has found it symmetric and aligned.
        unsafe { Atomic::new(op, HALF, 0).apply(self.own) }
    }

    /// Those of `mask` among the bits of this PE's half, if there are any.
    fn own_bits(&self, mask: u64) -> Option<u64> {
        Some(self.on_own(AtomicOp::Load) & mask).filter(|&bits| bits != 0)
    }
}

impl World {
    /// Waits for `lock`, and takes it.
    pub fn set_lock(&self, lock: *mut u8) -> Result<()> {
        let (lock, call) = (Lock::new(self, lock)?, muster_engine::current_call());
        match lock.fetch(lock.home, lock.tail, Atomic::new(AtomicOp::Swap, HALF, lock.me))? {
            0 => {}
            last if last == lock.me => {
                return Err(invalid(format_args!("this PE holds lock already")));
            }
            last if last > u64::from(self.size) => {
                return Err(invalid(format_args!("lock was not zero at first")));
            }
            last => {
                lock.tell(last, lock.me)?;
                muster_engine::enter(call);
                self.wait_for(|| lock.own_bits(GRANTED));
            }
        }
        Ok(())
    }

    /// Takes `lock` if it is free, and says whether it was.
    pub fn test_lock(&self, lock: *mut u8) -> Result<bool> {
        let lock = Lock::new(self, lock)?;
        lock.replace_tail(0, lock.me)
    }

    /// Completes this PE's operations, and releases `lock`.
    pub fn clear_lock(&self, lock: *mut u8) -> Result<()> {
        let (lock, call) = (Lock::new(self, lock)?, muster_engine::current_call());
        self.quiet()?;
        let is_last = lock.own_bits(!GRANTED).is_none() && lock.replace_tail(lock.me, 0)?;
        muster_engine::enter(call);
        let next = (!is_last).then(|| self.wait_for(|| lock.own_bits(!GRANTED)));
        lock.on_own(AtomicOp::Store);
        next.map_or(Ok(()), |next| lock.tell(next, GRANTED))
    }
}
