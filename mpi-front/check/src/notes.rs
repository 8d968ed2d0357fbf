//! What ranks tell each other ahead of their messages.
//!
//! Packets from one rank to another stay in order, so a note has arrived once the message behind it has.

use borsh::{BorshDeserialize, BorshSerialize};
use hashbrown::HashSet;
use muster_engine::{self as engine, Buffer, Channel, Mode, Peer, Plane, Request};

use crate::pairing::Envelope;
use crate::place::Place;
use crate::signature::Signature;
use crate::window::Epoch;

const NOTE_TAG: i32 = 1 << 28;
pub const QUESTION_TAG: i32 = NOTE_TAG + 1;
/// The first of many.
pub const ANSWER_TAG: i32 = NOTE_TAG + 2;

/// All of the checker's messages go here, so they outlast the program's communicators.
pub fn channel() -> Channel<'static> {
    engine::world().channel(Plane::Service)
}

/// Describes one message.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Header {
    /// The rank in the job.
    pub sender: u32,
    pub place: Place,
    pub signature: Signature,
}

/// Its contexts are the receiver's.
#[derive(BorshSerialize, BorshDeserialize)]
pub enum Note {
    /// The next message with this envelope.
    Message(Envelope, Header),
    /// The notes for this context may be out of step with its messages.
    Disorder(u32),
    /// The end of an access epoch on the window with this context.
    Epoch(u32, Epoch),
}

#[derive(Default)]
pub struct Notes {
    told: HashSet<Peer>,
}

impl Notes {
    pub fn send(&mut self, to: Peer, note: &Note) {
        self.told.insert(to);
        channel().send_vec(borsh::to_vec(note).unwrap_or_default(), to.0, NOTE_TAG);
    }

    /// The next note that has arrived, and its sender's rank in the job.
    pub fn take(&mut self) -> Option<(u32, Note)> {
        let message = channel().claim(None, Some(NOTE_TAG))?.ok()?;
        let mut bytes =
            smallvec::SmallVec::<[u8; 64]>::from_elem(0, message.status().bytes as usize);
        // SAFETY: the bytes outlive the receive.
        let status =
            message.receive(unsafe { Buffer::bytes(bytes.as_mut_ptr(), bytes.len()) }).wait();
        Some((status.source, borsh::from_slice(&bytes).ok()?))
    }

    /// Requests that complete once all notes so far have arrived.
    pub fn flush(&mut self) -> Vec<Request> {
        let ask =
            |to: Peer| channel().send(&Buffer::empty(), to.0, QUESTION_TAG, Mode::Synchronous);
        self.told.drain().map(ask).collect()
    }
}
