//! Registers memory, in whichever modes the provider demands: see fi_mr(3).
//!
//! Nothing is cached here. A provider that gains by a cache has its own, which learns of unmapped memory.

use std::ffi::c_void;
use std::ptr;

use slab::Slab;

use super::abi;
use super::library::{Library, Limits};
use super::object::Object;
use crate::net::random;
use crate::{Region, RemoteAddress};

/// A provider with short keys may have given out the one that chance picks.
const KEY_ATTEMPTS: usize = 16;

pub struct Regions {
    library: &'static Library,
    limits: Limits,
    domain: *mut abi::Domain,
    endpoint: *mut abi::Fid,
    open: Slab<Object<abi::Region>>,
}

impl Regions {
    /// # Safety
    /// Nothing is registered once the domain or the endpoint has closed.
    pub unsafe fn new(
        library: &'static Library,
        limits: Limits,
        domain: &Object<abi::Domain>,
        endpoint: &Object<abi::Ep>,
    ) -> Self {
        Self { library, limits, domain: domain.0, endpoint: endpoint.fid(), open: Slab::new() }
    }

    /// # Safety
    /// The memory stays valid for `access` until the region is closed.
    pub unsafe fn register(&mut self, memory: *mut [u8], access: u64) -> Result<Region, String> {
        let (library, base) = (self.library, memory.cast::<u8>());
        let keys: Vec<_> = self.requested_keys()?;
        let region = Object::open(library, "fi_mr_reg", |out| {
            // SAFETY: the domain is open, and the caller vouches for the memory.
            let attempt = |key| unsafe {
                let (register, domain) = ((*(*self.domain).mr).reg, self.domain.cast());
                register(domain, base, memory.len(), access, 0, key, 0, out, ptr::null_mut())
            };
            keys.into_iter()
                .map(attempt)
                .find(|&result| result != -abi::ENOKEY)
                .unwrap_or(-abi::ENOKEY)
        })?;
        if self.limits.has_mode(abi::MR_ENDPOINT) {
            // SAFETY: the endpoint is open.
            library.check("fi_mr_bind", unsafe { region.bind(self.endpoint, 0) })?;
            library.check("fi_mr_enable", region.enable())?;
        }
        let is_virtual = self.limits.has_mode(abi::MR_VIRT_ADDR);
        let address = RemoteAddress {
            address: if is_virtual { base.expose_provenance() as u64 } else { 0 },
            // SAFETY: the region is open and enabled.
            key: unsafe { (*region.0).key },
        };
        Ok(Region { address, handle: self.open.insert(region) })
    }

    /// Random, since whoever can reach the provider's port and guess a key can use it.
    fn requested_keys(&self) -> Result<Vec<u64>, String> {
        if self.limits.has_mode(abi::MR_PROV_KEY) {
            return Ok(vec![0]);
        }
        let bytes = random::<{ 8 * KEY_ATTEMPTS }>().map_err(|error| error.to_string())?;
        // All ones is no key.
        let mask = u64::MAX >> (65 - 8 * self.limits.key_bytes.clamp(1, 8));
        Ok(bytes.as_chunks().0.iter().map(|&key| u64::from_ne_bytes(key) & mask).collect())
    }

    pub fn descriptor(&self, region: &Region) -> *mut c_void {
        // SAFETY: the region is open.
        unsafe { (*self.open[region.handle].0).descriptor }
    }

    pub fn close(&mut self, region: Region) {
        self.open.try_remove(region.handle);
    }

    pub fn keep_open(&mut self, region: &Region) {
        self.open[region.handle].keep_open();
    }

    pub fn close_all(&mut self) {
        self.open.clear();
    }
}
