//! Packets on a byte stream. No I/O.
//!
//! A frame is four little-endian words and then the payload. The first word holds the packet's
//! kind in its top byte and the payload's length below. [`GOODBYE`] ends a stream in good order.

use crate::{Header, Peer, Sink};

/// The bytes before a frame's payload.
pub const PREFIX_LEN: usize = 16;

/// The longest payload. It bounds what one peer can make a decoder hold. The kernel sends
/// in units of nearly 64 KiB, and a frame that just fills six is a third faster than one that
/// leaves a crumb over.
pub const MAX_PAYLOAD: usize = 383 << 10;

/// The last frame of a stream.
pub const GOODBYE: [u8; PREFIX_LEN] = [0xff; PREFIX_LEN];

const LENGTH_BITS: u32 = 24;

/// The prefix of a frame with `len` bytes of payload, at most [`MAX_PAYLOAD`].
#[inline]
pub fn prefix(header: Header, len: usize) -> [u8; PREFIX_LEN] {
    debug_assert!(len <= MAX_PAYLOAD);
    let [a, b, c] = header.words;
    bytemuck::cast([u32::from(header.kind) << LENGTH_BITS | len as u32, a, b, c].map(u32::to_le))
}

#[inline]
fn parse(prefix: [u8; PREFIX_LEN]) -> Result<(Header, usize), FrameError> {
    let [first, a, b, c] = bytemuck::cast::<_, [u32; 4]>(prefix).map(u32::from_le);
    let len = (first & ((1 << LENGTH_BITS) - 1)) as usize;
    if len > MAX_PAYLOAD {
        return Err(FrameError::TooLong(len));
    }
    Ok((Header { kind: (first >> LENGTH_BITS) as u8, words: [a, b, c] }, len))
}

/// A stream cannot be decoded any further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    /// A length beyond [`MAX_PAYLOAD`].
    #[error("it sent a frame of {0} bytes, and the limit is {MAX_PAYLOAD}")]
    TooLong(usize),
    /// The sink's landing ended before the payload did.
    #[error("it sent more data than its message holds")]
    Overrun,
    /// Bytes after [`GOODBYE`].
    #[error("it sent data after closing the link")]
    AfterGoodbye,
}

#[derive(Debug)]
enum State {
    /// Between frames, or inside a prefix.
    Prefix {
        bytes: [u8; PREFIX_LEN],
        filled: usize,
    },
    /// Inside a payload that goes straight to its place.
    Landing {
        header: Header,
        missing: usize,
    },
    /// Inside a payload that the sink takes whole.
    Gathering {
        header: Header,
        len: usize,
        filled: usize,
    },
    Ended,
}

const BETWEEN_FRAMES: State = State::Prefix { bytes: [0; PREFIX_LEN], filled: 0 };

/// Turns one peer's stream, cut anywhere, back into packets.
#[derive(Debug)]
pub struct Decoder {
    from: Peer,
    state: State,
    gathered: Vec<u8>,
}

impl Decoder {
    /// A decoder at the start of the stream from `from`.
    pub fn new(from: Peer) -> Self {
        Self { from, state: BETWEEN_FRAMES, gathered: Vec::new() }
    }

    /// Whether [`GOODBYE`] has come.
    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Ended)
    }

    /// Decodes the next bytes of the stream.
    pub fn feed(&mut self, mut input: &[u8], sink: &mut dyn Sink) -> Result<(), FrameError> {
        while !input.is_empty() {
            match &mut self.state {
                State::Prefix { bytes, filled } => {
                    *filled += take(&mut input, &mut bytes[*filled..]);
                    if *filled == PREFIX_LEN {
                        let prefix = *bytes;
                        self.state = self.begin(prefix, &mut input, sink)?;
                    }
                }
                State::Ended => return Err(FrameError::AfterGoodbye),
                State::Landing { .. } | State::Gathering { .. } => {
                    let taken = take(&mut input, self.room(sink)?);
                    self.advance(taken, sink);
                }
            }
        }
        Ok(())
    }

    /// Where the next bytes of the stream belong: empty unless a payload is under way. A reader
    /// can fill it and call [`advance`](Self::advance), in place of [`feed`](Self::feed).
    pub fn room<'a>(&'a mut self, sink: &'a mut dyn Sink) -> Result<&'a mut [u8], FrameError> {
        match self.state {
            State::Landing { header, missing } => match sink.landing(self.from, header, missing) {
                None | Some([]) => Err(FrameError::Overrun),
                Some(place) => {
                    let len = missing.min(place.len());
                    Ok(&mut place[..len])
                }
            },
            State::Gathering { len, filled, .. } => Ok(&mut self.gathered[filled..len]),
            State::Prefix { .. } | State::Ended => Ok(&mut []),
        }
    }

    /// The first `bytes` of the last [`room`](Self::room) are filled.
    pub fn advance(&mut self, bytes: usize, sink: &mut dyn Sink) {
        match &mut self.state {
            State::Landing { header, missing } => {
                sink.landed(self.from, *header, bytes);
                *missing -= bytes;
                if *missing == 0 {
                    self.state = BETWEEN_FRAMES;
                }
            }
            State::Gathering { header, len, filled } => {
                *filled += bytes;
                if filled == len {
                    sink.packet(self.from, *header, &self.gathered[..*len]);
                    self.state = BETWEEN_FRAMES;
                }
            }
            State::Prefix { .. } | State::Ended => {}
        }
    }

    /// Gives back the memory that earlier payloads needed.
    pub fn trim(&mut self) {
        if !matches!(self.state, State::Gathering { .. }) {
            self.gathered = Vec::new();
        }
    }

    /// Delivers the frame that `prefix` starts if `input` has all of it, or finds it a place.
    #[inline]
    fn begin(
        &mut self,
        prefix: [u8; PREFIX_LEN],
        input: &mut &[u8],
        sink: &mut dyn Sink,
    ) -> Result<State, FrameError> {
        if prefix == GOODBYE {
            return Ok(State::Ended);
        }
        let (header, len) = parse(prefix)?;
        if let Some(payload) = input.split_off(..len) {
            sink.packet(self.from, header, payload);
            return Ok(BETWEEN_FRAMES);
        }
        if sink.landing(self.from, header, len).is_some() {
            return Ok(State::Landing { header, missing: len });
        }
        if self.gathered.len() < len {
            self.gathered.resize(len, 0);
        }
        Ok(State::Gathering { header, len, filled: 0 })
    }
}

/// Moves as much as fits from the front of `input` to `out`, and says how much.
#[inline]
fn take(input: &mut &[u8], out: &mut [u8]) -> usize {
    let (front, rest) = input.split_at(input.len().min(out.len()));
    out[..front.len()].copy_from_slice(front);
    *input = rest;
    front.len()
}
