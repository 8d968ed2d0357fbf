//! The networks: TCP and libfabric.

mod descriptors;
pub mod frame;
mod interfaces;
mod lookups;
mod ofi;
mod rdma_devices;
mod split;
mod tcp;

use std::sync::Arc;

pub use self::rdma_devices::{RdmaDevice, rdma_devices};
pub use self::split::Split;
pub use self::tcp::Alerts;
use crate::{Directory, Network, ProcessName};

/// Which network to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The kernel's TCP.
    Tcp,
    /// libfabric, loaded at run time.
    Ofi,
    /// The same, but no provider that works in software.
    Rdma,
}

/// What a network needs to know about this process.
#[derive(Clone, Debug)]
pub struct Config {
    /// Which network to use.
    pub kind: Kind,
    /// This process.
    pub name: ProcessName,
    /// The number of ranks in its job.
    pub job_size: u32,
    /// The host's name, for peers' error messages. It is never resolved.
    pub host: String,
    /// Listen on no outside address.
    pub loopback_only: bool,
    /// The interfaces that peers may use: names or subnets, separated by commas.
    pub interface: Option<String>,
}

/// Starts listening. Links open on first use.
pub fn open(config: Config, directory: Arc<dyn Directory>) -> Result<Box<dyn Network>, String> {
    match config.kind {
        Kind::Tcp => Ok(Box::new(tcp::Tcp::open(config, directory)?)),
        Kind::Ofi | Kind::Rdma => Ok(Box::new(ofi::Ofi::open(config, directory)?)),
    }
}

/// The libfabric provider and device that [`open`] would use. It opens them, and closes them again.
pub fn try_provider(config: &Config) -> Result<String, String> {
    ofi::open_endpoint(config).map(|endpoint| endpoint.provider().to_string())
}

/// Cuts a TCP process address to `len` bytes, at least 105, by dropping its least likely IP addresses.
pub fn shorten_tcp_process_address(process_address: &[u8], len: usize) -> &[u8] {
    &process_address[..process_address.len()
        - process_address.len().saturating_sub(len).next_multiple_of(tcp::ADDRESS_LEN)]
}

/// Bytes that nobody can guess.
fn random<const N: usize>() -> std::io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(bytes)
}

/// Drops what arrives while a network closes.
struct Discard;

impl crate::Sink for Discard {
    fn packet(&mut self, _: crate::Peer, _: crate::Header, _: &[u8]) {}
}
