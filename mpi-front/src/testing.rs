//! Runs one test as a job. The test binary starts itself as the launcher, which starts it again
//! for each rank.

use std::env;
use std::error::Error;
use std::ffi::OsString;
use std::process::{self, Command, Stdio};

use crate::Communicator;

/// Tells a copy of the test binary what it is: `rank`, or else the number of ranks to launch.
const ROLE: &str = "TEST_ROLE_IN_MUSTER_JOB";
const TIMEOUT: (&str, &str) = ("MPIEXEC_TIMEOUT", "300");

/// What a test may return.
pub trait Outcome {
    /// Whether the test has passed.
    fn verdict(self) -> Result<(), Box<dyn Error>>;
}

impl Outcome for () {
    fn verdict(self) -> Result<(), Box<dyn Error>> {
        Ok(())
    }
}

impl<E: Into<Box<dyn Error>>> Outcome for Result<(), E> {
    fn verdict(self) -> Result<(), Box<dyn Error>> {
        self.map_err(Into::into)
    }
}

/// The body of the test at `path`, which starts with the crate's name. The launcher gets the `flags`.
pub fn test<O: Outcome>(path: &str, sizes: &[u32], flags: &[&str], body: fn(&Communicator) -> O) {
    let binary = env::current_exe().expect("the test binary can be found");
    let name = path.split_once("::").map_or(path, |(_, name)| name);
    let only_this =
        [name, "--exact", "--include-ignored", "--nocapture", "--quiet", "--test-threads=1"];
    match env::var(ROLE).as_deref() {
        Ok("rank") => {
            // The harness's main thread would make every deadlock look as if it could end.
            muster_engine::disregard_other_threads();
            crate::run(|world| body(world).verdict());
            process::exit(0);
        }
        Ok(size) => {
            let role = format!("{ROLE}=rank");
            let flags =
                [flags, &["-n", size, "-x", &role]].concat().into_iter().map(OsString::from);
            let arguments = flags.chain([binary.into()]).chain(only_this.map(OsString::from));
            process::exit(muster_rte::launch::main(arguments).into());
        }
        Err(_) => {}
    }
    for size in sizes {
        let mut launcher = Command::new(&binary);
        launcher.args(only_this).env(ROLE, size.to_string()).stdin(Stdio::null());
        launcher.env(TIMEOUT.0, env::var_os(TIMEOUT.0).unwrap_or(TIMEOUT.1.into()));
        let job = launcher.output().expect("the test binary can be started");
        let (printed, report) =
            (String::from_utf8_lossy(&job.stdout), String::from_utf8_lossy(&job.stderr));
        assert!(printed.contains("running 1 test"), "the test harness knows no test `{name}`");
        print!("{}", printed.replace("\nrunning 1 test\n", ""));
        assert!(job.status.success(), "the job of {size} ranks failed ({}):\n{report}", job.status);
        eprint!("{report}");
    }
}
