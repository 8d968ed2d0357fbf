//! The implementations that Muster is checked and measured against.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use lexopt::Parser;

use super::{cache, packages};

/// UCX's memory hooks only serve network cards, and installing them slows every start.
const LEAN_UCX: &[(&str, &str)] = &[
    ("UCX_MEM_EVENTS", "no"),
    ("UCX_MEM_MMAP_HOOK_MODE", "none"),
    ("UCX_NET_DEVICES", "lo"),
    ("UCX_TLS", "self,sm"),
];

/// `cargo xtask peers`
pub fn install(arguments: &mut Parser) -> Result<()> {
    if let Some(argument) = arguments.next()? {
        return Err(argument.unexpected().into());
    }
    Peer::ALL
        .into_iter()
        .try_for_each(|peer| peer.prefix().map(|prefix| println!("{}", prefix.display())))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    OpenMpi,
    Mpich,
    Intel,
}

impl Peer {
    pub const ALL: [Self; 3] = [Self::OpenMpi, Self::Mpich, Self::Intel];

    /// The name, with the version where that is pinned.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenMpi => "openmpi-5.0.11",
            Self::Mpich => "mpich-5.0.2",
            Self::Intel => "intel-mpi",
        }
    }

    /// Its prefix, installing it on first use.
    pub fn prefix(self) -> Result<PathBuf> {
        match self {
            Self::OpenMpi | Self::Mpich => {
                packages::conda(self.name(), &[&self.name().replace('-', "=")])
            }
            Self::Intel => packages::pip(self.name(), &["impi-rt", "impi-devel"]),
        }
    }

    /// Its prefix, if it is installed already.
    pub fn installed(self) -> Option<PathBuf> {
        cache::existing(self.name())
    }

    /// One of its programs, such as `mpicc` or `mpiexec`, kept to loopback and tuned for one node.
    pub fn tool(self, name: &str) -> Result<Command> {
        let prefix = self.prefix()?;
        let mut command = Command::new(prefix.join("bin").join(name));
        self.configure(&mut command, &prefix);
        Ok(command)
    }

    /// Gives a command the settings of [`Self::tool`].
    pub fn configure(self, command: &mut Command, prefix: &Path) {
        match self {
            Self::OpenMpi => command.envs(LEAN_UCX.iter().copied()).envs([
                ("OMPI_CC", "gcc"),
                ("OMPI_FC", "gfortran"),
                ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
                ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
                ("OMPI_MCA_pml", "ob1"),
                ("OMPI_MCA_osc", "^ucx"),
                ("OMPI_MCA_btl", "self,sm"),
                ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
            ]),
            Self::Mpich => command.envs(LEAN_UCX.iter().copied()).envs([
                ("MPICH_CC", "gcc"),
                ("MPICH_FC", "gfortran"),
                ("FI_TCP_IFACE", "lo"),
                ("HYDRA_IFACE", "lo"),
            ]),
            Self::Intel => command
                .envs([
                    ("I_MPI_CC", "gcc"),
                    ("I_MPI_FABRICS", "shm"),
                    ("FI_TCP_IFACE", "lo"),
                    ("I_MPI_HYDRA_IFACE", "lo"),
                ])
                .env("I_MPI_ROOT", prefix)
                .env("FI_PROVIDER_PATH", prefix.join("lib"))
                .env("LD_LIBRARY_PATH", prefix.join("lib"))
                .env("PATH", super::path_with(&prefix.join("bin"))),
        };
    }

    /// The settings that make it use TCP between all ranks.
    pub fn over_tcp(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::OpenMpi => &[
                ("OMPI_MCA_btl", "self,tcp"),
                ("OMPI_MCA_btl_tcp_if_include", "lo"),
                ("OMPI_MCA_coll", "^sm,xhc"),
            ],
            Self::Mpich => {
                &[("MPIR_CVAR_NOLOCAL", "1"), ("UCX_TLS", "self,tcp"), ("FI_PROVIDER", "tcp")]
            }
            Self::Intel => &[
                ("I_MPI_FABRICS", "ofi"),
                ("FI_PROVIDER", "tcp"),
                ("I_MPI_COLL_INTRANODE", "pt2pt"),
            ],
        }
    }
}
