//! Chooses among what libfabric's providers offer. No I/O.

use std::fmt;
use std::net::IpAddr;

use crate::net::{Config, Kind};

/// These open a socket for each peer.
const SOCKET_PROVIDERS: [&str; 3] = ["tcp", "net", "sockets"];
const OTHER_SOFTWARE_PROVIDERS: [&str; 3] = ["udp", "shm", "sm2"];

/// One provider on one device, with one address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    /// A core provider, and after semicolons those layered on it.
    pub provider: String,
    pub device: String,
    pub address: Address,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    Ip(IpAddr),
    /// The provider connects by socket addresses, and has no IP address here. On RoCE that fails.
    NoIp,
    /// In a format of the fabric's own.
    Native,
    /// It reaches no other host.
    Local,
}

impl Offer {
    pub fn core_provider(&self) -> &str {
        self.provider.split(';').next().unwrap_or_default()
    }

    pub fn uses_sockets(&self) -> bool {
        SOCKET_PROVIDERS.contains(&self.core_provider())
    }

    pub fn is_software(&self) -> bool {
        self.uses_sockets() || OTHER_SOFTWARE_PROVIDERS.contains(&self.core_provider())
    }

    /// Less is better, and `None` is not allowed. `addresses` are the allowed ones, best first.
    fn rank(&self, config: &Config, addresses: &[IpAddr]) -> Option<usize> {
        const AFTER_ADDRESSES: usize = usize::MAX - 1;
        let wanted = config.interface.as_deref();
        let is_named = wanted.is_some_and(|it| it.split(',').any(|it| it.trim() == self.device));
        let is_allowed = wanted.is_none() || is_named;
        match self.address {
            _ if config.kind == Kind::Rdma && self.is_software() => None,
            // A fabric has no loopback address, and its own takes no connection from the IP network.
            Address::Ip(ip) if config.loopback_only && (self.is_software() || ip.is_loopback()) => {
                ip.is_loopback().then_some(ip.is_ipv6().into())
            }
            Address::Ip(ip) => {
                let place = addresses.iter().position(|&address| address == ip);
                place.or(is_named.then_some(AFTER_ADDRESSES))
            }
            Address::NoIp => (is_allowed && !self.is_software()).then_some(AFTER_ADDRESSES + 1),
            Address::Native => is_allowed.then_some(0),
            Address::Local => None,
        }
    }
}

impl fmt::Display for Offer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} on {}", self.provider, self.device)
    }
}

/// The places of the offers to try, in order: those of libfabric's favourite provider among the
/// allowed ones, on the best interface first.
pub fn choose(offers: &[Offer], config: &Config, addresses: &[IpAddr]) -> Vec<usize> {
    let rank = |place: usize| offers[place].rank(config, addresses);
    let mut places: Vec<_> = (0..offers.len()).filter(|&place| rank(place).is_some()).collect();
    let provider = places.first().map(|&first| &offers[first].provider);
    places.retain(|&place| Some(&offers[place].provider) == provider);
    places.sort_by_key(|&place| rank(place));
    places
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ProcessName;

    const ETHERNET: [u8; 4] = [192, 0, 2, 1];
    const ROCE: [u8; 4] = [198, 51, 100, 1];

    /// The offers of a host with RoCE, whose Ethernet link looks faster.
    fn choice(
        kind: Kind,
        loopback_only: bool,
        interface: Option<&str>,
        ips: &[[u8; 4]],
    ) -> Vec<usize> {
        let offers = [
            ("shm", "shm", Address::Local),
            ("verbs;ofi_rxm", "rxe0", Address::NoIp),
            ("verbs;ofi_rxm", "rxe0", Address::Ip(ROCE.into())),
            ("tcp;ofi_rxm", "roce0", Address::Ip(ROCE.into())),
            ("tcp;ofi_rxm", "eth0", Address::Ip(ETHERNET.into())),
            ("tcp;ofi_rxm", "lo", Address::Ip([127, 0, 0, 1].into())),
        ];
        let offers = offers.map(|(provider, device, address)| Offer {
            provider: provider.into(),
            device: device.into(),
            address,
        });
        let (name, host) = (ProcessName { job: 1, rank: 0 }, String::new());
        let interface = interface.map(String::from);
        let config = Config { kind, name, job_size: 2, host, loopback_only, interface };
        choose(&offers, &config, &ips.iter().map(|&ip| ip.into()).collect::<Vec<_>>())
    }

    #[test]
    fn an_offer_without_an_ip_address_comes_last() {
        for loopback_only in [false, true] {
            assert_eq!(choice(Kind::Ofi, loopback_only, None, &[ETHERNET, ROCE]), [2, 1]);
            assert_eq!(choice(Kind::Ofi, loopback_only, Some("rxe0"), &[]), [2, 1]);
        }
    }

    #[test]
    fn a_named_interface_rules_out_the_others() {
        assert_eq!(choice(Kind::Ofi, false, Some("eth0"), &[ETHERNET]), [4]);
        assert_eq!(choice(Kind::Rdma, false, Some("eth0"), &[ETHERNET]), []);
    }

    #[test]
    fn sockets_stay_on_loopback_in_a_job_of_one_node() {
        assert_eq!(choice(Kind::Ofi, true, Some("eth0"), &[ETHERNET]), [5]);
    }
}
