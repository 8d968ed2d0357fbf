//! Turns the command line, or a spawn, into each node's share of a job.

use std::collections::{BTreeMap, HashMap};
use std::io::IsTerminal;
use std::path::PathBuf;

use muster_pmix_wire::pmi::format_mapping;

use crate::launch::hosts::{self, Host, MOST_RANKS};
use crate::launch::message::{Launch, Program};
use crate::launch::options::{Options, Segment, Starter};
use crate::launch::placement::{Candidate, Placer};
use crate::settings::Settings;

/// The node that the head forks.
pub const LOCAL: u32 = 0;

pub struct Placed {
    pub node_of: Vec<u32>,
    pub launches: BTreeMap<u32, Launch>,
}

pub struct Plan {
    pub options: Options,
    pub starter: Starter,
    /// Each node's host.
    pub hosts: Vec<String>,
    /// Nodes by every name they go under, in lower case.
    nodes: HashMap<String, u32>,
    /// Where programs run that name no hosts of their own.
    pool: Vec<Host>,
    pub placer: Placer,
    origin: PathBuf,
    /// The job of the command line, until it is started.
    pub first: Option<Placed>,
}

pub fn this_host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The hosts of the Slurm allocation that mpiexec runs in.
pub fn allocation() -> Option<Result<Vec<Host>, String>> {
    let nodes = variable("SLURM_JOB_ID").and(variable("SLURM_JOB_NODELIST"))?;
    let tasks = variable("SLURM_TASKS_PER_NODE").or(variable("SLURM_JOB_CPUS_PER_NODE"));
    Some(hosts::parse_slurm(&nodes, tasks.as_deref().unwrap_or("1")))
}

/// A job in the background must not take the shell's keystrokes.
fn is_in_background() -> bool {
    rustix::termios::tcgetpgrp(std::io::stdin())
        .is_ok_and(|group| group != rustix::process::getpgrp())
}

/// Names a bad `MUSTER_*` value once, before every rank would.
fn check_settings(options: &Options) -> Result<(), String> {
    for segment in &options.segments {
        let given = |name: &str| {
            options.variables.iter().chain(&segment.variables).rfind(|(key, _)| key.0 == name)
        };
        let inherited = |name: &str| std::env::var_os(name).filter(|_| !options.clean_environment);
        Settings::read(|name| {
            given(name).map(|(_, value)| value.0.clone()).or_else(|| inherited(name))
        })
        .map_err(|bad| bad.to_string())?;
    }
    Ok(())
}

impl Plan {
    pub fn new(mut options: Options) -> Result<Plan, String> {
        check_settings(&options)?;
        let allocation = allocation().transpose()?;
        let starter = options.remote.starter.unwrap_or(if allocation.is_some() {
            Starter::Slurm
        } else {
            Starter::Ssh
        });
        let host =
            variable("SLURMD_NODENAME").filter(|_| allocation.is_some()).unwrap_or_else(this_host);
        let short = host.split('.').next().unwrap_or_default();
        let aliases = [&host, short, &this_host(), "localhost", "127.0.0.1", "::1"]
            .map(|name| (name.to_ascii_lowercase(), LOCAL));
        let pool = match (std::mem::take(&mut options.hosts), allocation) {
            (named, _) if !named.is_empty() => named,
            (_, Some(allocated)) if !options.singleton => allocated,
            _ => vec![Host::new(&host, crate::cpus::usable() as u32)],
        };
        options.presentation.terminal = std::io::stdout().is_terminal();
        options.input_rank = options.input_rank.filter(|_| !is_in_background());
        let segments = std::mem::take(&mut options.segments);
        let mut plan = Plan {
            starter,
            hosts: vec![host],
            nodes: aliases.into(),
            pool,
            placer: Placer::new(options.by_node),
            origin: std::env::current_dir()
                .map_err(|error| format!("cannot tell the current folder: {error}"))?,
            first: None,
            options,
        };
        let first =
            if plan.options.singleton { plan.place_singleton() } else { plan.place(0, &segments) }?;
        plan.check(&first)?;
        plan.first = Some(first);
        Ok(plan)
    }

