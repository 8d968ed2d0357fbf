//! This host's addresses, and which of them to offer.

use std::cmp::Reverse;
use std::net::IpAddr;

use if_addrs::Interface;
use ipnet::IpNet;

/// The addresses that `wanted` selects (names or subnets, separated by commas), or else all that
/// could reach another host. The fastest interface comes first, and IPv4 before IPv6.
pub fn offered(wanted: Option<&str>) -> Result<Vec<IpAddr>, String> {
    let mut all = if_addrs::get_if_addrs()
        .map_err(|error| format!("cannot list the network interfaces: {error}"))?;
    all.retain(|interface| !(interface.is_link_local() && interface.ip().is_ipv6()));
    all.sort_by_cached_key(|interface| (Reverse(speed(&interface.name)), interface.ip().is_ipv6()));
    let Some(wanted) = wanted else {
        return Ok(all.iter().map(Interface::ip).filter(|ip| !ip.is_loopback()).collect());
    };
    let chosen: Vec<_> = wanted
        .split(',')
        .flat_map(|item| all.iter().filter(|interface| selects(item.trim(), interface)))
        .map(Interface::ip)
        .collect();
    if chosen.is_empty() {
        let known: Vec<_> = all.iter().map(|it| format!("{} ({})", it.name, it.ip())).collect();
        return Err(format!(
            "no network interface matches {wanted:?}; this host has {}",
            known.join(", ")
        ));
    }
    Ok(chosen)
}

fn selects(item: &str, interface: &Interface) -> bool {
    item == interface.name
        || item.parse() == Ok(interface.ip())
        || item.parse::<IpNet>().is_ok_and(|subnet| subnet.contains(&interface.ip()))
}

/// In Mbit/s, or zero if the system does not know. A bridge has none, since it may lead nowhere.
fn speed(name: &str) -> Option<u32> {
    let Some(classes) = crate::os::DEVICE_CLASSES else { return Some(0) };
    let folder = std::path::Path::new(classes).join("net").join(name);
    let stated = || std::fs::read_to_string(folder.join("speed")).ok()?.trim().parse().ok();
    (!folder.join("bridge").exists()).then(|| stated().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loopback_name() -> String {
        if_addrs::get_if_addrs().unwrap().into_iter().find(Interface::is_loopback).unwrap().name
    }

    #[test]
    fn interfaces_are_named_by_name_address_or_subnet() {
        let loopback = IpAddr::from([127, 0, 0, 1]);
        for wanted in [
            &*loopback_name(),
            "127.0.0.1",
            "127.0.0.0/8",
            &format!("absent0, {}", loopback_name()),
        ] {
            assert_eq!(offered(Some(wanted)).unwrap()[0], loopback, "{wanted}");
        }
        assert!(!offered(None).unwrap().contains(&loopback));
    }

    #[test]
    fn an_unknown_interface_is_refused_with_the_known_ones() {
        let error = offered(Some("absent0")).unwrap_err();
        assert!(
            error.contains("\"absent0\"")
                && error.contains(&format!("{} (127.0.0.1)", loopback_name())),
            "{error}"
        );
    }
}
