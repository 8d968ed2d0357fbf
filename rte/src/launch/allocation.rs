//! The hosts that a batch system has given this job, and how it wants them reached.

use std::path::{Path, PathBuf};

use super::hosts::{self, Host};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    Slurm,
    Pbs,
    GridEngine,
    Lsf,
    LoadLeveler,
    Cobalt,
}

impl System {
    pub const ALL: [System; 6] =
        [Self::Slurm, Self::Pbs, Self::GridEngine, Self::Lsf, Self::LoadLeveler, Self::Cobalt];

    /// What Hydra and Open MPI call it.
    pub fn named(name: &str) -> Option<System> {
        Some(match name {
            "slurm" => System::Slurm,
            "pbs" | "tm" => System::Pbs,
            "sge" | "gridengine" => System::GridEngine,
            "lsf" => System::Lsf,
            "ll" | "loadleveler" => System::LoadLeveler,
            "cobalt" => System::Cobalt,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            System::Slurm => "Slurm",
            System::Pbs => "PBS",
            System::GridEngine => "Grid Engine",
            System::Lsf => "LSF",
            System::LoadLeveler => "LoadLeveler",
            System::Cobalt => "Cobalt",
        }
    }

    /// `None` outside an allocation of this system.
    fn hosts(self) -> Option<Result<Vec<Host>, String>> {
        let file = |name| variable(name).map(|path| hosts::read_file(path.as_ref()));
        let hosts = match self {
            System::Slurm => {
                let nodes = variable("SLURM_JOB_NODELIST").or(variable("SLURM_NODELIST"));
                let tasks =
                    variable("SLURM_TASKS_PER_NODE").or(variable("SLURM_JOB_CPUS_PER_NODE"));
                let nodes = variable("SLURM_JOB_ID").and(nodes)?;
                hosts::parse_slurm(&nodes, tasks.as_deref().unwrap_or("1"))
            }
            System::Pbs => file("PBS_NODEFILE")?,
            // After its host and slots, a line names a queue and processors.
            System::GridEngine => {
                hosts::read_text(variable("PE_HOSTFILE")?.as_ref()).and_then(|text| {
                    hosts::parse_pairs(
                        hosts::lines(&text).flat_map(|it| it.split_whitespace().take(2)),
                    )
                })
            }
            System::Lsf => (variable("LSB_MCPU_HOSTS"))
                .map(|pairs| hosts::parse_pairs(pairs.split_whitespace()))
                .or_else(|| file("LSB_DJOB_HOSTFILE"))
                .or_else(|| Some(hosts::parse_list(&variable("LSB_HOSTS")?.replace(' ', ","))))?,
            System::LoadLeveler => file("LOADL_HOSTFILE")?,
            System::Cobalt => file("COBALT_NODEFILE")?,
        };
        Some(hosts.map_err(|why| format!("{}'s allocation: {why}", self.name())))
    }

    /// Its stand-in for ssh, if that is installed. It keeps the ranks under the system's control.
    pub fn remote_shell(self) -> Option<Vec<String>> {
        let (file, arguments): (PathBuf, &[&str]) = match self {
            System::GridEngine => {
                let folder = Path::new(&variable("SGE_ROOT")?).join("bin").join(variable("ARC")?);
                (folder.join("qrsh"), &["-inherit", "-V"])
            }
            System::Lsf => (Path::new(&variable("LSF_BINDIR")?).join("blaunch"), &[]),
            _ => return None,
        };
        let words =
            [file.to_str().filter(|_| file.is_file())?].into_iter().chain(arguments.to_vec());
        Some(words.map(str::to_owned).collect())
    }
}

pub struct Allocation {
    pub system: System,
    /// An error matters only to a job that names no hosts of its own.
    pub hosts: Result<Vec<Host>, String>,
}

/// The first of these systems in whose allocation this process runs.
pub fn find(systems: &[System]) -> Option<Allocation> {
    systems.iter().find_map(|&system| Some(Allocation { system, hosts: system.hosts()? }))
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
