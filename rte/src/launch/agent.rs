//! The command that starts a daemon on another host: ssh, srun, or what the user named.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::Command;

use borsh::{BorshDeserialize, BorshSerialize};

use super::message::Text;
use super::options::{Remote, Starter};

/// All that a daemon needs to start others as the head would.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Agent {
    /// The words before the host's name. With none, the daemon is forked on this host.
    before_host: Vec<Text>,
    after_host: Vec<Text>,
    /// mpiexec's folder and `PATH`, against which the words were written.
    directory: Text,
    search_path: Option<Text>,
}

impl Agent {
    pub fn new(starter: Starter, remote: &Remote) -> io::Result<Agent> {
        let mut daemon: OsString = match &remote.prefix {
            Some(prefix) => prefix.join("bin/mpiexec").into(),
            // Without /proc, a job on one host must still run.
            None => std::env::current_exe().unwrap_or("mpiexec".into()).into(),
        };
        let words = |default| {
            let program = remote.agent.first().map_or(default, String::as_str);
            let arguments = remote.agent.iter().skip(1).chain(&remote.agent_arguments);
            [program].into_iter().chain(arguments.map(String::as_str)).collect::<Vec<_>>()
        };
        let mut before_host = Vec::new();
        match starter {
            Starter::Fork => {}
            Starter::Slurm => {
                before_host = words("srun");
                before_host.extend(["--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--overlap"]);
                before_host.extend(["--whole", "--quiet", "--mpi=none", "--cpu-bind=none"]);
                before_host.extend(["--export=ALL", "--nodelist"]);
            }
            Starter::Ssh => {
                before_host = words("ssh");
                if Path::new(before_host[0]).file_name() == Some("ssh".as_ref()) {
                    // A prompt for a password would wait unseen.
                    before_host.extend(["-x", "-T", "-o", "BatchMode=yes"]);
                }
                let quoted =
                    shlex::bytes::try_quote(daemon.as_bytes()).map_err(io::Error::other)?;
                daemon = OsString::from_vec(quoted.into_owned());
            }
        }
        Ok(Agent {
            before_host: before_host.into_iter().map(Text::from).collect(),
            after_host: vec![daemon.into(), "--daemon".into()],
            directory: std::env::current_dir()?.into(),
            search_path: std::env::var_os("PATH").map(Text),
        })
    }

    /// Runs `mpiexec --daemon` on `host`. All else goes over its standard input.
    pub fn command(&self, host: &str) -> Command {
        let host = (!self.before_host.is_empty()).then(|| Text::from(host));
        let words = self.before_host.iter().chain(&host).chain(&self.after_host);
        let mut words = words.map(|word| &word.0);
        let mut command = Command::new(words.next().unwrap_or(&OsString::new()));
        command.args(words).envs(self.search_path.iter().map(|path| ("PATH", &path.0)));
        // srun would put a label before each line of the link.
        command.env_remove("SLURM_LABELIO");
        if Path::new(&self.directory.0).is_dir() {
            command.current_dir(&self.directory.0);
        }
        command
    }
}
