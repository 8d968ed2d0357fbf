//! A rank's connection to whatever started it.

mod departures;
mod describe;
mod detect;
mod error;
mod link;
mod pmi;
mod pmix;
mod spawn;

use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::event::PollFlags;

use self::detect::{Environment, Launcher};
pub use self::error::{Error, ErrorKind, Result};
use self::link::{Deadline, lock, within};
use self::pmi::Pmi;
use self::pmix::Pmix;
use self::spawn::OwnLauncher;
pub use self::spawn::Program;
pub use crate::extension::Departure;
use crate::extension::{
    APP_NUMBER_VARIABLE, BUSY, IDLE, LEFT, PARENT_PORT_VARIABLE, PRESENCE_KEY, STACK_KEY, STATE_KEY,
};

/// How long a launcher may take to admit a rank, and to let it go.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(9);
/// How long each of an abort's two steps may take: printing, and telling the launcher.
const ABORT_STEP: Duration = Duration::from_millis(200);
/// The key of the ranks' host names, for launchers that do not say who shares a node.
const HOST_KEY: &str = "host";

/// What a rank knows of its job.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Job {
    /// The launcher's name for the job.
    pub namespace: String,
    /// This process's rank.
    pub rank: u32,
    /// The number of ranks.
    pub size: u32,
    /// Which of the job's programs this rank runs, from 0.
    pub app_number: u32,
    /// How many processes the launcher has room for.
    pub universe_size: u32,
    /// How many nodes the launcher is known to have, for this job and for those that it spawns.
    pub session_nodes: u32,
    /// The name of this rank's node.
    pub host: String,
    /// Each rank's node. Nodes are numbered from 0, in the order of their first ranks.
    pub node_of: Vec<u32>,
    /// What started the job, and how that is known.
    pub launcher: String,
    /// In a spawned job, the port at which its parents wait.
    pub parent_port: Option<String>,
}

impl Job {
    fn alone() -> Self {
        Self {
            namespace: format!("singleton-{}", std::process::id()),
            rank: 0,
            size: 1,
            app_number: 0,
            universe_size: 1,
            session_nodes: 1,
            host: rustix::system::uname().nodename().to_string_lossy().into(),
            node_of: vec![0],
            launcher: "no launcher (no PMIx or PMI variable is set)".into(),
            parent_port: None,
        }
    }
}

/// An event from the launcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// It is gone, so the job is over.
    LauncherLost,
    /// It wants to know what this rank is doing: call [`Client::report_state`].
    ReportState,
}

/// Whether a rank is still part of its job, as far as the launcher tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Presence {
    /// Its end would be a failure.
    Needed,
    /// It may end at any time: see [`Client::set_idle`].
    Idle,
    /// It has finalized, or has ended while idle.
    Left,
}

#[allow(clippy::large_enum_variant, reason = "there is one in a process's life")]
enum Protocol {
    Pmix(Pmix),
    Pmi(Pmi),
    Singleton,
}

#[derive(Default)]
struct Values {
    own: HashMap<String, Vec<u8>>,
    uncommitted: Vec<(String, Vec<u8>)>,
}

/// A rank's connection to its launcher, over PMIx, PMI-1 or PMI-2, or to none.
///
/// Any thread may call any method. Over PMI, a call waits for those before it, fences included.
pub struct Client {
    job: Job,
    protocol: Protocol,
    values: Mutex<Values>,
    own_launcher: Mutex<Option<Arc<OwnLauncher>>>,
    finalized: AtomicBool,
}

impl Client {
    /// Attaches to the launcher that the environment names. If it names one that does not answer,
    /// this fails within 10 s: a process is a job of its own only if nothing started it as a rank.
    pub fn attach() -> Result<Self> {
        Self::attach_with(|name| Some(std::env::var_os(name)?.to_string_lossy().into()))
    }

