//! The packets that engines exchange.
//!
//! A short message is one `Eager` packet, and a medium one a `Begin` and its `Fragment`s, or
//! one `Whole` packet that stands for both. A long one is an `Rts`, which the receiver answers with
//! `Cts` once it has matched, and then a stream of `Data`. If the `Rts` has a remote key, the receiver
//! may read the data itself, and then sends `Fin`. A short synchronous message comes with its `Rts`, so
//! the `Cts` asks for nothing.

use muster_matching::Envelope;
use muster_transport::{Header, RemoteAddress};
use smallvec::SmallVec;

use super::Id;

/// Words: the envelope. Payload: the message.
pub(super) const EAGER: u8 = 0;
/// Words: the receive's id, and the send's remote key if the receiver may have read the data
/// already. Payload: the next bytes of its message.
pub(super) const DATA: u8 = 1;
/// Payload: the next bytes of the message that its sender has begun.
pub(super) const FRAGMENT: u8 = 2;

const BEGIN: u8 = 3;
const RTS: u8 = 4;
const CTS: u8 = 5;
const WITHDRAW: u8 = 6;
const WITHDRAWN: u8 = 7;
const CREDIT: u8 = 8;
const ABORT: u8 = 9;
const NOTICE: u8 = 10;

/// Words: the context, the caller's rank and the call's id. Payload: the arguments.
pub(super) const CALL: u8 = 11;
/// Words: the call's id, and whether it is refused. Payload: the answer.
pub(super) const ANSWER: u8 = 12;

const FIN: u8 = 13;
const REVOKE_KEY: u8 = 14;
const KEY_REVOKED: u8 = 15;
const RECOVERY: u8 = 16;

/// Words: the envelope. Payload: the send's id, and the message.
pub(super) const RTS_WITH_DATA: u8 = 17;

/// Words: the envelope. Payload: the message, as its only fragment.
pub(super) const WHOLE: u8 = 18;

#[inline(always)]
pub(super) fn call(words: [u32; 3]) -> Header {
    Header { kind: CALL, words }
}

#[inline(always)]
pub(super) fn answer(call: Id) -> Header {
    Header { kind: ANSWER, words: [call, 0, 0] }
}

#[inline(always)]
pub(super) fn eager(envelope: Envelope) -> Header {
    Header { kind: EAGER, words: words(envelope) }
}

pub(super) fn rts_with_data(envelope: Envelope) -> Header {
    Header { kind: RTS_WITH_DATA, words: words(envelope) }
}

#[inline(always)]
pub(super) fn data(receive: Id, key: u64) -> Header {
    Header { kind: DATA, words: [receive, key as u32, (key >> 32) as u32] }
}

/// The key in a `Data` packet, or zero.
pub(super) fn data_key([_, low, high]: [u32; 3]) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

pub(super) fn whole(envelope: Envelope) -> Header {
    Header { kind: WHOLE, words: words(envelope) }
}

pub(super) const fn fragment() -> Header {
    Header { kind: FRAGMENT, words: [0; 3] }
}

#[inline(always)]
fn words(envelope: Envelope) -> [u32; 3] {
    [envelope.context, envelope.source, envelope.tag as u32]
}

#[inline(always)]
pub(super) fn envelope([context, source, tag]: [u32; 3]) -> Envelope {
    Envelope { context, source, tag: tag as i32 }
}

/// A packet that is no part of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Control {
    Begin {
        envelope: Envelope,
        bytes: u32,
    },
    Rts {
        envelope: Envelope,
        send: Id,
        bytes: u64,
        source: Option<RemoteAddress>,
    },
    /// Asks for the first `bytes`.
    Cts {
        send: Id,
        receive: Id,
        bytes: u64,
        /// The receiver reads them itself if the stream stalls.
        may_read: bool,
    },
    /// The receiver has all the data. A send whose stream has ended first has another key, or none.
    Fin {
        send: Id,
        key: u64,
    },
    /// Takes the key out of an RTS, unless that has matched.
    RevokeKey {
        send: Id,
    },
    KeyRevoked {
        send: Id,
    },
    /// Cancels an RTS, unless it has matched.
    Withdraw {
        envelope: Envelope,
        send: Id,
    },
    Withdrawn {
        send: Id,
    },
    /// The receiver no longer buffers this much of what was sent eagerly.
    Credit(u32),
    /// The job ends with this code.
    Abort(i32),
    /// For the deadlock detector.
    Notice(Vec<u8>),
    /// A part of a message about a revocation or an agreement.
    Recovery {
        bytes: Vec<u8>,
        is_last: bool,
    },
    /// A call that could not leave at once. Like an answer, it is handled without being decoded.
    Call {
        words: [u32; 3],
        question: SmallVec<[u8; 16]>,
    },
    Answer {
        call: Id,
        answer: SmallVec<[u8; 16]>,
    },
    Refusal {
        call: Id,
    },
}

