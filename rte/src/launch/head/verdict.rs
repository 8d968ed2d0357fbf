//! Decides why a job ended, what to say about it, and mpiexec's exit status.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use itertools::Itertools;

use super::stacks::Stacks;
use crate::launch::message::Process;
use crate::launch::ranges;
use crate::os;

const TIMEOUT_STATUS: u8 = 124;
const MOST_MESSAGES: usize = 4;
const MOST_HOSTS: usize = 3;

/// Something that a rank did, and that ends the job.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    Abort {
        code: i32,
        message: String,
    },
    Signal(i32),
    /// With its status, once that is known.
    Unfinalized(Option<u8>),
    NeverJoined(u8),
}

impl Fault {
    pub fn status(&self) -> u8 {
        match *self {
            // A status has only eight bits, and a code of 256 must not pass for success.
            Fault::Abort { code, .. } => (code as u8).max(u8::from(code != 0)),
            Fault::Signal(signal) => 128 + signal as u8,
            Fault::Unfinalized(status) => status.unwrap_or(1).max(1),
            Fault::NeverJoined(status) => status.max(1),
        }
    }
}

/// Something that ends the job and is no rank's doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mishap {
    Error {
        status: u8,
        message: String,
    },
    Interrupted(i32),
    TimedOut(Duration),
    /// Whoever read the output has had enough.
    OutputClosed,
}

#[derive(Default)]
pub struct Verdict {
    /// Set only if it came before any fault.
    mishap: Option<Mishap>,
    /// In order of arrival.
    faults: Vec<(Process, Fault)>,
    places: HashMap<Process, usize>,
    /// The ranks are being killed, so what they do now says nothing.
    sealed: bool,
    /// The first status other than zero of a rank that ended in good order.
    status: Option<u8>,
    /// That of the first rank that the job has outlived. It counts only if no rank survives.
    casualty_status: Option<u8>,
    has_survivor: bool,
    /// What the ranks were doing when the time ran out.
    states: BTreeMap<Process, String>,
    pub stacks: Stacks,
}

impl Verdict {
    pub fn has_failed(&self) -> bool {
        self.mishap.is_some() || !self.faults.is_empty()
    }

    pub fn mishap(&self) -> Option<&Mishap> {
        self.mishap.as_ref()
    }

    /// The first cause is a rank that has closed its connection, and is probably about to exit.
    /// Or more ranks are crashing than have ended.
    pub fn awaits_status(&self) -> bool {
        matches!(self.faults.first(), Some((_, Fault::Unfinalized(None))))
            || self.stacks.announced() > self.faults.len()
    }

    pub fn befall(&mut self, mishap: Mishap) {
        if !self.has_failed() {
            self.mishap = Some(mishap);
        }
    }

    pub fn blame(&mut self, process: Process, fault: Fault) {
        match self.places.get(&process).map(|&place| &mut self.faults[place].1) {
            Some(known @ Fault::Unfinalized(None))
                if matches!(fault, Fault::Signal(_) | Fault::Unfinalized(_)) =>
            {
                *known = fault
            }
            None if !self.sealed && self.mishap.is_none() => {
                self.places.insert(process, self.faults.len());
                self.faults.push((process, fault));
            }
            _ => {}
        }
    }

    pub fn exited(&mut self, process: Process, status: u8) {
        if self.places.contains_key(&process) {
            self.blame(process, Fault::Unfinalized(Some(status)));
        }
        self.has_survivor = true;
        self.status = self.status.or(Some(status).filter(|&status| status != 0));
    }

    pub fn outlive(&mut self, status: u8) {
        self.casualty_status.get_or_insert(status);
    }

    pub fn seal(&mut self) {
        self.sealed = true;
    }

    pub fn note_state(&mut self, process: Process, state: String) {
        self.states.insert(process, state);
    }

