//! Every `MUSTER_*` setting, declared once. The table feeds `MPI_T` and `docs/settings.md`.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::OnceLock;

use log::LevelFilter;

macro_rules! settings {
    ($($(#[doc = $doc:literal])+ $field:ident: $type:ty = $name:literal or $default:literal;)*) => {
        /// The values of the settings in this process.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct Settings {
            $($(#[doc = $doc])+ pub $field: $type,)*
        }

        /// The description of each setting.
        pub const TABLE: &[Setting] = &[$(Setting {
            name: $name,
            values: <$type as Value>::VALUES,
            default: $default,
            description: concat!($($doc),+).trim_ascii(),
            show: |settings| settings.$field.show(),
        }),*];

        impl Settings {
            /// The settings of a process whose variables `look_up` gives. Empty means unset.
            pub fn read(look_up: impl Fn(&str) -> Option<OsString>) -> Result<Self, BadSetting> {
                Ok(Self { $($field: parse($name, look_up($name), $default)?,)* })
            }
        }
    };
}

settings! {
    /// How much each rank says on standard error. `info` names its ABI, launcher and transport,
    /// and why they were chosen.
    log: LevelFilter = "MUSTER_LOG" or "off";
    /// How ranks reach each other. `auto` is shared memory within a node, and between nodes RDMA if
    /// all have a device that answers, or else TCP. `tcp` is used between all ranks. `ofi` is
    /// libfabric between nodes, or between all ranks if the job has one node.
    transport: Transport = "MUSTER_TRANSPORT" or "auto";
    /// The network interfaces for traffic between nodes. Unset, ranks use one that reaches the
    /// peer, and a job on one node takes no connection from other hosts.
    interface: Option<String> = "MUSTER_INTERFACE" or "";
    /// The folder whose file system holds shared memory. Unset, Muster takes the first that works
    /// of a memfd, `/dev/shm`, `TMPDIR`, `/tmp` and `/var/tmp`.
    shm_dir: Option<PathBuf> = "MUSTER_SHM_DIR" or "";
    /// Whether a job whose ranks all wait for each other is ended with a report.
    deadlock: bool = "MUSTER_DEADLOCK" or "on";
    /// Whether a job goes on when ranks die or hosts are lost. It needs Muster's launcher, where
    /// `mpiexec --with-ft ulfm` sets it.
    fault_tolerance: bool = "MUSTER_FT" or "off";
    /// Whether the reports of a crash and of a timeout have the ranks' stacks. With `off`, Muster
    /// handles no signal.
    stacks: bool = "MUSTER_STACKS" or "on";
    /// The initial error handler: that of `MPI_COMM_WORLD` and `MPI_COMM_SELF` until the program
    /// sets one, and that of calls before `MPI_Init`. `mpiexec -initial-errhandler` sets it.
    errhandler: OnError = "MUSTER_ERRHANDLER" or "mpi_errors_are_fatal";
    /// How many bytes of each sender's unmatched messages a rank buffers. Beyond that a send waits
    /// for its receive, so 0 shows whether a program relies on buffering. `auto` divides 64 MiB
    /// among the job's ranks, but gives each between 256 KiB and 8 MiB.
    eager_credit: Option<u32> = "MUSTER_EAGER_CREDIT" or "auto";
    /// Whether a node's ranks outnumber its cores, so that a rank that waits gives up its core at
    /// once. `auto` counts the cores that the ranks may use. Give all ranks the same value.
    oversubscribed: Option<bool> = "MUSTER_OVERSUBSCRIBED" or "auto";
    /// Whether ranks that exchange long messages, or share cores, read them with the kernel's single
    /// copy, and not in two copies through shared memory. `auto` times both at the first such message.
    prefer_single_copy: Option<bool> = "MUSTER_PREFER_SINGLE_COPY" or "auto";
    /// The algorithm that collectives run wherever it applies, for tests and comparisons. Give all
    /// ranks the same value. `MUSTER_LOG=debug` shows which ones run.
    algorithm: Algorithm = "MUSTER_ALGORITHM" or "auto";
    /// Whether the job ends at the program's first mistake, with a report. `leaks` also lists the
    /// objects that it never frees. Give all ranks the same value. `mpiexec --check` sets it.
    check: Check = "MUSTER_CHECK" or "off";
    /// Where the page that shows the job's time goes. Give all ranks the same value.
    /// `mpiexec --profile` sets it.
    profile: Option<PathBuf> = "MUSTER_PROFILE" or "";
    /// Where the trace of every call goes. Give all ranks the same value. `mpiexec --trace` sets it.
    trace: Option<PathBuf> = "MUSTER_TRACE" or "";
}

/// One row of the [`TABLE`].
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    /// The environment variable.
    pub name: &'static str,
    /// What it accepts, in words.
    pub values: &'static str,
    /// Its value when unset, which may be empty.
    pub default: &'static str,
    /// What it does.
    pub description: &'static str,
    show: fn(&Settings) -> String,
}

impl Setting {
    /// Its value in `settings`, as a user would write it.
    pub fn value(&self, settings: &Settings) -> String {
        (self.show)(settings)
    }
}

/// The value of `MUSTER_TRANSPORT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// Shared memory within a node, RDMA or TCP between nodes.
    Auto,
    /// TCP between all ranks.
    Tcp,
    /// Libfabric between nodes, or between all the ranks of a one-node job.
    Ofi,
}

/// The value of `MUSTER_ALGORITHM`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Algorithm(&'static str);

impl Algorithm {
    /// Its name, unless that is `auto`.
    pub fn name(self) -> Option<&'static str> {
        Some(self.0).filter(|&name| name != "auto")
    }
}

