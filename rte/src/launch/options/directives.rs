//! The values of `--map-by`, `--rank-by`, `--bind-to` and their kin.

use std::path::Path;

use super::Parser;
use crate::launch::placement::{Memory, Target, Turn};
use crate::launch::rankfile::{self, Assignment, HostName};
use crate::launch::topology::{self, CpuList, Level};

/// The one of `names` that is `word`, or else the first that starts with it, in any case.
pub fn complete(word: &str, names: &'static str) -> &'static str {
    let word = word.trim().to_ascii_lowercase();
    let mut candidates =
        names.split(' ').filter(|name| !word.is_empty() && name.starts_with(&word));
    candidates.clone().find(|&name| name == word).or(candidates.next()).unwrap_or_default()
}

const LEVELS: &str = "hwthread, core, l2cache, l3cache, numa, socket";

fn level(word: &str) -> Option<Level> {
    let names = "hwthread core l1cache l1dcache l1icache l1ucache l2cache l2dcache l2icache l2ucache \
                 l3cache l3dcache l3icache l3ucache numa socket skt package machine board node";
    Some(match complete(word, names) {
        "" => return None,
        "hwthread" => Level::Thread,
        "numa" => Level::Numa,
        "socket" | "skt" | "package" => Level::Socket,
        "machine" | "board" | "node" => Level::Machine,
        name if name.starts_with("l3") => Level::L3,
        name if name.starts_with("l2") => Level::L2,
        _ => Level::Core,
    })
}

/// Colons separate a directive's words, and so do commas outside lists and files' names.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(':').flat_map(|part| {
        let key = part.split_once('=').map(|(key, _)| complete(key, "pe pe-list file"));
        part.splitn(if matches!(key, Some("pe-list" | "file")) { 1 } else { usize::MAX }, ',')
    })
}