    /// The first fault. Ranks that hear of an abort exit with its status, and if a node was held
    /// up, word of such an exit may have overtaken the abort.
    fn cause(&self) -> Option<&Fault> {
        let faults = || self.faults.iter().map(|(_, fault)| fault);
        let first = faults().next()?;
        let explains = |fault: &&Fault| {
            matches!(fault, Fault::Abort { .. })
                && *first == Fault::Unfinalized(Some(fault.status()))
        };
        faults().find(explains).or(Some(first))
    }

    pub fn status(&self) -> u8 {
        match (&self.mishap, self.cause()) {
            (Some(Mishap::Error { status, .. }), _) => *status,
            (Some(Mishap::TimedOut(_)), _) => TIMEOUT_STATUS,
            (Some(Mishap::OutputClosed), _) => 128 + libc::SIGPIPE as u8,
            (Some(Mishap::Interrupted(signal)), _) => 128 + *signal as u8,
            (None, Some(fault)) => fault.status(),
            (None, None) if self.has_survivor => self.status.unwrap_or(0),
            (None, None) => self.casualty_status.unwrap_or(0),
        }
    }

    /// The text for standard error, which is empty unless the job failed.
    pub fn report<'a>(&self, host_of: &dyn Fn(Process) -> &'a str) -> String {
        let lines = match &self.mishap {
            Some(Mishap::Error { message, .. }) => vec![message.clone()],
            Some(Mishap::Interrupted(signal)) => {
                vec![format!("the job was ended by {}", os::describe_signal(*signal))]
            }
            Some(Mishap::TimedOut(limit)) => {
                let states = group(self.states.iter().map(|(&process, state)| (process, state)));
                let rows = states
                    .iter()
                    .map(|(state, processes)| format!("\n  {}: {state}", name(processes, host_of)))
                    .join("");
                vec![format!("the job timed out after {} s{rows}", limit.as_secs_f64())]
            }
            Some(Mishap::OutputClosed) => Vec::new(),
            None => self.describe_faults(host_of),
        };
        let causes = lines.iter().map(|line| format!("mpiexec: {}\n", line.trim_end())).join("");
        causes + &self.stacks.report(|processes| name(processes, host_of))
    }

    /// The first fault, with every rank that shares it. Other aborts may have more to say.
    fn describe_faults<'a>(&self, host_of: &dyn Fn(Process) -> &'a str) -> Vec<String> {
        let mut groups = group(self.faults.iter().map(|(process, fault)| (*process, fault)));
        let is_abort = |fault: &Fault| matches!(fault, Fault::Abort { .. });
        if self.cause().is_some_and(is_abort) {
            groups.retain(|(fault, _)| is_abort(fault));
        } else {
            groups.truncate(1);
        }
        let more: usize =
            groups.iter().skip(MOST_MESSAGES).map(|(_, processes)| processes.len()).sum();
        let rest = (more > 0).then(|| format!("{more} more aborted with other messages"));
        let shown = groups.iter().take(MOST_MESSAGES);
        shown.map(|(fault, processes)| describe(fault, processes, host_of)).chain(rest).collect()
    }
}

/// What these ranks of one job have done.
pub fn describe<'a>(
    fault: &Fault,
    processes: &[Process],
    host_of: &dyn Fn(Process) -> &'a str,
) -> String {
    let (who, was) = (name(processes, host_of), if processes.len() == 1 { "was" } else { "were" });
    match fault {
        Fault::Abort { code, message } if message.is_empty() => {
            format!("{who} called MPI_Abort with code {code}")
        }
        Fault::Abort { message, .. } => format!("{who}: {message}"),
        Fault::Signal(signal) => format!("{who} {was} killed by {}", os::describe_signal(*signal)),
        Fault::Unfinalized(Some(status)) => {
            format!("{who} exited with status {status} without calling MPI_Finalize")
        }
        Fault::Unfinalized(None) => format!("{who} ended without calling MPI_Finalize"),
        Fault::NeverJoined(status) => format!(
            "{who} exited with status {status} without calling MPI_Init, while others wait for it"
        ),
    }
}

