//! The data that messages carry.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use crate::{Error, Result};

/// A job's name.
pub type Namespace = heapless::String<255>;
/// The name of a value.
pub type Key = heapless::String<511>;

pub(super) fn bounded<const N: usize>(
    what: &'static str,
    text: &str,
) -> Result<heapless::String<N>> {
    text.try_into().map_err(|_| Error::OverLimit { what, limit: N })
}

/// One process, or with [`Proc::WILDCARD`] all of a job.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Proc {
    /// Its job.
    pub namespace: Namespace,
    /// Its rank in that job.
    pub rank: u32,
}

impl Proc {
    /// The rank that stands for every rank, or for the job itself.
    pub const WILDCARD: u32 = 0xffff_fffe;
    /// The rank that stands for none in particular.
    pub const UNDEFINED: u32 = 0xffff_ffff;

    /// Fails if the namespace is too long.
    pub fn new(namespace: &str, rank: u32) -> Result<Self> {
        Ok(Self { namespace: bounded("a namespace's length", namespace)?, rank })
    }

    /// Another rank of the same job.
    pub fn with_rank(&self, rank: u32) -> Self {
        Self { namespace: self.namespace.clone(), rank }
    }
}

/// The outcome of a request, or the kind of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Status(pub i32);

macro_rules! statuses {
    ($($name:ident = $code:literal, $text:literal;)*) => {
        impl Status {
            $(#[doc = concat!("\"", $text, "\"")] pub const $name: Self = Self($code);)*
        }

        impl fmt::Display for Status {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self.0 {
                    $($code => write!(f, "{} (PMIx status {})", $text, self.0),)*
                    code => write!(f, "PMIx status {code}"),
                }
            }
        }
    };
}

statuses! {
    SUCCESS = 0, "success";
    ERROR = -1, "error";
    EXISTS = -11, "already exists";
    INVALID_CREDENTIAL = -12, "invalid credential";
    UNPACK_FAILURE = -20, "cannot decode";
    NO_PERMISSION = -23, "no permission";
    TIMEOUT = -24, "timed out";
    UNREACHABLE = -25, "unreachable";
    BAD_PARAMETER = -27, "bad parameter";
    OUT_OF_RESOURCE = -29, "out of resources";
    NOT_FOUND = -46, "not found";
    NOT_SUPPORTED = -47, "not supported";
    DUPLICATE_KEY = -53, "duplicate key";
    LOST_CONNECTION = -61, "lost connection";
    FAILED_TO_MAP = -179, "cannot place the processes";
    FAILED_TO_LAUNCH = -181, "cannot start the processes";
    EXECUTABLE_NOT_FOUND = -190, "executable not found";
}

/// Who may get a committed value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scope(pub u8);

impl Scope {
    /// Processes on the same node.
    pub const LOCAL: Self = Self(1);
    /// Processes on other nodes.
    pub const REMOTE: Self = Self(2);
    /// Both.
    pub const GLOBAL: Self = Self(3);
}

/// Who sees an event or a published name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range(pub u8);

impl Range {
    /// The launcher alone.
    pub const LAUNCHER: Self = Self(1);
    /// Processes on the same node.
    pub const LOCAL: Self = Self(2);
    /// Processes of the same job.
    pub const NAMESPACE: Self = Self(3);
    /// Processes of the same session.
    pub const SESSION: Self = Self(4);
}

/// A PMIx type code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type(pub u16);