    /// Like [`attach`](Self::attach), with the variables that `look_up` gives.
    pub fn attach_with(look_up: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let environment = Environment(&look_up);
        let (protocol, job) = match environment.launcher(pmi::is_socket)? {
            Launcher::Pmix(server) => {
                let (pmix, job) = Pmix::attach(&server)?;
                let parent_port = environment.get(PARENT_PORT_VARIABLE);
                let chosen = parent_port.as_ref().and(environment.get(APP_NUMBER_VARIABLE));
                let app_number = chosen.and_then(|it| it.parse().ok()).unwrap_or(job.app_number);
                (Protocol::Pmix(pmix), Job { parent_port, app_number, ..job })
            }
            Launcher::Pmi(server) => {
                Pmi::attach(&server).map(|(it, job)| (Protocol::Pmi(it), job))?
            }
            Launcher::None => (Protocol::Singleton, Job::alone()),
        };
        let (values, own_launcher, finalized) = Default::default();
        let mut client = Self { job, protocol, values, own_launcher, finalized };
        client.job.node_of = match client.job.node_of.is_empty() {
            true => describe::renumber(client.exchange_hosts()?),
            false => describe::renumber(std::mem::take(&mut client.job.node_of)),
        };
        let allocated = environment.get("SLURM_JOB_NUM_NODES").and_then(|it| it.parse().ok());
        let Job { node_of, session_nodes, .. } = &mut client.job;
        *session_nodes =
            node_of.iter().map(|node| node + 1).chain(allocated).fold(*session_nodes, u32::max);
        Ok(client)
    }

    fn exchange_hosts(&self) -> Result<Vec<Vec<u8>>> {
        self.put(HOST_KEY, self.job.host.as_bytes());
        self.fence()?;
        (0..self.job.size).map(|rank| self.get(rank, HOST_KEY)).collect()
    }

    /// The job, and this rank's place in it.
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// Whether a launcher started this process.
    pub fn has_launcher(&self) -> bool {
        !matches!(self.protocol, Protocol::Singleton)
    }

    /// Sets a value that other ranks can [`get`](Self::get) after the next fence.
    /// A key is a word of at most 32 letters, digits and dots, and is put once.
    pub fn put(&self, key: &str, value: &[u8]) {
        let mut values = lock(&self.values);
        values.own.insert(key.into(), value.into());
        values.uncommitted.push((stored_key(key), value.into()));
    }

    /// Waits until every rank has called this.
    pub fn fence(&self) -> Result<()> {
        let values = std::mem::take(&mut lock(&self.values).uncommitted);
        match &self.protocol {
            Protocol::Pmix(pmix) if self.job.size > 1 => pmix.fence(values),
            Protocol::Pmi(pmi) if self.job.size > 1 => pmi.fence(values),
            _ => Ok(()),
        }
        .map_err(|error| error.during("wait for the other ranks"))
    }

