//! mpiexec's command line, in Open MPI's and MPICH's dialects.

mod directives;
mod flags;
mod output;
mod parameters;
#[cfg(test)]
mod tests;
mod vocabulary;

use std::collections::{HashSet, VecDeque};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::allocation::System;
use super::hosts::{self, Host};
use super::message::{Presentation, Text, Variables};
use super::placement::Placement;
use super::rankfile;
use crate::extension::PLACEMENT_KEYS;

pub enum Action {
    Run(Box<Options>),
    Help,
    Version,
    Doctor,
    /// Be a node, linked to the head by standard input and output.
    Daemon,
}

/// The words between two colons: a program and its own options.
#[derive(Debug, Default)]
pub struct Segment {
    pub command: Vec<Text>,
    pub count: Option<u32>,
    pub hosts: Vec<Host>,
    pub directory: Option<PathBuf>,
    pub search_path: Option<Text>,
    pub variables: Variables,
    /// What a spawn asks for, instead of the command line's.
    pub placement: Option<Placement>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Starter {
    Ssh,
    Slurm,
    /// Every "host" is a process on this one.
    Fork,
}

/// How nodes on other hosts are started.
#[derive(Debug, Default)]
pub struct Remote {
    pub starter: Option<Starter>,
    /// These three count only if ssh, or srun, turns out to be the starter.
    ssh_agent: Vec<String>,
    ssh_arguments: Vec<String>,
    srun_arguments: Vec<String>,
    /// The command that stands in for ssh or srun.
    pub agent: Vec<String>,
    pub agent_arguments: Vec<String>,
    /// Where Muster is installed on the other hosts.
    pub prefix: Option<PathBuf>,
    /// The most daemons that the head, or a daemon, starts.
    pub tree_width: Option<usize>,
    /// Say at the end what the head had to do.
    pub report: bool,
    pub timeout: Option<Duration>,
}

impl Remote {
    /// Chooses the starter within this batch system, and completes the agent and its arguments.
    pub fn settle(&mut self, system: Option<System>) -> Starter {
        let default = if system == Some(System::Slurm) { Starter::Slurm } else { Starter::Ssh };
        let starter = self.starter.unwrap_or(default);
        if starter == Starter::Ssh && self.agent.is_empty() {
            let own = system.filter(|_| self.starter.is_none() && self.ssh_agent.is_empty());
            self.agent = own.and_then(System::remote_shell).unwrap_or(self.ssh_agent.clone());
        }
        let is_system_s = system.and_then(System::remote_shell).as_ref() == Some(&self.agent);
        match starter {
            Starter::Slurm => self.agent_arguments.append(&mut self.srun_arguments),
            _ if is_system_s => {}
            _ => self.agent_arguments.append(&mut self.ssh_arguments),
        }
        // Slurm sets this for the peers in every job, whichever starter they use.
        self.agent_arguments.retain(|word| word != "--external-launcher");
        starter
    }
}

/// What to print before the job starts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Display {
    pub allocation: bool,
    pub topology: bool,
    pub map: bool,
    /// And then start nothing.
    pub only: bool,
}

#[derive(Debug, Default)]
pub struct Options {
    pub segments: Vec<Segment>,
    pub hosts: Vec<Host>,
    pub added_hosts: Vec<Host>,
    /// Hosts are sorted by their slots, times this.
    pub host_order: Option<i64>,
    pub most_hosts: Option<u32>,
    /// This host's name, if not the kernel's.
    pub local_name: Option<String>,
    /// Those whose allocations count.
    pub batch_systems: Vec<System>,
    pub placement: Placement,
    pub display: Display,
    /// Goes in front of each rank's command.
    pub exec_agent: Vec<Text>,
    pub universe: Option<u32>,
    pub variables: Variables,
    /// Ranks get only the variables that are named.
    pub clean_environment: bool,
    pub presentation: Presentation,
    pub input_rank: Option<u32>,
    pub timeout: Option<Duration>,
    pub keep_mpi: bool,
    /// Serve a program that is running already, and wants to spawn.
    pub singleton: bool,
    pub remote: Remote,
}

type Environment<'a> = &'a dyn Fn(&OsStr) -> Option<OsString>;

struct Parser<'a> {
    words: VecDeque<OsString>,
    environment: Environment<'a>,
    options: Options,
    segment: Segment,
    /// The flag being read, as it was typed.
    flag: String,
    /// The subjects of the flags so far.
    decided: HashSet<String>,
    host_file: Option<PathBuf>,
    /// `--map-by seq`: a host file has a line for each rank.
    is_sequential: bool,
    is_tuning: bool,
    /// The command line has been read.
    is_finishing: bool,
    read_app_file: bool,
    action: Option<Action>,
}

pub fn parse(
    arguments: impl IntoIterator<Item = OsString>,
    environment: Environment,
) -> Result<Action, String> {
    let mut parser = Parser::new(arguments.into_iter().collect(), environment);
    while let Some(word) = parser.words.pop_front() {
        match word.as_encoded_bytes() {
            b"--" => parser.command()?,
            [b'-', _, ..] => parser.read_flag(&word)?,
            _ => {
                parser.words.push_front(word);
                parser.command()?;
            }
        }
        if let Some(action) = parser.action {
            return Ok(action);
        }
    }
    parser.finish()
}

