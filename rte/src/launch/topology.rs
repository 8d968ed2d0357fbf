//! A host's CPUs, grouped into cores, caches, NUMA domains and sockets, and lists that name some.

use std::collections::HashMap;

use borsh::{BorshDeserialize, BorshSerialize};
use itertools::Itertools;

use super::ranges;
use crate::cpus::{self, Part};

/// A kind of part of a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub enum Level {
    Thread,
    Core,
    L2,
    L3,
    Numa,
    Socket,
    Machine,
}

impl Level {
    const LARGEST_FIRST: [Level; 7] =
        [Self::Machine, Self::Socket, Self::Numa, Self::L3, Self::L2, Self::Core, Self::Thread];

    pub fn plural(self) -> &'static str {
        match self {
            Level::Thread => "hardware threads",
            Level::Core => "cores",
            Level::L2 => "L2 caches",
            Level::L3 => "L3 caches",
            Level::Numa => "NUMA domains",
            Level::Socket => "sockets",
            Level::Machine => "machines",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Cpu {
    /// The part that holds it at each level, the largest first.
    parts: [Option<u32>; 7],
    /// As Linux numbers it.
    number: usize,
}

impl Cpu {
    fn part(&self, level: Level) -> Option<u32> {
        self.parts[Level::Machine as usize - level as usize]
    }
}

/// Some of a host's CPUs. Neighbours come together, which is hwloc's logical order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topology(Vec<Cpu>);

impl Topology {
    /// The CPUs that this process may use. Where the system does not know a level, a near one stands in.
    pub fn here() -> Topology {
        Topology::new(cpus::allowed(), |cpu, level| {
            let parts: &[Part] = match level {
                Level::Thread => &[Part::Thread],
                Level::Core => &[Part::Core, Part::Thread],
                Level::L2 => &[Part::Cache(2), Part::Core, Part::Thread],
                Level::L3 => &[Part::Cache(3), Part::Package],
                Level::Numa => &[Part::Numa],
                Level::Socket => &[Part::Package],
                Level::Machine => &[Part::Machine],
            };
            parts.iter().find_map(|&part| cpus::part_of(cpu, part))
        })
    }

    pub fn new(numbers: Vec<usize>, part_of: impl Fn(usize, Level) -> Option<u32>) -> Topology {
        let cpu =
            |number| Cpu { parts: Level::LARGEST_FIRST.map(|it| part_of(number, it)), number };
        Topology(numbers.into_iter().map(cpu).sorted().collect())
    }

    pub fn join<'a>(parts: impl IntoIterator<Item = &'a Topology>) -> Topology {
        let cpus = parts.into_iter().flat_map(|part| &part.0);
        Topology(cpus.unique_by(|cpu| cpu.number).copied().collect())
    }

    /// Linux's numbers, ascending.
    pub fn numbers(&self) -> Vec<usize> {
        self.0.iter().map(|cpu| cpu.number).sorted().collect()
    }

    /// The parts of a level, in order.
    pub fn split(&self, level: Level) -> Vec<Topology> {
        let (mut parts, mut places) = (Vec::new(), HashMap::new());
        for cpu in &self.0 {
            let place = *places.entry(cpu.part(level)).or_insert_with(|| {
                parts.push(Topology(Vec::new()));
                parts.len() - 1
            });
            parts[place].0.push(*cpu);
        }
        parts
    }

    /// The whole parts of a level that have a CPU in `domain`.
    pub fn parts_in(&self, domain: &Topology, level: Level) -> Vec<Topology> {
        let wanted: Vec<_> = domain.0.iter().map(|cpu| cpu.part(level)).dedup().collect();
        let cpus = self.0.iter().filter(|cpu| wanted.contains(&cpu.part(level)));
        Topology(cpus.copied().collect()).split(level)
    }

    /// The CPUs of a list, in its order. Its logical numbers count parts of the level `unit`.
    pub fn select(&self, list: &CpuList, unit: Level) -> Result<Topology, String> {
        let pick = |parts: Vec<Topology>, level: Level, span: Span| {
            let (first, last) = span.unwrap_or((0, parts.len() as u32 - 1));
            parts.get(first as usize..=last as usize).map(<[_]>::to_vec).ok_or_else(|| {
                let (parts, level) = (parts.len(), level.plural());
                format!("number {last} is not among the {parts} {level} that the job may use here")
            })
        };
        let mut chosen = Vec::new();
        match list {
            CpuList::Physical(numbers) => {
                for number in numbers.iter().flat_map(|&(first, last)| first..=last) {
                    let cpu = self.0.iter().find(|cpu| cpu.number == number as usize);
                    chosen.push(Topology(vec![*cpu.ok_or_else(|| {
                        format!("CPU {number} is not among those that the job may use here, {self}")
                    })?]));
                }
            }
            CpuList::Logical(entries) => {
                for &(socket, span) in entries {
                    let domains = match socket {
                        Some(span) => pick(self.split(Level::Socket), Level::Socket, span)?,
                        None => vec![self.clone()],
                    };
                    for domain in domains {
                        chosen.extend(pick(domain.split(unit), unit, span)?);
                    }
                }
            }
        }
        Ok(Topology::join(&chosen))
    }

    /// Such as "2 sockets, 8 NUMA domains, ...".
    pub fn summary(&self) -> String {
        let count = |&level: &Level| format!("{}: {}", level.plural(), self.split(level).len());
        Level::LARGEST_FIRST[1..].iter().map(count).join(", ")
    }
}

impl std::fmt::Display for Topology {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&ranges(self.numbers().into_iter().map(|cpu| cpu as u32)))
    }
}

/// The first and the last of a range, or `None` for all.
type Span = Option<(u32, u32)>;

/// CPUs as a user names them.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum CpuList {
    /// Hydra's: ranges of Linux's numbers.
    Physical(Vec<(u32, u32)>),
    /// Open MPI's: ranges of cores, counted within some sockets or else within the host.
    Logical(Vec<(Option<Span>, Span)>),
}

impl CpuList {
    /// Parses `0-2,5`, `1:0-2,4` (in socket 1), `0:*`, or several of these between semicolons.
    pub fn logical(text: &str) -> Option<CpuList> {
        let span = |text: &str| if text.trim() == "*" { Some(None) } else { range(text).map(Some) };
        let mut entries = Vec::new();
        for group in text.split(';') {
            let mut socket = None;
            for mut entry in group.split(',') {
                if let Some((sockets, cores)) = entry.split_once(':') {
                    socket = Some(span(sockets.trim().trim_start_matches(['S', 's']))?);
                    entry = cores.trim().trim_start_matches(['C', 'c']);
                }
                entries.push((socket, span(entry)?));
            }
        }
        Some(CpuList::Logical(entries))
    }

    /// Parses `0+2+4-7`.
    pub fn physical(text: &str) -> Option<CpuList> {
        text.split('+').map(range).collect::<Option<_>>().map(CpuList::Physical)
    }
}

/// Parses `3` or `3-5`.
pub fn range(text: &str) -> Option<(u32, u32)> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some((first.trim().parse().ok()?, last.trim().parse().ok()?))
        .filter(|(first, last)| first <= last)
}
