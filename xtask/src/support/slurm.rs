//! A throwaway Slurm cluster on loopback: nodes `n1` and `n2`, with eight CPUs each. Needs root.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener, ToSocketAddrs},
    os::unix::fs::PermissionsExt,
    process::Command,
    time::Duration,
};

use anyhow::{Result, ensure};
use rustix::process::{Signal, kill_process};
use tempfile::TempDir;

use super::{
    packages, path_with,
    process::{Run, Running, holds_within},
    strays::processes_in,
    write,
};

const NODES: [&str; 2] = ["n1", "n2"];

/// Dropping it ends its jobs and its daemons.
pub struct Slurm {
    folder: TempDir,
    daemons: Vec<Running>,
}

impl Slurm {
    pub fn start() -> Result<Self> {
        ensure!(rustix::process::geteuid().is_root(), "Slurm's daemons need root");
        packages::apt(&["slurmctld", "slurmd", "slurm-client", "munge", "libpmix-dev"])?;
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        // The daemons listen on whatever address the host's name has.
        let address = (host.as_str(), 0).to_socket_addrs()?.find(|address| address.is_ipv4());
        ensure!(
            address.is_some_and(|address| address.ip() == Ipv4Addr::LOCALHOST),
            "{host} must resolve to 127.0.0.1"
        );

        // The paths of sockets must be short.
        let mut slurm = Self { folder: TempDir::new_in("/tmp")?, daemons: Vec::new() };
        fs::set_permissions(&slurm.folder, fs::Permissions::from_mode(0o755))?;
        slurm.configure(host.split('.').next().unwrap_or_default())?;

        let folder = slurm.folder.path().to_owned();
        let file = |flag: &str, name: &str| format!("--{flag}={}", folder.join(name).display());
        slurm.command("mungekey").args(["--create", &file("keyfile", "munge.key")]).read()?;
        let files = [
            ("key-file", "munge.key"),
            ("socket", "munge.sock"),
            ("pid-file", "munged.pid"),
            ("seed-file", "munged.seed"),
        ];
        let mut munged = slurm.command("munged");
        slurm.run(
            munged
                .args(["--foreground", "--origin=127.0.0.1"])
                .args(files.map(|(flag, name)| file(flag, name))),
        )?;
        ensure!(holds_within(30, || folder.join("munge.sock").exists()), "munged did not start");
        slurm.run(slurm.command("slurmctld").arg("-D"))?;
        for node in NODES {
            // Without the variable, libpmix lists each node twice.
            slurm
                .run(slurm.command("slurmd").args(["-D", "-N", node]).env("PMIX_HOSTNAME", node))?;
        }
        let is_up = || {
            slurm
                .ask("sinfo", &["-h", "-t", "idle", "-o", "%D"])
                .is_some_and(|idle| idle.trim() == "2")
        };
        ensure!(holds_within(40, is_up), "Slurm's nodes did not come up");
        Ok(slurm)
    }

    /// A program, such as `srun`, that finds this cluster.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env("SLURM_CONF", self.folder.path().join("slurm.conf"))
            .env("PATH", path_with("/usr/sbin".as_ref()));
        command
    }

    /// Whether it has no job, or comes to have none within a few seconds.
    pub fn falls_idle(&self) -> bool {
        holds_within(15, || self.ask("squeue", &["-h"]).is_some_and(|jobs| jobs.is_empty()))
    }

    fn ask(&self, program: &str, arguments: &[&str]) -> Option<String> {
        Some(self.command(program).args(arguments).within(3).ok()?.success().ok()?.stdout)
    }

    fn run(&mut self, daemon: &mut Command) -> Result<()> {
        self.daemons.push(daemon.current_dir(&self.folder).start()?);
        Ok(())
    }

    fn configure(&self, host: &str) -> Result<()> {
        let listeners = [(); 3].map(|()| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let ports = listeners
            .into_iter()
            .map(|listener| Ok(listener?.local_addr()?.port()))
            .collect::<Result<Vec<_>>>()?;
        let folder = self.folder.path().display();
        let mut text = format!(
            "ClusterName=test
            SlurmctldHost={host}(127.0.0.1)
            SlurmctldPort={}
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
            SlurmUser=root
            AuthInfo=socket={folder}/munge.sock
            StateSaveLocation={folder}
            SlurmctldPidFile={folder}/slurmctld.pid
            SlurmdPidFile={folder}/%n.pid
            SlurmdSpoolDir={folder}/%n
            TmpFS={folder}/%n
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            MailProg=/bin/true
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU
            SlurmdParameters=config_overrides
            ReturnToService=2\n",
            ports[0]
        );
        for (node, port) in NODES.iter().zip(&ports[1..]) {
            fs::create_dir(self.folder.path().join(node))?;
            text += &format!(
                "NodeName={node} NodeHostname={node} NodeAddr=127.0.0.1 Port={port} CPUs=8\n"
            );
        }
        text += "PartitionName=test Nodes=ALL Default=YES State=UP\n";
        write(self.folder.path().join("slurm.conf"), text)
    }
}

impl Drop for Slurm {
    fn drop(&mut self) {
        if self.ask("scancel", &["--partition=test"]).is_some() {
            self.falls_idle();
        }
        while let Some(daemon) = self.daemons.pop() {
            _ = daemon.finish(Duration::ZERO);
        }
        // A step's daemon that is stuck outlives its slurmd.
        for folder in ["", NODES[0], NODES[1]].map(|name| self.folder.path().join(name)) {
            processes_in(&folder)
                .into_iter()
                .for_each(|stray| _ = kill_process(stray, Signal::KILL));
        }
    }
}
