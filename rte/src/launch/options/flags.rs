//! What each flag means.

use std::path::{Path, PathBuf};

use super::{Action, Parser, Starter};
use crate::launch::hosts;
use crate::launch::message::{Level, Text, Variables, assignment};

impl Parser<'_> {
    pub(super) fn apply(&mut self, flag: &str) -> Result<(), String> {
        match flag {
            "h" | "help" => self.action = Some(Action::Help),
            "V" | "version" | "info" => self.action = Some(Action::Version),
            "doctor" => self.action = Some(Action::Doctor),
            "daemon" => self.action = Some(Action::Daemon),
            "singleton" => self.options.singleton = true,
            "keep-mpi" => self.options.keep_mpi = true,
            "timeout" => self.options.timeout = self.seconds()?,

            "n" | "np" | "c" => self.segment.count = Some(self.count()?),
            "N" | "npernode" | "ppn" | "perhost" => self.options.per_node = Some(self.count()?),
            "pernode" => self.options.per_node = Some(1),
            "bynode" | "rr" => self.options.by_node = true,
            "usize" => self.options.universe = Some(self.count()?),
            "H" | "host" => {
                let named = self.host_list()?;
                self.segment.hosts.extend(named);
            }
            "hosts" | "hostlist" => self.options.hosts = self.host_list()?,
            "f" | "hostfile" | "machinefile" | "default-hostfile" => {
                let listed = hosts::read_file(self.value()?.as_ref())?;
                *if self.is_first() { &mut self.options.hosts } else { &mut self.segment.hosts } =
                    listed;
            }
            "app" | "configfile" => {
                let path = self.value()?;
                self.read_app_file(path.as_ref())?;
            }
            "wdir" | "wd" => self.segment.directory = Some(self.value()?.into()),
            "path" => self.segment.search_path = Some(self.value()?.into()),

            "x" => {
                let word = self.value()?;
                let variable = assignment(&word)
                    .or_else(|| Some((word.clone().into(), (self.environment)(&word)?.into())));
                if self.is_first() {
                    &mut self.options.variables
                } else {
                    &mut self.segment.variables
                }
                .extend(variable);
            }
            "genv" | "env" => {
                let word = self.value()?;
                let variable = match assignment(&word) {
                    Some(variable) => variable,
                    None => (word.into(), self.value()?.into()),
                };
                self.variables_for(flag).push(variable);
            }
            "genvlist" | "envlist" => {
                self.options.clean_environment = true;
                for name in self.text()?.split(',') {
                    let variable =
                        (self.environment)(name.as_ref()).map(|value| (name.into(), value.into()));
                    self.variables_for(flag).extend(variable);
                }
            }
            "genvnone" | "envnone" => self.options.clean_environment = true,
            "genvall" | "envall" => self.options.clean_environment = false,

            "bind-to" => self.bind_to()?,
            "map-by" => self.map_by()?,
            "cpus-per-proc" | "cpus-per-rank" => self.options.binding.width = Some(self.count()?),
            "report-bindings" => self.options.binding.report = true,

            "tag-output" => self.label("[%g,%r]<stdout>: ", "[%g,%r]<stderr>: "),
            "l" | "prepend-rank" => self.label("[%r] ", "[%r] "),
            "prepend-pattern" => {
                let pattern = self.text()?;
                self.label(&pattern, &pattern);
            }
            "output-filename" => {
                let folder = self.path()?.join("%g/rank.%r");
                self.options.presentation.out_file = Some(folder.join("stdout").into());
                self.options.presentation.error_file = Some(folder.join("stderr").into());
            }
            "outfile-pattern" | "outfile" => {
                self.options.presentation.out_file = Some(self.path()?.into())
            }
            "errfile-pattern" | "errfile" => {
                self.options.presentation.error_file = Some(self.path()?.into())
            }
            "stdin" => {
                self.options.input_rank = match self.text()?.as_str() {
                    "none" => None,
                    rank => {
                        Some(rank.parse().map_err(|_| self.refuse(rank, "a rank or \"none\""))?)
                    }
                }
            }

            "initial-errhandler" => self.setting("MUSTER_ERRHANDLER")?,
            "iface" => self.setting("MUSTER_INTERFACE")?,
            "launcher" | "bootstrap" => {
                self.options.remote.starter = Some(match self.text()?.as_str() {
                    "ssh" | "rsh" => Starter::Ssh,
                    "slurm" => Starter::Slurm,
                    "fork" => Starter::Fork,
                    other => return Err(self.refuse(other, "ssh, slurm or fork")),
                })
            }
            "launcher-exec" | "bootstrap-exec" => self.options.remote.agent = self.shell_words()?,
            "prefix" => self.options.remote.prefix = Some(self.value()?.into()),
            "tree-width" => self.options.remote.tree_width = Some(self.count()? as usize),
            "no-tree" => self.options.remote.tree_width = Some(usize::MAX),
            "report-launch" => self.options.remote.report = true,
            "node-timeout" => {
                self.options.remote.timeout =
                    Some(self.seconds()?.unwrap_or(std::time::Duration::MAX))
            }
            "mca" | "gmca" | "omca" | "prtemca" | "pmixmca" => self.component_setting(flag)?,

            // Muster behaves this way without being asked.
            "oversubscribe" | "allow-run-as-root" | "use-hwthread-cpus" | "byslot" | "q"
            | "quiet" => {}
            "report-state-on-timeout" | "disable-x" => {}
            _ => return Err(format!("unknown option {} (see mpiexec --help)", self.flag)),
        }
        Ok(())
    }

    fn is_first(&self) -> bool {
        self.options.segments.is_empty()
    }

    /// Hydra's flags that start with a g are for all programs.
    fn variables_for(&mut self, flag: &str) -> &mut Variables {
        if flag.starts_with('g') {
            &mut self.options.variables
        } else {
            &mut self.segment.variables
        }
    }

    fn host_list(&mut self) -> Result<Vec<hosts::Host>, String> {
        hosts::parse_list(&self.text()?).map_err(|why| format!("{}: {why}", self.flag))
    }

    fn path(&mut self) -> Result<PathBuf, String> {
        let path = self.value()?;
        std::path::absolute(Path::new(&path))
            .map_err(|_| self.refuse(&path.to_string_lossy(), "a path"))
    }

    fn shell_words(&mut self) -> Result<Vec<String>, String> {
        let text = self.text()?;
        if Path::new(&text).is_file() {
            return Ok(vec![text]);
        }
        shlex::split(&text).ok_or_else(|| self.refuse(&text, "balanced quotes"))
    }

    fn label(&mut self, out: &str, error: &str) {
        self.options.presentation.out_label = Some(out.into());
        self.options.presentation.error_label = Some(error.into());
    }

    fn setting(&mut self, name: &str) -> Result<(), String> {
        let value = self.value()?;
        self.options.variables.push((name.into(), value.into()));
        Ok(())
    }

    /// `--mca KEY VALUE`. Keys that mean nothing here are passed on, for `--keep-mpi`.
    fn component_setting(&mut self, flag: &str) -> Result<(), String> {
        match self.text()?.as_str() {
            "btl_tcp_if_include" => self.setting("MUSTER_INTERFACE")?,
            "plm_rsh_agent" | "plm_ssh_agent" | "orte_rsh_agent" => {
                // Of alternatives such as "ssh : rsh", the first.
                self.options.remote.agent =
                    self.shell_words()?.into_iter().take_while(|word| word != ":").collect();
                self.options.remote.starter = Some(Starter::Ssh);
            }
            "plm_rsh_no_tree_spawn" | "plm_ssh_no_tree_spawn" => {
                let is_flat = !matches!(self.text()?.as_str(), "0" | "false" | "no");
                self.options.remote.tree_width = is_flat.then_some(usize::MAX);
            }
            "plm_rsh_args" | "plm_ssh_args" => {
                self.options.remote.agent_arguments = self.shell_words()?
            }
            key => {
                let project = if flag == "pmixmca" { "PMIX" } else { "OMPI" };
                let value = self.value()?;
                self.options
                    .variables
                    .push((Text::from(format!("{project}_MCA_{key}")), value.into()));
            }
        }
        Ok(())
    }

    fn bind_to(&mut self) -> Result<(), String> {
        let text = self.text()?.to_ascii_lowercase();
        let mut parts = text.split(':');
        match parts.next().unwrap_or_default() {
            "none" => (self.options.binding.to, self.options.binding.width) = (None, None),
            name => {
                let expected = "none, hwthread, core, l3cache, numa or socket";
                self.options.binding.to =
                    Some(level(name).ok_or_else(|| self.refuse(&text, expected))?);
            }
        }
        parts.try_for_each(|part| self.qualifier(part))
    }

    fn map_by(&mut self) -> Result<(), String> {
        let text = self.text()?.to_ascii_lowercase();
        let mut parts = text.split([':', ',']);
        let expected = "slot, node, hwthread, core, l3cache, numa, socket or ppr:N:node";
        match parts.next().unwrap_or_default() {
            "" | "slot" => {}
            "node" => self.options.by_node = true,
            "ppr" => match (parts.next(), parts.next()) {
                (Some(count), Some("node")) => self.options.per_node = Some(self.count_in(count)?),
                _ => return Err(self.refuse(&text, expected)),
            },
            name => {
                self.options.binding.across =
                    Some(level(name).ok_or_else(|| self.refuse(&text, expected))?)
            }
        }
        parts.try_for_each(|part| self.qualifier(part))
    }

    /// What follows a colon in `--bind-to` and `--map-by`.
    fn qualifier(&mut self, part: &str) -> Result<(), String> {
        match part {
            "oversubscribe" | "overload-allowed" | "if-supported" | "hwtcpus" | "corecpus"
            | "span" => {}
            "report" => self.options.binding.report = true,
            width => {
                self.options.binding.width = Some(self.count_in(width.trim_start_matches("pe="))?)
            }
        }
        Ok(())
    }
}

fn level(name: &str) -> Option<Level> {
    Some(match name {
        "hwthread" => Level::Thread,
        "core" => Level::Core,
        "l3cache" => Level::Cache,
        "numa" => Level::Numa,
        "socket" | "package" => Level::Socket,
        _ => return None,
    })
}
