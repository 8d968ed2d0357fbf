//! Tells from the environment what started this process.

use std::os::fd::RawFd;

use muster_pmix_wire::pmi::Version;
use muster_pmix_wire::pmix::{Format, Proc, SECURITY, ServerUri};

use super::{Error, Result};

const URI_VARIABLE: &str = "PMIX_SERVER_URI41";
/// The variables in which servers offer the other dialects.
const OTHER_URI_VARIABLES: [&str; 7] = [
    "PMIX_SERVER_URI61",
    "PMIX_SERVER_URI51",
    "PMIX_SERVER_URI4",
    "PMIX_SERVER_URI3",
    "PMIX_SERVER_URI21",
    "PMIX_SERVER_URI2",
    "PMIX_SERVER_URI",
];

#[derive(Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "there is one in a process's life")]
pub(super) enum Launcher {
    Pmix(PmixServer),
    Pmi(PmiServer),
    None,
}

#[derive(Debug, PartialEq)]
pub(super) struct PmixServer {
    pub uri: ServerUri,
    pub identity: Proc,
    pub format: Format,
}

#[derive(Debug, PartialEq)]
pub(super) struct PmiServer {
    pub descriptor: RawFd,
    pub version: Version,
    pub rank: u32,
    pub size: u32,
    pub job_id: String,
}

pub(super) struct Environment<'a>(pub &'a dyn Fn(&str) -> Option<String>);