    /// A value that `rank` put before a fence that has ended.
    pub fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        let missing = || Error::new(ErrorKind::NotFound, "there is no such value");
        match &self.protocol {
            _ if rank >= self.job.size => Err(missing()),
            Protocol::Pmix(pmix) if rank != self.job.rank => pmix.get(rank, &stored_key(key), None),
            Protocol::Pmi(pmi) if rank != self.job.rank => pmi.get(rank, &stored_key(key)),
            _ => lock(&self.values).own.get(key).cloned().ok_or_else(missing),
        }
        .map_err(|error| during_get(error, rank, key))
    }

    /// [`get`](Self::get) for each of a few `ranks`. Under Muster's launcher they share one round trip.
    pub fn get_each(&self, ranks: &[u32], key: &str) -> Vec<Result<Vec<u8>>> {
        let is_other = |&rank: &u32| rank < self.job.size && rank != self.job.rank;
        match &self.protocol {
            // libpmix holds a reply until the last is acknowledged, which would cost 40 ms.
            Protocol::Pmix(pmix) if pmix.is_muster && ranks.iter().all(is_other) => {
                let values = pmix.get_each(ranks, &stored_key(key)).into_iter().zip(ranks);
                values.map(|(it, &rank)| it.map_err(|error| during_get(error, rank, key))).collect()
            }
            _ => ranks.iter().map(|&rank| self.get(rank, key)).collect(),
        }
    }

    /// Asks the launcher to end the job with the status `code`, and sees that `message` is printed.
    /// An empty message stands for a plain `MPI_Abort`. The caller then exits.
    ///
    /// Returns within 500 ms, whatever the launcher and other threads do.
    pub fn abort(&self, code: i32, message: &str) {
        let step = || within(ABORT_STEP);
        let print = || {
            let Job { rank, host, .. } = &self.job;
            let line = match message {
                "" => format!("muster: rank {rank} on {host} called MPI_Abort with code {code}\n"),
                _ => format!("muster: rank {rank} on {host}: {message}\n"),
            };
            print_by(line.as_bytes(), step());
        };
        let _ = match &self.protocol {
            _ if self.finalized.load(Ordering::Relaxed) => return print(),
            Protocol::Singleton => return print(),
            Protocol::Pmix(pmix) if pmix.is_muster => {
                pmix.abort(code, message, step()).inspect_err(|_| print())
            }
            Protocol::Pmix(pmix) => {
                print();
                pmix.abort(code, "MPI_Abort", step())
            }
            Protocol::Pmi(pmi) => {
                print();
                pmi.abort(code, step())
            }
        };
    }

    /// Says whether this process may end without [`finalize`](Self::finalize), as by `_exit` or
    /// `exec`. Only Muster's launcher can be told.
    pub fn set_idle(&self, is_idle: bool) -> Result<()> {
        let values = vec![(PRESENCE_KEY.into(), if is_idle { IDLE } else { BUSY }.into())];
        let told = self.muster_launcher().map_or(Ok(()), |pmix| pmix.commit(values));
        told.map_err(|error| error.during("tell the launcher whether this rank may end"))
    }

    /// Whether some rank has ended while idle. [`poll_event`](Self::poll_event) keeps this fresh.
    pub fn has_rank_left(&self) -> bool {
        self.muster_launcher().is_some_and(|pmix| pmix.has_rank_left.load(Ordering::Relaxed))
    }

    /// Whether the launcher of a profiled job waits for [`report_state`](Self::report_state), and
    /// then ends this rank. [`poll_event`](Self::poll_event) keeps this fresh.
    #[doc(hidden)]
    pub fn has_job_failed(&self) -> bool {
        self.muster_launcher().is_some_and(|pmix| pmix.has_job_failed.load(Ordering::Relaxed))
    }

    /// Asks about `rank`. It counts as needed if the launcher has not answered after `timeout`.
    pub fn presence(&self, rank: u32, timeout: Duration) -> Presence {
        let ask = |pmix: &Pmix| pmix.get(rank, PRESENCE_KEY, within(timeout)).ok();
        match self.muster_launcher().and_then(ask).as_deref() {
            Some(IDLE) => Presence::Idle,
            Some(LEFT) => Presence::Left,
            _ => Presence::Needed,
        }
    }

    fn muster_launcher(&self) -> Option<&Pmix> {
        match &self.protocol {
            Protocol::Pmix(pmix) if pmix.is_muster && !self.finalized.load(Ordering::Relaxed) => {
                Some(pmix)
            }
            _ => None,
        }
    }

    /// Tells the launcher that this rank is ending in good order. If this process had to start a
    /// launcher to spawn others, it waits for them.
    pub fn finalize(&self) -> Result<()> {
        if self.finalized.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        let deadline = within(ATTACH_TIMEOUT);
        let own_launcher = lock(&self.own_launcher).take();
        match &self.protocol {
            Protocol::Pmix(pmix) => pmix.finalize(deadline),
            Protocol::Pmi(pmi) => pmi.finalize(deadline),
            Protocol::Singleton => Ok(()),
        }
        .and(own_launcher.map_or(Ok(()), |launcher| launcher.finish(deadline)))
        .map_err(|error| error.during("take leave of the launcher"))
    }

    /// Is readable when [`poll_event`](Self::poll_event) may have something. A launcher may hang
    /// up after [`finalize`](Self::finalize), so stop watching before that.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        match &self.protocol {
            Protocol::Pmix(Pmix { link, .. }) | Protocol::Pmi(Pmi { link, .. }) => {
                Some(link.descriptor())
            }
            Protocol::Singleton => None,
        }
    }

    /// The next event, without waiting for one.
    pub fn poll_event(&self) -> Option<Event> {
        let event = match &self.protocol {
            Protocol::Pmix(pmix) => pmix.poll_event(),
            Protocol::Pmi(pmi) => pmi.link.poll(|_| Ok(None)),
            Protocol::Singleton => Ok(None),
        };
        let is_attached = !self.finalized.load(Ordering::Relaxed);
        event.unwrap_or(is_attached.then_some(Event::LauncherLost))
    }

    /// Answers [`Event::ReportState`] with one line, which does not name this rank.
    pub fn report_state(&self, state: &str) {
        if let Protocol::Pmix(pmix) = &self.protocol {
            // The launcher says so itself when a rank does not answer.
            let _ = pmix.report(STATE_KEY, state, within(ABORT_STEP));
        }
    }

    /// Adds this rank's stack, with a line for each frame, to the report of a job that is ending.
    /// An empty text says that one will follow. False unless Muster's launcher has been told.
    pub fn report_stack(&self, text: &str) -> bool {
        let send = |pmix: &Pmix| pmix.report(STACK_KEY, text, within(ABORT_STEP)).is_ok();
        self.muster_launcher().is_some_and(send)
    }

    /// Starts a job whose [`Job::parent_port`] is `parent_port`. If this rank's launcher cannot
    /// spawn, or it has none, Muster's mpiexec is started to do it.
    pub fn spawn(&self, programs: &[Program], parent_port: &str) -> Result<()> {
        let apps = || programs.iter().map(|program| program.to_app(parent_port)).collect();
        let outcome = match &self.protocol {
            Protocol::Pmix(pmix) => Some(pmix.spawn(apps())),
            _ => None,
        };
        let names = programs.iter().map(|program| program.command.display());
        outcome
            .filter(|outcome| !matches!(outcome, Err(it) if it.kind() == ErrorKind::Unsupported))
            .unwrap_or_else(|| self.own_launcher()?.pmix.spawn(apps()))
            .map_err(|error| error.during(format_args!("spawn {}", itertools::join(names, ", "))))
    }

    /// Fails if the launcher that this process started for [`spawn`](Self::spawn) has ended, which
    /// it does when a spawned job fails, or if a fault-tolerant launcher has said that a rank of the
    /// latest one has died. Any other launcher ends this job too.
    pub fn check_spawned(&self) -> Result<()> {
        if self.fault_tolerant_launcher().is_some_and(|it| it.departures.has_spawned_rank_died()) {
            return Err(Error::other("a rank of the spawned job has died"));
        }
        let launcher = lock(&self.own_launcher).clone();
        let Some(ended) = launcher.filter(|launcher| launcher.pmix.poll_event().is_err()) else {
            return Ok(());
        };
        // Its report comes last, and would be missed if this process ended first.
        ended.await_exit();
        Err(Error::other("the spawned job has failed"))
    }

    /// Publishes `value` under `name`, for all jobs of this launcher.
    pub fn publish(&self, name: &str, value: &str) -> Result<()> {
        self.name_service(
            "publish",
            name,
            |it, key| it.publish(key, value),
            |it| it.publish(name, value),
        )
    }

    /// What was published under `name`. Does not wait for it to be published.
    pub fn look_up(&self, name: &str) -> Result<String> {
        self.name_service("look up", name, Pmix::look_up, |pmi| pmi.look_up(name))
    }

    /// Withdraws a published name.
    pub fn unpublish(&self, name: &str) -> Result<()> {
        self.name_service("unpublish", name, Pmix::unpublish, |pmi| pmi.unpublish(name))
    }

    fn name_service<T>(
        &self,
        action: &str,
        name: &str,
        over_pmix: impl FnOnce(&Pmix, &str) -> Result<T>,
        over_pmi: impl FnOnce(&Pmi) -> Result<T>,
    ) -> Result<T> {
        let key = stored_key(name);
        match &self.protocol {
            Protocol::Pmix(pmix) => over_pmix(pmix, &key),
            Protocol::Pmi(pmi) => over_pmi(pmi),
            Protocol::Singleton => self.own_launcher().and_then(|own| over_pmix(&own.pmix, &key)),
        }
        .map_err(|error| error.during(format_args!("{action} the name {name:?}")))
    }

    fn own_launcher(&self) -> Result<Arc<OwnLauncher>> {
        let mut slot = lock(&self.own_launcher);
        match &*slot {
            Some(launcher) => Ok(launcher.clone()),
            None => Ok(slot.insert(Arc::new(OwnLauncher::start()?)).clone()),
        }
    }
}

fn during_get(error: Error, rank: u32, key: &str) -> Error {
    error.during(format_args!("get rank {rank}'s {key} from the launcher"))
}

/// Keeps clear of the keys that mean something to a launcher.
fn stored_key(key: &str) -> String {
    format!("muster.{key}")
}

/// Writes to standard error without its lock, and only what fits, in case nobody reads it.
fn print_by(text: &[u8], deadline: Deadline) {
    let stderr = std::io::stderr();
    for piece in text.chunks(libc::PIPE_BUF) {
        let Ok(timeout) = link::time_left(deadline) else { return };
        if link::wait_for(stderr.as_fd(), PollFlags::OUT, timeout) {
            let _ = rustix::io::write(&stderr, piece);
        }
    }
}
