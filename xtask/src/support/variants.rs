//! The ABIs and transports that a test is repeated over.

use std::{path::Path, process::Command};

use anyhow::{Context, Result};

use super::{build::Build, peers::Peer, process::Run};

/// A choice that people spell on a command line.
pub trait Named: Copy + 'static {
    const ALL: &[Self];

    fn name(self) -> &'static str;

    fn named(name: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|choice| choice.name() == name).with_context(|| {
            let names: Vec<_> = Self::ALL.iter().map(|choice| choice.name()).collect();
            format!("`{name}` is none of {}", names.join(", "))
        })
    }

    /// `all`, or names between commas.
    fn several(names: &str) -> Result<Vec<Self>> {
        if names == "all" {
            Ok(Self::ALL.to_vec())
        } else {
            names.split(',').map(Self::named).collect()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    Standard,
    Mpich,
    OpenMpi,
}

impl Named for Abi {
    const ALL: &[Self] = &[Self::Standard, Self::Mpich, Self::OpenMpi];

    fn name(self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::Mpich => "mpich",
            Self::OpenMpi => "openmpi",
        }
    }
}

impl Abi {
    /// Its library's place in an installed tree.
    pub fn library(self) -> &'static str {
        match self {
            Self::Standard => "lib/libmpi_abi.so.1",
            Self::Mpich => "lib/mpich/libmpi.so.12",
            Self::OpenMpi => "lib/openmpi/libmpi.so.40",
        }
    }

    /// The implementation whose headers define it.
    pub fn peer(self) -> Option<Peer> {
        match self {
            Self::Standard => None,
            Self::Mpich => Some(Peer::Mpich),
            Self::OpenMpi => Some(Peer::OpenMpi),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    SharedMemory,
    Tcp,
    Libfabric,
}

impl Named for Transport {
    const ALL: &[Self] = &[Self::SharedMemory, Self::Tcp, Self::Libfabric];

    fn name(self) -> &'static str {
        match self {
            Self::SharedMemory => "shm",
            Self::Tcp => "tcp",
            Self::Libfabric => "ofi",
        }
    }
}

impl Transport {
    /// Makes a job on this node use it between all ranks.
    pub fn select(self, job: &mut Command) -> &mut Command {
        match self {
            Self::SharedMemory => job.env_remove("MUSTER_TRANSPORT"),
            Self::Tcp => job.env("MUSTER_TRANSPORT", "tcp"),
            Self::Libfabric => job.envs([
                ("MUSTER_TRANSPORT", "ofi"),
                ("FI_PROVIDER", "tcp"),
                ("FI_TCP_IFACE", "lo"),
            ]),
        }
    }

    pub fn is_available(self, build: &Build) -> bool {
        let has_libfabric = || {
            // The compiler prints a whole path only if it finds the file for this target.
            let found = build.cc().arg("-print-file-name=libfabric.so.1").read();
            found.is_ok_and(|path| Path::new(path.trim()).is_absolute())
        };
        self != Self::Libfabric || has_libfabric()
    }
}
