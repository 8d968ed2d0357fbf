//! A reliable-datagram endpoint and its registered buffers, behind a safe interface.

use std::ffi::{c_int, c_void};
use std::os::fd::BorrowedFd;
use std::ptr;

use memmap2::{MmapMut, MmapRaw};

use super::abi;
use super::library::{Library, ProviderInfo};

/// The capacities of slots.
pub const SMALL: usize = 2 << 10;
pub const LARGE: usize = (64 << 10) + 64;
/// Slots are allocated and registered in slabs of about this size.
const SLAB: usize = 512 << 10;
const COMPLETIONS_AT_ONCE: usize = 16;
/// Longer than any provider's address.
const MAX_ADDRESS: usize = 256;

/// The right to use one buffer. The provider has it from a post until its completion.
#[derive(Debug)]
pub struct Slot(u32);

impl Slot {
    /// Small, and different for each slot of an endpoint.
    pub fn index(&self) -> usize {
        self.0 as usize
    }
}

/// What precedes a slot's bytes, and is its operations' context.
#[repr(C, align(64))]
struct Preamble {
    /// The provider's, under `FI_CONTEXT2`.
    scratch: [usize; 8],
    index: u32,
}

struct Place {
    preamble: *mut Preamble,
    capacity: usize,
    descriptor: *mut c_void,
}

impl Place {
    fn bytes(&self) -> *mut u8 {
        self.preamble.wrapping_add(1).cast()
    }
}

/// Why a post failed. The slot comes back.
pub enum Refusal {
    /// `FI_EAGAIN`: try again after reading completions.
    Busy(Slot),
    Failed(Slot, String),
}

/// A finished operation: the length received, or why it failed.
pub type Completion = (Slot, Result<usize, String>);

/// An open object of type `T`, which starts with a `Fid`.
struct Object<T>(*mut T);

impl<T> Object<T> {
    fn open(
        library: &Library,
        call: &str,
        open: impl FnOnce(*mut *mut T) -> c_int,
    ) -> Result<Self, String> {
        let mut object = ptr::null_mut();
        library.check(call, open(&mut object)).map(|()| Self(object))
    }

    fn fid(&self) -> *mut abi::Fid {
        self.0.cast()
    }

    fn bind<U>(&self, other: &Object<U>, flags: u64) -> c_int {
        // SAFETY: both are open.
        unsafe { ((*(*self.fid()).ops).bind)(self.fid(), other.fid(), flags) }
    }

    /// # Safety
    /// `argument` is what `command` takes.
    unsafe fn control(&self, command: c_int, argument: *mut c_void) -> c_int {
        // SAFETY: the object is open, and the caller answers for the argument.
        unsafe { ((*(*self.fid()).ops).control)(self.fid(), command, argument) }
    }

    fn enable(&self) -> c_int {
        // SAFETY: the command takes no argument.
        unsafe { self.control(abi::ENABLE, ptr::null_mut()) }
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: it is open, and is closed only here.
        unsafe { ((*(*self.fid()).ops).close)(self.fid()) };
    }
}

/// The fields are in the order in which they must be closed.
pub struct Endpoint {
    endpoint: Object<abi::Ep>,
    slabs: Vec<(Object<abi::Region>, MmapRaw)>,
    addresses: Object<abi::Av>,
    completions: Object<abi::Cq>,
    domain: Object<abi::Domain>,
    fabric: Object<abi::Fabric>,
    provider_info: ProviderInfo,
    wait_fd: Option<c_int>,
    places: Vec<Place>,
    /// Small slots, then large ones.
    free: [Vec<Slot>; 2],
}

// SAFETY: under `FI_THREAD_DOMAIN` any thread may call, one at a time, and the type is not `Sync`.
unsafe impl Send for Endpoint {}

