//! Finds a program on this host, and works out its folder and environment.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::{NOT_FOUND_STATUS, redirect};
use crate::extension::PARENT_PORT_VARIABLE;
use crate::launch::message::{Program, Setup, Text};

pub type Environment = BTreeMap<OsString, OsString>;

/// Runtimes that bypass C's streams would hold output back from a pipe, and lose it if the rank dies.
const UNBUFFERED: [(&str, &str); 2] =
    [("GFORTRAN_UNBUFFERED_PRECONNECTED", "y"), ("PYTHONUNBUFFERED", "1")];

/// Why ranks could not be started, with the status that a shell would give.
pub struct Refusal {
    pub status: u8,
    pub reason: String,
}

impl Refusal {
    const NOT_EXECUTABLE: u8 = 126;

    pub fn of(what: impl std::fmt::Display, error: &io::Error) -> Refusal {
        let hint = if error.raw_os_error() == Some(libc::EMFILE) {
            "; raise the limit with `ulimit -n`"
        } else {
            ""
        };
        Refusal { status: 1, reason: format!("{what}: {error}{hint}") }
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Refusal {
        Refusal::of("cannot start a rank", &error)
    }
}

/// A program that is ready to run.
pub struct Resolved {
    pub file: PathBuf,
    pub command: Vec<Text>,
    pub directory: PathBuf,
    pub environment: Environment,
}

/// Whether a variable ties a process to the launcher that started mpiexec itself.
fn is_another_launcher_s(name: &OsStr) -> bool {
    let starts = [
        "PMIX_SERVER_",
        "PMIX_DSTORE_",
        "PMIX_SYSTEM_TMPDIR",
        "PMIX_BFROP_",
        "PMI_",
        PARENT_PORT_VARIABLE,
    ];
    starts.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

impl Resolved {
    pub fn new(program: &Program, setup: &Setup) -> Result<Resolved, Refusal> {
        let pair = |(name, value): &(Text, Text)| (name.0.clone(), value.0.clone());
        let mut environment: Environment = std::env::vars_os().filter(|_| setup.inherit).collect();
        environment.extend(setup.variables.iter().map(pair));
        environment.retain(|name, _| !is_another_launcher_s(name));
        environment.extend(program.variables.iter().map(pair));
        for (name, value) in UNBUFFERED {
            environment.entry(name.into()).or_insert(value.into());
        }

        let mut directory = PathBuf::from(&*program.directory);
        match directory
            .metadata()
            .and_then(|_| Ok(rustix::fs::access(directory.join("."), Access::EXEC_OK)?))
        {
            Ok(()) => {}
            Err(_) if program.directory_optional => {
                directory = std::env::current_dir().unwrap_or(".".into())
            }
            Err(error) => {
                return Err(Refusal::of(
                    format_args!("cannot enter {}", directory.display()),
                    &error,
                ));
            }
        }
        let is_here = |folder: &OsString| {
            Path::new(folder).canonicalize().is_ok_and(|folder| folder == directory)
        };
        if !environment.get(OsStr::new("PWD")).is_some_and(is_here) {
            environment.insert("PWD".into(), directory.clone().into());
        }

        let file = find(program, &directory, &environment)?;
        if !setup.keep_mpi {
            let arguments = program.command[1..].iter().map(|word| directory.join(&**word));
            let words: Vec<_> = [file.clone()].into_iter().chain(arguments).collect();
            redirect::apply(&words, &mut environment)
                .map_err(|reason| Refusal { status: 1, reason })?;
        }
        Ok(Resolved { file, command: program.command.clone(), directory, environment })
    }

    pub fn refusal(&self, error: &io::Error) -> Refusal {
        let refusal = Refusal::of(format_args!("cannot run {}", self.file.display()), error);
        match error.kind() {
            io::ErrorKind::NotFound => Refusal {
                status: NOT_FOUND_STATUS,
                reason: refusal.reason + "; is its interpreter missing?",
            },
            _ => refusal,
        }
    }
}

/// As a shell would, except that the ranks' folder and then mpiexec's own are searched last.
fn find(
    program: &Program,
    directory: &Path,
    environment: &Environment,
) -> Result<PathBuf, Refusal> {
    let name = Path::new(&*program.command[0]);
    let path = environment.get(OsStr::new("PATH")).cloned().or_else(|| std::env::var_os("PATH"));
    let mut folders = Vec::new();
    if !name.as_os_str().as_encoded_bytes().contains(&b'/') {
        folders.extend(
            program
                .search_path
                .as_deref()
                .into_iter()
                .chain(path.as_deref())
                .flat_map(std::env::split_paths),
        );
    }
    folders.extend([PathBuf::new(), PathBuf::from(&*program.origin)]);
    let mut files = folders
        .iter()
        .map(|folder| directory.join(folder).join(name).components().collect::<PathBuf>());
    if let Some(file) = files
        .clone()
        .find(|file| file.is_file() && rustix::fs::access(file, Access::EXEC_OK).is_ok())
    {
        return Ok(file);
    }
    Err(match files.find(|file| file.exists()) {
        Some(file) => Refusal {
            status: Refusal::NOT_EXECUTABLE,
            reason: format!("{} is not an executable file", file.display()),
        },
        None => Refusal {
            status: NOT_FOUND_STATUS,
            reason: format!("cannot find the program {}", name.display()),
        },
    })
}
