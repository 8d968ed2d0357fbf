//! Muster's ranks under other people's launchers.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Result, ensure};

use super::{Trial, fixture};
use crate::support::{
    packages,
    peers::Peer,
    process::{Outcome, Run},
    slurm::Slurm,
    variants::{Abi, Named, Transport},
};

const SECONDS: u64 = 60;
const RANKS: &str = "4";
/// The time within which `MPI_Init` must give up on a server.
const INIT_LIMIT: Duration = Duration::from_secs(10);

/// A launcher, and what it can be asked to do.
struct Launcher<'a> {
    name: String,
    /// Gives the command that starts [`RANKS`] ranks, up to the program.
    command: Box<dyn Fn() -> Result<Command> + 'a>,
    nodes: u32,
    /// Its status after `MPI_Abort` with code 7.
    abort_status: i32,
    keeps_names: bool,
}

struct Suite<'a> {
    trial: &'a Trial,
    /// `probe.c`, for each ABI.
    probes: Vec<(Abi, PathBuf)>,
}

pub fn run(trial: &Trial) -> Result<()> {
    for &abi in Abi::ALL {
        abi.peer().map_or(Ok(()), |peer| prebuilt_children(trial, abi, peer))?;
    }
    // Other launchers do not redirect libraries, so these are linked to Muster's.
    let on_muster =
        |abi: Abi| compile_probe(trial, abi, &trial.tree.prefix.join(abi.library()), "probe");
    let probes = Abi::ALL.iter().map(|&abi| Ok((abi, on_muster(abi)?)));
    let suite = Suite { trial, probes: probes.collect::<Result<_>>()? };
    suite.peers_launchers();
    suite.small_servers()?;
    suite.slurm()
}

/// Builds `probe.c` with the headers of `abi`, and with `library` in its run path.
fn compile_probe(trial: &Trial, abi: Abi, library: &Path, name: &str) -> Result<PathBuf> {
    let headers = abi.peer().map_or(Ok(trial.tree.prefix.clone()), Peer::prefix)?.join("include");
    let program = trial.folder.path().join(format!("{name}-{}", abi.name()));
    let mut cc = Command::new("cc");
    cc.arg("-I").arg(headers).arg(fixture("launchers/probe.c")).arg(library);
    run_path(&mut cc, &library.with_file_name("")).arg("-o").arg(&program).read()?;
    Ok(program)
}

/// The children of a program that was linked to another MPI run on Muster, as their parents do.
fn prebuilt_children(trial: &Trial, abi: Abi, peer: Peer) -> Result<()> {
    let program = compile_probe(trial, abi, &peer.prefix()?.join("lib/libmpi.so"), "prebuilt")?;
    let mut alone = Command::new(&program);
    alone.env("LD_LIBRARY_PATH", trial.tree.prefix.join(abi.library()).with_file_name(""));
    for (start, mut job) in [("mpiexec", trial.tree.mpiexec(2, &program)), ("alone", alone)] {
        trial.report.check(&format!("{start}/spawn-prebuilt-{}", abi.name()), || {
            job.arg("spawn").within(SECONDS)?.success()?.printed("2 children answered")
        });
    }
    Ok(())
}

fn run_path<'a>(cc: &'a mut Command, folder: &Path) -> &'a mut Command {
    cc.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(folder)
}

fn with(mut command: Command, arguments: &[&str]) -> Command {
    command.args(arguments);
    command
}

fn failed_in_init(outcome: Outcome, words: &[&str]) -> Result<Outcome> {
    let failed = outcome.code().is_some_and(|code| code != 0) && outcome.stdout.is_empty();
    ensure!(failed && outcome.elapsed < INIT_LIMIT, "MPI_Init should fail in time, but {outcome}");
    words.iter().try_fold(outcome, |outcome, word| outcome.printed(word))
}