impl Endpoint {
    pub fn open(provider_info: ProviderInfo) -> Result<Self, String> {
        let (library, info, none) = (provider_info.library, provider_info.info, ptr::null_mut());
        // SAFETY: each call gets open objects, and attributes that outlive it.
        unsafe {
            let fabric = Object::open(library, "fi_fabric", |out| {
                (library.open_fabric)((*info).fabric_attr, out, none)
            })?;
            let domain = Object::open(library, "fi_domain", |out| {
                ((*(*fabric.0).ops).domain)(fabric.0, info, out, none)
            })?;
            let ops = &*(*domain.0).ops;
            let open_queue = |wait_obj| {
                let mut attr =
                    abi::CqAttr { format: abi::CQ_FORMAT_MSG, wait_obj, ..Default::default() };
                Object::open(library, "fi_cq_open", |out| {
                    (ops.cq_open)(domain.0, &mut attr, out, none)
                })
            };
            let mut fd: c_int = -1;
            let waitable = open_queue(abi::WAIT_FD).ok();
            let (completions, wait_fd) = match waitable
                .filter(|queue| queue.control(abi::GETWAIT, (&raw mut fd).cast()) == 0)
            {
                Some(queue) => (queue, Some(fd)),
                None => (open_queue(abi::WAIT_NONE)?, None),
            };
            let mut attr =
                abi::AvAttr { kind: (*(*info).domain_attr).av_type, ..Default::default() };
            let addresses = Object::open(library, "fi_av_open", |out| {
                (ops.av_open)(domain.0, &mut attr, out, none)
            })?;
            let endpoint = Object::open(library, "fi_endpoint", |out| {
                (ops.endpoint)(domain.0, info, out, none)
            })?;
            library.check("fi_ep_bind", endpoint.bind(&addresses, 0))?;
            library.check("fi_ep_bind", endpoint.bind(&completions, abi::SEND | abi::RECV))?;
            library.check("fi_enable", endpoint.enable())?;
            let (slabs, places, free) = Default::default();
            Ok(Self {
                endpoint,
                slabs,
                addresses,
                completions,
                domain,
                fabric,
                provider_info,
                wait_fd,
                places,
                free,
            })
        }
    }

    /// This endpoint's address, for another's [`insert`](Self::insert).
    pub fn address(&self) -> Result<Vec<u8>, String> {
        let (mut address, mut len) = (vec![0; MAX_ADDRESS], MAX_ADDRESS);
        // SAFETY: it writes at most `len` bytes.
        let result = unsafe {
            ((*(*self.endpoint.0).cm).getname)(self.endpoint.fid(), address.as_mut_ptr(), &mut len)
        };
        self.provider_info.library.check("fi_getname", result)?;
        address.truncate(len);
        Ok(address)
    }

    /// The handle by which to send to `address`.
    pub fn insert(&mut self, address: &[u8]) -> Result<u64, String> {
        let (mut padded, mut handle) = (address.to_vec(), 0);
        padded.resize(MAX_ADDRESS + 1, 0);
        let av = self.addresses.0;
        // SAFETY: the provider reads one address, and the padding covers any length.
        let inserted = unsafe {
            ((*(*av).ops).insert)(av, padded.as_ptr(), 1, &mut handle, 0, ptr::null_mut())
        };
        self.provider_info.library.check("fi_av_insert", inserted)?;
        if inserted == 1 { Ok(handle) } else { Err("fi_av_insert refused its address".into()) }
    }

    /// A slot for `len` bytes, at most [`LARGE`].
    pub fn take_slot(&mut self, len: usize) -> Result<Slot, String> {
        let large = len > SMALL;
        loop {
            match self.free[usize::from(large)].pop() {
                Some(slot) => return Ok(slot),
                None => self.add_slab(if large { LARGE } else { SMALL })?,
            }
        }
    }

    pub fn release(&mut self, slot: Slot) {
        self.free[usize::from(self.capacity(&slot) > SMALL)].push(slot);
    }

    pub fn capacity(&self, slot: &Slot) -> usize {
        self.places[slot.index()].capacity
    }

    pub fn bytes(&mut self, slot: &Slot) -> &mut [u8] {
        let place = &self.places[slot.index()];
        // SAFETY: the bytes lie in a slab, and the provider does not have the slot.
        unsafe { std::slice::from_raw_parts_mut(place.bytes(), place.capacity) }
    }

    fn add_slab(&mut self, capacity: usize) -> Result<(), String> {
        let (library, stride) = (self.provider_info.library, size_of::<Preamble>() + capacity);
        let memory = MmapMut::map_anon(SLAB.next_multiple_of(stride))
            .map_err(|error| format!("mmap: {error}"))?;
        let memory = MmapRaw::from(memory);
        let (base, len, key) = (memory.as_mut_ptr(), memory.len(), self.slabs.len() as u64);
        // SAFETY: the memory outlives its registration, and each preamble lies inside it, aligned.
        unsafe {
            let (register, domain) = ((*(*self.domain.0).mr).reg, self.domain.fid());
            let region = Object::open(library, "fi_mr_reg", |out| {
                register(domain, base, len, abi::SEND | abi::RECV, 0, key, 0, out, ptr::null_mut())
            })?;
            if (*(*self.provider_info.info).domain_attr).mr_mode & abi::MR_ENDPOINT != 0 {
                library.check("fi_mr_bind", region.bind(&self.endpoint, 0))?;
                library.check("fi_mr_enable", region.enable())?;
            }
            for offset in (0..len).step_by(stride) {
                let (preamble, index) =
                    (base.add(offset).cast::<Preamble>(), self.places.len() as u32);
                (*preamble).index = index;
                self.places.push(Place { preamble, capacity, descriptor: (*region.0).descriptor });
                self.release(Slot(index));
            }
            self.slabs.push((region, memory));
        }
        Ok(())
    }

