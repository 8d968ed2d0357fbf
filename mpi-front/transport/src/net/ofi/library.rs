//! Loading libfabric, and choosing among its providers.

use std::ffi::{CStr, c_char, c_int};
use std::net::IpAddr;
use std::ptr;
use std::sync::LazyLock;

use super::abi;
use crate::net::{Config, interfaces};

const FILE_NAME: &str = "libfabric.so.1";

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
        static LIBRARY: LazyLock<Result<Library, libloading::Error>> =
            LazyLock::new(|| keeping_signal_handlers(Library::load));
        LIBRARY.as_ref().map_err(|error| format!("cannot load libfabric: {error}"))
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

    /// The provider and domain to use: libfabric's favourite, on the best interface allowed.
    pub fn choose(&'static self, config: &Config) -> Result<ProviderInfo, String> {
        let hints = self.hints()?;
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

        let known: Vec<_> = provider_infos.iter().map(ProviderInfo::to_string).collect();
        let wanted = config.interface.as_deref();
        // The name may be that of a device which has no IP address.
        let addresses = interfaces::offered(wanted).unwrap_or_default();
        let is_named = |provider_info: &ProviderInfo| {
            wanted.is_some_and(|it| it.split(',').any(|name| name.trim() == provider_info.domain()))
        };
        let preference = |provider_info: &ProviderInfo| match provider_info.ip() {
            Some(ip) if config.loopback_only => ip.is_loopback().then_some(ip.is_ipv6().into()),
            Some(ip) => {
                let place = addresses.iter().position(|&address| address == ip);
                place.or(is_named(provider_info).then_some(usize::MAX))
            }
            None => (wanted.is_none() || is_named(provider_info)).then_some(0),
        };
        provider_infos.retain(|provider_info| preference(provider_info).is_some());
        let provider = provider_infos.first().map(ProviderInfo::provider).unwrap_or_default();
        provider_infos.retain(|provider_info| provider_info.provider() == provider);
        provider_infos.into_iter().min_by_key(preference).ok_or_else(|| {
            let place = if config.loopback_only {
                "loopback"
            } else {
                wanted.unwrap_or("an outside address")
            };
            format!("no provider works on {place}; there are {}", known.join(", "))
        })
    }

    fn hints(&'static self) -> Result<ProviderInfo, String> {
        let hints = self.duplicate(ptr::null())?;
        // SAFETY: duplicating null gives zeroed hints with every attribute structure allocated.
        unsafe {
            let info = &mut *hints.info;
            info.caps = abi::MSG | abi::LOCAL_COMM | abi::REMOTE_COMM;
            info.mode = abi::CONTEXT | abi::CONTEXT2;
            (*info.tx_attr).msg_order = abi::ORDER_SAS;
            (*info.rx_attr).msg_order = abi::ORDER_SAS;
            (*info.ep_attr).kind = abi::EP_RDM;
            (*info.ep_attr).max_msg_size = super::endpoint::LARGE;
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
    pub fn provider(&self) -> String {
        // SAFETY: a description from `fi_getinfo` has all its attributes.
        unsafe { text((*(*self.info).fabric_attr).prov_name) }
    }

    fn domain(&self) -> String {
        // SAFETY: as above.
        unsafe { text((*(*self.info).domain_attr).name) }
    }

    fn ip(&self) -> Option<IpAddr> {
        // SAFETY: as above, and the address has the stated length.
        let address = unsafe {
            let info = &*self.info;
            if !abi::SOCKADDR_FORMATS.contains(&info.addr_format) || info.src_addr.is_null() {
                return None;
            }
            rustix::net::SocketAddrAny::read(info.src_addr.cast(), info.src_addrlen as _)
        };
        std::net::SocketAddr::try_from(address).ok().map(|address| address.ip())
    }
}

impl std::fmt::Display for ProviderInfo {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} on {}", self.provider(), self.domain())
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
