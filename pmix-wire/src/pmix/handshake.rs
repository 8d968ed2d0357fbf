//! How a client finds its server, and what they say first.

use alloc::string::String;
use alloc::vec::Vec;
use core::net::SocketAddr;
use core::{fmt, str::FromStr};

use super::reader::{Reader, utf8};
use super::{Format, Frame, MAX_HELLO, Proc, Status};
use crate::{Error, Result};

/// The security mechanism that this crate speaks.
pub const SECURITY: &str = "native";
/// The dialect that this crate speaks.
pub const DIALECT: &str = "v41";
/// The store that sends all data over the socket.
pub const STORE: &str = "hash";

const LAUNCHED_CLIENT: u8 = 0;
const CREDENTIAL_LEN: u32 = 8;

/// The value of `PMIX_SERVER_URI41`, such as `server.0;tcp4://127.0.0.1:4000`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerUri {
    /// The server's own name.
    pub server: Proc,
    /// Where it listens.
    pub address: SocketAddr,
}

impl FromStr for ServerUri {
    type Err = Error;

    fn from_str(uri: &str) -> Result<Self> {
        let parse = || {
            let (name, address) = uri.split_once(';')?;
            let (namespace, rank) = name.rsplit_once('.')?;
            let (host, port) = address.split_once("://")?.1.rsplit_once(':')?;
            let host = host.trim_matches(['[', ']']).parse().ok()?;
            let server = Proc::new(namespace, rank.parse().ok()?).ok()?;
            Some(Self { server, address: SocketAddr::new(host, port.parse().ok()?) })
        };
        parse().ok_or(Error::Malformed("server address: not NAME.RANK;tcp4://HOST:PORT"))
    }
}

impl fmt::Display for ServerUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family = if self.address.is_ipv4() { 4 } else { 6 };
        write!(f, "{}.{};tcp{family}://{}", self.server.namespace, self.server.rank, self.address)
    }
}

/// A client's first message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hello {
    /// The user id that the client claims. Nothing in the protocol proves it.
    pub uid: u32,
    /// The group id that it claims.
    pub gid: u32,
    /// Who it says it is.
    pub proc: Proc,
    /// Its version of libpmix.
    pub version: String,
    /// The dialect that it will speak.
    pub dialect: String,
    /// The format of all later payloads.
    pub format: Format,
    /// The store that it wants.
    pub store: String,
}

impl Hello {
    /// The greeting that libpmix 4.2, 5 and 6 all accept.
    pub fn new(proc: Proc, uid: u32, gid: u32, format: Format) -> Self {
        let (version, dialect, store) = ("4.2.2".into(), DIALECT.into(), STORE.into());
        Self { uid, gid, proc, version, dialect, format, store }
    }

    /// The whole message, with its host-endian header.
    pub fn encode(&self) -> Vec<u8> {
        let payload = [
            SECURITY.as_bytes(),
            b"\0",
            &CREDENTIAL_LEN.to_be_bytes(),
            &self.uid.to_ne_bytes(),
            &self.gid.to_ne_bytes(),
            &[LAUNCHED_CLIENT],
            self.proc.namespace.as_bytes(),
            b"\0",
            &self.proc.rank.to_be_bytes(),
            self.version.as_bytes(),
            b"\0",
            self.dialect.as_bytes(),
            &[0, self.format as u8],
            self.store.as_bytes(),
            b"\0",
        ]
        .concat();
        Frame { index: u32::MAX, tag: u32::MAX, payload: &payload }.encode_with(u32::to_ne_bytes)
    }

    /// The message at the start of `bytes` and its length, or `None` until all of it has arrived.
    pub fn decode(bytes: &[u8]) -> Result<Option<(Self, usize)>> {
        let Some((frame, len)) = Frame::decode_with(bytes, u32::from_ne_bytes, MAX_HELLO)? else {
            return Ok(None);
        };
        let mut r = Reader::new(frame.payload, Format::Plain);
        if r.until_nul()? != SECURITY.as_bytes() || r.array()? != CREDENTIAL_LEN.to_be_bytes() {
            return Err(Error::Malformed("credential: not of the native mechanism"));
        }
        let (uid, gid) = (u32::from_ne_bytes(r.array()?), u32::from_ne_bytes(r.array()?));
        if r.byte()? != LAUNCHED_CLIENT {
            return Err(Error::Malformed("greeting: not from a launched client"));
        }
        let hello = Self {
            uid,
            gid,
            proc: Proc::new(utf8(r.until_nul()?)?, u32::from_be_bytes(r.array()?))?,
            version: utf8(r.until_nul()?)?.into(),
            dialect: utf8(r.until_nul()?)?.into(),
            format: Format::from_byte(r.byte()?)?,
            store: utf8(r.until_nul()?)?.into(),
        };
        Ok(Some((hello, len)))
    }
}

/// The server's answer to a [`Hello`]. It is not framed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Welcome {
    /// The client is in.
    Accepted {
        /// What it puts in its frames.
        index: u32,
    },
    /// It is not, for this reason. A server may also just close the connection.
    Refused(Status),
}

impl Welcome {
    /// The bytes to send.
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Accepted { index } => [[0; 4], index.to_be_bytes()].concat(),
            Self::Refused(status) => status.0.to_be_bytes().to_vec(),
        }
    }

    /// The answer at the start of `bytes` and its length, or `None` until all of it has arrived.
    pub fn decode(bytes: &[u8]) -> Option<(Self, usize)> {
        match bytes.as_chunks().0 {
            [[0, 0, 0, 0], index, ..] => {
                Some((Self::Accepted { index: u32::from_be_bytes(*index) }, 8))
            }
            [] | [[0, 0, 0, 0]] => None,
            [status, ..] => Some((Self::Refused(Status(i32::from_be_bytes(*status))), 4)),
        }
    }
}
