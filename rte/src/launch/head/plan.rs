//! Turns the command line, or a spawn, into each node's share of a job.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use itertools::Itertools;
use muster_pmix_wire::pmi::format_mapping;

use crate::launch::allocation::{self, System, variable};
use crate::launch::hosts::{self, Host, MOST_RANKS};
use crate::launch::message::{Launch, Program};
use crate::launch::options::{Options, Segment, Starter};
use crate::launch::placement::{self, Binding, Candidate, Placement, Placer, Turn};
use crate::launch::ranges;
use crate::launch::rankfile::HostName;
use crate::launch::topology::Topology;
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
    /// The ranks write a profile or a trace, also when the job fails.
    pub is_profiled: bool,
    /// Jobs go on when ranks die or hosts are lost.
    pub is_fault_tolerant: bool,
    /// The nodes that have been lost, and take no more ranks.
    pub lost: HashSet<u32>,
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

/// A job in the background must not take the shell's keystrokes.
fn is_in_background() -> bool {
    rustix::termios::tcgetpgrp(std::io::stdin())
        .is_ok_and(|group| group != rustix::process::getpgrp())
}

/// Each program's settings. Names a bad `MUSTER_*` value once, before every rank would.
fn read_settings(options: &Options) -> Result<Vec<Settings>, String> {
    let read = |segment: &Segment| {
        let given = |name: &str| {
            options.variables.iter().chain(&segment.variables).rfind(|(key, _)| key.0 == name)
        };
        let inherited = |name: &str| std::env::var_os(name).filter(|_| !options.clean_environment);
        Settings::read(|name| {
            given(name).map(|(_, value)| value.0.clone()).or_else(|| inherited(name))
        })
        .map_err(|bad| bad.to_string())
    };
    options.segments.iter().map(read).collect()
}

fn short_name(host: &str) -> &str {
    host.split('.').next().unwrap_or_default()
}

/// The slots of this host, where no hosts are named.
fn own_slots(binding: &Binding) -> Result<u32, String> {
    let usable = crate::cpus::usable() as u32;
    if binding.within.is_none() && binding.width.is_none() {
        return Ok(usable);
    }
    let units = binding.allowed(Topology::here())?.split(binding.unit()).len() as u32;
    Ok((units.min(usable) / binding.width.unwrap_or(1)).max(1))
}

/// The hosts for programs that name none. `given` are those of the batch system, or this one.
fn pool(
    options: &mut Options,
    given: impl FnOnce(&Options) -> Result<Vec<Host>, String>,
) -> Result<Vec<Host>, String> {
    let named = std::mem::take(&mut options.hosts);
    let mut pool = if named.is_empty() { given(options)? } else { named };
    pool.append(&mut options.added_hosts);
    let mut pool = hosts::merge(pool)?;
    if let Some(sign) = options.host_order {
        pool.sort_by_key(|host| sign * i64::from(host.slots));
    }
    pool.truncate(options.most_hosts.map_or(usize::MAX, |most| most as usize));
    Ok(pool)
}

fn slots(candidates: &[Candidate]) -> u32 {
    candidates.iter().fold(0, |sum, candidate| sum.saturating_add(candidate.slots))
}

