//! An MPI implementation in the comparison.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use crate::{
    accept::fixture,
    support::{peers::Peer, process::Run, tree::Tree, variants::Transport},
};

#[derive(Clone)]
pub enum Contestant {
    Muster(Tree),
    Peer(Peer),
    /// The Open MPI that Debian's programs were built for.
    DebianOpenMpi,
}

impl Contestant {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Muster(_) => "Muster",
            Self::Peer(Peer::OpenMpi) => "Open MPI",
            Self::Peer(Peer::Mpich) => "MPICH",
            Self::Peer(Peer::Intel) => "Intel MPI",
            Self::DebianOpenMpi => "Debian's Open MPI",
        }
    }

    /// A program that runs with this implementation's settings.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let mut command = Command::new(program);
        match self {
            Self::Muster(_) => {}
            Self::Peer(peer) => peer.configure(&mut command, &peer.prefix()?),
            Self::DebianOpenMpi => {
                Peer::OpenMpi.configure(&mut command, Path::new("/usr"));
                command.envs([
                    ("OMPI_MCA_btl", "self,vader"),
                    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
                ]);
            }
        }
        Ok(command)
    }

    fn tool(&self, name: &str) -> Result<Command> {
        match self {
            Self::Muster(tree) => Ok(tree.tool(name)),
            Self::Peer(peer) => peer.tool(name),
            Self::DebianOpenMpi => self.command(format!("/usr/bin/{name}.openmpi")),
        }
    }

    pub fn launch(&self, ranks: u32, program: impl AsRef<OsStr>) -> Result<Command> {
        let mut command = self.tool("mpiexec")?;
        command.args(["-n", &ranks.to_string()]).arg(program);
        Ok(command)
    }

    pub fn use_tcp(&self, job: &mut Command) {
        match self {
            Self::Muster(_) => Transport::Tcp.select(job),
            Self::Peer(peer) => job.envs(peer.over_tcp().iter().copied()),
            Self::DebianOpenMpi => job.envs(Peer::OpenMpi.over_tcp().iter().copied()),
        };
    }

    /// Its build of `xtask/suites/bench/NAME.c`, made on first use.
    pub fn program(&self, name: &str, folder: &Path) -> Result<PathBuf> {
        let program = folder.join(format!("{name}-{}", self.name().replace(' ', "")));
        if !program.exists() {
            let mut mpicc = self.tool("mpicc")?;
            mpicc
                .args(["-O2", "-pthread"])
                .arg(fixture(&format!("bench/{name}.c")))
                .arg("-o")
                .arg(&program);
            if let Self::Peer(peer) = self {
                mpicc.arg(format!("-Wl,-rpath,{}/lib", peer.prefix()?.display()));
            }
            mpicc.read()?;
        }
        Ok(program)
    }
}