/// The value of `MUSTER_CHECK`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Check {
    /// Only what every call checks.
    Off,
    /// Mistakes end the job.
    On,
    /// As `On`, and objects that are never freed are listed.
    Leaks,
}

/// The value of `MUSTER_ERRHANDLER`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnError {
    /// `MPI_ERRORS_ARE_FATAL`.
    Fatal,
    /// `MPI_ERRORS_ABORT`.
    Abort,
    /// `MPI_ERRORS_RETURN`.
    Return,
}

impl OnError {
    /// How the standard spells it in an info value.
    pub fn standard_name(self) -> &'static str {
        match self {
            Self::Fatal => "mpi_errors_are_fatal",
            Self::Abort => "mpi_errors_abort",
            Self::Return => "mpi_errors_return",
        }
    }
}

/// A variable holds a value that its setting does not accept.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name} is {value:?}, but must be {values}")]
pub struct BadSetting {
    name: &'static str,
    value: OsString,
    values: &'static str,
}

/// The settings from this process's environment, which is read once.
pub fn load() -> Result<&'static Settings, BadSetting> {
    static LOADED: OnceLock<Result<Settings, BadSetting>> = OnceLock::new();
    let loaded = LOADED.get_or_init(|| Settings::read(|name| std::env::var_os(name)));
    loaded.as_ref().map_err(Clone::clone)
}

fn parse<T: Value>(
    name: &'static str,
    value: Option<OsString>,
    default: &str,
) -> Result<T, BadSetting> {
    let value = value.filter(|value| !value.is_empty()).unwrap_or_else(|| default.into());
    T::parse(&value).ok_or(BadSetting { name, value, values: T::VALUES })
}

/// A type that a setting can have.
trait Value: Sized {
    const VALUES: &'static str;
    fn parse(text: &OsStr) -> Option<Self>;
    fn show(&self) -> String;
}

fn word(text: &OsStr) -> Option<String> {
    Some(text.to_str()?.trim().to_ascii_lowercase())
}

impl Value for LevelFilter {
    const VALUES: &'static str = "off, error, warn, info, debug or trace";