/// Gathers the ranks of one job that have the same thing to say, in order of first appearance.
fn group<T: Copy + Eq + std::hash::Hash>(
    items: impl Iterator<Item = (Process, T)>,
) -> Vec<(T, Vec<Process>)> {
    let (mut groups, mut places) = (Vec::<(T, Vec<Process>)>::new(), HashMap::new());
    for (process, item) in items {
        let place = *places.entry((process.job, item)).or_insert_with(|| {
            groups.push((item, Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(process);
    }
    groups.iter_mut().for_each(|(_, processes)| processes.sort());
    groups
}

/// Such as "ranks 0-3,6 on a, b".
pub fn name<'a>(processes: &[Process], host_of: &dyn Fn(Process) -> &'a str) -> String {
    let plural = if processes.len() == 1 { "" } else { "s" };
    let job = Some(processes[0].job)
        .filter(|&job| job > 0)
        .map(|job| format!(" of spawned job {job}"))
        .unwrap_or_default();
    let hosts: Vec<_> = processes.iter().map(|&process| host_of(process)).unique().collect();
    let hosts =
        if hosts.len() > MOST_HOSTS { format!("{} hosts", hosts.len()) } else { hosts.join(", ") };
    format!("rank{plural} {}{job} on {hosts}", ranges(processes.iter().map(|process| process.rank)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(rank: u32) -> Process {
        Process { job: 0, rank }
    }

    fn abort(code: i32, message: &str) -> Fault {
        Fault::Abort { code, message: message.to_owned() }
    }

    fn outcome(verdict: &Verdict) -> (u8, String) {
        (verdict.status(), verdict.report(&|process| if process.rank < 4 { "a" } else { "b" }))
    }

    #[test]
    fn the_same_error_is_printed_once_and_its_consequences_never() {
        let mut verdict = Verdict::default();
        [2, 0, 6, 1]
            .into_iter()
            .for_each(|index| verdict.blame(rank(index), abort(6, "MPI_Send: bad rank")));
        for index in [0, 3] {
            verdict.blame(rank(index), Fault::Unfinalized(None));
            verdict.exited(rank(index), 6);
        }
        assert_eq!(
            outcome(&verdict),
            (6, "mpiexec: ranks 0-2,6 on a, b: MPI_Send: bad rank\n".to_owned())
        );
    }

    #[test]
    fn a_closed_connection_is_explained_by_the_exit_that_follows() {
        let mut verdict = Verdict::default();
        verdict.blame(rank(1), Fault::Unfinalized(None));
        verdict.blame(rank(4), abort(1, "the link to rank 1 broke"));
        verdict.seal();
        verdict.blame(rank(1), Fault::Signal(9));
        verdict.blame(rank(2), Fault::Signal(9));
        assert_eq!(
            outcome(&verdict),
            (137, "mpiexec: rank 1 on a was killed by signal 9 (SIGKILL, Killed)\n".to_owned())
        );
    }

    #[test]
    fn an_exit_that_overtook_the_abort_behind_it_is_not_the_cause() {
        let mut verdict = Verdict::default();
        verdict.blame(rank(0), Fault::Unfinalized(Some(7)));
        verdict.blame(rank(5), abort(7, ""));
        assert_eq!(
            outcome(&verdict),
            (7, "mpiexec: rank 5 on b called MPI_Abort with code 7\n".to_owned())
        );
    }

    #[test]
    fn no_failure_passes_for_success() {
        for (fault, status) in [
            (abort(256, ""), 1),
            (abort(-1, ""), 255),
            (Fault::Unfinalized(Some(0)), 1),
            (Fault::NeverJoined(0), 1),
        ] {
            let mut verdict = Verdict::default();
            verdict.blame(rank(0), fault);
            assert_eq!(verdict.status(), status);
        }
    }

    #[test]
    fn an_ordinary_status_is_passed_on_in_silence() {
        let mut verdict = Verdict::default();
        [0, 5, 9]
            .into_iter()
            .zip(0..)
            .for_each(|(status, index)| verdict.exited(rank(index), status));
        assert_eq!(outcome(&verdict), (5, String::new()));
    }
}