impl Control {
    pub(super) fn encode(&self) -> (Header, SmallVec<[u8; 32]>) {
        let numbers = |numbers: &[u64]| {
            let mut bytes = SmallVec::new();
            numbers.iter().for_each(|number| bytes.extend_from_slice(&number.to_le_bytes()));
            bytes
        };
        let number = |number: u64| SmallVec::from_slice(&number.to_le_bytes());
        let (kind, words, payload) = match *self {
            Self::Begin { envelope, bytes } => (BEGIN, words(envelope), number(bytes.into())),
            Self::Rts { envelope, send, bytes, source } => {
                let mut payload: SmallVec<_> = numbers(&[send.into(), bytes]);
                payload.extend(source.into_iter().flat_map(|it| numbers(&[it.address, it.key])));
                (RTS, words(envelope), payload)
            }
            Self::Cts { send, receive, bytes, may_read } => {
                (CTS, [send, receive, may_read.into()], number(bytes))
            }
            Self::Fin { send, key } => (FIN, [send, 0, 0], number(key)),
            Self::RevokeKey { send } => (REVOKE_KEY, [send, 0, 0], numbers(&[])),
            Self::KeyRevoked { send } => (KEY_REVOKED, [send, 0, 0], numbers(&[])),
            Self::Withdraw { envelope, send } => (WITHDRAW, words(envelope), number(send.into())),
            Self::Withdrawn { send } => (WITHDRAWN, [send, 0, 0], numbers(&[])),
            Self::Credit(amount) => (CREDIT, [amount, 0, 0], numbers(&[])),
            Self::Abort(code) => (ABORT, [code as u32, 0, 0], numbers(&[])),
            Self::Notice(ref bytes) => (NOTICE, [0; 3], SmallVec::from_slice(bytes)),
            Self::Recovery { ref bytes, is_last } => {
                (RECOVERY, [is_last.into(), 0, 0], SmallVec::from_slice(bytes))
            }
            Self::Refusal { call } => (ANSWER, [call, 1, 0], numbers(&[])),
            Self::Call { words, ref question } => (CALL, words, SmallVec::from_slice(question)),
            Self::Answer { call, ref answer } => {
                (ANSWER, [call, 0, 0], SmallVec::from_slice(answer))
            }
        };
        (Header { kind, words }, payload)
    }

    pub(super) fn decode(Header { kind, words }: Header, payload: &[u8]) -> Option<Self> {
        let number =
            |place: usize| payload.as_chunks().0.get(place).copied().map(u64::from_le_bytes);
        let [first, second, third] = words;
        Some(match kind {
            BEGIN => Self::Begin { envelope: envelope(words), bytes: number(0)? as u32 },
            RTS => Self::Rts {
                envelope: envelope(words),
                send: number(0)? as Id,
                bytes: number(1)?,
                source: number(2)
                    .zip(number(3))
                    .map(|(address, key)| RemoteAddress { address, key }),
            },
            CTS => {
                Self::Cts { send: first, receive: second, bytes: number(0)?, may_read: third != 0 }
            }
            FIN => Self::Fin { send: first, key: number(0)? },
            REVOKE_KEY => Self::RevokeKey { send: first },
            KEY_REVOKED => Self::KeyRevoked { send: first },
            WITHDRAW => Self::Withdraw { envelope: envelope(words), send: number(0)? as Id },
            WITHDRAWN => Self::Withdrawn { send: first },
            CREDIT => Self::Credit(first),
            ABORT => Self::Abort(first as i32),
            NOTICE => Self::Notice(payload.into()),
            RECOVERY => Self::Recovery { bytes: payload.into(), is_last: first != 0 },
            _ => return None,
        })
    }

    /// Whether the deadlock detector must know that this is in flight.
    pub(super) fn is_traffic(&self) -> bool {
        !matches!(self, Self::Notice(_))
    }
}
