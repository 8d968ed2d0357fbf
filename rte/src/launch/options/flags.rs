//! What each flag does. [`super::vocabulary`] has the other spellings.

use std::ffi::OsString;
use std::path::Path;

use super::directives::complete;
use super::parameters::{is_true, subject};
use super::vocabulary::{self, Meaning};
use super::{Action, Parser, Starter};
use crate::launch::allocation::System;
use crate::launch::message::{Text, Variables, assignment};
use crate::launch::{hosts, rankfile};

impl Parser<'_> {
    pub(super) fn apply(&mut self, flag: &str) -> Result<(), String> {
        self.decided.insert(subject(flag).to_owned());
        match vocabulary::meaning(flag) {
            None => self.carry_out(flag),
            Some(Meaning::Same(flag)) => self.carry_out(flag),
            Some(Meaning::Like(flag, pattern)) => {
                let value = if pattern.contains("{}") { self.text()? } else { String::new() };
                self.with_words([pattern.replace("{}", &value)], |parser| parser.carry_out(flag))
            }
            Some(Meaning::Harmless(values)) => (0..values).try_for_each(|_| self.value().map(drop)),
            Some(Meaning::Refused(why)) => Err(format!("{} is not supported: {why}", self.flag)),
        }
    }

    fn carry_out(&mut self, flag: &str) -> Result<(), String> {
        match flag {
            "help" => self.action = Some(Action::Help),
            "version" => self.action = Some(Action::Version),
            "doctor" => self.action = Some(Action::Doctor),
            "daemon" => self.action = Some(Action::Daemon),
            "singleton" => self.options.singleton = true,
            "keep-mpi" => self.options.keep_mpi = true,
            "timeout" => self.options.timeout = self.seconds()?,
            "do-not-launch" => self.options.display.only = true,
            "runtime-options" => self.runtime_options()?,
            "mca" => self.mca("OMPI")?,
            "pmixmca" => self.mca("PMIX")?,
            "tune" => self.text()?.split(',').try_for_each(|path| match path {
                // Open MPI installs files of these names.
                "ft-mpi" | "ft-enable-mpi" if !Path::new(path).exists() => {
                    self.apply("enable-recovery")
                }
                _ => self.tune(path.as_ref()),
            })?,
            "with-ft" => {
                let text = self.text()?;
                let is_on = match &*text.to_ascii_lowercase() {
                    "ulfm" | "mpi" | "yes" | "true" | "1" => "on",
                    "no" | "false" | "0" => "off",
                    _ => return Err(self.refuse(&text, "ulfm or no")),
                };
                self.with_words([is_on], |parser| parser.setting("MUSTER_FT"))?
            }
            "initial-errhandler" => self.setting("MUSTER_ERRHANDLER")?,
            "check" => self.with_words(["on"], |parser| parser.setting("MUSTER_CHECK"))?,
            "check-leaks" => self.with_words(["leaks"], |parser| parser.setting("MUSTER_CHECK"))?,
            // MPICH's flag takes no file, and the next word may be the program.
            "profile" if self.flag == "-profile" => {}
            "profile" | "trace" => {
                let (name, path) = (format!("MUSTER_{}", flag.to_ascii_uppercase()), self.path()?);
                self.options.variables.push((name.as_str().into(), path));
            }

            "n" => self.segment.count = Some(self.count()?),
            "usize" => {
                self.options.universe = match &*self.text()?.to_ascii_uppercase() {
                    "SYSTEM" | "INFINITE" => None,
                    count => Some(self.count_in(count)?),
                }
            }
            "app" => {
                let path = self.value()?;
                self.read_app_file(path.as_ref())?;
            }
            "wdir" => self.segment.directory = Some(self.value()?.into()),
            "path" => self.segment.search_path = Some(self.value()?.into()),
            "exec-agent" => {
                self.options.exec_agent = self.shell_words()?.iter().map(Text::from).collect()
            }

            "host" => {
                let named = self.host_list()?;
                self.segment.hosts.extend(named);
            }
            "hosts" => self.options.hosts = self.host_list()?,
            "hostfile" => {
                let path = self.value()?;
                // Open MPI's way to do without a site's default file.
                if path != "none" || Path::new(&path).exists() {
                    let listed = hosts::read_file_with_slots(path.as_ref(), self.default_slots())?;
                    *if self.is_global() {
                        &mut self.options.hosts
                    } else {
                        &mut self.segment.hosts
                    } = listed;
                    self.host_file = Some(path.into());
                }
            }
            "add-host" => {
                let named = self.host_list()?;
                self.options.added_hosts.extend(named);
            }
            "add-hostfile" => {
                let listed = hosts::read_file(self.value()?.as_ref())?;
                self.options.added_hosts.extend(listed);
            }
            "max-vm-size" => self.options.most_hosts = Some(self.count()?),
            "order-nodes" => {
                let text = self.text()?;
                self.options.host_order =
                    Some(match complete(&text, "ascending up descending down") {
                        "ascending" | "up" => 1,
                        "descending" | "down" => -1,
                        _ => return Err(self.refuse(&text, "ascending or descending")),
                    })
            }
            "localhost" => self.options.local_name = Some(self.text()?),
            "rmk" => {
                self.options.batch_systems = match self.text()?.as_str() {
                    "user" => Vec::new(),
                    name => vec![System::named(name).ok_or_else(|| {
                        self.refuse(name, "user, slurm, pbs, sge, lsf, ll or cobalt")
                    })?],
                }
            }
            "mca-ras" => self.choose_batch_systems()?,

            "N" => self.options.placement.per_node = Some(self.count()?),
            "map-by" => self.map_by()?,
            "rank-by" => self.rank_by()?,
            "bind-to" => self.bind_to()?,
            "membind" => self.bind_memory()?,
            "rankmap" => self.rank_map()?,
            "rankfile" => self.options.placement.assigned = rankfile::read(self.value()?.as_ref())?,
            "cpu-set" => {
                let list = self.text()?;
                self.keep_within(&list)?;
            }
            "mca-rmaps" => match self.text()?.as_str() {
                "seq" => self.is_sequential = true,
                // Other options say what these are to do.
                "round_robin" | "ppr" | "rank_file" => _ = self.decided.remove("map-by"),
                other => return Err(self.refuse(other, "round_robin, ppr, seq or rank_file")),
            },

            "x" => {
                let word = self.value()?;
                let variable = assignment(&word)
                    .or_else(|| Some((word.clone().into(), (self.environment)(&word)?.into())));
                self.variables(self.is_global()).extend(variable);
            }
            "prepend-env" | "append-env" => self.extend_variable(flag == "prepend-env")?,
            "genv" | "env" => {
                let word = self.value()?;
                let variable = match assignment(&word) {
                    Some(variable) => variable,
                    None => (word.into(), self.value()?.into()),
                };
                self.variables(flag == "genv").push(variable);
            }
            "genvlist" | "envlist" => {
                self.options.clean_environment = true;
                for name in self.text()?.split(',') {
                    let variable =
                        (self.environment)(name.as_ref()).map(|value| (name.into(), value.into()));
                    self.variables(flag == "genvlist").extend(variable);
                }
            }
            "genvnone" | "envnone" => self.options.clean_environment = true,
            "genvall" | "envall" => self.options.clean_environment = false,

            "output" => self.output()?,
            "display" => self.display()?,
            "prepend-pattern" => {
                let pattern = self.text()?;
                self.label(&pattern, &pattern);
            }
            "output-filename" => self.output_folder()?,
            "outfile-pattern" => self.options.presentation.out_file = Some(self.path()?),
            "errfile-pattern" => self.options.presentation.error_file = Some(self.path()?),
            "output-from" => self.options.presentation.only_rank = self.rank_or("all")?,
            "stream-buffering" => {
                self.options.presentation.terminal = match self.text()?.as_str() {
                    "0" | "1" => true,
                    "2" | "-1" => false,
                    other => return Err(self.refuse(other, "0, 1 or 2")),
                }
            }
            "stdin" => self.options.input_rank = self.rank_or("none")?,

            "iface" => self.setting("MUSTER_INTERFACE")?,
            "launcher" => {
                self.options.remote.starter = match self.text()?.as_str() {
                    "ssh" | "rsh" => Some(Starter::Ssh),
                    "slurm" => Some(Starter::Slurm),
                    "fork" => Some(Starter::Fork),
                    // The allocation decides.
                    "pbs" | "sge" | "lsf" | "ll" => None,
                    other => return Err(self.refuse(other, "ssh, slurm, pbs, sge, lsf or fork")),
                }
            }
            "mca-plm" => self.choose_starter()?,
            "launcher-exec" => self.options.remote.agent = self.shell_words()?,
            "launcher-args" => self.options.remote.agent_arguments = self.shell_words()?,
            // Of alternatives such as "ssh : rsh", the first.
            "ssh-agent" => {
                self.options.remote.ssh_agent =
                    self.shell_words()?.into_iter().take_while(|word| word != ":").collect()
            }
            "ssh-args" => self.options.remote.ssh_arguments = self.shell_words()?,
            "srun-args" => self.options.remote.srun_arguments = self.shell_words()?,
            "prefix" => self.options.remote.prefix = Some(self.value()?.into()),
            "tree-width" => self.options.remote.tree_width = Some(self.count()? as usize),
            "no-tree" => self.options.remote.tree_width = Some(usize::MAX),
            "report-launch" => self.options.remote.report = true,
            "node-timeout" => {
                self.options.remote.timeout =
                    Some(self.seconds()?.unwrap_or(std::time::Duration::MAX))
            }
            _ => return Err(format!("unknown option {} (see mpiexec --help)", self.flag)),
        }
        Ok(())
    }

    /// Options before the first program, and variables, are for all programs.
    fn is_global(&self) -> bool {
        self.options.segments.is_empty() || self.is_finishing
    }

    fn variables(&mut self, is_global: bool) -> &mut Variables {
        if is_global { &mut self.options.variables } else { &mut self.segment.variables }
    }

    /// `NAME[:] VALUE`, where the brackets hold the separator.
    fn extend_variable(&mut self, in_front: bool) -> Result<(), String> {
        let (text, value) = (self.text()?, self.value()?);
        let (name, separator) =
            text.strip_suffix(']').and_then(|text| text.split_once('[')).unwrap_or((&text, ":"));
        let given = self.options.variables.iter().chain(&self.segment.variables);
        let old =
            given.filter(|(key, _)| key.0 == name).map(|(_, value)| value.0.clone()).next_back();
        let mut pieces: Vec<OsString> =
            old.or((self.environment)(name.as_ref())).into_iter().collect();
        pieces.insert(if in_front { 0 } else { pieces.len() }, value);
        let variable = (name.into(), pieces.join(separator.as_ref() as &std::ffi::OsStr).into());
        self.variables(self.is_global()).push(variable);
        Ok(())
    }

    /// A list of flags, each with its value after an equals sign.
    fn runtime_options(&mut self) -> Result<(), String> {
        for option in self.text()?.split(',') {
            let (name, value) = option.split_once('=').unwrap_or((option, "true"));
            let name = name.trim().to_ascii_lowercase();
            self.flag = format!("--runtime-options {name}");
            if name == "error-nonzero-status" && !is_true(value) {
                return Err(format!("{} cannot be turned off: statuses are passed on", self.flag));
            } else if is_true(value) && !matches!(&*name, "runtime-options" | "rtos") {
                self.with_words([value], |parser| parser.apply(&name))?;
            }
        }
        Ok(())
    }

    fn host_list(&mut self) -> Result<Vec<hosts::Host>, String> {
        hosts::parse_list(&self.text()?).map_err(|why| format!("{}: {why}", self.flag))
    }

    fn path(&mut self) -> Result<Text, String> {
        let path = self.value()?;
        Ok(self.absolute(&path)?.into())
    }

    fn rank_or(&mut self, word: &str) -> Result<Option<u32>, String> {
        let rank = Some(self.text()?).filter(|text| text != word);
        rank.map(|it| it.parse().map_err(|_| self.refuse(&it, &format!("a rank or {word:?}"))))
            .transpose()
    }

    fn shell_words(&mut self) -> Result<Vec<String>, String> {
        let text = self.text()?;
        if Path::new(&text).is_file() {
            return Ok(vec![text]);
        }
        shlex::split(&text).ok_or_else(|| self.refuse(&text, "balanced quotes"))
    }

    fn setting(&mut self, name: &str) -> Result<(), String> {
        let value = self.value()?;
        self.options.variables.push((name.into(), value.into()));
        Ok(())
    }
}
