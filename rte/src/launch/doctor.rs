//! `mpiexec --doctor`: what Muster sees on this machine.

use std::net::{Ipv4Addr, TcpListener};

use itertools::Itertools;
use muster_session::{Segment, limits};
use rustix::process::{Resource, getrlimit};

use super::allocation::{self, Allocation, System};
use super::topology::Topology;
use super::{head, node, ranges};
use crate::{cpus, settings};

const TRIAL_LENGTH: usize = 4 << 20;

pub fn report(rdma: Option<String>) -> String {
    let rows = [
        ("version", env!("CARGO_PKG_VERSION").to_owned()),
        ("host", head::this_host()),
        ("libraries", libraries()),
        ("cores", cores()),
        (
            "memory",
            limits::available_memory()
                .map_or("unknown".to_owned(), |bytes| format!("{} MiB available", bytes >> 20)),
        ),
        ("limits", process_limits()),
        ("shared memory", shared_memory().unwrap_or_else(|error| format!("PROBLEM: {error}"))),
        ("loopback", loopback()),
        ("interfaces", interfaces()),
    ];
    rows.into_iter()
        .chain(rdma.map(|rdma| ("RDMA", rdma)))
        .chain([("launcher", launcher()), ("settings", chosen_settings())])
        .map(|(name, value)| format!("{name:15}{}\n", value.replace('\n', "\n               ")))
        .join("")
}

fn libraries() -> String {
    let missing = "none beside this mpiexec, so it runs only programs that have Muster built in";
    node::redirect::library_folder()
        .map_or(missing.to_owned(), |folder| folder.display().to_string())
}

fn cores() -> String {
    let allowed = ranges(cpus::allowed().into_iter().map(|cpu| cpu as u32));
    let quota = cpus::quota().map_or("no quota".to_owned(), |cpus| format!("a quota of {cpus}"));
    format!("{} usable (CPUs {allowed}, {quota})\n{}", cpus::usable(), Topology::here().summary())
}

fn process_limits() -> String {
    let show = |limit: Option<u64>| limit.map_or("unlimited".to_owned(), |limit| limit.to_string());
    let limits = [
        ("descriptors", Resource::Nofile),
        ("processes", Resource::Nproc),
        ("bytes of address space", Resource::As),
        ("bytes of locked memory", Resource::Memlock),
        ("bytes in a file", Resource::Fsize),
    ];
    let row = |(name, resource)| {
        format!(
            "{name}: {} (at most {})",
            show(getrlimit(resource).current),
            show(getrlimit(resource).maximum)
        )
    };
    limits.map(row).join("\n")
}

fn shared_memory() -> Result<String, muster_session::Error> {
    let segment = Segment::create(
        TRIAL_LENGTH,
        settings::load().ok().and_then(|settings| settings.shm_dir.as_deref()),
    )?;
    segment.reserve(0..TRIAL_LENGTH)?;
    Ok(segment.describe().to_owned())
}

fn loopback() -> String {
    let trial = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .and_then(|listener| std::net::TcpStream::connect(listener.local_addr()?));
    trial.map_or_else(
        |error| format!("PROBLEM: ranks cannot reach mpiexec on 127.0.0.1: {error}"),
        |_| "works".to_owned(),
    )
}

fn interfaces() -> String {
    match if_addrs::get_if_addrs() {
        Ok(all) => {
            all.iter().map(|interface| format!("{} {}", interface.name, interface.ip())).join("\n")
        }
        Err(error) => format!("PROBLEM: {error}"),
    }
}

fn launcher() -> String {
    let own = match allocation::find(&System::ALL) {
        Some(Allocation { system, hosts: Ok(hosts) }) => {
            let slots: u64 = hosts.iter().map(|host| u64::from(host.slots)).sum();
            let default = if system == System::Slurm { "srun" } else { "ssh" };
            format!(
                "other hosts are started by {}; {}'s allocation has {} hosts and {slots} slots",
                system.remote_shell().map_or(default.to_owned(), |words| words.join(" ")),
                system.name(),
                hosts.len()
            )
        }
        Some(Allocation { hosts: Err(error), .. }) => format!("PROBLEM: {error}"),
        None => "other hosts are started by ssh; there is no batch allocation".to_owned(),
    };
    let is_set = |name: &&str| std::env::var_os(name).is_some();
    let outer = ["PMIX_NAMESPACE", "PMI_FD", "SLURM_STEP_ID"].into_iter().filter(is_set).join(", ");
    if outer.is_empty() {
        own
    } else {
        format!("{own}\nthis process was itself started by a launcher, which set {outer}")
    }
}

fn chosen_settings() -> String {
    match settings::load() {
        Ok(values) => settings::TABLE
            .iter()
            .map(|setting| format!("{}={}", setting.name, setting.value(values)))
            .join("\n"),
        Err(error) => format!("PROBLEM: {error}"),
    }
}
