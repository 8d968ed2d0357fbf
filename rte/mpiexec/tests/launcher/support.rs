use std::fs;
use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use muster_rte::Client;
use rustix::process::{Pid, Signal};
use tempfile::NamedTempFile;

pub const MPIEXEC: &str = env!("CARGO_BIN_EXE_mpiexec");
/// Makes `a` and `b` separate nodes on this host.
pub const TWO_NODES: &str = "-launcher fork -H a:2,b:2";

const MARK: &str = "LAUNCHER_TEST_JOB";
const TIMEOUT: Duration = Duration::from_secs(30);

pub fn mpiexec(flags: &str) -> Command {
    let mut command = Command::new(MPIEXEC);
    command.args(flags.split_whitespace()).stdin(Stdio::null()).env_remove("SLURM_JOB_ID");
    command
}

pub fn shell(flags: &str, script: &str) -> Command {
    let mut command = mpiexec(flags);
    command.args(["sh", "-c", script]);
    command
}

/// The arguments that make this program run only the calling test.
pub fn this_test() -> Vec<String> {
    let name = std::thread::current().name().unwrap().to_owned();
    let program = std::env::current_exe().unwrap().display().to_string();
    vec![program, "--exact".into(), name, "--nocapture".into(), "-q".into()]
}

/// In a rank, runs `body` and exits. In the test itself, returns the command that starts the ranks.
pub fn ranks(flags: &str, body: impl FnOnce(u32)) -> Command {
    if std::env::var_os(MARK).is_some() {
        body(std::env::var("PMIX_RANK").map_or(0, |rank| rank.parse().unwrap()));
        std::process::exit(0);
    }
    let mut command = mpiexec(flags);
    command.args(this_test());
    command
}

/// A client whose peers have all attached too.
pub fn join() -> Client {
    let client = Client::attach().unwrap();
    client.fence().unwrap();
    client
}

pub fn hang() {
    std::thread::sleep(2 * TIMEOUT);
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn send(pid: Pid, signal: Signal) {
    let _ = rustix::process::kill_process(pid, signal);
}

/// A running mpiexec. Dropping it kills all that it started.
pub struct Job {
    pub child: Child,
    mark: String,
    out: NamedTempFile,
    error: NamedTempFile,
}

#[derive(Debug)]
pub struct Outcome {
    /// As a shell gives it.
    pub status: i32,
    pub out: String,
    pub error: String,
}

pub trait Launch {
    fn start_with_output(&mut self, out: Option<Stdio>) -> Job;

    fn start(&mut self) -> Job {
        self.start_with_output(None)
    }

    fn finish(&mut self) -> Outcome {
        self.start().finish()
    }
}

impl Launch for Command {
    fn start_with_output(&mut self, chosen: Option<Stdio>) -> Job {
        static JOBS: AtomicU32 = AtomicU32::new(0);
        let mark = format!("{}.{}.", std::process::id(), JOBS.fetch_add(1, Ordering::Relaxed));
        let (out, error) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        self.stdout(chosen.unwrap_or(out.reopen().unwrap().into())).stderr(error.reopen().unwrap());
        let child = self.env(MARK, &mark).process_group(0).spawn().unwrap();
        self.stdout(Stdio::null());
        Job { child, mark: format!("{MARK}={mark}"), out, error }
    }
}

impl Job {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn out(&self) -> String {
        fs::read_to_string(&self.out).unwrap()
    }

    #[track_caller]
    pub fn await_output(&self, text: &str, times: usize) {
        eventually(text, || self.out().matches(text).count() >= times);
    }

    /// The living processes that it started, and itself, whose command line holds `word`.
    pub fn processes(&self, word: &str) -> Vec<Pid> {
        crate::os::processes(&self.mark, word)
    }

    /// Waits for mpiexec, and checks that no process outlasts it.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        eventually("mpiexec to end", || self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap();
        eventually("every process to end", || self.processes("").is_empty());
        let mut error = String::new();
        self.error.read_to_string(&mut error).unwrap();
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Outcome {
            status: status.code().or(status.signal().map(|signal| 128 + signal)).unwrap(),
            out: self.out(),
            error: error.replace(&format!(" on {host}"), " on HOST"),
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.processes("").into_iter().for_each(|pid| send(pid, Signal::KILL));
        let _ = self.child.wait();
    }
}

impl Outcome {
    /// The output of a job that succeeded in silence.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!((self.status, self.error.as_str()), (0, ""), "{}", self.out);
        self.out
    }

    /// The same, with the lines sorted and joined by bars.
    #[track_caller]
    pub fn lines(self) -> String {
        let out = self.success();
        let mut lines: Vec<_> = out.lines().collect();
        lines.sort_unstable();
        lines.join("|")
    }

    #[track_caller]
    pub fn fails(&self, status: i32, report: &str) {
        assert_eq!(
            (self.status, self.error.as_str()),
            (status, format!("mpiexec: {report}\n").as_str())
        );
    }

    #[track_caller]
    pub fn fails_naming(&self, status: i32, word: &str) {
        assert!(
            self.status == status && self.error.contains(word) && self.error.lines().count() == 1,
            "{self:?}"
        );
    }
}
