//! What every transport carries.

/// A process, as an index into this process's table. The ranks of its own job come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Peer(pub u32);

impl Peer {
    /// The position in a table of peers.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The fixed part of a packet. Transports do not look inside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// What sort of packet this is.
    pub kind: u8,
    /// Three words whose meaning depends on `kind`.
    pub words: [u32; 3],
}

/// The bytes of an outgoing packet, which may still be scattered in memory.
pub trait Payload {
    /// The number of bytes.
    fn size(&self) -> usize;
    /// Gathers them into `out`, whose length is [`size`](Self::size).
    fn write_to(&self, out: &mut [u8]);
    /// The bytes themselves, if they already are one run.
    fn as_slice(&self) -> Option<&[u8]>;
}

impl Payload for &[u8] {
    #[inline]
    fn size(&self) -> usize {
        self.len()
    }

    #[inline]
    fn write_to(&self, out: &mut [u8]) {
        out.copy_from_slice(self);
    }

    #[inline]
    fn as_slice(&self) -> Option<&[u8]> {
        Some(self)
    }
}

/// The transport has no room for the packet now, and has taken none of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Full;

/// Where arriving packets go.
pub trait Sink {
    /// Takes a whole packet.
    fn packet(&mut self, from: Peer, header: Header, payload: &[u8]);

    /// Whether it is worth looking for the next packet at once.
    fn expects_more(&self) -> bool {
        false
    }

    /// The memory in which the `missing` bytes of this packet's payload belong, so that a transport can read
    /// straight into it. It may be longer than they are. With `None`, use [`packet`](Self::packet).
    ///
    /// After one `Some`, the rest of that payload must come this way too, in as many pieces as
    /// the transport likes, each followed by [`landed`](Self::landed).
    fn landing(&mut self, _from: Peer, _header: Header, _missing: usize) -> Option<&mut [u8]> {
        None
    }

    /// The first `bytes` of the last [`landing`](Self::landing) are filled.
    fn landed(&mut self, _from: Peer, _header: Header, _bytes: usize) {}
}
