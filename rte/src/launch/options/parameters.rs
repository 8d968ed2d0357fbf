//! Options that arrive as Open MPI's MCA parameters, or in variables.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::vocabulary::{self, MCA_PREFIXES, Meaning, PARAMETERS, Parameter, VARIABLES};
use super::{Parser, Starter};
use crate::launch::allocation::System;
use crate::launch::hosts;

/// What a flag decides. A variable counts only if nothing before it has decided the same.
pub fn subject(flag: &str) -> &str {
    match (flag, vocabulary::meaning(flag)) {
        (_, Some(Meaning::Same(flag))) => subject(flag),
        (_, Some(Meaning::Like(flag, value))) if !value.starts_with(':') => subject(flag),
        ("host" | "hosts", _) => "hostfile",
        ("N" | "rankfile" | "rankmap" | "mca-rmaps", _) => "map-by",
        ("mca-plm", _) => "launcher",
        ("mca-ras", _) => "rmk",
        _ => flag,
    }
}

pub fn is_true(value: &str) -> bool {
    !matches!(
        &*value.trim().to_ascii_lowercase(),
        "" | "0" | "f" | "false" | "n" | "no" | "disabled"
    )
}

impl Parser<'_> {
    fn set(&mut self, parameter: Parameter, value: OsString) -> Result<(), String> {
        match parameter {
            Parameter::Value(flag) => self.with_words([value], |parser| parser.apply(flag)),
            Parameter::Switch(flag) if is_true(&value.to_string_lossy()) => self.apply(flag),
            Parameter::Switch(_) => Ok(()),
        }
    }

    fn variable(&self, names: impl IntoIterator<Item = String>) -> Option<(String, OsString)> {
        names.into_iter().find_map(|name| {
            let value = (self.environment)(name.as_ref()).filter(|value| !value.is_empty())?;
            Some((name, value))
        })
    }

    fn mca_variable(&self, keys: &str) -> Option<(String, OsString)> {
        let names = itertools::iproduct!(MCA_PREFIXES, keys.split(' '));
        self.variable(names.map(|(prefix, key)| format!("{prefix}{key}")))
    }

    /// The slots of a host file's bare name.
    pub(super) fn default_slots(&self) -> u32 {
        let given = self.mca_variable("prte_set_default_slots orte_set_default_slots");
        given.and_then(|(_, slots)| self.count_in(slots.to_str()?).ok()).unwrap_or(1)
    }

    /// Fills in what the command line has left open.
    pub(super) fn read_variables(&mut self) -> Result<(), String> {
        let hydra = VARIABLES
            .iter()
            .map(|&(names, it)| (self.variable(names.split(' ').map(Into::into)), it));
        let open_mpi = PARAMETERS.iter().map(|&(keys, it)| (self.mca_variable(keys), it));
        for (variable, parameter) in hydra.chain(open_mpi).collect::<Vec<_>>() {
            let (Parameter::Value(flag) | Parameter::Switch(flag)) = parameter;
            if let Some((name, value)) = variable.filter(|_| !self.decided.contains(subject(flag)))
            {
                self.flag = name;
                self.set(parameter, value)?;
            }
        }
        Ok(())
    }

    /// `--mca KEY VALUE`. Keys that mean nothing here are passed on, for `--keep-mpi`.
    pub(super) fn mca(&mut self, project: &str) -> Result<(), String> {
        let (key, value) = (self.text()?, self.value()?);
        self.flag = format!("{} {key}", self.flag);
        match PARAMETERS.iter().find(|(keys, _)| keys.split(' ').any(|known| known == key)) {
            Some(&(_, parameter)) => {
                // Unlike a site's variable, the flag also rules out srun.
                if matches!(parameter, Parameter::Value("ssh-agent")) {
                    self.options.remote.starter = Some(Starter::Ssh);
                    self.decided.insert("launcher".into());
                }
                self.set(parameter, value)
            }
            None if key == "btl_tcp_if_include" => self.set(Parameter::Value("iface"), value),
            None => {
                self.options.variables.push((format!("{project}_MCA_{key}").into(), value.into()));
                Ok(())
            }
        }
    }

    /// `--tune FILE`, whose lines are options, or parameters as in `KEY = VALUE`.
    pub(super) fn tune(&mut self, path: &Path) -> Result<(), String> {
        if std::mem::replace(&mut self.is_tuning, true) {
            return Err("a file of options cannot name another".to_owned());
        }
        let read = hosts::parse_lines(&hosts::read_text(path)?, |line| {
            let words = match line.split_once('=').filter(|_| !line.starts_with('-')) {
                Some((key, value)) => ["--mca", key.trim(), value.trim()].map(String::from).into(),
                None => shlex::split(line).ok_or("a quote is not closed")?,
            };
            self.with_words(words, |parser| {
                while let Some(word) = parser.words.pop_front() {
                    parser.read_flag(OsStr::new(&word))?;
                }
                Ok(())
            })
        });
        self.is_tuning = false;
        read.map(drop).map_err(|why| format!("{}: {why}", path.display()))
    }

    /// The components that Open MPI may read an allocation with, or after `^` may not.
    pub(super) fn choose_batch_systems(&mut self) -> Result<(), String> {
        let text = self.text()?;
        let named: Vec<_> =
            text.trim_start_matches('^').split(',').filter_map(System::named).collect();
        self.options.batch_systems.retain(|system| named.contains(system) != text.starts_with('^'));
        Ok(())
    }

    /// The same for starting other hosts.
    pub(super) fn choose_starter(&mut self) -> Result<(), String> {
        match self.text()?.as_str() {
            "slurm" => self.options.remote.starter = Some(Starter::Slurm),
            "ssh" | "rsh" => self.options.remote.starter = Some(Starter::Ssh),
            list if list.starts_with('^') && list.contains("slurm") => {
                self.options.remote.starter = Some(Starter::Ssh)
            }
            _ => {}
        }
        Ok(())
    }
}
