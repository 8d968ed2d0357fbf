//! What a PE holds between the library's start and its end.

use std::fmt::Arguments;
use std::ops::Range;
use std::sync::Mutex;

use muster_coll::Collective;
use muster_engine::{self as engine, Comm, Error, ErrorClass, Peer, Result, block_on};
use muster_reduce::Op;

use crate::environment::Environment;
use crate::heap::Heap;
use crate::os::Program;
use crate::region::{Place, Regions};
use crate::team::Teams;
use crate::{Team, globals, invalid};

/// One PE's view of the job. PEs are numbered as the job's ranks are.
pub struct World {
    pub(crate) comm: Comm,
    pub(crate) size: u32,
    /// The PEs that map each other's heaps.
    pub(crate) node: Comm,
    pub(crate) regions: Regions,
    /// Whether any region may need messages.
    pub(crate) has_remote: bool,
    /// The program's constants, which are the same on all PEs.
    constants: Vec<Range<usize>>,
    pub(crate) heap: Mutex<Heap>,
    pub(crate) teams: Teams,
    is_debugging: bool,
}

impl World {
    /// Collective over the job, whose engine has started. With `has_threads`, several threads may be
    /// in collectives on one active set.
    pub fn start(has_threads: bool) -> Result<Self> {
        // Any thread may store to symmetric memory, whatever the level of thread support.
        engine::allow_threads();
        engine::end_job_on_death("OpenSHMEM needs all its PEs");
        // MPI's calls on its own world may come in another order than this one.
        let comm = block_on(muster_coll::from_group(engine::world().group(), "OpenSHMEM"))?;
        comm.set_name("SHMEM_TEAM_WORLD");
        let (all, size) = (|| Collective::blocking(&comm), comm.size());
        let environment = Environment::read(comm.rank() == 0)?;
        let mut most = [environment.symmetric_size.min(i64::MAX as u64) as i64, has_threads.into()];
        block_on(all().all_reduce_i64(&mut most, Op::Max))?;
        let first_neighbour = (0..size).find(|&pe| engine::shares_memory(Peer(pe)));
        let node = block_on(all().split(first_neighbour, 0))?;
        let node = node.ok_or_else(|| Error::new(ErrorClass::Intern, "a PE is on no node"))?;
        node.set_name("SHMEM_TEAM_SHARED");
        let program = Program::find();
        let globals = globals::open(&comm, &node, &program.variables)?;
        let world = Self {
            size,
            has_remote: node.size() < size || globals.iter().any(|it| it.remote.is_some()),
            constants: if globals.is_empty() { Vec::new() } else { program.constants },
            regions: Regions::new(globals),
            heap: Mutex::new(Heap::new(most[0] as u64)),
            teams: Teams::new(
                comm.clone(),
                block_on(Collective::blocking(&node).duplicate())?,
                most[1] != 0,
            ),
            is_debugging: environment.debug,
            comm,
            node,
        };
        for region in world.regions.globals() {
            let how =
                if region.remote.is_some() { "some PEs use messages" } else { "all PEs map them" };
            world.debug(format_args!("global variables take {} bytes; {how}", region.range.len()));
        }
        // No PE may write to another's variables while those are being moved.
        world.barrier_all().map(|()| world)
    }

    /// Completes all operations, and releases the heap. Collective, and the last call.
    pub fn finish(&self) -> Result<()> {
        self.meet([0; 3], "call")?;
        self.remove_heap();
        self.regions.globals().iter().for_each(|region| region.close());
        Ok(())
    }

    /// This PE's number.
    #[inline]
    pub fn me(&self) -> u32 {
        self.comm.rank()
    }

    /// The number of PEs.
    #[inline]
    pub fn size(&self) -> u32 {
        self.size
    }

    /// Completes this PE's operations, and waits for all others to do so.
    #[inline]
    pub fn barrier_all(&self) -> Result<()> {
        Team::new(self, &self.comm).barrier()
    }

    /// A barrier that fails unless all PEs bring the same `words`. The first stands for the call, and
    /// the others for its `arguments`.
    pub(crate) fn meet(&self, words: [u64; 3], arguments: &str) -> Result<()> {
        self.quiet()?;
        match block_on(Collective::blocking(&self.comm).first_difference(words))? {
            None => Ok(()),
            Some(0) => Err(invalid(format_args!(
                "another PE is in a different call on the heap, or is ending"
            ))),
            Some(_) => Err(invalid(format_args!("{arguments} is not the same on all PEs"))),
        }
    }

    /// Whether a PE's copy of `address` can be accessed.
    pub fn is_symmetric(&self, address: *const u8) -> bool {
        self.regions.find(address.addr(), 1).is_some() || self.is_constant(address, 1)
    }

    pub(crate) fn is_constant(&self, address: *const u8, len: usize) -> bool {
        let start = address.addr();
        self.constants.iter().any(|it| it.contains(&start) && len <= it.end - start)
    }

    /// Fails unless all `len` bytes of the `argument` at `address` are symmetric.
    #[inline]
    pub(crate) fn expect_symmetric(
        &self,
        argument: &str,
        address: *const u8,
        len: usize,
    ) -> Result<()> {
        match len == 0 || self.regions.find(address.addr(), len).is_some() {
            true => Ok(()),
            false => Err(self.not_symmetric(argument, address, len)),
        }
    }

    #[cold]
    pub(crate) fn not_symmetric(&self, argument: &str, address: *const u8, len: usize) -> Error {
        let why = match self.regions.find(address.addr(), 0) {
            Some(_) => format!("its {len} bytes pass the end of symmetric memory"),
            None if self.is_constant(address, 0) => "it is a constant".into(),
            None if self.regions.globals().is_empty() => {
                "it is not in the symmetric heap, and the PEs run different programs".into()
            }
            None => {
                "it is neither in the symmetric heap nor a global variable of the program".into()
            }
        };
        invalid(format_args!("{argument} ({address:p}) is not symmetric: {why}"))
    }

    /// Where this process has mapped the copy of `address` on `pe`, or else null.
    pub fn pointer(&self, address: *const u8, pe: u32) -> *mut u8 {
        match self.regions.find(address.addr(), 0).and_then(|it| it.place(address.addr(), pe)) {
            Some(Place::Mapped(mapped)) => mapped,
            _ if self.is_constant(address, 0) && pe < self.size => address.cast_mut(),
            _ => std::ptr::null_mut(),
        }
    }

    pub(crate) fn debug(&self, message: Arguments<'_>) {
        if self.is_debugging {
            eprintln!("muster: {message}");
        }
    }
}
