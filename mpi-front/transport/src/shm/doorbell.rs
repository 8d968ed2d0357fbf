//! Wakes a sleeping rank. A socket, unlike a futex, can be awaited together with the network.
//!
//! It has no file. A datagram's content is ignored, so another user's process can cause no more than
//! a spurious wake-up.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{self, RecvFlags};

use crate::os;

/// Bounds the time that a flood of datagrams can take.
const MOST_DRAINED: usize = 64;

pub(super) struct Doorbell {
    socket: OwnedFd,
    name: u64,
}

impl Doorbell {
    pub(super) fn new() -> io::Result<Self> {
        os::datagram_socket().map(|(socket, name)| Self { socket, name })
    }

    pub(super) fn name(&self) -> u64 {
        self.name
    }

    /// Rings the doorbell called `name`. That fails only if it has rung already or its owner is
    /// gone, or if this socket's buffer is full, and then the sleeper's time limit wakes it.
    #[cold]
    pub(super) fn ring(&self, name: u64) {
        os::send_datagram(&self.socket, name);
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
