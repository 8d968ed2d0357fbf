//! Loading libfabric, and asking what its providers offer.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;
use std::sync::OnceLock;

use super::abi;
use super::offers::{Address, Offer};

const FILE_NAME: &str = crate::os::LIBFABRIC;

/// Libraries that libfabric links take these over as they load.
const GUARDED_SIGNALS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGABRT, libc::SIGINT, libc::SIGTERM];

pub struct Library {
    get_info: abi::GetInfo,
    dup_info: abi::DupInfo,
    free_info: abi::FreeInfo,
    pub open_fabric: abi::OpenFabric,
    str_error: abi::StrError,
    _code: libloading::Library,
}

impl Library {
    /// Loaded once, and never unloaded.
    pub fn get() -> Result<&'static Self, String> {
        static LIBRARY: OnceLock<Result<Library, libloading::Error>> = OnceLock::new();
        let library = LIBRARY.get_or_init(|| keeping_signal_handlers(Self::load));
        library.as_ref().map_err(|error| format!("cannot load libfabric: {error}"))
    }

    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: the types are those of libfabric's headers, and the code stays loaded.
        unsafe {
            let code = libloading::Library::new(FILE_NAME)?;
            Ok(Self {
                get_info: *code.get(b"fi_getinfo")?,
                dup_info: *code.get(b"fi_dupinfo")?,
                free_info: *code.get(b"fi_freeinfo")?,
                open_fabric: *code.get(b"fi_fabric")?,
                str_error: *code.get(b"fi_strerror")?,
                _code: code,
            })
        }
    }

    /// Turns the negative result of `call` into a message.
    pub fn check(&self, call: &str, result: c_int) -> Result<(), String> {
        if result >= 0 {
            return Ok(());
        }
        // SAFETY: `fi_strerror` gives a static string for any number.
        Err(format!("{call}: {}", unsafe { text((self.str_error)(-result)) }))
    }

    /// What the providers offer that has these capabilities beside messages, best first.
    pub fn offers(&'static self, capabilities: u64) -> Result<Vec<ProviderInfo>, String> {
        let hints = self.hints(capabilities)?;
        let mut first = ptr::null_mut();
        // SAFETY: the hints are valid, and the node and service may be null.
        let result = unsafe {
            (self.get_info)(abi::VERSION, ptr::null(), ptr::null(), 0, hints.info, &mut first)
        };
        self.check(
            "no provider has reliable, ordered messages (see FI_PROVIDER): fi_getinfo",
            result,
        )?;
        let list = ProviderInfo { library: self, info: first };
        let mut provider_infos = Vec::new();
        let mut next = list.info;
        while !next.is_null() {
            provider_infos.push(self.duplicate(next)?);
            // SAFETY: a member of the list, which is still allocated.
            next = unsafe { (*next).next };
        }
        Ok(provider_infos)
    }

    fn hints(&'static self, capabilities: u64) -> Result<ProviderInfo, String> {
        let hints = self.duplicate(ptr::null())?;
        // SAFETY: duplicating null gives zeroed hints with every attribute structure allocated.
        unsafe {
            let info = &mut *hints.info;
            info.caps = abi::MSG | capabilities;
            info.mode = abi::CONTEXT | abi::CONTEXT2;
            (*info.tx_attr).msg_order = abi::ORDER_SAS;
            (*info.rx_attr).msg_order = abi::ORDER_SAS;
            (*info.ep_attr).kind = abi::EP_RDM;
            (*info.ep_attr).max_msg_size = super::slots::LARGE;
            let domain = &mut *info.domain_attr;
            domain.threading = abi::THREAD_DOMAIN;
            domain.resource_mgmt = abi::RM_ENABLED;
            domain.mr_mode = abi::MR_LOCAL
                | abi::MR_VIRT_ADDR
                | abi::MR_ALLOCATED
                | abi::MR_PROV_KEY
                | abi::MR_ENDPOINT;
        }
        Ok(hints)
    }

    fn duplicate(&'static self, info: *const abi::Info) -> Result<ProviderInfo, String> {
        // SAFETY: callers pass null or a live description.
        let info = unsafe { (self.dup_info)(info) };
        if info.is_null() {
            return Err("fi_dupinfo: out of memory".into());
        }
        Ok(ProviderInfo { library: self, info })
    }
}

/// An `fi_info`: what one provider can do on one device.
pub struct ProviderInfo {
    pub library: &'static Library,
    pub info: *mut abi::Info,
}

impl ProviderInfo {
    pub fn offer(&self) -> Offer {
        // SAFETY: a description from `fi_getinfo` has all its attributes.
        unsafe {
            Offer {
                provider: text((*(*self.info).fabric_attr).prov_name),
                device: text((*(*self.info).domain_attr).name),
                address: self.address(),
            }
        }
    }

    fn address(&self) -> Address {
        // SAFETY: as above.
        let info = unsafe { &*self.info };
        if !(abi::SOCKADDR..=abi::SOCKADDR_IB).contains(&info.addr_format) {
            return if info.caps & abi::REMOTE_COMM == 0 {
                Address::Local
            } else {
                Address::Native
            };
        }
        if info.addr_format > abi::SOCKADDR_IN6 || info.src_addr.is_null() {
            return Address::NoIp;
        }
        // SAFETY: the address has the stated length.
        let address = unsafe {
            rustix::net::SocketAddrAny::read(info.src_addr.cast(), info.src_addrlen as _)
        };
        std::net::SocketAddr::try_from(address).map_or(Address::NoIp, |it| Address::Ip(it.ip()))
    }

    pub fn limits(&self) -> Limits {
        // SAFETY: as above.
        unsafe {
            let (info, domain) = (&*self.info, &*(*self.info).domain_attr);
            Limits {
                has_rma: info.caps & abi::RMA != 0,
                mr_mode: domain.mr_mode,
                key_bytes: domain.mr_key_size,
                longest_transfer: (*info.ep_attr).max_msg_size,
            }
        }
    }
}

/// What a provider allows and demands.
#[derive(Clone, Copy)]
pub struct Limits {
    pub has_rma: bool,
    mr_mode: c_int,
    pub key_bytes: usize,
    pub longest_transfer: usize,
}

impl Limits {
    pub fn has_mode(&self, mode: c_int) -> bool {
        self.mr_mode & mode != 0
    }
}

impl Drop for ProviderInfo {
    fn drop(&mut self) {
        // SAFETY: the library allocated it, and nothing else frees it.
        unsafe { (self.library.free_info)(self.info) }
    }
}

/// # Safety
/// `string` is null or ends with a NUL.
unsafe fn text(string: *const c_char) -> String {
    if string.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned()
}

fn keeping_signal_handlers<T>(load: impl FnOnce() -> T) -> T {
    // SAFETY: a zeroed action is valid, and this only reads the current one into it.
    let actions = GUARDED_SIGNALS.map(|signal| unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    });
    let loaded = load();
    for (signal, action) in GUARDED_SIGNALS.into_iter().zip(actions) {
        // SAFETY: it reinstates what the application had.
        unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
    }
    loaded
}
