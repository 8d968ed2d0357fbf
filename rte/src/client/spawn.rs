//! What to spawn, and a launcher to do it for processes whose own launcher cannot.

use std::ffi::{CStr, OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Mutex;

use muster_pmix_wire::pmix::{App, Format, Info, Proc, keys};

use super::detect::PmixServer;
use super::link::{Deadline, ServerLink, lock, within};
use super::pmix::Pmix;
use super::{ATTACH_TIMEOUT, Error, Result};
use crate::extension::{
    ADOPT_FLAG, APP_NUMBER_VARIABLE, HOST_FILE_KEY, PARENT_PORT_VARIABLE, PLACEMENT_KEYS,
    SEARCH_PATH_KEY,
};

/// One program of a job to spawn.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// The file to run.
    pub command: OsString,
    /// Its arguments, without its own name.
    pub arguments: Vec<OsString>,
    /// How many ranks run it.
    pub count: u32,
    /// `NAME=value` entries to add to its environment.
    pub environment: Vec<OsString>,
    /// Where it runs, if not in the caller's working directory.
    pub directory: Option<PathBuf>,
    /// The folders in which to look for it, separated by colons.
    pub search_path: Option<String>,
    /// The hosts to run it on, separated by commas.
    pub hosts: Option<String>,
    /// A file that lists the hosts to run it on.
    pub host_file: Option<String>,
    /// Its [`Job::app_number`](super::Job::app_number), if not its place in the list.
    pub app_number: Option<u32>,
}

impl Program {
    /// Places the job as `mpiexec`'s `--map-by`, `--rank-by` and `--bind-to` would with these values.
    pub fn place(&mut self, map_by: Option<&str>, rank_by: Option<&str>, bind_to: Option<&str>) {
        // Callers build this struct, so it cannot gain fields. `to_app` takes the entries out again.
        let entry = |(key, value): (&str, Option<&str>)| Some(format!("{key}={}", value?).into());
        let values = PLACEMENT_KEYS.into_iter().zip([map_by, rank_by, bind_to]);
        self.environment.extend(values.filter_map(entry));
    }

    pub(super) fn to_app(&self, parent_port: &str) -> App {
        let bytes = |text: &OsString| text.as_bytes().to_vec();
        let app_number = self.app_number.map(|number| number.to_string()).unwrap_or_default();
        let ours = [(PARENT_PORT_VARIABLE, parent_port), (APP_NUMBER_VARIABLE, &app_number)]
            .map(|(name, value)| OsString::from(format!("{name}={value}")));
        let here = std::env::current_dir().unwrap_or_default();
        let directory = self.directory.as_ref().map(|it| here.join(it)).unwrap_or(here);
        let directives = [
            (SEARCH_PATH_KEY, &self.search_path),
            (keys::HOST, &self.hosts),
            (HOST_FILE_KEY, &self.host_file),
        ];
        let given = |(key, value): (_, &Option<String>)| Some(Info::new(key, value.as_deref()?));
        let placement = |entry: &OsString| {
            let (name, value) = entry.to_str()?.split_once('=')?;
            Some(Info::new(PLACEMENT_KEYS.into_iter().find(|&key| key == name)?, value))
        };
        let variables = self.environment.iter().filter(|entry| placement(entry).is_none());
        let infos = directives.into_iter().filter_map(given);
        App {
            command: bytes(&self.command),
            argv: [&self.command].into_iter().chain(&self.arguments).map(bytes).collect(),
            environment: variables.chain(&ours).map(bytes).collect(),
            directory: bytes(&directory.into()),
            count: self.count,
            infos: infos.chain(self.environment.iter().filter_map(placement)).collect(),
        }
    }
}

/// Muster's mpiexec, started by this process to spawn its children and keep its published names.
pub(super) struct OwnLauncher {
    pub pmix: Pmix,
    process: Mutex<Child>,
    /// When this closes without a finalize, the launcher ends what it spawned.
    _lifeline: ServerLink,
}

impl OwnLauncher {
    pub fn start() -> Result<Self> {
        let path = installed_mpiexec().unwrap_or_else(|| "mpiexec".into());
        let action = format_args!("start Muster's launcher, {}", path.display());
        Self::run(&path).map_err(|error| error.during(action))
    }

    fn run(path: &Path) -> Result<Self> {
        let (lifeline, theirs) = UnixStream::pair()?;
        let mut process =
            Command::new(path).arg(ADOPT_FLAG).stdin(OwnedFd::from(theirs)).spawn()?;
        let lifeline = ServerLink::new(lifeline.into());
        match read_greeting(&lifeline).and_then(|server| Pmix::attach(&server)) {
            Ok((pmix, _)) => Ok(Self { pmix, process: Mutex::new(process), _lifeline: lifeline }),
            Err(error) => {
                let _ = process.kill().and_then(|()| process.wait());
                Err(error)
            }
        }
    }

    /// Waits for the spawned processes too, so that none outlives the command that the user ran.
    pub fn finish(&self, deadline: Deadline) -> Result<()> {
        self.pmix.finalize(deadline)?;
        self.await_exit();
        Ok(())
    }

    pub fn await_exit(&self) {
        // This fails only if the program has reaped the launcher itself.
        let _ = lock(&self.process).wait();
    }
}

fn read_greeting(lifeline: &ServerLink) -> Result<PmixServer> {
    let foreign = || Error::other("it ended, or it is another MPI's");
    let line = lifeline.receive(within(ATTACH_TIMEOUT), |bytes| {
        let is_whole = bytes.contains(&b'\n') || bytes.len() > 1024;
        Ok(is_whole.then(|| String::from_utf8_lossy(bytes).into_owned()))
    });
    let line = line.map_err(|_| foreign())?;
    let (namespace, uri) = line.trim_end().split_once(' ').ok_or_else(foreign)?;
    Ok(PmixServer { uri: uri.parse()?, identity: Proc::new(namespace, 0)?, format: Format::Plain })
}

/// The launcher of the installation that holds this library, in `lib` or a folder below it.
fn installed_mpiexec() -> Option<PathBuf> {
    let mut found = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` fills `found` when it succeeds, and the name lives as long as this code.
    let library = unsafe {
        if libc::dladdr(installed_mpiexec as *const libc::c_void, found.as_mut_ptr()) == 0 {
            return None;
        }
        CStr::from_ptr(found.assume_init().dli_fname.as_ref()?)
    };
    let library = Path::new(OsStr::from_bytes(library.to_bytes())).canonicalize().ok()?;
    let lib = library.ancestors().take(3).find(|folder| folder.ends_with("lib"))?;
    Some(lib.with_file_name("bin").join("mpiexec")).filter(|path| path.is_file())
}
