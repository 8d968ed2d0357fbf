//! The kind of job that runs a program.

use std::{fmt, path::Path, process::Command};

use fastrand::Rng;
use itertools::Itertools;

use crate::support::{
    tree::Tree,
    variants::{Named, Transport},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub ranks: u32,
    /// More than one are forked on this machine.
    pub hosts: u32,
    pub transport: Transport,
    pub environment: Vec<(String, String)>,
}

impl Default for Setting {
    fn default() -> Self {
        Self { ranks: 2, hosts: 1, transport: Transport::SharedMemory, environment: Vec::new() }
    }
}

impl Setting {
    pub fn pick(seed: u64, has_libfabric: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut pick = |choices: &[u32]| choices[random.usize(..choices.len())];
        // Two ranks have methods of their own, and many ranks take long.
        let ranks = match pick(&[0, 0, 0, 1, 1, 1, 1, 2, 2, 3]) {
            0 => 2,
            1 => pick(&[3, 3, 4, 4, 5]),
            2 => pick(&[1, 5, 6, 7]),
            _ => pick(&[8, 8, 8, 8, 9, 9, 9, 9, 0]),
        };
        let ranks = if ranks == 0 { pick(&[12, 12, 16, 16, 17, 17, 33, 65]) } else { ranks };
        let hosts = pick(&[1, 1, 1, 1, 2, 2, 3]).min(ranks);
        let transport = match random.u32(..8) {
            0 => Transport::Tcp,
            1 if has_libfabric && ranks < 10 => Transport::Libfabric,
            _ => Transport::SharedMemory,
        };
        let mut environment = Vec::new();
        if random.u32(..6) == 0 {
            let credit = ["0", "0", "300", "40000"][random.usize(..4)];
            environment.push(("MUSTER_EAGER_CREDIT".into(), credit.into()));
        }
        if random.u32(..3) == 0 {
            // Whichever this machine would not choose by itself, if it is small.
            let answer = if ranks <= 2 { "yes" } else { "no" };
            environment.push(("MUSTER_OVERSUBSCRIBED".into(), answer.into()));
        }
        Self { ranks, hosts, transport, environment }
    }

    /// Settings that are one step simpler, the simplest first.
    pub fn simpler(&self) -> Vec<Self> {
        let fewer = [1, 2, 3, self.ranks / 2, self.ranks - 1].into_iter().unique();
        let fewer = fewer.filter(|ranks| (1..self.ranks).contains(ranks));
        let mut all = vec![
            Self { hosts: 1, ..self.clone() },
            Self { transport: Transport::SharedMemory, ..self.clone() },
            Self { environment: Vec::new(), ..self.clone() },
        ];
        all.extend(fewer.map(|ranks| Self { ranks, hosts: self.hosts.min(ranks), ..self.clone() }));
        all.retain(|other| other != self);
        all
    }

    pub fn command(&self, tree: &Tree, program: &Path) -> Command {
        let mut command = tree.tool("mpiexec");
        let hosts = self.hosts.min(self.ranks);
        if hosts > 1 {
            let slots = |host| (self.ranks + hosts - 1 - host) / hosts;
            let list = (0..hosts).map(|host| format!("host{host}:{}", slots(host))).join(",");
            command.args(["-launcher", "fork", "-iface", "lo", "-H", &list]);
        }
        self.transport.select(&mut command).envs(self.environment.iter().cloned());
        command.args(["-n", &self.ranks.to_string()]).arg(program);
        command
    }
}

/// As options of `cargo xtask random`.
impl fmt::Display for Setting {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "--ranks {}", self.ranks)?;
        if self.hosts > 1 {
            write!(out, " --hosts {}", self.hosts)?;
        }
        if self.transport != Transport::SharedMemory {
            write!(out, " --transport {}", self.transport.name())?;
        }
        self.environment.iter().try_for_each(|(name, value)| write!(out, " --env {name}={value}"))
    }
}
