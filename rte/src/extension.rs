//! What Muster's launcher and ranks say to each other beyond the PMIx standard.

use muster_pmix_wire::pmix::Status;

/// In the job's description: the version of Muster's launcher. Other launchers lack the key.
pub const LAUNCHER_KEY: &str = "muster.launcher";
/// In the job's description: every rank's node, in the form of PMI's process mapping.
pub const NODE_MAP_KEY: &str = "pmix.anlmap";
/// The event that asks a rank what it is doing, and the notification that answers it.
pub const REPORT_STATE: Status = Status(-3100);
/// In that answer: one line of text.
pub const STATE_KEY: &str = "muster.state";
/// In a notification with the same code: a stack, or an empty text to say that one will follow.
pub(crate) const STACK_KEY: &str = "muster.stack";
/// In a spawn request: a file that lists the hosts to start on.
pub const HOST_FILE_KEY: &str = "pmix.hostfile";
/// In a spawn request: the folders in which to look for the program.
pub const SEARCH_PATH_KEY: &str = "pmix.prefix";
/// In a spawn request: values as for `--map-by`, `--rank-by` and `--bind-to`.
pub const PLACEMENT_KEYS: [&str; 3] = ["pmix.mapby", "pmix.rankby", "pmix.bindto"];
/// In the environment of a spawned job: the port at which its parents wait.
pub const PARENT_PORT_VARIABLE: &str = "MUSTER_PARENT_PORT";
/// In the environment of a spawned job: the value of `MPI_APPNUM` that its parents chose.
pub const APP_NUMBER_VARIABLE: &str = "MUSTER_APP_NUMBER";
/// Makes the launcher serve a process that it did not start, over the socket on its input.
pub const ADOPT_FLAG: &str = "--singleton";
/// Among a rank's values: [`IDLE`] or [`BUSY`] as it says, and then [`LEFT`] as the launcher does.
pub(crate) const PRESENCE_KEY: &str = "muster-presence";
/// The rank may end without a further word.
pub(crate) const IDLE: &[u8] = b"idle";
pub(crate) const BUSY: &[u8] = b"busy";
/// The rank has finalized, or has ended while idle.
pub(crate) const LEFT: &[u8] = b"left";
/// The event that tells a job's ranks that one of them has ended while idle.
pub(crate) const RANK_LEFT: Status = Status(-3101);
/// The event that tells ranks that their job has failed, and that they are killed once they answer.
pub(crate) const JOB_FAILED: Status = Status(-3102);

/// In the job's description, if the job goes on when ranks die.
pub(crate) const FAULT_TOLERANCE_KEY: &str = "muster.ft";
/// The event that tells the ranks of such a job of [`Departure`]s, and its key for them.
pub(crate) const DEPARTED: Status = Status(-3103);
pub(crate) const DEPARTURES_KEY: &str = "muster.departures";

/// What a fault-tolerant launcher tells all ranks, in the order in which it happened. A job is named
/// by its [number](crate::Client::job_number).
#[derive(Clone, Copy, Debug, PartialEq, Eq, borsh::BorshSerialize, borsh::BorshDeserialize)]
#[non_exhaustive]
pub enum Departure {
    /// A rank has ended without finalizing, or its host is lost. It may be told twice.
    Died {
        /// Its job.
        job: u64,
        /// Its rank there.
        rank: u32,
    },
    /// The first rank of a job has finalized.
    Finalized {
        /// That job.
        job: u64,
    },
}

/// The number of a job of Muster's launcher, from a namespace such as `muster-00c0ffee@1`.
pub(crate) fn job_number(namespace: &str) -> Option<u64> {
    let (session, job) = namespace.strip_prefix("muster-")?.split_once('@')?;
    // A password may follow the session's number.
    Some(u64::from_str_radix(session.split('-').next()?, 16).ok()?.wrapping_add(job.parse().ok()?))
}
