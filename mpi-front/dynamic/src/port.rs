//! Ports, and their names.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use muster_engine::{ExpectingConnections, Result};
use muster_transport::net;

use crate::line::{Address, Exchange};
use crate::port_error;

/// Fits the shortest `MPI_MAX_PORT_NAME` of any ABI.
const MAX_NAME: usize = 255;
const PREFIX: &str = "muster:";
const MAX_ADDRESS: usize = (MAX_NAME - PREFIX.len()) * 3 / 4 - size_of::<u64>();

/// A place where other groups [`connect`](crate::connect). Dropping it fails the calls that wait.
pub struct Port {
    pub(crate) exchange: Exchange,
    /// Whether other hosts can reach it.
    pub(crate) is_outside: bool,
    name: String,
    _expecting: ExpectingConnections,
}

impl Port {
    /// Opens a port on `interface`, which is a name, an address or a subnet.
    ///
    /// With none, a job on one node takes calls from that node alone, unless `MUSTER_INTERFACE`
    /// is set.
    pub fn open(interface: Option<&str>) -> Result<Self> {
        Self::open_for(false, interface)
    }

    pub(crate) fn open_for(other_hosts: bool, interface: Option<&str>) -> Result<Self> {
        let is_outside = other_hosts || interface.is_some() || job_listens_outside();
        let interface = interface.map(String::from).or_else(configured_interface);
        let exchange = Exchange::for_callers(is_outside, interface)?;
        let name = encode(&exchange.address());
        Ok(Self { exchange, is_outside, name, _expecting: muster_engine::expect_connections() })
    }

    /// What a caller needs: one word of at most 255 letters. Whoever knows it can connect.
    pub fn name(&self) -> &str {
        &self.name
    }
}

fn configured_interface() -> Option<String> {
    muster_rte::settings::load().ok()?.interface.clone()
}

pub(crate) fn job_listens_outside() -> bool {
    muster_engine::job().node_of.iter().any(|&node| node != 0) || configured_interface().is_some()
}

fn encode(address: &Address) -> String {
    let process_address = net::shorten_tcp_process_address(&address.process_address, MAX_ADDRESS);
    format!("{PREFIX}{}", BASE64.encode([&address.id.to_le_bytes(), process_address].concat()))
}

/// Names come through files and terminals, so white space around one is ignored.
pub(crate) fn decode(name: &str) -> Result<Address> {
    let bytes = name.trim().strip_prefix(PREFIX).and_then(|text| BASE64.decode(text).ok());
    match bytes.as_deref().and_then(<[u8]>::split_first_chunk) {
        Some((&id, process_address)) => {
            Ok(Address { id: u64::from_le_bytes(id), process_address: process_address.into() })
        }
        None => Err(port_error(format_args!("{name:?} is not the name of a port of Muster"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_the_best_addresses_that_fit() {
        let short = Address { id: 7, process_address: (0..=40).collect() };
        assert_eq!(decode(&format!(" {}\r\n", encode(&short))).unwrap(), short);

        let long = Address { id: 7, process_address: vec![1; 87 + 20 * 16] };
        let name = encode(&long);
        assert!(name.len() <= MAX_NAME);
        assert_eq!(decode(&name).unwrap().process_address.len(), 87 + 5 * 16);
    }

    #[test]
    fn other_text_is_not_a_name() {
        for text in ["", "muster:", "muster:AAAA", "muster:!", "tag#0$description#host$"] {
            assert_eq!(decode(text).unwrap_err().class(), muster_engine::ErrorClass::Port);
        }
    }
}
