//! The standard's error classes, and the error that every layer above the engine returns.

use std::fmt;

/// The result of an MPI operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error class, and a message that names the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<(ErrorClass, String)>);

impl Error {
    /// An error of `class`.
    #[cold]
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Self {
        Self(Box::new((class, message.into())))
    }

    #[cold]
    pub(crate) fn truncated(source: u32, tag: i32, bytes: u64, room: u64) -> Self {
        let message = format!(
            "message truncated: rank {source} sent {bytes} bytes with tag {tag}, but the buffer holds {room}"
        );
        Self::new(ErrorClass::Truncate, message)
    }

    /// For a rank that brings another amount of data to a collective call than this one expects.
    #[cold]
    pub fn unequal(rank: u32, theirs: u64, ours: u64) -> Self {
        let class = if theirs > ours { ErrorClass::Truncate } else { ErrorClass::Other };
        Self::new(
            class,
            format!("rank {rank} has brought {theirs} bytes, where {ours} are expected"),
        )
    }

    /// For a temporary of `bytes` that the allocator has refused.
    #[cold]
    pub fn no_memory(bytes: u64) -> Self {
        Self::new(ErrorClass::NoMem, format!("there is no memory for a temporary of {bytes} bytes"))
    }

    /// The standard's class for this error.
    pub fn class(&self) -> ErrorClass {
        self.0.0
    }

    /// Whether its class [is a failure](ErrorClass::is_failure).
    pub fn is_failure(&self) -> bool {
        self.class().is_failure()
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.0.1
    }

    pub(crate) fn other(cause: impl fmt::Display) -> Self {
        Self::new(ErrorClass::Other, cause.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.message())
    }
}

impl std::error::Error for Error {}

macro_rules! classes {
    ($($variant:ident $name:literal $meaning:literal,)*) => {
        /// The error classes of MPI 5.0, and those of fault tolerance.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorClass {
            $(#[doc = concat!("`MPI_ERR_", $name, "`: ", $meaning, ".")] $variant,)*
        }

        impl ErrorClass {
            /// Every class. `class as usize` is its place here.
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$variant),*];

            /// The name of the C constant.
            pub fn name(self) -> &'static str {
                [$(concat!("MPI_ERR_", $name)),*][self as usize]
            }

            /// A few words that describe the class.
            pub fn meaning(self) -> &'static str {
                [$($meaning),*][self as usize]
            }
        }
    };
}

classes! {
    Buffer "BUFFER" "invalid buffer",
    Count "COUNT" "invalid count",
    Type "TYPE" "invalid datatype",
    Tag "TAG" "invalid tag",
    Comm "COMM" "invalid communicator",
    Rank "RANK" "invalid rank",
    Request "REQUEST" "invalid request",
    Root "ROOT" "invalid root",
    Group "GROUP" "invalid group",
    Op "OP" "invalid reduction operation",
    Topology "TOPOLOGY" "invalid topology",
    Dims "DIMS" "invalid dimensions",
    Arg "ARG" "invalid argument",
    Unknown "UNKNOWN" "unknown error",
    Truncate "TRUNCATE" "message truncated",
    Other "OTHER" "other error",
    Intern "INTERN" "internal error",
    Pending "PENDING" "request still pending",
    InStatus "IN_STATUS" "the error is in a status",
    Access "ACCESS" "permission denied",
    Amode "AMODE" "invalid access mode",
    Assert "ASSERT" "invalid assertion",
    BadFile "BAD_FILE" "invalid file name",
    Base "BASE" "invalid base address",
    Conversion "CONVERSION" "data conversion failed",
    Disp "DISP" "invalid displacement",
    DupDatarep "DUP_DATAREP" "data representation already registered",
    FileExists "FILE_EXISTS" "file exists",
    FileInUse "FILE_IN_USE" "file in use",
    File "FILE" "invalid file",
    InfoKey "INFO_KEY" "invalid info key",
    InfoNokey "INFO_NOKEY" "no such info key",
    InfoValue "INFO_VALUE" "invalid info value",
    Info "INFO" "invalid info object",
    Io "IO" "input or output failed",
    Keyval "KEYVAL" "invalid attribute key",
    Locktype "LOCKTYPE" "invalid lock type",
    Name "NAME" "no such service name",
    NoMem "NO_MEM" "out of memory",
    NotSame "NOT_SAME" "ranks passed different arguments",
    NoSpace "NO_SPACE" "no space left",
    NoSuchFile "NO_SUCH_FILE" "no such file",
    Port "PORT" "invalid port",
    Quota "QUOTA" "quota exceeded",
    ReadOnly "READ_ONLY" "read-only file or file system",
    RmaAttach "RMA_ATTACH" "memory cannot be attached",
    RmaConflict "RMA_CONFLICT" "conflicting accesses to a window",
    RmaRange "RMA_RANGE" "access outside the window",
    RmaShared "RMA_SHARED" "memory cannot be shared",
    RmaSync "RMA_SYNC" "wrong window synchronisation",
    Service "SERVICE" "invalid service name",
    Size "SIZE" "invalid size",
    Spawn "SPAWN" "processes could not be spawned",
    UnsupportedDatarep "UNSUPPORTED_DATAREP" "unsupported data representation",
    UnsupportedOperation "UNSUPPORTED_OPERATION" "unsupported operation",
    Win "WIN" "invalid window",
    RmaFlavor "RMA_FLAVOR" "wrong kind of window",
    ProcAborted "PROC_ABORTED" "a peer has aborted",
    ValueTooLarge "VALUE_TOO_LARGE" "value too large",
    Session "SESSION" "invalid session",
    Errhandler "ERRHANDLER" "invalid error handler",
    Abi "ABI" "ABI mismatch",
    ProcFailed "PROC_FAILED" "a process has failed",
    ProcFailedPending "PROC_FAILED_PENDING" "a process has failed, and the request is still pending",
    Revoked "REVOKED" "the communicator is revoked",
}

impl ErrorClass {
    /// Whether it says that a process has failed, or a communicator has been revoked. A program can
    /// recover from that.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::ProcFailed | Self::ProcFailedPending | Self::Revoked)
    }
}
