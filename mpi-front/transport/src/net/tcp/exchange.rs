//! Handshake messages on a nonblocking socket.

use std::io;

use bytemuck::Pod;

use super::sys::Socket;

/// A message that may arrive in pieces. Nothing beyond it is read.
pub struct Expected<T> {
    message: T,
    filled: usize,
}

impl<T: Pod> Expected<T> {
    pub fn new() -> Self {
        Self { message: T::zeroed(), filled: 0 }
    }

    /// The message, once it is whole.
    pub fn read(&mut self, socket: &Socket) -> io::Result<Option<T>> {
        let missing = &mut bytemuck::bytes_of_mut(&mut self.message)[self.filled..];
        self.filled += socket.read_both(&mut [], missing)?.unwrap_or(0);
        Ok((self.filled == size_of::<T>()).then_some(self.message))
    }
}

/// Writes a message to a new connection, which always has room for it.
pub fn say<T: Pod>(socket: &Socket, message: &T) -> io::Result<()> {
    if socket.write(bytemuck::bytes_of(message))? == Some(size_of::<T>()) {
        Ok(())
    } else {
        Err(io::ErrorKind::WriteZero.into())
    }
}