impl Plan {
    pub fn new(mut options: Options) -> Result<Plan, String> {
        let settings = read_settings(&options)?;
        let is_profiled = settings.iter().any(|it| it.profile.is_some() || it.trace.is_some());
        // Neither another MPI library nor a singleton would understand the news of a death.
        let is_fault_tolerant =
            settings.iter().any(|it| it.fault_tolerance) && !options.keep_mpi && !options.singleton;
        let allocation = allocation::find(&options.batch_systems);
        let system = allocation.as_ref().map(|allocation| allocation.system);
        let starter = options.remote.settle(system);
        let own_name = this_host();
        let host = (options.local_name.take())
            .or_else(|| variable("SLURMD_NODENAME").filter(|_| system == Some(System::Slurm)))
            .unwrap_or_else(this_host);
        // A batch system may spell this host with another domain.
        let allocated = allocation.iter().flat_map(|it| it.hosts.iter().flatten());
        let allocated = allocated.map(|host| host.name.as_str());
        let spelling =
            allocated.filter(|name| short_name(name) == short_name(&own_name)).exactly_one();
        let aliases: HashMap<_, _> =
            [&host, short_name(&host), &own_name, "localhost", "127.0.0.1", "::1"]
                .into_iter()
                .chain(spelling.ok())
                .map(|name| (name.to_ascii_lowercase(), LOCAL))
                .collect();
        let pool = pool(&mut options, |options| match allocation {
            Some(allocation) if !options.singleton => allocation.hosts,
            _ => Ok(vec![Host::new(&host, own_slots(&options.placement.binding)?)]),
        })?;
        options.presentation.terminal |= std::io::stdout().is_terminal();
        options.input_rank = options.input_rank.filter(|_| !is_in_background());
        let segments = std::mem::take(&mut options.segments);
        let mut plan = Plan {
            starter,
            is_profiled,
            is_fault_tolerant,
            lost: HashSet::new(),
            hosts: vec![host],
            nodes: aliases,
            pool,
            placer: Placer::default(),
            origin: std::env::current_dir()
                .map_err(|error| format!("cannot tell the current folder: {error}"))?,
            first: None,
            options,
        };
        let first =
            if plan.options.singleton { plan.place_singleton() } else { plan.place(0, &segments) }?;
        plan.check(&first)?;
        plan.display(&first);
        plan.first = Some(first);
        Ok(plan)
    }