impl Suite<'_> {
    fn probe(&self, launcher: &mut Command, arguments: &[&str]) -> Result<Outcome> {
        launcher.arg(&self.probes[0].1).args(arguments).within(SECONDS)
    }

    fn check(&self, Launcher { name, command, nodes, abort_status, keeps_names }: &Launcher) {
        let report = &self.trial.report;
        let summary = format!("{RANKS} ranks on {nodes} nodes");
        for (abi, program) in &self.probes {
            report.check(&format!("{name}/{}", abi.name()), || {
                command()?.arg(program).arg("work").within(SECONDS)?.success()?.printed(&summary)
            });
        }
        let succeeds = |check: &str, transport: Transport, arguments: &[&str], text: &str| {
            report.check(&format!("{name}/{check}"), || {
                self.probe(transport.select(&mut command()?), arguments)?.success()?.printed(text)
            });
        };
        succeeds("tcp", Transport::Tcp, &["work"], &format!("{RANKS} ranks on"));
        succeeds("late-first-rank", Transport::SharedMemory, &["work", "0"], &summary);
        succeeds("late-last-rank", Transport::Tcp, &["work", "3"], &format!("{RANKS} ranks on"));
        succeeds("spawn", Transport::SharedMemory, &["spawn"], "2 children answered");
        if *keeps_names {
            succeeds("names", Transport::SharedMemory, &["names"], "the name was found");
        } else {
            report.check(&format!("{name}/no-names"), || {
                self.probe(&mut command()?, &["names"])?.printed("not supported")
            });
        }
        report.check(&format!("{name}/abort"), || {
            let outcome = self.probe(&mut command()?, &["abort"])?;
            ensure!(
                outcome.code() == Some(*abort_status),
                "expected {abort_status}, but {outcome}"
            );
            outcome.printed("called MPI_Abort with code 7")
        });
    }

    fn peers_launchers(&self) {
        let prterun: fn() -> _ =
            || Ok(with(Peer::OpenMpi.tool("prterun")?, &["--allow-run-as-root"]));
        let hydra = || Peer::Mpich.tool("mpiexec");
        let two_hosts =
            || Ok(with(hydra()?, &["-launcher", "fork", "-hosts", "127.0.0.1:2,127.0.0.2:2"]));
        let launchers: [(_, &dyn Fn() -> Result<Command>, _); 3] =
            [("prterun", &prterun, 1), ("hydra", &hydra, 1), ("hydra-two-hosts", &two_hosts, 2)];
        for (name, start, nodes) in launchers {
            let command = Box::new(|| Ok(with(start()?, &["-n", RANKS])));
            self.check(&Launcher {
                name: name.into(),
                command,
                nodes,
                abort_status: 7,
                keeps_names: true,
            });
            self.trial.report.check(&format!("{name}/two-programs"), || {
                let mut launcher = start()?;
                launcher.args(["-n", "1"]).arg(&self.probes[0].1).args(["work", ":", "-n", "3"]);
                self.probe(&mut launcher, &["work"])?.success()?.printed("add up to 3")
            });
        }
    }

    /// Conda-forge ships no headers for libpmix, but versions 4 to 6 share one binary interface.
    fn small_servers(&self) -> Result<()> {
        packages::apt(&["libpmix-dev", "pkg-config"])?;
        let flags = Command::new("pkg-config").args(["--cflags", "pmix"]).read()?;
        for (version, package) in [("4.2", None), ("5.0", Some("5.0.8")), ("6.1", Some("6.1.0"))] {
            let server = self.trial.folder.path().join(format!("server-{version}"));
            let mut cc = Command::new("cc");
            cc.args(flags.split_whitespace()).arg(fixture("launchers/server.c")).arg("-lpmix");
            if let Some(package) = package {
                let name = format!("libpmix-{package}");
                run_path(&mut cc, &packages::conda(&name, &[&name.replace('-', "=")])?.join("lib"));
            }
            cc.args(["-pthread", "-o"]).arg(&server).read()?;
            let start = |mode| with(Command::new(&server), &[version, mode, RANKS]);
            for mode in ["bare", "mapped"] {
                let (name, command) =
                    (format!("libpmix-{version}/{mode}"), Box::new(|| Ok(start(mode))));
                self.check(&Launcher {
                    name,
                    command,
                    nodes: 1,
                    abort_status: 7,
                    keeps_names: false,
                });
            }
            for (mode, cause) in
                [("dead", "Connection refused"), ("refusing", "rank 3 of job small-job")]
            {
                self.trial.report.check(&format!("libpmix-{version}/{mode}"), || {
                    failed_in_init(
                        self.probe(&mut start(mode), &["work"])?,
                        &["PMIx", "127.0.0.1:", cause],
                    )
                });
            }
        }
        Ok(())
    }

    fn slurm(&self) -> Result<()> {
        let report = &self.trial.report;
        if !rustix::process::geteuid().is_root() {
            report.skip_all("srun", "a Slurm cluster needs root");
            return Ok(());
        }
        let slurm = Slurm::start()?;
        let srun = |mpi: &str| with(slurm.command("srun"), &["--mpi", mpi, "-N", "2", "-n", RANKS]);
        // Slurm's PMI-2 server kills the ranks, and takes no code. Its PMIx server has no names.
        for (mpi, abort_status, keeps_names) in [("pmix", 7, false), ("pmi2", 137, true)] {
            let (name, command) = (format!("srun-{mpi}"), Box::new(|| Ok(srun(mpi))));
            self.check(&Launcher { name, command, nodes: 2, abort_status, keeps_names });
            report.check(&format!("srun-{mpi}/cyclic"), || {
                let outcome = self.probe(srun(mpi).arg("--distribution=cyclic"), &["work"])?;
                outcome.success()?.printed("4 ranks on 2 nodes")
            });
        }
        report.check("srun-none/four-tasks", || {
            failed_in_init(self.probe(&mut srun("none"), &["work"])?, &["one of 4", "--mpi=pmix"])
        });
        report.check("srun-none/one-task", || {
            let mut srun = with(slurm.command("srun"), &["--mpi=none", "-n", "1"]);
            self.probe(&mut srun, &["work"])?.success()?.printed("1 ranks on 1 nodes")
        });
        Ok(())
    }
}