/// The placement that a spawn's PMIx keys ask for, if any.
pub fn spawn_placement<'a>(
    value_of: impl Fn(&'static str) -> Option<&'a str>,
) -> Result<Option<Placement>, String> {
    let mut parser = Parser::new(VecDeque::new(), &|_| None);
    for (key, flag) in PLACEMENT_KEYS.into_iter().zip(["map-by", "rank-by", "bind-to"]) {
        if let Some(value) = value_of(key) {
            parser.with_words([value], |parser| parser.apply(flag))?;
        }
    }
    parser.read_sequence()?;
    Ok((!parser.decided.is_empty()).then_some(parser.options.placement))
}

impl<'a> Parser<'a> {
    fn new(words: VecDeque<OsString>, environment: Environment<'a>) -> Self {
        let batch_systems = System::ALL.into();
        Parser {
            words,
            environment,
            options: Options { input_rank: Some(0), batch_systems, ..Options::default() },
            segment: Segment::default(),
            flag: String::new(),
            decided: HashSet::new(),
            host_file: None,
            is_sequential: false,
            is_tuning: false,
            is_finishing: false,
            read_app_file: false,
            action: None,
        }
    }

    /// Lets `read` take these words instead of the command line's.
    fn with_words(
        &mut self,
        words: impl IntoIterator<Item: Into<OsString>>,
        read: impl FnOnce(&mut Self) -> Result<(), String>,
    ) -> Result<(), String> {
        let rest = std::mem::replace(&mut self.words, words.into_iter().map(Into::into).collect());
        let result = read(self);
        self.words = rest;
        result
    }

    fn read_sequence(&mut self) -> Result<(), String> {
        if self.is_sequential && self.options.placement.assigned.is_empty() {
            let path = self.host_file.as_ref().ok_or("--map-by seq needs a host file")?;
            self.options.placement.assigned = rankfile::read_sequence(path)?;
        }
        Ok(())
    }

    fn read_flag(&mut self, word: &OsStr) -> Result<(), String> {
        let (flag, value) = super::message::assignment(word)
            .map_or((word.into(), None), |(flag, value)| (flag, Some(value)));
        self.flag = flag.to_string_lossy().into_owned();
        let following = self.words.len();
        let has_value = value.map(|value| self.words.push_front(value.0)).is_some();
        let name = self.flag.trim_start_matches('-').to_owned();
        self.apply(&name)?;
        if has_value && self.words.len() > following && !self.read_app_file {
            return Err(format!("{} takes no value", self.flag));
        }
        Ok(())
    }

    /// Takes the words up to the next colon.
    fn command(&mut self) -> Result<(), String> {
        while let Some(word) = self.words.pop_front().filter(|word| word != ":") {
            self.segment.command.push(word.into());
        }
        if self.segment.command.is_empty() {
            return Err(NO_PROGRAM.to_owned());
        }
        self.options.segments.push(std::mem::take(&mut self.segment));
        self.flag.clear();
        Ok(())
    }

    /// Queues the file's lines as if they had been typed with colons between them.
    fn read_app_file(&mut self, path: &Path) -> Result<(), String> {
        if std::mem::replace(&mut self.read_app_file, true) {
            return Err(format!("{} can be given only once", self.flag));
        }
        for (line, number) in hosts::lines(&hosts::read_text(path)?).zip(1..) {
            let words = shlex::split(line).ok_or_else(|| {
                format!("{}: line {number}: a quote is not closed", path.display())
            })?;
            if !words.is_empty() {
                let ends_segment = words.last().is_some_and(|word| word == ":");
                self.words.extend(words.into_iter().map(OsString::from));
                self.words.extend((!ends_segment).then(|| ":".into()));
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Action, String> {
        if !self.options.singleton && (self.options.segments.is_empty() || !self.flag.is_empty()) {
            return Err(NO_PROGRAM.to_owned());
        }
        self.is_finishing = true;
        // Hosts that a later program names are its own, and leave the others' open.
        let first_hosts = self.options.segments.first().map(|segment| segment.hosts.clone());
        if self.options.hosts.is_empty() {
            self.options.hosts = first_hosts.unwrap_or_default();
        }
        if self.options.hosts.is_empty()
            && self.options.segments.iter().any(|it| !it.hosts.is_empty())
        {
            self.decided.remove("hostfile");
        }
        self.read_variables()?;
        self.read_sequence()?;
        self.options.display.map |= self.options.display.only;
        Ok(Action::Run(Box::new(self.options)))
    }

    fn value(&mut self) -> Result<OsString, String> {
        self.words.pop_front().ok_or_else(|| format!("{} needs a value", self.flag))
    }

    fn text(&mut self) -> Result<String, String> {
        self.value()?.into_string().map_err(|value| self.refuse(&value.to_string_lossy(), "text"))
    }

    fn count(&mut self) -> Result<u32, String> {
        let text = self.text()?;
        self.count_in(&text)
    }

    fn count_in(&self, text: &str) -> Result<u32, String> {
        let count =
            text.trim().parse().ok().filter(|count| (1..=hosts::MOST_RANKS).contains(count));
        count.ok_or_else(|| self.refuse(text, &format!("a number from 1 to {}", hosts::MOST_RANKS)))
    }

    /// Zero, and Hydra's -1, mean no limit.
    fn seconds(&mut self) -> Result<Option<Duration>, String> {
        let text = self.text()?;
        match text.trim().parse::<f64>() {
            Ok(0.0 | -1.0) => Ok(None),
            Ok(seconds @ 0.0..=1e9) => Ok(Some(Duration::from_secs_f64(seconds))),
            _ => Err(self.refuse(&text, "a number of seconds")),
        }
    }

    fn refuse(&self, value: &str, expected: &str) -> String {
        format!("{} needs {expected}, not {value:?}", self.flag)
    }
}

const NO_PROGRAM: &str = "no program to run (see mpiexec --help)";
