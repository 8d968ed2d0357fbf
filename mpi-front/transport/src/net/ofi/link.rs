//! What is known of one peer, and the sequence header that keeps its messages in order. No I/O.

use std::collections::{HashMap, VecDeque};

use bytemuck::{Pod, Zeroable};

use super::slots::Slot;
use crate::net::frame::{Decoder, FrameError};
use crate::{Peer, ProcessName, Sink};

pub type Secret = [u8; 16];

/// Precedes the one frame of a message.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SequenceHeader {
    /// The receiver's.
    pub secret: Secret,
    job: u64,
    rank: u32,
    pub sequence: u32,
}

impl SequenceHeader {
    pub fn new(secret: Secret, from: ProcessName, sequence: u32) -> Self {
        Self { secret, job: from.job, rank: from.rank, sequence }
    }

    /// Completes a `message` that was queued before its receiver's address was known.
    pub fn set_secret(message: &mut [u8], secret: Secret) {
        message[std::mem::offset_of!(Self, secret)..][..secret.len()].copy_from_slice(&secret);
    }

    pub fn sender(&self) -> ProcessName {
        ProcessName { job: self.job, rank: self.rank }
    }
}

/// What a process publishes so that others can reach it.
pub struct ProcessAddress<'a> {
    pub secret: Secret,
    pub provider: &'a str,
    pub host: &'a str,
    /// The address of the TCP network that takes pings.
    pub tcp: &'a [u8],
    pub address: &'a [u8],
}

impl<'a> ProcessAddress<'a> {
    const TAG: &'static [u8] = b"ofi2";

    pub fn encode(&self) -> Vec<u8> {
        let (provider, host) = (self.provider.as_bytes(), self.host.as_bytes());
        let tcp_len = (self.tcp.len() as u32).to_le_bytes();
        [Self::TAG, &self.secret, &tcp_len, self.tcp, provider, &[0], host, &[0], self.address]
            .concat()
    }

    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (&secret, rest) = bytes.strip_prefix(Self::TAG)?.split_first_chunk()?;
        let (&tcp_len, rest) = rest.split_first_chunk()?;
        let (tcp, rest) = rest.split_at_checked(u32::from_le_bytes(tcp_len) as usize)?;
        let mut fields = rest.splitn(3, |&byte| byte == 0);
        let mut text = || str::from_utf8(fields.next()?).ok();
        Some(Self { secret, provider: text()?, host: text()?, tcp, address: fields.next()? })
    }
}

/// How to send to a peer.
#[derive(Clone, Copy)]
pub struct Route {
    pub address: u64,
    pub secret: Secret,
}

/// A message that the provider has not taken yet.
pub struct Queued {
    pub slot: Slot,
    pub len: usize,
    pub is_goodbye: bool,
}

pub struct PeerState {
    pub host: String,
    /// Looked up for the first send.
    pub route: Option<Route>,
    /// The route is being looked up, or tried.
    pub is_resolving: bool,
    /// Whether more than beats and a goodbye have been queued, so that a failed look-up loses data.
    pub has_packets: bool,
    pub sent: u32,
    pub queue: VecDeque<Queued>,
    /// The capacity of the slots that are queued or posted.
    pub held: usize,
    /// This process's beats since the peer was last heard, less those that found it stopped.
    pub silent_beats: u32,
    /// The peer has left, or is lost. Packets for it are dropped.
    pub ended: bool,
    /// So are the packets from it.
    pub is_forgotten: bool,
    pub incoming: Incoming,
}

impl PeerState {
    pub fn new(peer: Peer) -> Self {
        Self {
            host: String::new(),
            route: None,
            is_resolving: false,
            has_packets: false,
            sent: 0,
            queue: VecDeque::new(),
            held: 0,
            silent_beats: 0,
            ended: false,
            is_forgotten: false,
            incoming: Incoming { decoder: Decoder::new(peer), next: 0, early: HashMap::new() },
        }
    }
}

/// A provider matches messages in order, but may complete a short one before a long one.
pub struct Incoming {
    decoder: Decoder,
    next: u32,
    early: HashMap<u32, Vec<u8>>,
}

impl Incoming {
    pub fn take(
        &mut self,
        sequence: u32,
        frame: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<(), FrameError> {
        if sequence != self.next {
            self.early.insert(sequence, frame.to_vec());
            return Ok(());
        }
        self.decoder.feed(frame, sink)?;
        self.next = self.next.wrapping_add(1);
        while !self.early.is_empty()
            && let Some(frame) = self.early.remove(&self.next)
        {
            self.decoder.feed(&frame, sink)?;
            self.next = self.next.wrapping_add(1);
        }
        Ok(())
    }

    pub fn has_begun(&self) -> bool {
        self.next > 0
    }

    pub fn has_ended(&self) -> bool {
        self.decoder.has_ended()
    }
}
