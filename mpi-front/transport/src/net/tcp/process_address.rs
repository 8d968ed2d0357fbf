//! What a process publishes so that others can reach it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::handshake::{HostName, Secret};

const TAG: &[u8] = b"tcp2";
/// An encoded process address ends with its IP addresses, of this many bytes each.
pub const ADDRESS_LEN: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProcessAddress {
    pub secret: Secret,
    pub port: u16,
    /// For UDP, or zero.
    pub alert_port: u16,
    pub host: HostName,
    /// Outside addresses, best first. Loopback is implied.
    pub addresses: Vec<IpAddr>,
}

impl ProcessAddress {
    pub fn encode(&self) -> Vec<u8> {
        let host = self.host.trimmed();
        let ports = [self.port, self.alert_port].map(u16::to_le_bytes);
        let mut bytes =
            [TAG, &self.secret, ports.as_flattened(), &[host.len() as u8], host].concat();
        bytes.extend(self.addresses.iter().flat_map(|address| match address {
            IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
            IpAddr::V6(address) => address.octets(),
        }));
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (&secret, rest) = bytes.strip_prefix(TAG)?.split_first_chunk()?;
        let (&port, rest) = rest.split_first_chunk()?;
        let (&alert_port, rest) = rest.split_first_chunk()?;
        let (&host_len, rest) = rest.split_first()?;
        let (host, rest) = rest.split_at_checked(host_len.into())?;
        let (addresses, []) = rest.as_chunks::<ADDRESS_LEN>() else { return None };
        Some(Self {
            secret,
            port: u16::from_le_bytes(port),
            alert_port: u16::from_le_bytes(alert_port),
            host: HostName::new(host),
            addresses: addresses.iter().map(|&ip| Ipv6Addr::from(ip).to_canonical()).collect(),
        })
    }

    /// Where the owner of `mine` should look for this address's owner, likeliest first.
    ///
    /// An address that both hosts have, such as that of a container bridge, leads back to the
    /// host that connects. It comes last, with loopback, since two names may still be one host.
    pub fn routes_from(&self, mine: &ProcessAddress) -> Vec<SocketAddr> {
        let (shared, distinct): (Vec<IpAddr>, _) =
            self.addresses.iter().partition(|address| mine.addresses.contains(address));
        let loopback = vec![Ipv4Addr::LOCALHOST.into()];
        let order = if self.host == mine.host && distinct.is_empty() {
            [loopback, distinct, shared]
        } else {
            [distinct, loopback, shared]
        };
        order.concat().into_iter().map(|address| SocketAddr::new(address, self.port)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process_address(host: &str, addresses: &[&str]) -> ProcessAddress {
        let addresses = addresses.iter().map(|text| text.parse().unwrap()).collect();
        ProcessAddress {
            secret: [7; 16],
            port: 9,
            alert_port: 10,
            host: HostName::new(host.as_bytes()),
            addresses,
        }
    }

    fn routes(to: &ProcessAddress, from: &ProcessAddress) -> Vec<String> {
        to.routes_from(from).iter().map(|route| route.ip().to_string()).collect()
    }

    #[test]
    fn a_process_address_round_trips_and_a_cut_one_is_refused() {
        let process_address = process_address("alder", &["10.0.0.1", "fd00::1"]);
        let bytes = process_address.encode();
        assert_eq!(ProcessAddress::decode(&bytes), Some(process_address));
        assert_eq!(ProcessAddress::decode(&bytes[..bytes.len() - 1]), None);
        assert_eq!(ProcessAddress::decode(&bytes[..20]), None);
    }

    #[test]
    fn a_bridge_address_that_both_hosts_have_comes_last() {
        let alder = process_address("alder", &["172.17.0.1", "10.0.0.1"]);
        let birch = process_address("birch", &["172.17.0.1", "10.0.0.2"]);
        assert_eq!(routes(&birch, &alder), ["10.0.0.2", "127.0.0.1", "172.17.0.1"]);
        assert_eq!(routes(&alder, &alder)[0], "127.0.0.1");
    }
}
