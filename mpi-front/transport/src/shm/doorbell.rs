//! Wakes a sleeping rank. A socket, unlike a futex, can be awaited together with the network.
//!
//! The kernel picks the name, in Linux's abstract namespace, so there is no file. A datagram's
//! content is ignored, so another user's process can cause no more than a spurious wake-up.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{
    self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};

/// The length of a name that the kernel picks; see "Autobind feature" in unix(7).
const NAME_BYTES: usize = 5;
/// Bounds the time that a flood of datagrams can take.
const MOST_DRAINED: usize = 64;

pub(super) struct Doorbell {
    socket: OwnedFd,
    name: u64,
}

impl Doorbell {
    pub(super) fn new() -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, flags, None)?;
        net::bind(&socket, &SocketAddrUnix::new_unnamed())?;
        let address = SocketAddrUnix::try_from(net::getsockname(&socket)?)?;
        let picked = address.abstract_name().filter(|name| name.len() == NAME_BYTES);
        let mut name = [0; 8];
        name[..NAME_BYTES].copy_from_slice(picked.ok_or(io::ErrorKind::AddrNotAvailable)?);
        Ok(Self { socket, name: u64::from_le_bytes(name) })
    }

    pub(super) fn name(&self) -> u64 {
        self.name
    }

    /// Rings the doorbell called `name`. That fails only if it has rung already or its owner is
    /// gone, or if this socket's buffer is full, and then the sleeper's time limit wakes it.
    #[cold]
    pub(super) fn ring(&self, name: u64) {
        if let Ok(address) = SocketAddrUnix::new_abstract_name(&name.to_le_bytes()[..NAME_BYTES]) {
            _ = net::sendto(&self.socket, &[0], SendFlags::NOSIGNAL, &address);
        }
    }

    pub(super) fn drain(&self) {
        for _ in 0..MOST_DRAINED {
            if net::recv(&self.socket, &mut [0; 1], RecvFlags::empty()).is_err() {
                break;
            }
        }
    }

    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
