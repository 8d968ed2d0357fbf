//! Hosts made of network namespaces on a bridge, each with a name and a real sshd. Needs root.
//!
//! The bridge has a namespace too, so nothing here can reach the machine's own network.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use rustix::process::{Pid, Signal};

use crate::{
    accept::drills::send,
    support::{
        packages,
        process::{Run, Running, holds_within},
        read, write,
    },
};

const SWITCH: &str = "switch";
pub const HOSTS: [&str; 8] = ["h1", "h2", "h3", "h4", "h5", "h6", "h7", "h8"];

pub struct Network {
    folder: PathBuf,
    servers: Vec<Running>,
}

/// The name that is `host`'s namespace in this run alone.
fn namespace(host: &str) -> String {
    format!("muster-{}-{host}", std::process::id())
}

pub fn address(host: &str) -> String {
    format!("10.77.0.{}", &host[1..])
}

/// Runs commands of ip(8), separated by semicolons, on a host.
pub fn ip(host: &str, commands: &str) -> Result<()> {
    commands.split(';').try_for_each(|words| {
        Command::new("ip")
            .args(["-n", &namespace(host)])
            .args(words.split_whitespace())
            .read()
            .map(drop)
    })
}

/// Plugs a host's cable into the switch, or pulls it.
pub fn plug(host: &str, is_in: bool) -> Result<()> {
    ip(SWITCH, &format!("link set {host} {}", if is_in { "master bridge0" } else { "nomaster" }))
}

/// Runs a shell script on a host.
pub fn shell(host: &str, script: &str) -> Command {
    let mut command = Command::new("ip");
    command.args([
        "netns",
        "exec",
        &namespace(host),
        "unshare",
        "--uts",
        "sh",
        "-ec",
        &format!("hostname {host}; {script}"),
    ]);
    command
}

fn processes(host: &str) -> Vec<Pid> {
    let listed =
        Command::new("ip").args(["netns", "pids", &namespace(host)]).read().unwrap_or_default();
    listed.lines().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
}

/// All that runs on a host, apart from sshd.
pub fn users(host: &str) -> Vec<Pid> {
    let is_user = |pid: &Pid| {
        fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|program| !program.ends_with("sshd"))
    };
    processes(host).into_iter().filter(is_user).collect()
}

impl Network {
    pub fn start(folder: &Path) -> Result<Self> {
        ensure!(rustix::process::geteuid().is_root(), "network namespaces need root");
        packages::apt(&["iproute2", "openssh-client", "openssh-server"])?;
        let mut network = Self { folder: folder.into(), servers: Vec::new() };
        network.configure_ssh()?;
        let add = |host| Command::new("ip").args(["netns", "add", &namespace(host)]).read();
        add(SWITCH)?;
        ip(SWITCH, "link add bridge0 type bridge; link set bridge0 up")?;
        for host in HOSTS {
            add(host)?;
            ip(
                SWITCH,
                &format!(
                    "link add {host} type veth peer name eth0 netns {}; link set {host} up",
                    namespace(host)
                ),
            )?;
            ip(
                host,
                &format!(
                    "link set lo up; address add {}/24 dev eth0; link set eth0 up",
                    address(host)
                ),
            )?;
            plug(host, true)?;
            let script = "mount -t tmpfs tmpfs /run; mkdir /run/sshd; exec /usr/sbin/sshd -D -e -f sshd_config";
            network.servers.push(shell(host, script).current_dir(folder).start()?);
        }
        for host in HOSTS {
            let log_in =
                || shell(HOSTS[0], &format!("{} {host} true", network.ssh())).within(20)?.success();
            if !holds_within(10, || log_in().is_ok()) {
                log_in()?;
            }
        }
        Ok(network)
    }

    /// The command that logs in to these hosts.
    pub fn ssh(&self) -> String {
        format!("ssh -F {}", self.folder.join("ssh_config").display())
    }

    /// The bytes that all hosts have sent so far, on any interface.
    pub fn traffic(&self) -> Result<u64> {
        let tables = self
            .servers
            .iter()
            .map(|server| read(format!("/proc/{}/net/dev", server.pid())))
            .collect::<Result<String>>()?;
        Ok(tables
            .lines()
            .filter_map(|line| {
                line.split_once(':')?.1.split_whitespace().nth(8)?.parse::<u64>().ok()
            })
            .sum())
    }

    /// Ends whatever a failed check left.
    pub fn clear(&self) {
        HOSTS.iter().for_each(|host| send(&users(host), Signal::KILL));
    }

    fn configure_ssh(&self) -> Result<()> {
        for key in ["host_key", "user_key"] {
            Command::new("ssh-keygen")
                .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                .arg(self.folder.join(key))
                .read()?;
        }
        let folder = self.folder.display();
        let server = format!(
            "HostKey {folder}/host_key
            AuthorizedKeysFile {folder}/user_key.pub
            AuthenticationMethods publickey
            PidFile none
            StrictModes no
            SetEnv HOME={folder}\n"
        );
        let hosts: String =
            HOSTS.iter().map(|host| format!("Host {host}\nHostName {}\n", address(host))).collect();
        let client = format!(
            "IdentityFile {folder}/user_key
            IdentitiesOnly yes
            IdentityAgent none
            KexAlgorithms curve25519-sha256
            HostKeyAlias cluster
            UserKnownHostsFile {folder}/known_hosts\n{hosts}"
        );
        write(
            self.folder.join("known_hosts"),
            format!("cluster {}", read(self.folder.join("host_key.pub"))?),
        )?;
        write(self.folder.join("sshd_config"), server)?;
        write(self.folder.join("ssh_config"), client)
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        for host in HOSTS.into_iter().chain([SWITCH]) {
            send(&processes(host), Signal::KILL);
            _ = Command::new("ip").args(["netns", "delete", &namespace(host)]).read();
        }
    }
}