impl Parser<'_> {
    pub(super) fn map_by(&mut self) -> Result<(), String> {
        let text = self.text()?;
        let mut words = words(&text).peekable();
        let first = words.next_if(|word| !word.contains('=')).unwrap_or_default();
        let expected = format!("slot, node, {LEVELS}, ppr:N:LEVEL, seq, rankfile or pe-list=LIST");
        match complete(first, "slot node ppr seq rankfile") {
            _ if first.is_empty() => {}
            "slot" => self.options.placement.turn = None,
            "node" => self.options.placement.turn = Some(Turn::One),
            "ppr" => {
                let count = self.count_in(words.next().unwrap_or_default())?;
                let level =
                    words.next().and_then(level).ok_or_else(|| self.refuse(&text, &expected))?;
                let placement = &mut self.options.placement;
                match level {
                    Level::Machine => placement.per_node = Some(count),
                    _ => {
                        (placement.binding.across, placement.binding.per_part) =
                            (Some(level), Some(count))
                    }
                }
            }
            "seq" => self.is_sequential = true,
            "rankfile" if !text.to_ascii_lowercase().contains("file=") => {
                return Err(self.refuse(&text, "rankfile:file=PATH"));
            }
            "rankfile" => {}
            _ => {
                let level = level(first).ok_or_else(|| self.refuse(&text, &expected))?;
                let binding = &mut self.options.placement.binding;
                binding.across = Some(level);
                binding.counts_threads |= level == Level::Thread;
                if let Some(count) = words.next_if(|word| word.starts_with(char::is_numeric)) {
                    self.options.placement.binding.stride = Some(self.count_in(count)?);
                }
            }
        }
        words.try_for_each(|word| self.qualifier(word))
    }

    pub(super) fn rank_by(&mut self) -> Result<(), String> {
        let text = self.text()?;
        let mut words = words(&text).map(|word| (word, complete(word, "slot node fill span")));
        let (first, name) = words.next().unwrap_or_default();
        let modifier = words.next().map(|(_, name)| name);
        let placement = &mut self.options.placement;
        (placement.ranking, placement.binding.consecutive) = match (name, level(first), modifier) {
            ("slot", _, None) => (Some(Turn::All), None),
            ("node", _, None) => (Some(Turn::One), None),
            ("span", _, None) | (_, Some(_), Some("span")) => (Some(Turn::EachPart), Some(false)),
            ("fill", _, None) | (_, Some(_), Some("fill")) => (Some(Turn::All), Some(true)),
            (_, Some(level), None) => (Some(Turn::All), Some(level <= Level::Core)),
            _ => return Err(self.refuse(&text, "slot, node, fill or span")),
        };
        Ok(())
    }

    pub(super) fn bind_to(&mut self) -> Result<(), String> {
        let text = self.text()?;
        if let Some(lists) = text.strip_prefix("user:") {
            let lists = lists.split(',').map(CpuList::physical).collect::<Option<_>>();
            let lists = lists.ok_or_else(|| self.refuse(&text, "a list such as user:0+2,1+3"))?;
            self.options.placement.binding.to = Target::Lists(lists);
            return Ok(());
        }
        let mut words = words(&text).peekable();
        let first = words.next().unwrap_or_default();
        let count = words.next_if(|word| word.starts_with(char::is_numeric));
        let count = count.map(|count| self.count_in(count)).transpose()?;
        self.options.placement.binding.to =
            match (complete(first, "none rr cpu-list"), level(first)) {
                _ if first.is_empty() => Target::Implied,
                ("none", _) => Target::Unbound,
                ("rr", _) => Target::RoundRobin,
                (_, Some(level)) => Target::Parts(level, count),
                ("cpu-list", _) => Target::Implied,
                _ => return Err(self.refuse(&text, &format!("none, {LEVELS}, rr or user:LIST"))),
            };
        words.try_for_each(|word| self.qualifier(word))
    }

    /// What follows a colon in `--map-by` and `--bind-to`.
    fn qualifier(&mut self, word: &str) -> Result<(), String> {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        let names = "pe pe-list file span oversubscribe nooversubscribe nolocal hwtcpus corecpus \
                     ordered report overload-allowed if-supported noinherit donotlaunch";
        let placement = &mut self.options.placement;
        match complete(key, names) {
            "pe" => self.options.placement.binding.width = Some(self.count_in(value)?),
            "pe-list" => self.keep_within(value)?,
            "file" if self.is_sequential => {
                placement.assigned = rankfile::read_sequence(Path::new(value))?
            }
            "file" => placement.assigned = rankfile::read(Path::new(value))?,
            "span" => placement.turn = Some(Turn::EachPart),
            "oversubscribe" => placement.no_oversubscribe = false,
            "nooversubscribe" => placement.no_oversubscribe = true,
            "nolocal" => placement.no_local = true,
            "hwtcpus" => placement.binding.counts_threads = true,
            "corecpus" => placement.binding.counts_threads = false,
            "ordered" => placement.binding.width = placement.binding.width.or(Some(1)),
            "report" => placement.binding.report = true,
            "donotlaunch" => self.options.display.only = true,
            "overload-allowed" | "if-supported" | "noinherit" => {}
            _ if word.parse::<u32>().is_ok() => {
                self.options.placement.binding.width = Some(self.count_in(word)?)
            }
            _ => return Err(format!("{} cannot take the qualifier {word:?}", self.flag)),
        }
        Ok(())
    }

    pub(super) fn keep_within(&mut self, list: &str) -> Result<(), String> {
        let cores =
            CpuList::logical(list).ok_or_else(|| self.refuse(list, "cores such as 0-3,8"))?;
        self.options.placement.binding.within = Some(cores);
        Ok(())
    }

    /// Hydra's list of each rank's host, by index.
    pub(super) fn rank_map(&mut self) -> Result<(), String> {
        let text = self.text()?;
        let assignment = |index: &str| {
            Some(Assignment { host: HostName::Relative(index.trim().parse().ok()?), cpus: None })
        };
        self.options.placement.assigned = (text.split(',').map(assignment).collect::<Option<_>>())
            .ok_or_else(|| self.refuse(&text, "hosts' numbers such as 0,1,1,0"))?;
        self.options.placement.repeats = true;
        Ok(())
    }

    pub(super) fn bind_memory(&mut self) -> Result<(), String> {
        let text = self.text()?;
        let (policy, list) = text.split_once(':').unwrap_or((&text, ""));
        let domains = list.split(',').map(topology::range).collect::<Option<Vec<_>>>();
        self.options.placement.binding.memory = match (policy, domains) {
            ("none" | "firsttouch", None) => None,
            ("bind", Some(domains)) => Some(Memory::Bind(domains)),
            ("interleave", Some(domains)) => Some(Memory::Interleave(domains)),
            _ => return Err(self.refuse(&text, "none, firsttouch, bind:LIST or interleave:LIST")),
        };
        Ok(())
    }
}
