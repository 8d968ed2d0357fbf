//! Info objects.

use std::{
    ffi::{OsStr, OsString},
    sync::Mutex,
};

use super::ordered_map::OrderedMap;
use crate::{lifetime::lock, prelude::*};

/// Keys and values in the order of insertion, byte for byte as they were given.
#[derive(Default)]
pub struct Info(Mutex<OrderedMap>);

impl Object for Info {
    object!(Info);

    fn predefined(id: u32) -> Option<Self> {
        let info =
            (id == handles::INFO_ENV).then(|| Self::environment(std::env::args_os().collect()));
        info.inspect(Self::describe_job)
    }
}

impl Info {
    /// How this process was started. It is the same whether or not MPI runs.
    pub fn environment(command_line: Vec<OsString>) -> Self {
        let info = Self::from_iter([("arch", std::env::consts::ARCH)]);
        if let Some((command, arguments)) = command_line.split_first() {
            info.set("command", command);
            if !arguments.is_empty() {
                info.set("argv", arguments.join(OsStr::new(" ")));
            }
        }
        if let Ok(folder) = std::env::current_dir() {
            info.set("wdir", folder);
        }
        if let Ok(settings) = muster_rte::settings::load() {
            info.set("mpi_initial_errhandler", settings.errhandler.standard_name());
        }
        info.set(memory_kinds::KEY, memory_kinds::DEFAULT);
        info.set("host", kernel_host_name());
        info
    }

    /// Brings `MPI_INFO_ENV` up to date, in case the program has used it before MPI started.
    pub fn refresh_environment() {
        Obj::<Self>::from_id(handles::INFO_ENV).inspect(|info| info.describe_job());
    }

    fn describe_job(&self) {
        self.set("host", host_name());
        if lifetime::is_running() {
            self.set("maxprocs", engine::job().size.to_string());
        }
        if lifetime::world_is_running() {
            let level = THREAD_LEVELS.iter().find(|(level, _)| *level == lifetime::thread_level());
            level.inspect(|(_, name)| self.set("thread_level", name));
        }
    }

    pub fn get_os(&self, key: impl AsRef<OsStr>) -> Option<OsString> {
        lock(&self.0).get(key.as_ref()).cloned()
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.get_os(key).map(|value| value.to_string_lossy().into_owned())
    }

    pub fn set(&self, key: impl AsRef<OsStr>, value: impl AsRef<OsStr>) {
        lock(&self.0).insert(key.as_ref().into(), value.as_ref().into());
    }

    /// Says whether the key was there.
    pub fn remove(&self, key: &OsStr) -> bool {
        lock(&self.0).remove(key)
    }

    pub fn key_count(&self) -> usize {
        lock(&self.0).len()
    }

    pub fn key_at(&self, index: usize) -> Option<OsString> {
        lock(&self.0).key_at(index).cloned()
    }

    pub fn entries(&self) -> Vec<(String, String)> {
        let lossy = |text: &OsString| text.to_string_lossy().into_owned();
        lock(&self.0).iter().map(|(key, value)| (lossy(key), lossy(value))).collect()
    }
}

impl Clone for Info {
    fn clone(&self) -> Self {
        Self(lock(&self.0).clone().into())
    }
}

impl<K: Into<OsString>, V: Into<OsString>> FromIterator<(K, V)> for Info {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key.into(), value.into()));
        Self(Mutex::new(entries.collect()))
    }
}

/// The values of the key `thread_level`.
pub const THREAD_LEVELS: [(i32, &str); 4] = [
    (constants::THREAD_SINGLE, "MPI_THREAD_SINGLE"),
    (constants::THREAD_FUNNELED, "MPI_THREAD_FUNNELED"),
    (constants::THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"),
    (constants::THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"),
];

/// The launcher's name for this node, or the kernel's until there is a launcher.
pub fn host_name() -> String {
    if lifetime::is_running() { engine::job().host.clone() } else { kernel_host_name() }
}

fn kernel_host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The kinds of memory that buffers may be in. Muster has only the host's.
pub mod memory_kinds {
    pub const KEY: &str = "mpi_memory_alloc_kinds";
    pub const ASSERTED: &str = "mpi_assert_memory_alloc_kinds";
    pub const DEFAULT: &str = "mpi,system";

    pub fn are_supported(kinds: &str) -> bool {
        kinds.split(',').all(is_supported)
    }

    pub fn is_supported(kind: &str) -> bool {
        let restricted = ["mpi:alloc_mem", "mpi:win_allocate", "mpi:win_allocate_shared"];
        DEFAULT.split(',').chain(restricted).any(|known| known == kind.trim())
    }

    /// The supported ones of the `requested`, and then the default.
    pub fn granted(requested: &str) -> String {
        let kinds = requested.split(',').map(str::trim).filter(|kind| is_supported(kind));
        let kinds: indexmap::IndexSet<_> = kinds.chain(DEFAULT.split(',')).collect();
        Vec::from_iter(kinds).join(",")
    }
}
