//! Opens an endpoint on the best provider and device.

use std::net::IpAddr;

use memmap2::MmapMut;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::abi;
use super::endpoint::Endpoint;
use super::library::{Library, ProviderInfo};
use super::offers::{self, Offer};
use crate::net::{Config, Kind, descriptors, interfaces};

/// A socket provider places its descriptors itself, so the limit on them rises beforehand.
const PROVIDER_DESCRIPTORS: u64 = 1 << 20;
/// What rxm pins for its buffers over verbs, with some to spare. It does so at the first message, and
/// reports a failure only as a full queue.
const VERBS_LOCKED_BYTES: u64 = 40 << 20;

/// rxm makes its completion queue long enough for this many peers, unless `FI_UNIVERSE_SIZE` says otherwise.
const DEFAULT_UNIVERSE_SIZE: u32 = 1024;

const RMA: u64 = abi::RMA | abi::READ | abi::WRITE | abi::REMOTE_READ | abi::REMOTE_WRITE;

pub fn open_endpoint(config: &Config) -> Result<Endpoint, String> {
    let mut first_failure = None;
    for provider_info in candidates(Library::get()?, config)? {
        let offer = provider_info.offer();
        match open_offer(provider_info, config.job_size) {
            Ok(endpoint) => {
                warn_of_short_queue(&offer, config);
                return Ok(endpoint);
            }
            Err(cause) => {
                _ = first_failure.get_or_insert(format!("{offer}: {}", explain(&offer, cause)))
            }
        }
    }
    Err(first_failure.unwrap_or_default())
}

/// `mpiexec` sets the variable. A library cannot, because the program's threads may be reading the environment.
fn warn_of_short_queue(offer: &Offer, config: &Config) {
    let is_short = config.job_size > DEFAULT_UNIVERSE_SIZE
        && offer.provider.contains("ofi_rxm")
        && std::env::var_os("FI_UNIVERSE_SIZE").is_none();
    if is_short && config.name.rank == 0 {
        let size = config.job_size;
        log::warn!("libfabric expects {DEFAULT_UNIVERSE_SIZE} peers; set FI_UNIVERSE_SIZE={size}");
    }
}

/// The offers to try, of which there is at least one.
fn candidates(library: &'static Library, config: &Config) -> Result<Vec<ProviderInfo>, String> {
    // The name may be that of a device which has no IP address.
    let addresses = interfaces::offered(config.interface.as_deref()).unwrap_or_default();
    // `FI_REMOTE_COMM` alone keeps EFA's own shared memory off, which has no descriptor to sleep
    // on. But libfabric 2 then offers loopback only under rxm, and jobs that connect need one provider.
    let is_loopback = !addresses.is_empty() && addresses.iter().all(IpAddr::is_loopback);
    let reaches =
        if config.loopback_only || is_loopback { &[0][..] } else { &[abi::REMOTE_COMM, 0] };
    let mut known = Ok(Vec::new());
    for capabilities in [RMA, 0].into_iter().flat_map(|rma| reaches.iter().map(move |it| rma | it))
    {
        known = library.offers(capabilities).map(|found| found.into_iter().map(Some).collect());
        let Ok(found) = &mut known else { continue };
        let offers: Vec<_> = found.iter().flatten().map(ProviderInfo::offer).collect();
        let places = offers::choose(&offers, config, &addresses);
        if !places.is_empty() {
            return Ok(places.into_iter().filter_map(|place| found[place].take()).collect());
        }
    }
    let mut names: Vec<_> = known?.iter().flatten().map(|it| it.offer().to_string()).collect();
    names.sort();
    names.dedup();
    let place = match &config.interface {
        Some(wanted) => wanted,
        None if config.loopback_only => "loopback",
        None => "an outside address",
    };
    let sort = if config.kind == Kind::Rdma { "RDMA provider" } else { "provider" };
    Err(format!("no {sort} works on {place}; there are {}", names.join(", ")))
}

fn open_offer(provider_info: ProviderInfo, job_size: u32) -> Result<Endpoint, String> {
    let offer = provider_info.offer();
    if offer.uses_sockets() {
        descriptors::raise_limit(|_| PROVIDER_DESCRIPTORS);
    }
    let Rlimit { maximum, .. } = getrlimit(Resource::Memlock);
    if !offer.is_software() {
        _ = setrlimit(Resource::Memlock, Rlimit { current: maximum, maximum });
    }
    let mut endpoint = Endpoint::open(provider_info, job_size)?;
    // A privileged process may pass the limit, so only a trial tells.
    if offer.core_provider() == "verbs" && maximum.is_some_and(|limit| limit < VERBS_LOCKED_BYTES) {
        let mut trial = MmapMut::map_anon(VERBS_LOCKED_BYTES as usize)
            .map_err(|error| format!("mmap: {error}"))?;
        // SAFETY: the region is closed first.
        let region = unsafe { endpoint.regions.register(&raw mut *trial, abi::RECV) };
        let needs = |cause| format!("a rank must pin {} MiB: {cause}", VERBS_LOCKED_BYTES >> 20);
        endpoint.regions.close(region.map_err(needs)?);
    }
    Ok(endpoint)
}

/// A low limit on locked memory shows as many different failures.
pub fn explain(offer: &Offer, cause: String) -> String {
    match getrlimit(Resource::Memlock).current {
        Some(limit) if !offer.is_software() => {
            format!("{cause} (`ulimit -l` allows only {} KiB of locked memory)", limit >> 10)
        }
        _ => cause,
    }
}