impl Environment<'_> {
    pub fn get(&self, name: &str) -> Option<String> {
        (self.0)(name).filter(|value| !value.is_empty())
    }

    fn number<T: std::str::FromStr>(&self, name: &str, beside: &str) -> Result<T> {
        let value = self.get(name);
        let value =
            value.ok_or_else(|| Error::other(format!("{beside} is set, but not {name}")))?;
        value.parse().map_err(|_| Error::other(format!("{name} is {value:?}, not a number")))
    }

    /// Launchers nest, and variables outlive them. A PMI socket that is still open is the
    /// nearest launcher's, since launchers close what they inherit.
    pub fn launcher(&self, is_socket: impl Fn(RawFd) -> bool) -> Result<Launcher> {
        if self.is_typed_into_slurm_s_shell() {
            return Ok(Launcher::None);
        }
        let has_pmix = ["PMIX_NAMESPACE", "PMIX_RANK", URI_VARIABLE].map(|name| self.get(name));
        let has_pmix = has_pmix.iter().any(Option::is_some);
        if self.get("PMI_FD").is_some() {
            let descriptor = self.number("PMI_FD", "")?;
            if is_socket(descriptor) {
                return self.pmi(descriptor).map(Launcher::Pmi);
            }
            if !has_pmix {
                let cause = format!("PMI_FD is {descriptor}, which is not an open socket");
                return Err(Error::other(cause).during("attach to the PMI server"));
            }
        }
        if has_pmix {
            let server = self.pmix().map_err(|error| error.during("attach to the PMIx server"));
            return server.map(Launcher::Pmix);
        }
        self.check_alone().map(|()| Launcher::None)
    }

    /// Whether this process was started from the shell of `srun --pty`, with no launcher in between.
    /// Slurm may offer that shell PMIx or PMI-2, but the step's other tasks will never join.
    fn is_typed_into_slurm_s_shell(&self) -> bool {
        let is_another_s = self.get("PMIX_NAMESPACE").is_some_and(|it| !it.starts_with("slurm."))
            || self.get("MPI_LOCALNRANKS").is_some()
            || (self.get("PMI_FD").is_some() && self.get("PMI_JOBID").is_none());
        let task = self.get("SLURM_TASK_PID").and_then(|pid| pid.parse().ok());
        self.has_slurm_s_terminal() && !is_another_s && task.is_some_and(is_interactive_shell)
    }

    fn has_slurm_s_terminal(&self) -> bool {
        self.get("SLURM_PTY_PORT").is_some() && self.get("SLURM_PROCID").is_none_or(|it| it == "0")
    }

    fn pmi(&self, descriptor: RawFd) -> Result<PmiServer> {
        // Slurm's pmi2 plugin sets this; Hydra and Flux speak PMI-1.
        let job_id = self.get("PMI_JOBID");
        Ok(PmiServer {
            descriptor,
            version: if job_id.is_some() { Version::Two } else { Version::One },
            rank: self.number("PMI_RANK", "PMI_FD")?,
            size: self.number("PMI_SIZE", "PMI_FD")?,
            job_id: job_id.unwrap_or_default(),
        })
    }

    fn pmix(&self) -> Result<PmixServer> {
        let Some(uri) = self.get(URI_VARIABLE) else {
            let offer = OTHER_URI_VARIABLES.iter().find_map(|name| Some((name, self.get(name)?)));
            return Err(Error::other(match offer {
                Some((name, uri)) => format!(
                    "{name} is {uri:?}, but {URI_VARIABLE} is not set: the server does not speak \
                     the dialect of libpmix 4.1 and later"
                ),
                None => format!("PMIX_NAMESPACE or PMIX_RANK is set, but not {URI_VARIABLE}"),
            }));
        };
        let mechanisms = self.get("PMIX_SECURITY_MODE").unwrap_or_else(|| SECURITY.into());
        if !mechanisms.split(',').any(|mechanism| mechanism == SECURITY) {
            let cause =
                format!("{uri:?} accepts only {mechanisms:?} credentials, not {SECURITY:?}");
            return Err(Error::other(cause));
        }
        let unnamed = || Error::other(format!("{URI_VARIABLE} is set, but not PMIX_NAMESPACE"));
        let namespace = self.get("PMIX_NAMESPACE").ok_or_else(unnamed)?;
        let malformed = |cause| Error::other(format!("{URI_VARIABLE} is {uri:?}: {cause}"));
        Ok(PmixServer {
            uri: uri.parse().map_err(malformed)?,
            identity: Proc::new(&namespace, self.number("PMIX_RANK", URI_VARIABLE)?)?,
            format: match self.get("PMIX_BFROP_BUFFER_TYPE").as_deref() {
                Some("PMIX_BFROP_BUFFER_FULLY_DESC") => Format::Described,
                _ => Format::Plain,
            },
        })
    }

    /// Refuses to run as one rank what was started as one of many.
    fn check_alone(&self) -> Result<()> {
        if let Some(port) = self.get("PMI_PORT") {
            let cause = format!("it offers only PMI_PORT={port}, and Muster needs PMI_FD");
            return Err(Error::other(cause).during("attach to the PMI server"));
        }
        const MPIEXEC: &str = "start it with Muster's mpiexec";
        const PALS: &str = "use PALS's mpiexec --pmi=pmix, or Muster's mpiexec";
        let number = |name| self.get(name).and_then(|number| number.parse::<u32>().ok());
        let refuse = |what: String, name, remedy| {
            let cause = "but its launcher offers neither PMIx nor PMI";
            Err(Error::other(format!("this process is {what} ({name}), {cause}; {remedy}")))
        };
        let sizes = [
            ("SLURM_STEP_NUM_TASKS", "use srun --mpi=pmix or srun --mpi=pmi2"),
            ("FLUX_JOB_SIZE", "use flux run -o pmi=simple"),
            ("PALS_LOCAL_SIZE", PALS),
            ("PMI_SIZE", MPIEXEC),
            ("OMPI_COMM_WORLD_SIZE", MPIEXEC),
            ("MV2_COMM_WORLD_SIZE", MPIEXEC),
            ("JSM_NAMESPACE_SIZE", MPIEXEC),
        ];
        // A step that was started from such a shell inherits its port. There the other ranks refuse.
        for (name, remedy) in sizes.into_iter().skip(self.has_slurm_s_terminal().into()) {
            if let Some(size @ 2..) = number(name) {
                return refuse(format!("one of {size}"), name, remedy);
            }
        }
        // These launchers do not tell the job's size.
        for (name, remedy) in [("PALS_RANKID", PALS), ("ALPS_APP_PE", MPIEXEC)] {
            if let Some(rank @ 1..) = number(name) {
                return refuse(format!("rank {rank} of a job"), name, remedy);
            }
        }
        Ok(())
    }
}

/// A shell that has options, but no script or command.
fn is_interactive_shell(pid: u32) -> bool {
    let command = crate::os::command_of(pid);
    let mut words = command.iter();
    let name = words.next().and_then(|path| path.rsplit(['/', '-']).next()).unwrap_or_default();
    ["sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish"].contains(&name)
        && words.all(|word| word.starts_with('-'))
}
