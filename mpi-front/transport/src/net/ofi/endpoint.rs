//! A reliable-datagram endpoint and its registered buffers.

use std::ffi::{c_int, c_void};
use std::os::fd::BorrowedFd;
use std::ptr;

use super::abi;
use super::library::{Limits, ProviderInfo};
use super::object::Object;
use super::offers::Offer;
use super::regions::Regions;
use super::slots::{Slot, Slots};
use crate::{Direction, RemoteAddress};

/// More than the posted receives. Each read also lets the provider take in more, and if reads fall
/// behind that, it buffers the rest without limit.
const COMPLETIONS_AT_ONCE: usize = 64;
/// Longer than any provider's address.
const MAX_ADDRESS: usize = 256;

/// Why a post failed. The slot comes back.
pub enum Refusal {
    /// `FI_EAGAIN`: try again after reading completions.
    Busy(Slot),
    Failed(Slot, String),
}

/// A finished operation: the length received, or why it failed.
pub type Completion = (Slot, Result<usize, String>);

/// The local side of a read or a write.
pub struct Local {
    pub memory: *mut [u8],
    pub descriptor: *mut c_void,
}

/// The fields are in the order in which they must be closed, unless regions are bound to the endpoint.
pub struct Endpoint {
    endpoint: Object<abi::Ep>,
    pub regions: Regions,
    pub slots: Slots,
    addresses: Object<abi::Av>,
    completions: Object<abi::Cq>,
    domain: Object<abi::Domain>,
    fabric: Object<abi::Fabric>,
    provider_info: ProviderInfo,
    pub limits: Limits,
    wait_fd: Option<c_int>,
    /// Whether the endpoint and its slots stay until the process ends. As rxm 1.17 closes a verbs
    /// connection, it posts a receive on the freed queue pair for each message that has just come.
    /// No handshake prevents that, because rxm sends credits of its own.
    stays_open: bool,
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if self.limits.has_mode(abi::MR_ENDPOINT) {
            self.regions.close_all();
        }
        if self.stays_open {
            self.endpoint.keep_open();
            self.addresses.keep_open();
            self.completions.keep_open();
            self.domain.keep_open();
            self.fabric.keep_open();
            std::mem::forget(std::mem::take(&mut self.slots));
        }
    }
}

// SAFETY: under `FI_THREAD_DOMAIN` any thread may call, one at a time, and the type is not `Sync`.
unsafe impl Send for Endpoint {}

impl Endpoint {
    pub fn open(provider_info: ProviderInfo, job_size: u32) -> Result<Self, String> {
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
            let (kind, count) = ((*(*info).domain_attr).av_type, job_size as usize);
            let mut attr = abi::AvAttr { kind, count, ..Default::default() };
            let addresses = Object::open(library, "fi_av_open", |out| {
                (ops.av_open)(domain.0, &mut attr, out, none)
            })?;
            let endpoint = Object::open(library, "fi_endpoint", |out| {
                (ops.endpoint)(domain.0, info, out, none)
            })?;
            library.check("fi_ep_bind", endpoint.bind(addresses.fid(), 0))?;
            library.check("fi_ep_bind", endpoint.bind(completions.fid(), abi::SEND | abi::RECV))?;
            library.check("fi_enable", endpoint.enable())?;
            let limits = provider_info.limits();
            Ok(Self {
                stays_open: provider_info.offer().provider == "verbs;ofi_rxm",
                regions: Regions::new(library, limits, &domain, &endpoint),
                endpoint,
                slots: Slots::default(),
                addresses,
                completions,
                domain,
                fabric,
                provider_info,
                limits,
                wait_fd,
            })
        }
    }

    pub fn provider(&self) -> Offer {
        self.provider_info.offer()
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

    /// A slot for `len` bytes, at most [`LARGE`](super::slots::LARGE).
    pub fn take_slot(&mut self, len: usize) -> Result<Slot, String> {
        let transfers = if self.limits.has_rma { abi::READ | abi::WRITE } else { 0 };
        self.slots.take(len, |slab| {
            // SAFETY: the slots are dropped after the regions.
            let region = unsafe { self.regions.register(slab, abi::SEND | abi::RECV | transfers) }?;
            if self.stays_open {
                self.regions.keep_open(&region);
            }
            Ok(self.regions.descriptor(&region))
        })
    }

    /// Sends the first `len` bytes of `slot`. If `confirmed`, it completes only once they have arrived.
    pub fn send(
        &mut self,
        slot: Slot,
        len: usize,
        address: u64,
        confirmed: bool,
    ) -> Result<(), Refusal> {
        let (place, endpoint) = (self.slots.place(&slot), self.endpoint.0);
        let (mut descriptor, iov_len) = (place.descriptor, len.min(place.capacity));
        let message = abi::Msg {
            iov: &libc::iovec { iov_base: place.bytes().cast(), iov_len },
            descriptors: &mut descriptor,
            iov_count: 1,
            address,
            context: place.context(),
            data: 0,
        };
        let flags = abi::COMPLETION | if confirmed { abi::TRANSMIT_COMPLETE } else { 0 };
        // SAFETY: the bytes and the context stay untouched until the completion returns the slot.
        let result = unsafe { ((*(*endpoint).msg).sendmsg)(endpoint, &message, flags) };
        self.posted("fi_sendmsg", result, slot)
    }

    pub fn receive(&mut self, slot: Slot) -> Result<(), Refusal> {
        let (place, endpoint) = (self.slots.place(&slot), self.endpoint.0);
        // SAFETY: as for a send.
        let result = unsafe {
            let (post, context) = ((*(*endpoint).msg).recv, place.context());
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

    /// Posts a read or a write, which returns `slot` when it completes.
    ///
    /// # Safety
    /// The local memory is valid for that, and registered if the provider demands it.
    pub unsafe fn transfer(
        &mut self,
        slot: Slot,
        direction: Direction,
        Local { memory, mut descriptor }: Local,
        (address, remote): (u64, RemoteAddress),
    ) -> Result<(), Refusal> {
        let message = abi::RmaMsg {
            iov: &libc::iovec { iov_base: memory.cast(), iov_len: memory.len() },
            descriptors: &mut descriptor,
            iov_count: 1,
            address,
            rma_iov: &abi::RmaIov { address: remote.address, len: memory.len(), key: remote.key },
            rma_iov_count: 1,
            context: self.slots.place(&slot).context(),
            data: 0,
        };
        let endpoint = self.endpoint.0;
        // SAFETY: the caller vouches for the memory, and the context stays untouched.
        let (call, result) = unsafe {
            let (ops, delivered) = (&*(*endpoint).rma, abi::COMPLETION | abi::DELIVERY_COMPLETE);
            match direction {
                Direction::Read => {
                    ("fi_readmsg", (ops.readmsg)(endpoint, &message, abi::COMPLETION))
                }
                Direction::Write => ("fi_writemsg", (ops.writemsg)(endpoint, &message, delivered)),
            }
        };
        self.posted(call, result, slot)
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
        // SAFETY: the entries have the queue's format, and every context is a slot's.
        unsafe {
            let slot = |entry: &abi::CqEntry| Slot::of_context(entry.context);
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