    fn display(&self, job: &Placed) {
        let display = self.options.display;
        let mut lines = Vec::new();
        if display.allocation {
            lines.extend(
                self.pool.iter().map(|host| format!("host {} has slots={}", host.name, host.slots)),
            );
        }
        if display.topology {
            let here = Topology::here();
            lines.push(format!(
                "host {} has CPUs {here}; {}",
                self.hosts[LOCAL as usize],
                here.summary()
            ));
        }
        if display.map {
            let ranks = job.node_of.iter().copied().zip(0..).into_group_map();
            for (node, ranks) in ranks.into_iter().sorted_by_key(|(_, ranks)| ranks[0]) {
                lines.push(format!(
                    "host {} runs ranks {}",
                    self.hosts[node as usize],
                    ranges(ranks)
                ));
            }
        }
        // A reader that has left ends the job soon enough.
        let _ = lines.iter().try_for_each(|line| writeln!(std::io::stdout(), "mpiexec: {line}"));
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

    fn node(&mut self, name: &str) -> u32 {
        *self.nodes.entry(name.to_ascii_lowercase()).or_insert_with(|| {
            self.hosts.push(name.to_owned());
            self.hosts.len() as u32 - 1
        })
    }

    fn candidates(
        &mut self,
        hosts: &[Host],
        placement: &Placement,
    ) -> Result<Vec<Candidate>, String> {
        let mut candidates = Vec::<Candidate>::new();
        for host in hosts {
            let node = self.node(&host.name);
            // Only this host has several names.
            match (node == LOCAL)
                .then(|| candidates.iter_mut().find(|it| it.node == LOCAL))
                .flatten()
            {
                Some(local) => local.slots = local.slots.saturating_add(host.slots),
                None => candidates.push(Candidate {
                    node,
                    slots: host.slots,
                    max_slots: host.max_slots,
                }),
            }
        }
        candidates.retain(|candidate| candidate.node != LOCAL || !placement.no_local);
        candidates.retain(|candidate| !self.lost.contains(&candidate.node));
        for candidate in &mut candidates {
            let own = candidate.slots;
            candidate.slots = placement.per_node.unwrap_or(own);
            let limits = [
                candidate.max_slots,
                placement.no_oversubscribe.then_some(own),
                placement.binding.per_part.map(|_| candidate.slots),
            ];
            candidate.max_slots = limits.into_iter().flatten().min();
        }
        if candidates.is_empty() {
            return Err("the job is to keep off this host, but has no other".to_owned());
        }
        Ok(candidates)
    }

    /// What a job asks for. A spawned one keeps only the command line's way of filling hosts.
    fn placement(&self, job: u32, segments: &[Segment]) -> Placement {
        let first = &self.options.placement;
        match segments.iter().find_map(|segment| segment.placement.clone()) {
            Some(own) => own,
            None if job == 0 => first.clone(),
            None => Placement {
                per_node: first.per_node,
                turn: first.turn.filter(|&turn| turn == Turn::One),
                no_local: first.no_local,
                binding: Binding {
                    within: first.binding.within.clone(),
                    counts_threads: first.binding.counts_threads,
                    report: first.binding.report,
                    ..Binding::default()
                },
                ..Placement::default()
            },
        }
    }

    /// The node of a rank that a rank file or a rank map places.
    fn assigned_node(
        &mut self,
        placement: &Placement,
        rank: usize,
        pool: &[Candidate],
    ) -> Result<u32, String> {
        let named = placement.assigned.len();
        if rank >= named && !placement.repeats {
            return Err(format!("the file that places the ranks has no line for rank {rank}"));
        }
        match &placement.assigned[rank % named].host {
            HostName::Named(name) => Ok(self.node(name)),
            &HostName::Relative(index) => pool.get(index).map(|it| it.node).ok_or_else(|| {
                format!("rank {rank} is to run on host {index}, but the last is {}", pool.len() - 1)
            }),
        }
    }

    fn place_singleton(&mut self) -> Result<Placed, String> {
        self.options.input_rank = None;
        let here = Segment {
            count: Some(1),
            hosts: vec![Host::new("localhost", 1)],
            placement: Some(Placement::default()),
            ..Segment::default()
        };
        let mut placed = self.place(0, &[here])?;
        placed.launches.values_mut().for_each(|launch| launch.programs.clear());
        Ok(placed)
    }

    pub fn place(&mut self, job: u32, segments: &[Segment]) -> Result<Placed, String> {
        let mut placement = self.placement(job, segments);
        let parts = placement.count_parts(Topology::here)?;
        let length = |turn| match turn {
            Turn::One => 1,
            Turn::EachPart => parts,
            Turn::All => u32::MAX,
        };
        let pool = self.candidates(&self.pool.clone(), &placement)?;
        let mut placer = self.placer.clone();
        let (mut node_of, mut program_of) = (Vec::new(), Vec::new());
        for (segment, index) in segments.iter().zip(0..) {
            let candidates = if segment.hosts.is_empty() {
                pool.clone()
            } else {
                self.candidates(&segment.hosts, &placement)?
            };
            let count = segment.count.unwrap_or(match placement.assigned.len() {
                _ if segments.len() > 1 => 1,
                0 => slots(&candidates),
                assigned => assigned as u32,
            });
            if count > MOST_RANKS - node_of.len() as u32 {
                return Err(format!("a job has at most {MOST_RANKS} ranks"));
            }
            if placement.assigned.is_empty() {
                let nodes =
                    placer.place(count, placement.turn.map_or(u32::MAX, length), &candidates)?;
                node_of.extend(match placement.ranking {
                    Some(turn) => placement::rank(nodes, length(turn)),
                    None => nodes,
                });
            } else {
                for _ in 0..count {
                    let node = self.assigned_node(&placement, node_of.len(), &pool)?;
                    placer.occupy(node);
                    node_of.push(node);
                }
            }
            program_of.resize(node_of.len(), index);
        }
        self.placer = placer;

        let size = node_of.len() as u32;
        let template = Launch {
            job,
            size,
            universe: self.options.universe.unwrap_or(slots(&pool).max(size)),
            session_nodes: pool.len().max(node_of.iter().unique().count()) as u32,
            mapping: String::new(),
            node_id: 0,
            programs: segments.iter().map(|segment| self.program(segment)).collect(),
            ranks: Vec::new(),
            binding: placement.binding.clone(),
            input_rank: self.options.input_rank.filter(|_| job == 0),
        };
        let (mut launches, mut node_ids) = (BTreeMap::new(), Vec::new());
        for ((&node, program), rank) in node_of.iter().zip(program_of).zip(0..) {
            let node_id = launches.len() as u32;
            let launch =
                launches.entry(node).or_insert_with(|| Launch { node_id, ..template.clone() });
            launch.ranks.push((rank, program));
            let pinned = placement.assigned.get(rank as usize).and_then(|it| it.cpus.clone());
            launch.binding.pinned.extend(pinned.map(|cpus| (rank, cpus)));
            node_ids.push(launch.node_id);
        }
        let mapping = format_mapping(&node_ids);
        launches.values_mut().for_each(|launch| launch.mapping.clone_from(&mapping));
        Ok(Placed { node_of, launches })
    }

    fn program(&self, segment: &Segment) -> Program {
        Program {
            command: self.options.exec_agent.iter().chain(&segment.command).cloned().collect(),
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
