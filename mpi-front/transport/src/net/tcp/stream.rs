//! An open link: frames out and in.

use std::io;
use std::time::{Duration, Instant};

use super::SILENCE_LIMIT;
use super::outbox::Outbox;
use super::sys::{Socket, Token};
use crate::net::frame::{self, Decoder, GOODBYE, PREFIX_LEN};
use crate::{Full, Header, Payload, Peer, Sink};

/// Payloads up to this size are copied, and can share a system call with their neighbours.
const SMALL: usize = 4 << 10;
/// A batch of this size is written at once. Small packets are refused while one is stuck.
pub const BATCH: usize = 32 << 10;
/// This many sends in a row go out one by one before batching starts, so that a few messages
/// followed by computation are not held back.
const UNBATCHED: u32 = 3;
/// Sends further apart than this are not in a row. A write costs about as much.
const BURST_GAP: Duration = Duration::from_micros(5);
/// How many full reads one link gets before the others have their turn.
const READS_IN_A_ROW: usize = 8;

const KEEPALIVE_IDLE: Duration = Duration::from_secs(10);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(2);

/// Small sends in quick succession, with no poll between them.
struct Burst {
    sends: u32,
    poll: u64,
    latest: Instant,
}

pub struct Stream {
    socket: Socket,
    token: Token,
    decoder: Decoder,
    outbox: Outbox,
    burst: Burst,
    /// How much of a chunk's frame has been written, or put in the outbox, while it was refused.
    begun: usize,
    /// Whether the poller reports room: always when the outbox has bytes, and after [`Full`].
    wants_room: bool,
    /// Why writing stopped. Reading decides whether it is a fault: a goodbye may still be unread.
    write_error: Option<io::Error>,
    leaving: bool,
}

impl Stream {
    pub fn new(socket: Socket, peer: Peer, outbox: Outbox) -> io::Result<Self> {
        let token = Token::Connection(peer);
        socket.set_interest(token, false)?;
        socket.keep_alive(KEEPALIVE_IDLE, KEEPALIVE_INTERVAL)?;
        let mut stream = Self {
            socket,
            token,
            decoder: Decoder::new(peer),
            outbox,
            burst: Burst { sends: 0, poll: 0, latest: Instant::now() },
            begun: 0,
            wants_room: false,
            write_error: None,
            leaving: false,
        };
        stream.flush();
        Ok(stream)
    }

    pub fn has_unsent(&self) -> bool {
        !self.outbox.is_empty()
    }

    /// Whether the peer has said goodbye.
    pub fn has_ended(&self) -> bool {
        self.decoder.has_ended()
    }

    /// Takes a packet. `polls` counts the network's polls so far.
    #[inline]
    pub fn send(&mut self, header: Header, payload: &dyn Payload, polls: u64) -> Result<(), Full> {
        if payload.size() > SMALL {
            return self.send_large(header, payload);
        }
        if self.outbox.pending().len() >= BATCH {
            return Err(Full);
        }
        self.outbox.push_frame(header, payload);
        let in_a_row = self.burst.poll == polls && self.burst.latest.elapsed() < BURST_GAP;
        let sends = if in_a_row { self.burst.sends.saturating_add(1) } else { 1 };
        if sends <= UNBATCHED || self.outbox.pending().len() >= BATCH {
            self.flush();
        } else {
            self.want_room(true);
        }
        self.burst = Burst { sends, poll: polls, latest: Instant::now() };
        Ok(())
    }

    fn send_large(&mut self, header: Header, payload: &dyn Payload) -> Result<(), Full> {
        self.make_way()?;
        let Some(body) = payload.as_slice() else {
            self.outbox.push_frame(header, payload);
            self.flush();
            return Ok(());
        };
        let prefix = frame::prefix(header, body.len());
        let written = self.write_frame(&prefix, body, 0);
        beyond(written, &prefix, body).into_iter().for_each(|rest| self.outbox.push(rest));
        Ok(())
    }

    /// Refuses a chunk until the kernel has all of it. Its sender may then go and compute.
    pub fn send_chunk(&mut self, header: Header, payload: &dyn Payload) -> Result<(), Full> {
        self.make_way()?;
        let len = PREFIX_LEN + payload.size();
        match payload.as_slice() {
            Some(body) => {
                self.begun +=
                    self.write_frame(&frame::prefix(header, body.len()), body, self.begun);
            }
            None if self.begun == 0 => {
                self.outbox.push_frame(header, payload);
                self.begun = len;
                self.flush();
            }
            None => {}
        }
        if self.begun < len || self.has_unsent() {
            return Err(Full);
        }
        self.begun = 0;
        Ok(())
    }