    fn parse(text: &OsStr) -> Option<Self> {
        word(text)?.parse().ok()
    }

    fn show(&self) -> String {
        self.as_str().to_ascii_lowercase()
    }
}

impl Value for Transport {
    const VALUES: &'static str = "auto, tcp or ofi";

    fn parse(text: &OsStr) -> Option<Self> {
        let word = word(text)?;
        [Self::Auto, Self::Tcp, Self::Ofi].into_iter().find(|transport| transport.show() == word)
    }

    fn show(&self) -> String {
        format!("{self:?}").to_ascii_lowercase()
    }
}

impl Value for Algorithm {
    const VALUES: &'static str = "auto, hierarchical, multi-leader, shared-tree, shared-exchange, \
        shared-direct, linear, pairwise, binomial, pipelined-tree, scatter-allgather, \
        recursive-doubling, rabenseifner, bruck, ring or chain";

    fn parse(text: &OsStr) -> Option<Self> {
        let word = word(text)?;
        let mut names = Self::VALUES.split(", ").flat_map(|names| names.split(" or "));
        names.find(|&name| name == word).map(Self)
    }

    fn show(&self) -> String {
        self.0.into()
    }
}

impl Value for OnError {
    const VALUES: &'static str = "mpi_errors_are_fatal, mpi_errors_abort or mpi_errors_return";

    fn parse(text: &OsStr) -> Option<Self> {
        let word = word(text)?;
        [Self::Fatal, Self::Abort, Self::Return].into_iter().find(|it| it.standard_name() == word)
    }

    fn show(&self) -> String {
        self.standard_name().into()
    }
}

impl Value for Check {
    const VALUES: &'static str = "on, off or leaks";

    fn parse(text: &OsStr) -> Option<Self> {
        match word(text)?.as_str() {
            "leaks" => Some(Self::Leaks),
            _ => bool::parse(text).map(|is_on| if is_on { Self::On } else { Self::Off }),
        }
    }

    fn show(&self) -> String {
        format!("{self:?}").to_ascii_lowercase()
    }
}

impl Value for bool {
    const VALUES: &'static str = "on or off";

    fn parse(text: &OsStr) -> Option<Self> {
        match word(text)?.as_str() {
            "on" | "1" | "true" | "yes" => Some(true),
            "off" | "0" | "false" | "no" => Some(false),
            _ => None,
        }
    }

    fn show(&self) -> String {
        if *self { "on" } else { "off" }.into()
    }
}

impl Value for Option<bool> {
    const VALUES: &'static str = "auto, yes or no";

    fn parse(text: &OsStr) -> Option<Self> {
        if word(text)? == "auto" { Some(None) } else { bool::parse(text).map(Some) }
    }

    fn show(&self) -> String {
        self.map_or("auto", |yes| if yes { "yes" } else { "no" }).into()
    }
}

impl Value for Option<u32> {
    const VALUES: &'static str = "auto, or a number up to 1073741824";

    fn parse(text: &OsStr) -> Option<Self> {
        match word(text)?.as_str() {
            "auto" => Some(None),
            number => number.parse().ok().filter(|&number| number <= 1 << 30).map(Some),
        }
    }

    fn show(&self) -> String {
        self.map_or("auto".into(), |number| number.to_string())
    }
}

impl Value for Option<String> {
    const VALUES: &'static str = "names, addresses or subnets, separated by commas";

    fn parse(text: &OsStr) -> Option<Self> {
        let name = text.to_str()?.trim();
        Some((!name.is_empty()).then(|| name.into()))
    }

    fn show(&self) -> String {
        self.clone().unwrap_or_default()
    }
}

impl Value for Option<PathBuf> {
    const VALUES: &'static str = "a path";

    fn parse(text: &OsStr) -> Option<Self> {
        Some((!text.is_empty()).then(|| text.into()))
    }

    fn show(&self) -> String {
        self.as_ref().map(|path| path.display().to_string()).unwrap_or_default()
    }
}
