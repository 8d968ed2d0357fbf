//! Contiguous copies of sections.

use super::descriptor::Section;
use crate::Pointer;

struct Copy {
    section: Section,
    /// Aligned for any type.
    memory: Vec<u128>,
    is_output: bool,
}

impl Copy {
    /// Calls `transfer` with each run of the section, its place in the copy, and its length.
    fn pair_runs(&mut self, transfer: impl Fn(Pointer, Pointer, usize)) {
        let mut place: Pointer = self.memory.as_mut_ptr().cast();
        self.section.for_each_run(|run, length| {
            transfer(run, place, length);
            place = place.wrapping_add(length);
        });
    }

    fn load(&mut self) {
        // SAFETY: the program lends the section until the operation ends, and the copy is as large.
        self.pair_runs(|run, place, length| unsafe { place.copy_from_nonoverlapping(run, length) });
    }

    fn store(&mut self) {
        // SAFETY: as in `load`.
        self.pair_runs(|run, place, length| unsafe { run.copy_from_nonoverlapping(place, length) });
    }
}

/// Those of one operation.
#[derive(Default)]
pub struct Copies(Vec<Copy>);

impl Copies {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives the address of a new copy, if there is memory for it. An output is copied too,
    /// because the operation may fill only a part.
    pub fn add(&mut self, section: Section, is_output: bool) -> Option<Pointer> {
        let mut memory = Vec::new();
        memory.try_reserve_exact(section.size().div_ceil(size_of::<u128>())).ok()?;
        let copy = self.0.push_mut(Copy { section, memory, is_output });
        copy.load();
        Some(copy.memory.as_mut_ptr().cast())
    }

    extern "C" fn load(&mut self) {
        self.0.iter_mut().for_each(Copy::load);
    }

    pub extern "C" fn store(&mut self) {
        self.0.iter_mut().filter(|copy| copy.is_output).for_each(Copy::store);
    }

    /// Hands them to a request, which loads them at each start and stores them at each end.
    pub unsafe fn tie(self, function: &'static &'static str, request: Pointer) -> i32 {
        extern "C" fn free(_copies: Box<Copies>) {}
        let staging =
            Staging { copies: Box::new(self), load: Self::load, store: Self::store, free };
        // SAFETY: see the crate.
        unsafe { muster_stage_request(function, request.cast(), staging) }
    }
}

/// As in the C library.
#[repr(C)]
struct Staging {
    copies: Box<Copies>,
    load: extern "C" fn(&mut Copies),
    store: extern "C" fn(&mut Copies),
    free: extern "C" fn(Box<Copies>),
}

// One compiler builds both libraries, and the C library never looks into the box.
#[allow(improper_ctypes)]
unsafe extern "C-unwind" {
    fn muster_stage_request(
        function: &'static &'static str,
        request: *mut i32,
        staging: Staging,
    ) -> i32;
}
