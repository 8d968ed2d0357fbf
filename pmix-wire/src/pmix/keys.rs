//! The keys of the PMIx standard that an MPI library and its launcher exchange.

/// Ranks in the job: an integer.
pub const JOB_SIZE: &str = "pmix.job.size";
/// Infos about the session.
pub const SESSION_ARRAY: &str = "pmix.ssn.arr";
/// The session's number.
pub const SESSION_ID: &str = "pmix.session.id";
/// Slots in the session.
pub const UNIVERSE_SIZE: &str = "pmix.univ.size";
/// The number of nodes, of the job or of the session whose infos hold it.
pub const NODE_COUNT: &str = "pmix.num.nodes";
/// Infos about the job.
pub const JOB_ARRAY: &str = "pmix.job.arr";
/// Infos about one node; the key repeats.
pub const NODE_ARRAY: &str = "pmix.node.arr";
/// A node's name.
pub const HOST_NAME: &str = "pmix.hname";
/// A node's number.
pub const NODE_ID: &str = "pmix.nodeid";
/// The job's ranks on a node: their number.
pub const LOCAL_SIZE: &str = "pmix.local.size";
/// The job's ranks on a node: a string such as `0,2,3`.
pub const LOCAL_PEERS: &str = "pmix.lpeers";
/// Infos about one application; the key repeats.
pub const APP_ARRAY: &str = "pmix.app.arr";
/// An application's number.
pub const APP_NUMBER: &str = "pmix.appnum";
/// Ranks in an application.
pub const APP_SIZE: &str = "pmix.app.size";
/// One rank's encoded [`RankData`](super::RankData); the key repeats.
pub const RANK_DATA: &str = "pmix.pblob";
/// A rank's index among its job's ranks on its node: 16 bits.
pub const LOCAL_RANK: &str = "pmix.lrank";
/// A rank's index among all ranks on its node: 16 bits.
pub const NODE_RANK: &str = "pmix.nrank";
/// The process that spawned this job.
pub const PARENT: &str = "pmix.parent";
/// Fence: bring all committed data to every node.
pub const COLLECT_DATA: &str = "pmix.collect";
/// How long a request may wait, in seconds.
pub const TIMEOUT: &str = "pmix.timeout";
/// Get: fail rather than wait.
pub const IMMEDIATE: &str = "pmix.immediate";
/// Publish and look up: the [`Range`](super::Range) in which a name is visible.
pub const RANGE: &str = "pmix.range";
/// Spawn: the hosts to start on, separated by commas.
pub const HOST: &str = "pmix.host";
/// Job control: files to delete when the process ends, separated by commas.
pub const REGISTER_CLEANUP: &str = "pmix.reg.cleanup";
/// Job control: directories to delete when the process ends, separated by commas.
pub const REGISTER_CLEANUP_DIR: &str = "pmix.reg.cleanupdir";
