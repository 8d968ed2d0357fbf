//! The registered buffers of messages. Each also serves as the context of its operation.

use std::ffi::c_void;

use memmap2::{MmapMut, MmapRaw};

/// The capacities of slots.
pub const SMALL: usize = 2 << 10;
pub const LARGE: usize = (64 << 10) + 64;
/// Slots are allocated and registered in slabs of about this size.
const SLAB: usize = 512 << 10;

/// The right to use one buffer. The provider has it from a post until its completion.
#[derive(Debug)]
pub struct Slot(u32);

impl Slot {
    /// Small, and different for each slot of an endpoint.
    pub fn index(&self) -> usize {
        self.0 as usize
    }

    /// # Safety
    /// The provider has just returned `context`, which came from [`Place::context`].
    pub unsafe fn of_context(context: *mut c_void) -> Self {
        // SAFETY: it is a preamble in a slab.
        Self(unsafe { (*context.cast::<Preamble>()).index })
    }
}

/// What precedes a slot's bytes.
#[repr(C, align(64))]
struct Preamble {
    /// The provider's, under `FI_CONTEXT2`.
    scratch: [usize; 8],
    index: u32,
}

/// Where a slot lies.
pub struct Place {
    preamble: *mut Preamble,
    pub capacity: usize,
    pub descriptor: *mut c_void,
}

impl Place {
    pub fn context(&self) -> *mut c_void {
        self.preamble.cast()
    }

    pub fn bytes(&self) -> *mut u8 {
        self.preamble.wrapping_add(1).cast()
    }
}

#[derive(Default)]
pub struct Slots {
    slabs: Vec<MmapRaw>,
    places: Vec<Place>,
    /// Small slots, then large ones.
    free: [Vec<Slot>; 2],
}

impl Slots {
    /// A slot for `len` bytes, at most [`LARGE`]. `register` gives the descriptor of a new slab.
    pub fn take(
        &mut self,
        len: usize,
        register: impl FnOnce(*mut [u8]) -> Result<*mut c_void, String>,
    ) -> Result<Slot, String> {
        let is_large = len > SMALL;
        if self.free[usize::from(is_large)].is_empty() {
            self.add_slab(if is_large { LARGE } else { SMALL }, register)?;
        }
        Ok(self.free[usize::from(is_large)].pop().expect("a slab has slots"))
    }

    pub fn release(&mut self, slot: Slot) {
        self.free[usize::from(self.place(&slot).capacity > SMALL)].push(slot);
    }

    pub fn place(&self, slot: &Slot) -> &Place {
        &self.places[slot.index()]
    }

    pub fn bytes(&mut self, slot: &Slot) -> &mut [u8] {
        let place = self.place(slot);
        // SAFETY: the bytes lie in a slab, and the provider does not have the slot.
        unsafe { std::slice::from_raw_parts_mut(place.bytes(), place.capacity) }
    }

    fn add_slab(
        &mut self,
        capacity: usize,
        register: impl FnOnce(*mut [u8]) -> Result<*mut c_void, String>,
    ) -> Result<(), String> {
        let stride = size_of::<Preamble>() + capacity;
        let memory = MmapMut::map_anon(SLAB.next_multiple_of(stride));
        let memory = MmapRaw::from(memory.map_err(|error| format!("mmap: {error}"))?);
        let (base, len) = (memory.as_mut_ptr(), memory.len());
        let descriptor = register(std::ptr::slice_from_raw_parts_mut(base, len))?;
        for offset in (0..len).step_by(stride) {
            let preamble = base.wrapping_add(offset).cast::<Preamble>();
            let index = self.places.len() as u32;
            // SAFETY: the preamble lies in the slab, aligned.
            unsafe { (*preamble).index = index };
            self.places.push(Place { preamble, capacity, descriptor });
            self.release(Slot(index));
        }
        self.slabs.push(memory);
        Ok(())
    }
}