macro_rules! types {
    ($($name:ident = $code:literal,)*) => {
        impl Type {
            $(#[doc = concat!("`PMIX_", stringify!($name), "`")] pub const $name: Self = Self($code);)*
        }
    };
}

types! {
    UNDEF = 0, BOOL = 1, BYTE = 2, STRING = 3, SIZE = 4, PID = 5, INT = 6, INT32 = 9, INT64 = 10,
    UINT8 = 12, UINT16 = 13, UINT32 = 14, UINT64 = 15, FLOAT = 16, DOUBLE = 17, TIMEVAL = 18,
    STATUS = 20, VALUE = 21, PROC = 22, APP = 23, INFO = 24, PDATA = 25, BUFFER = 26,
    BYTE_OBJECT = 27, KVAL = 28, SCOPE = 32, DATA_RANGE = 33, COMMAND = 34, PROC_INFO = 38,
    DATA_ARRAY = 39, PROC_RANK = 40, COMPRESSED_STRING = 42, ENVAR = 46, REGEX = 49,
    DEVICE_DIST = 54, ENDPOINT = 55, COMPRESSED_BYTE_OBJECT = 59, PROC_NSPACE = 60,
}

impl Type {
    pub(super) fn is_one_byte(self) -> bool {
        matches!(self.0, 2 | 7 | 12 | 30..=34 | 37 | 43 | 50 | 51)
    }

    pub(super) fn is_unsigned(self) -> bool {
        matches!(self.0, 4 | 11 | 13..=15 | 19 | 35 | 36 | 40 | 45 | 57 | 58)
    }

    pub(super) fn is_signed(self) -> bool {
        matches!(self.0, 6 | 8..=10 | 20)
    }
}

/// A typed value. A decoded one encodes back to the same value, so a server can relay it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// A boolean.
    Bool(bool),
    /// An unsigned integer or an enumeration of the given type, one-byte types included.
    Unsigned(Type, u64),
    /// A signed integer of the given type.
    Signed(Type, i64),
    /// A string in UTF-8. Null strings and other encodings are [`Value::Opaque`].
    String(String),
    /// A byte object.
    Bytes(Vec<u8>),
    /// A process.
    Proc(Box<Proc>),
    /// An array of infos.
    Infos(Vec<Info>),
    /// Anything else, as it was encoded.
    Opaque(Type, Vec<u8>),
}

impl Value {
    /// The value of an integer of any type, if it fits.
    pub fn as_u32(&self) -> Option<u32> {
        match *self {
            Self::Unsigned(_, n) => n.try_into().ok(),
            Self::Signed(_, n) => n.try_into().ok(),
            _ => None,
        }
    }

    /// Whether a directive is switched on. PMIx counts a key without a value as true.
    pub fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true) | Self::Opaque(Type::UNDEF, _))
    }

    /// The text of a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The content of a byte object.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    /// The elements of an array of infos.
    pub fn as_infos(&self) -> Option<&[Info]> {
        if let Self::Infos(infos) = self { Some(infos) } else { None }
    }
}

macro_rules! value_from {
    ($($from:ty: |$it:ident| $value:expr;)*) => {$(
        impl From<$from> for Value {
            fn from($it: $from) -> Self {
                $value
            }
        }
    )*};
}

value_from! {
    bool: |it| Self::Bool(it);
    u16: |it| Self::Unsigned(Type::UINT16, it.into());
    u32: |it| Self::Unsigned(Type::UINT32, it.into());
    i32: |it| Self::Signed(Type::INT, it.into());
    Range: |it| Self::Unsigned(Type::DATA_RANGE, it.0.into());
    &str: |it| Self::String(it.into());
    String: |it| Self::String(it);
    Vec<u8>: |it| Self::Bytes(it);
    Proc: |it| Self::Proc(Box::new(it));
    Vec<Info>: |it| Self::Infos(it);
}

/// A key and its value: PMIx's INFO, and also its KVAL, which has no flags on the wire.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Info {
    /// The key.
    pub key: Key,
    /// Directives; 1 means that the receiver must not ignore this info.
    pub flags: u32,
    /// The value.
    pub value: Value,
}

impl Info {
    /// For keys that are written in the program, such as those in [`keys`](super::keys).
    ///
    /// # Panics
    /// If the key is longer than a [`Key`].
    pub fn new(key: &'static str, value: impl Into<Value>) -> Self {
        Self::with_key(key, value).expect("a constant key fits")
    }

    /// For any key. Fails if it is too long.
    pub fn with_key(key: &str, value: impl Into<Value>) -> Result<Self> {
        Ok(Self { key: bounded("a key's length", key)?, flags: 0, value: value.into() })
    }

    /// The value of the first info with this key.
    pub fn find<'a>(infos: &'a [Self], key: &str) -> Option<&'a Value> {
        infos.iter().find(|info| info.key == key).map(|info| &info.value)
    }
}
