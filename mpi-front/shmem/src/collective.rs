//! The collectives, which are MPI's. They write only to the caller's own destination, and need no
//! work arrays.

use std::borrow::Cow;

use muster_coll::{Blocks, Collective, Combiner};
use muster_datatype::{Datatype, Primitive};
use muster_engine::{Buffer, Comm, Result, block_on};
use muster_reduce::Kernel;

use crate::{World, invalid};

/// What a broadcast does at its root.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Root {
    /// On a team, it gets the data too.
    Receives,
    /// On an active set, its destination is left alone.
    OnlySends,
}

/// Which PEs' values a PE gets the reduction of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scan {
    /// All.
    No,
    /// Its own, and those of the PEs before it.
    Inclusive,
    /// Only the latter. The first PE gets zeros.
    Exclusive,
}

/// The PEs of a collective. Lengths are in bytes. The addresses must be symmetric, and are checked.
pub struct Team<'a> {
    world: &'a World,
    comm: Cow<'a, Comm>,
}

impl<'a> Team<'a> {
    #[inline]
    pub(crate) fn new(world: &'a World, comm: &'a Comm) -> Self {
        Self { world, comm: Cow::Borrowed(comm) }
    }

    pub(crate) fn owning(world: &'a World, comm: Comm) -> Self {
        Self { world, comm: Cow::Owned(comm) }
    }

    #[inline(always)]
    fn all(&self) -> Collective<'_> {
        self.world.dispatch();
        Collective::blocking(&self.comm)
    }

    #[inline(always)]
    fn dest(&self, dest: *mut u8, len: usize) -> Result<Buffer> {
        self.world.expect_symmetric("dest", dest, len)?;
        // SAFETY: the memory is symmetric, and the program lends it until the call returns.
        Ok(if len == 0 { Buffer::empty() } else { unsafe { Buffer::bytes(dest, len) } })
    }

    #[inline(always)]
    fn source(&self, source: *const u8, len: usize) -> Result<Buffer> {
        if !self.world.is_constant(source, len) {
            self.world.expect_symmetric("source", source, len)?;
        }
        Ok(if len == 0 {
            Buffer::empty()
        } else {
            // SAFETY: as above, and it is only read.
            unsafe { Buffer::bytes(source.cast_mut(), len) }
        })
    }

    /// One `len` for each PE. Too many bytes for any memory stay so.
    fn total(&self, len: usize) -> usize {
        len.saturating_mul(self.comm.size() as usize)
    }

    /// Waits for all PEs, which then see each other's stores.
    pub fn sync(&self) -> Result<()> {
        self.all().barrier_now()
    }

    /// The same, once each has completed its operations.
    #[inline]
    pub fn barrier(&self) -> Result<()> {
        if self.world.has_remote {
            // Otherwise the barrier's own release and acquire do it.
            self.world.quiet()?;
        }
        self.sync()
    }

    /// Copies `source` on the PE `root` to each `dest`.
    pub fn broadcast(
        &self,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        root: i32,
        how: Root,
    ) -> Result<()> {
        let last = self.comm.size() - 1;
        let root = u32::try_from(root).ok().filter(|&it| it <= last).ok_or_else(|| {
            invalid(format_args!("PE_root is {root}, but must be from 0 to {last}"))
        })?;
        let is_root = root == self.comm.rank();
        let data = if is_root { self.source(source, len) } else { self.dest(dest, len) }?;
        block_on(self.all().broadcast(&data, root))?;
        if is_root && how == Root::Receives && dest.cast_const() != source {
            self.dest(dest, len)?.copy_from(&data);
        }
        Ok(())
    }

    /// Lays all PEs' `source`s end to end in each `dest`. Their lengths may differ unless they `are_equal`.
    pub fn collect(
        &self,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        are_equal: bool,
    ) -> Result<()> {
        let own = self.source(source, len)?;
        let blocks = if are_equal {
            Blocks::even(self.dest(dest, self.total(len))?, self.comm.size())
        } else {
            let lengths = block_on(self.all().all_gather_value(len as u64))?;
            let total =
                lengths.iter().fold(0, |sum, &len| usize::saturating_add(sum, len as usize));
            Blocks::consecutive(&self.dest(dest, total)?, &lengths)
        };
        block_on(self.all().all_gather(Some(&own), &blocks))
    }

    /// Each PE sends `count` elements of `size` bytes to each. The `strides` of `dest` and `source` count elements.
    pub fn all_to_all(
        &self,
        dest: *mut u8,
        source: *const u8,
        (count, size): (usize, usize),
        strides: [isize; 2],
    ) -> Result<()> {
        let count = self.total(count);
        let blocks = |name: &str, stride: isize, memory: &dyn Fn(usize) -> Result<Buffer>| {
            let step = usize::try_from(stride).ok().filter(|&it| it > 0 || count == 0);
            let step = step.ok_or_else(|| {
                invalid(format_args!("{name} is {stride}, but must be at least 1"))
            })?;
            let step = step.saturating_mul(size);
            let span = count
                .checked_sub(1)
                .map_or(0, |last| last.saturating_mul(step).saturating_add(size));
            let mut whole = memory(span)?;
            if let Some(base) = whole.as_run().filter(|_| count > 1 && step > size) {
                let elements =
                    Datatype::from(Primitive::Byte).hvector(count as u64, size as u64, step as i64);
                let elements =
                    elements.map_err(|error| invalid(format_args!("{name}: {error}")))?;
                // SAFETY: the elements lie within the span, which has been checked.
                whole = unsafe { Buffer::new(base, 1, &elements) };
            }
            Ok(Blocks::even(whole, self.comm.size()))
        };
        let incoming: Blocks = blocks("dst", strides[0], &|span| self.dest(dest, span))?;
        let outgoing = blocks("sst", strides[1], &|span| self.source(source, span))?;
        let is_in_place = dest.cast_const() == source && strides[0] == strides[1];
        block_on(self.all().all_to_all(Some(&outgoing).filter(|_| !is_in_place), &incoming))
    }

    /// Combines the PEs' `source`s in each `dest`, which may be the same.
    pub fn reduce(
        &self,
        dest: *mut u8,
        source: *const u8,
        len: usize,
        kernel: Kernel,
        scan: Scan,
    ) -> Result<()> {
        let (input, output, combiner) =
            (self.source(source, len)?, self.dest(dest, len)?, Combiner::from(kernel));
        if (1..len).contains(&dest.addr().abs_diff(source.addr())) {
            return Err(invalid(format_args!("dest and source overlap, but are not the same")));
        }
        let input = Some(&input).filter(|_| dest.cast_const() != source);
        match scan {
            Scan::No => self.all().all_reduce_now(input, &output, &combiner),
            _ => self.scan(input, &output, &combiner, scan),
        }
    }

    #[inline(never)]
    fn scan(
        &self,
        input: Option<&Buffer>,
        output: &Buffer,
        combiner: &Combiner,
        scan: Scan,
    ) -> Result<()> {
        if scan == Scan::Inclusive {
            return block_on(self.all().scan(input, output, combiner));
        }
        block_on(self.all().exclusive_scan(input, output, combiner))?;
        if let Some(first) = output.as_run().filter(|_| self.comm.rank() == 0) {
            // SAFETY: the buffer is this run.
            unsafe { first.write_bytes(0, output.len() as usize) };
        }
        Ok(())
    }
}
