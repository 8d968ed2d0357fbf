//! Starts a job, serves its ranks and sees it to its end.
//!
//! `mpiexec` is the *head*: it places ranks, writes the output and decides how the job ended. Each
//! host, or *node*, has one *daemon*, which starts that host's ranks, serves them PMIx and outlives
//! them. The daemons form a tree: the head forks the local one and starts a few others through ssh
//! or srun, and those start the rest. The only *link* between parent and child is a byte stream, so
//! the launcher listens on no outside address, and each side cleans up when the other disappears.

mod agent;
mod allocation;
mod daemons;
mod doctor;
mod head;
pub mod hosts;
mod link;
mod message;
mod node;
mod options;
mod pipe;
mod placement;
mod rankfile;
mod relay;
mod signals;
mod topology;

use std::ffi::OsString;
use std::io::Write;
use std::time::Duration;

use itertools::Itertools;
use options::Action;

const USAGE_STATUS: u8 = 2;
/// After a failure, how long ranks get to write a profile.
const PROFILE_WAIT: Duration = Duration::from_secs(20);

/// Runs `mpiexec` with these arguments (without the program's name) and returns its exit status.
///
/// It forks and handles signals, so it needs a process of its own.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    main_with_rdma(arguments, || None)
}

/// As [`main`], with what `--doctor` says of RDMA, of which this crate knows nothing.
pub fn main_with_rdma(
    arguments: impl IntoIterator<Item = OsString>,
    diagnose_rdma: fn() -> Option<String>,
) -> u8 {
    let show = |text: &str| u8::from(std::io::stdout().write_all(text.as_bytes()).is_err());
    let (status, complaint) = match options::parse(arguments, &|name| std::env::var_os(name)) {
        Ok(Action::Help) => return show(include_str!("options/help.txt")),
        Ok(Action::Version) => {
            return show(concat!("mpiexec (Muster) ", env!("CARGO_PKG_VERSION"), "\n"));
        }
        Ok(Action::Doctor) => return show(&doctor::report(diagnose_rdma())),
        Ok(Action::Daemon) => return node::serve_standard_streams(),
        Ok(Action::Run(options)) => match head::Plan::new(*options).map(run) {
            Ok(Ok(status)) => return status,
            Ok(Err(error)) => (1, format!("cannot run the job: {error}")),
            Err(complaint) => (USAGE_STATUS, complaint),
        },
        Err(complaint) => (USAGE_STATUS, complaint),
    };
    let _ = writeln!(std::io::stderr(), "mpiexec: {complaint}");
    status
}

fn run(plan: head::Plan) -> std::io::Result<u8> {
    if plan.options.display.only { Ok(0) } else { head::run(plan) }
}

/// Spells ascending numbers as in `0-3,7`.
fn ranges(numbers: impl IntoIterator<Item = u32>) -> String {
    let runs = numbers.into_iter().map(|number| (number, number));
    let runs =
        runs.coalesce(
            |run, next| if next.0 <= run.1 + 1 { Ok((run.0, next.1)) } else { Err((run, next)) },
        );
    runs.map(
        |(first, last)| if first == last { first.to_string() } else { format!("{first}-{last}") },
    )
    .join(",")
}