    fn check(&self, job: &Placed) -> Result<(), String> {
        let size = job.node_of.len();
        if let Some(rank) = self.options.input_rank.filter(|&rank| rank as usize >= size) {
            return Err(format!("--stdin names rank {rank}, but the last rank is {}", size - 1));
        }
        if job.launches.len() > 1 && self.options.keep_mpi {
            return Err(format!(
                "--keep-mpi serves only one host, but this job would span {}",
                job.launches.len()
            ));
        }
        let presentation = &self.options.presentation;
        let mut patterns = [&presentation.out_file, &presentation.error_file]
            .into_iter()
            .flatten()
            .map(|pattern| pattern.to_string_lossy());
        match patterns.find(|pattern| {
            job.launches.len() > 1 && !pattern.contains("%r") && !pattern.contains("%h")
        }) {
            Some(pattern) => {
                Err(format!("several hosts would overwrite {pattern}: put %r or %h in its name"))
            }
            None => Ok(()),
        }
    }

    fn candidates(&mut self, hosts: &[Host]) -> Vec<Candidate> {
        let mut candidates = Vec::<Candidate>::new();
        for host in hosts {
            let node = *self.nodes.entry(host.name.to_ascii_lowercase()).or_insert_with(|| {
                self.hosts.push(host.name.clone());
                self.hosts.len() as u32 - 1
            });
            let slots = self.options.per_node.unwrap_or(host.slots);
            // Only this host has several names.
            match (node == LOCAL)
                .then(|| candidates.iter_mut().find(|candidate| candidate.node == LOCAL))
                .flatten()
            {
                Some(local) => {
                    local.slots = self.options.per_node.unwrap_or(local.slots.saturating_add(slots))
                }
                None => candidates.push(Candidate { node, slots, max_slots: host.max_slots }),
            }
        }
        candidates
    }

    fn place_singleton(&mut self) -> Result<Placed, String> {
        self.options.input_rank = None;
        let here = Segment {
            count: Some(1),
            hosts: vec![Host::new("localhost", 1)],
            ..Segment::default()
        };
        let mut placed = self.place(0, &[here])?;
        placed.launches.values_mut().for_each(|launch| launch.programs.clear());
        Ok(placed)
    }

    pub fn place(&mut self, job: u32, segments: &[Segment]) -> Result<Placed, String> {
        let slots = |candidates: &[Candidate]| {
            candidates.iter().fold(0, |sum: u32, candidate| sum.saturating_add(candidate.slots))
        };
        let pool = self.candidates(&self.pool.clone());
        let mut placer = self.placer.clone();
        let (mut node_of, mut program_of) = (Vec::new(), Vec::new());
        for (segment, index) in segments.iter().zip(0..) {
            let candidates = if segment.hosts.is_empty() {
                pool.clone()
            } else {
                self.candidates(&segment.hosts)
            };
            let count =
                segment.count.unwrap_or(if segments.len() == 1 { slots(&candidates) } else { 1 });
            if count > MOST_RANKS - node_of.len() as u32 {
                return Err(format!("a job has at most {MOST_RANKS} ranks"));
            }
            node_of.extend(placer.place(count, &candidates)?);
            program_of.resize(node_of.len(), index);
        }
        self.placer = placer;

        let size = node_of.len() as u32;
        let template = Launch {
            job,
            size,
            universe: self.options.universe.unwrap_or(slots(&pool).max(size)),
            session_nodes: pool.len() as u32,
            mapping: String::new(),
            node_id: 0,
            programs: segments.iter().map(|segment| self.program(segment)).collect(),
            ranks: Vec::new(),
            input_rank: self.options.input_rank.filter(|_| job == 0),
        };
        let (mut launches, mut node_ids) = (BTreeMap::new(), Vec::new());
        for ((&node, program), rank) in node_of.iter().zip(program_of).zip(0..) {
            let node_id = launches.len() as u32;
            let launch =
                launches.entry(node).or_insert_with(|| Launch { node_id, ..template.clone() });
            launch.ranks.push((rank, program));
            node_ids.push(launch.node_id);
        }
        let mapping = format_mapping(&node_ids);
        launches.values_mut().for_each(|launch| launch.mapping.clone_from(&mapping));
        Ok(Placed { node_of, launches })
    }

    fn program(&self, segment: &Segment) -> Program {
        Program {
            command: segment.command.clone(),
            directory: segment
                .directory
                .as_ref()
                .map_or(self.origin.clone(), |directory| self.origin.join(directory))
                .into(),
            directory_optional: segment.directory.is_none(),
            origin: self.origin.clone().into(),
            search_path: segment.search_path.clone(),
            variables: segment.variables.clone(),
        }
    }
}