    /// Sends the first `len` bytes of `slot`. If `confirmed`, it completes only once they have arrived.
    pub fn send(
        &mut self,
        slot: Slot,
        len: usize,
        address: u64,
        confirmed: bool,
    ) -> Result<(), Refusal> {
        let (place, endpoint) = (&self.places[slot.index()], self.endpoint.0);
        let (mut descriptor, iov_len) = (place.descriptor, len.min(place.capacity));
        let message = abi::Msg {
            iov: &libc::iovec { iov_base: place.bytes().cast(), iov_len },
            descriptors: &mut descriptor,
            iov_count: 1,
            address,
            context: place.preamble.cast(),
            data: 0,
        };
        let flags = abi::COMPLETION | if confirmed { abi::TRANSMIT_COMPLETE } else { 0 };
        // SAFETY: the bytes and the context stay untouched until the completion returns the slot.
        let result = unsafe { ((*(*endpoint).msg).sendmsg)(endpoint, &message, flags) };
        self.posted("fi_sendmsg", result, slot)
    }

    pub fn receive(&mut self, slot: Slot) -> Result<(), Refusal> {
        let (place, endpoint) = (&self.places[slot.index()], self.endpoint.0);
        // SAFETY: as for a send.
        let result = unsafe {
            let (post, context) = ((*(*endpoint).msg).recv, place.preamble.cast());
            post(
                endpoint,
                place.bytes(),
                place.capacity,
                place.descriptor,
                abi::ADDR_UNSPEC,
                context,
            )
        };
        self.posted("fi_recv", result, slot)
    }

    fn posted(&self, call: &str, result: isize, slot: Slot) -> Result<(), Refusal> {
        if result as c_int == -abi::EAGAIN {
            return Err(Refusal::Busy(slot));
        }
        self.provider_info
            .library
            .check(call, result as c_int)
            .map_err(|cause| Refusal::Failed(slot, cause))
    }

    /// Drives the provider, and collects what has finished.
    pub fn completions(
        &mut self,
    ) -> Result<heapless::Vec<Completion, COMPLETIONS_AT_ONCE>, String> {
        let (queue, library) = (self.completions.0, self.provider_info.library);
        let mut entries = [abi::CqEntry::default(); COMPLETIONS_AT_ONCE];
        // SAFETY: the entries have the queue's format, and every context is a slot's preamble.
        unsafe {
            let slot = |entry: &abi::CqEntry| Slot((*entry.context.cast::<Preamble>()).index);
            let count = ((*(*queue).ops).read)(queue, entries.as_mut_ptr(), entries.len()) as c_int;
            if count == -abi::EAVAIL {
                let mut error = abi::CqError::default();
                let found = ((*(*queue).ops).readerr)(queue, &mut error, 0) == 1;
                let outcome =
                    library.check("the transfer failed", -error.err.abs().max(1)).map(|()| 0);
                // An error without a context belongs to no operation.
                let ours = found && !error.entry.context.is_null();
                return Ok(ours.then(|| (slot(&error.entry), outcome)).into_iter().collect());
            }
            if count != -abi::EAGAIN {
                library.check("fi_cq_read", count)?;
            }
            Ok(entries[..count.max(0) as usize]
                .iter()
                .map(|entry| (slot(entry), Ok(entry.len)))
                .collect())
        }
    }

    /// What becomes readable after [`may_sleep`](Self::may_sleep), if the provider has such a thing.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the queue keeps it open.
        self.wait_fd.map(|fd| unsafe { BorrowedFd::borrow_raw(fd) })
    }

    /// Arms the descriptor. False if there is work already.
    pub fn may_sleep(&mut self) -> bool {
        let (fabric, mut queue) = (self.fabric.0, self.completions.fid());
        // SAFETY: the queue has a wait object.
        self.wait_fd.is_none()
            || unsafe { ((*(*fabric).ops).trywait)(fabric, &mut queue, 1) } != -abi::EAGAIN
    }
}
