//! The root of the daemon tree: the head's children, and its way to every other node.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use muster_session::clock;
use rustix::process::{Pid, Signal, WaitOptions};

use super::plan::{LOCAL, Plan};
use super::topology::Topology;
use crate::launch::agent::Agent;
use crate::launch::daemons::{Daemons, Loss};
use crate::launch::link::BEAT;
use crate::launch::message::{Branch, Down, Session, Setup, Text, Up};
use crate::launch::node;
use crate::launch::options::Starter;
use crate::launch::relay::{HEAD, Relay};
use crate::os::{self, Poller};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
const DEFAULT_WIDTH: usize = 32;

/// The daemon of this host. It is forked before the head has threads or other descriptors.
pub struct LocalNode {
    pid: Pid,
    socket: UnixStream,
}

impl LocalNode {
    pub fn fork() -> io::Result<LocalNode> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut ours = Some(ours);
        let pid = os::fork(|| {
            ours = None;
            node::serve_socket(theirs.into())
        })?;
        Ok(LocalNode { pid, socket: ours.expect("only the child closes this end") })
    }
}

/// What the head has done, for `--report-launch`. Heartbeats are not counted.
#[derive(Default)]
pub struct Work {
    children: usize,
    fetches: usize,
    other_messages: usize,
}

impl Work {
    fn count(&mut self, is_fetch: bool) {
        *if is_fetch { &mut self.fetches } else { &mut self.other_messages } += 1;
    }

    pub fn report(&self) -> String {
        let Work { children, fetches, other_messages } = self;
        format!(
            "mpiexec: started {children} daemons, and handled {fetches} messages for addresses \
             and {other_messages} others\n"
        )
    }
}

pub struct Nodes {
    local: Pid,
    topology: Topology,
    relay: Relay,
    pub children: Daemons,
    pub work: Work,
}

impl Nodes {
    pub fn new(
        poller: &Poller,
        local: LocalNode,
        plan: &Plan,
        session: Session,
    ) -> io::Result<Nodes> {
        let width = match plan.starter {
            // slurmctld makes a step for each srun, wherever that runs.
            Starter::Slurm => usize::MAX,
            _ => plan.options.remote.tree_width.unwrap_or(DEFAULT_WIDTH),
        };
        let agent = Agent::new(plan.starter, &plan.options.remote)?;
        let mut nodes = Nodes {
            local: local.pid,
            topology: Topology::new(width),
            relay: Relay::new(HEAD, LOCAL),
            children: Daemons::new(setup(plan, session, Some(agent)), 0, false),
            work: Work { children: 1, ..Work::default() },
        };
        nodes.children.add(poller, setup(plan, session, None), local.socket, None)?;
        Ok(nodes)
    }

    /// Starts a daemon on each node that has none. An error names the first that failed, and why.
    pub fn ensure(
        &mut self,
        poller: &Poller,
        plan: &Plan,
        nodes: impl Iterator<Item = u32>,
    ) -> Result<(), (u32, String)> {
        let new: Vec<_> = nodes.filter(|&node| !self.relay.reaches(node)).collect();
        let branch =
            |(node, parent)| Branch { node, parent, host: plan.hosts[node as usize].clone() };
        let branches = self.topology.add(&new).into_iter().map(branch).collect();
        self.relay.descend(Down::Grow { branches });
        let mut result = Ok(());
        for Branch { node, host, .. } in std::mem::take(&mut self.relay.starts) {
            result = result
                .and_then(|()| self.children.start(poller, node, host).map_err(|it| (node, it)));
            if result.is_ok() {
                self.work.children += 1;
            } else {
                self.relay.prune(node);
                self.flatten();
            }
        }
        self.dispatch();
        result
    }

    /// Has the head start all further daemons itself.
    pub fn flatten(&mut self) {
        self.topology.flatten();
    }

    /// Gives up a child of the head. Returns it, and then the nodes behind it.
    pub fn lose(&mut self, child: u32) -> Vec<u32> {
        let nodes = self.relay.lose(child);
        self.dispatch();
        nodes
    }

    /// Whether a daemon that another one starts might still turn out to be unreachable.
    pub fn is_growing(&self) -> bool {
        self.relay.is_growing()
    }

    pub fn send(&mut self, message: Down) {
        self.relay.descend(message);
        self.dispatch();
    }

    fn dispatch(&mut self) {
        for (child, message) in self.relay.down.drain(..) {
            self.work.count(matches!(message, Down::Fetch { .. } | Down::Fetched { .. }));
            self.children.send(child, &message);
        }
    }

    /// What a child has sent that needs the head's decision, and whether the child is lost.
    pub fn receive(&mut self, child: u32) -> (Vec<Up>, Option<Loss>) {
        let ((messages, loss), now) = (self.children.receive(child), clock::now());
        for message in messages {
            self.work.count(matches!(message, Up::Fetch { .. } | Up::Fetched { .. }));
            self.relay.ascend(child, message, now);
        }
        self.dispatch();
        (std::mem::take(&mut self.relay.up), loss)
    }

    pub fn abandon_all(&mut self) {
        if self.children.is_open(LOCAL) {
            let _ = rustix::process::kill_process(self.local, Signal::KILL);
        }
        self.children.abandon_all();
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        self.children.close();
        let _ = rustix::io::retry_on_intr(|| {
            rustix::process::waitpid(Some(self.local), WaitOptions::empty())
        });
    }
}

/// What the local daemon is told or, given their `agent`, those of other hosts.
fn setup(plan: &Plan, session: Session, agent: Option<Agent>) -> Setup {
    let (options, is_remote) = (&plan.options, agent.is_some());
    let timeout = options.remote.timeout.unwrap_or(DEFAULT_TIMEOUT);
    let forwarded = std::env::vars_os()
        .filter(|(name, _)| is_remote && !options.clean_environment && travels(name));
    Setup {
        session,
        node: LOCAL,
        host: plan.hosts[LOCAL as usize].clone(),
        inherit: is_remote || !options.clean_environment,
        variables: forwarded
            .map(|(name, value)| (Text(name), Text(value)))
            .chain(options.variables.clone())
            .collect(),
        keep_mpi: options.keep_mpi,
        is_fault_tolerant: plan.is_fault_tolerant,
        presentation: options.presentation.clone(),
        timeout: is_remote.then_some(timeout.div_duration_f64(BEAT).ceil() as u32),
        agent: agent.unwrap_or_default(),
    }
}

/// Whether a variable means the same on another host.
fn travels(name: &OsStr) -> bool {
    let name = name.as_bytes();
    let starts = ["SSH_", "SLURM", "SLINGSHOT_", "XDG_SESSION_", "XDG_RUNTIME_", "DBUS_"];
    let names = [
        "HOSTNAME",
        "HOST",
        "DISPLAY",
        "XAUTHORITY",
        "KRB5CCNAME",
        "CUDA_VISIBLE_DEVICES",
        "ROCR_VISIBLE_DEVICES",
    ];
    !starts.iter().any(|start| name.starts_with(start.as_bytes()))
        && !names.iter().any(|local| name == local.as_bytes())
}
