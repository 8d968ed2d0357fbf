//! mpiexec's command line, in Open MPI's and MPICH's dialects.

mod flags;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::hosts::{self, Host};
use super::message::{Binding, Presentation, Text, Variables};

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

#[derive(Debug, Default)]
pub struct Options {
    pub segments: Vec<Segment>,
    pub hosts: Vec<Host>,
    pub per_node: Option<u32>,
    pub by_node: bool,
    pub universe: Option<u32>,
    pub variables: Variables,
    /// Ranks get only the variables that are named.
    pub clean_environment: bool,
    pub binding: Binding,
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
    read_app_file: bool,
    action: Option<Action>,
}

pub fn parse(
    arguments: impl IntoIterator<Item = OsString>,
    environment: Environment,
) -> Result<Action, String> {
    let mut parser = Parser {
        words: arguments.into_iter().collect(),
        environment,
        options: Options { input_rank: Some(0), ..Options::default() },
        segment: Segment::default(),
        flag: String::new(),
        read_app_file: false,
        action: None,
    };
    if let Some(limit) = environment("MPIEXEC_TIMEOUT".as_ref()).filter(|limit| !limit.is_empty()) {
        parser.flag = "MPIEXEC_TIMEOUT".to_owned();
        parser.words.push_front(limit);
        parser.options.timeout = parser.seconds()?;
    }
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

impl Parser<'_> {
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
        let first_hosts =
            self.options.segments.first().map(|segment| segment.hosts.clone()).unwrap_or_default();
        if self.options.hosts.is_empty() {
            self.options.hosts = match (self.environment)("HYDRA_HOST_FILE".as_ref()) {
                Some(path) if first_hosts.is_empty() && !path.is_empty() => {
                    hosts::read_file(path.as_ref())?
                }
                _ => first_hosts,
            };
        }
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
