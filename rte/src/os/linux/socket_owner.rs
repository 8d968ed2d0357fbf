//! Asks the kernel whose a TCP socket is.

use std::net::SocketAddrV4;
use std::{fs, io};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

/// The user who owns the TCP socket on this host that is connected from `source` to `destination`.
pub fn socket_owner(source: SocketAddrV4, destination: SocketAddrV4) -> io::Result<Option<u32>> {
    owner_by_netlink(source, destination)
        .map_or_else(|| owner_by_table(source, destination), |owner| Ok(Some(owner)))
}

/// One exact look-up, laid out as in sock_diag(7).
fn owner_by_netlink(source: SocketAddrV4, destination: SocketAddrV4) -> Option<u32> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const ESTABLISHED: u8 = 1;
    let mut request = [0; 72];
    request[0..4].copy_from_slice(&72u32.to_ne_bytes());
    request[4..6].copy_from_slice(&SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&(libc::NLM_F_REQUEST as u16).to_ne_bytes());
    request[16..18].copy_from_slice(&[libc::AF_INET as u8, libc::IPPROTO_TCP as u8]);
    request[20..24].fill(0xff); // in any state
    request[24..26].copy_from_slice(&source.port().to_be_bytes());
    request[26..28].copy_from_slice(&destination.port().to_be_bytes());
    request[28..32].copy_from_slice(&source.ip().octets());
    request[44..48].copy_from_slice(&destination.ip().octets());
    request[64..72].fill(0xff); // with any cookie

    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let kernel = rustix::net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        flags,
        Some(netlink::SOCK_DIAG),
    )
    .ok()?;
    rustix::net::send(&kernel, &request, SendFlags::empty()).ok()?;
    let mut reply = [0; 88];
    let (length, _) = rustix::net::recv(&kernel, &mut reply, RecvFlags::empty()).ok()?;
    // A socket that has been closed belongs to nobody, and is reported as root's.
    let found = length == reply.len()
        && reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes()
        && reply[17] == ESTABLISHED;
    found.then(|| u32::from_ne_bytes([reply[80], reply[81], reply[82], reply[83]]))
}

/// Slower, since it lists every socket, but there where sandboxes deny netlink.
fn owner_by_table(source: SocketAddrV4, destination: SocketAddrV4) -> io::Result<Option<u32>> {
    let spell = |end: SocketAddrV4| {
        format!("{:08X}:{:04X}", u32::from_ne_bytes(end.ip().octets()), end.port())
    };
    let established = format!(": {} {} 01 ", spell(source), spell(destination));
    let table = fs::read_to_string("/proc/net/tcp")?;
    Ok(table
        .lines()
        .find(|line| line.contains(&established))
        .and_then(|line| line.split_whitespace().nth(7)?.parse().ok()))
}

#[cfg(test)]
mod tests {
    use std::net::{SocketAddr, TcpListener, TcpStream};

    use super::*;

    #[test]
    fn both_methods_find_a_socket_s_owner_until_it_closes() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (SocketAddr::V4(source), SocketAddr::V4(destination)) =
            (client.local_addr().unwrap(), client.peer_addr().unwrap())
        else {
            unreachable!()
        };
        let me = rustix::process::geteuid().as_raw();
        assert_eq!(owner_by_netlink(source, destination), Some(me));
        assert_eq!(owner_by_table(source, destination).unwrap(), Some(me));
        client.shutdown(std::net::Shutdown::Both).unwrap();
        assert_eq!(socket_owner(source, destination).unwrap(), None);
    }
}