    /// Empties the outbox, unless the kernel has no room.
    fn make_way(&mut self) -> Result<(), Full> {
        if self.has_unsent() {
            self.flush();
        }
        if self.wants_room { Err(Full) } else { Ok(()) }
    }

    /// Writes a frame from byte `start`, and says how many bytes need no more writing.
    fn write_frame(&mut self, prefix: &[u8], body: &[u8], start: usize) -> usize {
        let [first, second] = beyond(start, prefix, body);
        let len = first.len() + second.len();
        match self.socket.write_both(first, second) {
            Ok(written) => {
                self.want_room(written != Some(len));
                written.unwrap_or(0)
            }
            Err(error) => {
                self.stop_writing(error);
                len
            }
        }
    }

    /// Writes as much of the outbox as the kernel takes.
    #[inline]
    pub fn flush(&mut self) {
        if self.has_unsent() {
            match self.socket.write(self.outbox.pending()) {
                Ok(written) => self.outbox.consume(written.unwrap_or(0)),
                Err(error) => self.stop_writing(error),
            }
            if self.leaving && !self.has_unsent() {
                self.socket.stop_writing();
            }
        }
        self.want_room(self.has_unsent());
    }

    #[inline]
    fn want_room(&mut self, wanted: bool) {
        if self.wants_room != wanted {
            self.wants_room = wanted;
            if let Err(error) = self.socket.set_interest(self.token, wanted) {
                self.stop_writing(error);
            }
        }
    }

    /// Nothing may follow a lost byte. The peer sees the stream end, and ends its own.
    #[cold]
    fn stop_writing(&mut self, error: io::Error) {
        self.write_error.get_or_insert(error);
        self.outbox = Outbox::default();
        self.socket.stop_writing();
    }

    /// Delivers what has arrived, and says whether there was any.
    #[inline]
    pub fn receive(&mut self, scratch: &mut [u8], sink: &mut dyn Sink) -> io::Result<bool> {
        for turn in 0..READS_IN_A_ROW {
            let room = self.decoder.room(sink).map_err(io::Error::other)?;
            // After a large payload comes, as a rule, another: take little more than its prefix.
            let overflow =
                if room.len() > SMALL { &mut scratch[..PREFIX_LEN] } else { &mut *scratch };
            let (direct, capacity) = (room.len(), room.len() + overflow.len());
            let read = self.socket.read_both(room, overflow);
            let Some(read) = read.map_err(|error| self.write_error.take().unwrap_or(error))? else {
                return Ok(turn > 0);
            };
            self.decoder.advance(read.min(direct), sink);
            let rest = &overflow[..read.saturating_sub(direct)];
            self.decoder.feed(rest, sink).map_err(io::Error::other)?;
            if read < capacity || self.has_ended() {
                break;
            }
        }
        Ok(true)
    }

    /// Fails if the peer's host has gone silent. Gives back idle memory.
    pub fn inspect(&mut self) -> io::Result<()> {
        self.outbox.trim();
        self.decoder.trim();
        match self.socket.silence() {
            Some(silence) if silence > SILENCE_LIMIT => {
                Err(io::Error::other(format!("no answer in {} s", silence.as_secs())))
            }
            _ => Ok(()),
        }
    }

    /// Whether the peer's kernel has all that was sent.
    pub fn is_acknowledged(&self) -> bool {
        !self.has_unsent() && self.socket.unacknowledged() == 0
    }

    /// Says goodbye, once. True when the peer's kernel has that and all before it.
    pub fn leave(&mut self) -> bool {
        // In the middle of a frame, the goodbye would pass for data. The peer must see a break.
        if self.begun > 0 {
            return true;
        }
        if !std::mem::replace(&mut self.leaving, true) {
            self.outbox.push(&GOODBYE);
            self.flush();
        }
        !self.has_unsent() && self.socket.is_delivered()
    }
}

/// What follows the first `start` bytes of a frame.
fn beyond<'a>(start: usize, prefix: &'a [u8], body: &'a [u8]) -> [&'a [u8]; 2] {
    [&prefix[start.min(PREFIX_LEN)..], &body[start.saturating_sub(PREFIX_LEN)..]]
}
