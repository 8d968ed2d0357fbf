//! Faults and awkward machines. Every job must end in time and leave no process and no file.
//!
//! Each drill is a line of shell in which `$MPIEXEC`, `$FAULTS` and `$WORK` are set.

mod site;

use std::{path::PathBuf, process::Command};

use anyhow::{Result, ensure};
use rustix::process::Signal;

pub use self::site::{Site, send};
use super::{Trial, fixture};
use crate::support::{
    c_tests,
    peers::Peer,
    process::{Outcome, Run, holds_within},
};
use crate::test::omissions;

/// Two seconds after the fault, which comes 0.3 s after "ready".
const PROMPTLY: u64 = 3;

/// Confines the command that follows it.
const ON_ONE_CPU: &str = "taskset -c \"$(taskset -pc $$ | sed 's/.*: //; s/[,-].*//')\"";

/// A name, mpiexec's arguments, its status, and words of its report.
#[rustfmt::skip]
const FAILURES: &[(&str, &str, i32, &[&str])] = &[
    ("abort/one_rank", "-n 4 $FAULTS abort_one", 7, &["rank 3 on", "MPI_Abort"]),
    ("abort/all_ranks", "-n 8 $FAULTS abort_all", 7, &["MPI_Abort"]),
    ("abort/four_threads", "-n 4 $FAULTS threaded_abort", 7, &["rank 3 on", "MPI_Abort"]),
    ("abort/output_flood", "-n 4 $FAULTS abort_in_flood", 7, &["rank 3 on", "MPI_Abort"]),
    ("abort/behind_scripts", "-n 4 sh -c '$FAULTS abort_one; sleep 100'", 7, &["rank 3 on", "MPI_Abort"]),
    ("abort/in_signal_handler", "-n 4 $FAULTS abort_in_handler", 7, &["rank 3 on", "MPI_Abort"]),
    ("abort/fatal_error", "-n 4 $FAULTS bad_rank", 6, &["MPI_Send", "32"]),
    ("death/killed", "-n 4 $FAULTS killed", 137, &["rank 3 on", "SIGKILL"]),
    ("death/crashed", "-n 4 $FAULTS crashed", 139, &["rank 3 on", "SIGSEGV"]),
    ("death/no_finalize", "-n 4 $FAULTS no_finalize", 1, &["rank 3 on", "MPI_Finalize"]),
    ("death/all_exit", "-n 4 $FAULTS all_exit", 3, &["status 3", "MPI_Finalize"]),
    ("death/before_init", "-n 4 sh -c 'test $PMI_RANK = 2 && echo ready || exec $WORK hello'", 1, &["rank 2 on", "MPI_Init"]),
];

/// Mismatched calls, and words of the report.
const DEADLOCKS: &[(&str, &[&str])] = &[
    ("deadlock", &["deadlock", "rank 0", "rank 2", "MPI_Recv", "41"]),
    ("mismatched_collectives", &["deadlock", "MPI_Barrier", "MPI_Allreduce"]),
];

/// Jobs that must complete in silence.
#[rustfmt::skip]
const MACHINES: &[(&str, &str)] = &[
    ("singleton", "$WORK ordinary"),
    ("singleton_without_tmpdir", "TMPDIR=/missing/folder $WORK ordinary"),
    ("missing_tmpdir", "TMPDIR=/missing/folder $MPIEXEC -n 4 $WORK ordinary"),
    ("tiny_shm", "mount -t tmpfs -o size=4k tmpfs /dev/shm; $MPIEXEC -n 4 $WORK ordinary"),
    ("read_only_shm", "mount -t tmpfs -o ro tmpfs /dev/shm; $MPIEXEC -n 4 $WORK ordinary"),
    ("no_cross_memory", "$MPIEXEC -n 4 $WORK ordinary no_cross_memory"),
    ("no_memfd", "$MPIEXEC -n 4 $WORK ordinary no_memfd"),
    ("no_memfd_and_long_tmpdir", "mount -t tmpfs -o ro tmpfs /dev/shm; export TMPDIR=\"$PWD/$(printf 'a long é %0200d' 0)\"; mkdir \"$TMPDIR\"
        $MPIEXEC -n 4 $WORK ordinary no_memfd; rmdir \"$TMPDIR\""),
    ("long_tmpdir", "export TMPDIR=\"$PWD/$(printf 'a long é %0200d' 0)\"; mkdir \"$TMPDIR\"; $MPIEXEC -n 4 $WORK ordinary; rmdir \"$TMPDIR\""),
    ("chosen_folder", "MUSTER_SHM_DIR=$TMPDIR $MPIEXEC -n 4 $WORK ordinary"),
    ("few_descriptors", "ulimit -n 48; $MPIEXEC -n 8 $WORK ordinary"),
    ("fewer_descriptors_than_pipes", "ulimit -n 64; $MPIEXEC -n 32 $WORK ordinary"),
    ("no_name_and_no_network", "hostname nameless.invalid; unshare --net sh -ec 'ip link set lo up; $MPIEXEC -n 4 $WORK ordinary'"),
];

/// The same, over each transport.
const PROGRESS: &[(&str, &str)] = &[
    ("ordinary_work", "-n 8 $WORK ordinary"),
    ("window_too_big", "-n 2 $WORK window_too_big"),
    ("flood", "-n 3 $WORK flood"),
    ("busy_target", "-n 2 $WORK busy_target"),
    ("busy_sender", "-n 2 $WORK busy_sender"),
    ("waiting_is_free", "-n 2 $FAULTS slow_rank"),
    ("slow_thread", "-n 2 $FAULTS threaded_slow_sender"),
];

const LAYOUTS: [(&str, &str); 3] = [
    ("shm", ""),
    ("tcp", "-x MUSTER_TRANSPORT=tcp"),
    ("two nodes", "-launcher fork -H a,b --map-by node"),
];

/// The programs that drills run.
pub struct Cast {
    pub mpiexec: PathBuf,
    pub faults: PathBuf,
    pub work: PathBuf,
}

impl Cast {
    pub fn new(trial: &Trial) -> Result<Self> {
        let compile = |name| trial.tree.compile(&fixture(name), trial.folder.path());
        Ok(Self {
            mpiexec: trial.tree.prefix.join("bin/mpiexec"),
            faults: compile("drills/faults.c")?,
            work: compile("drills/work.c")?,
        })
    }

    pub fn introduce(&self, mut command: Command) -> Command {
        command.envs([("MPIEXEC", &self.mpiexec), ("FAULTS", &self.faults), ("WORK", &self.work)]);
        command
    }

    fn job(&self, site: &Site, arguments: &str) -> Command {
        self.introduce(site.shell(&format!("exec $MPIEXEC {arguments}")))
    }
}

fn drill<T>(trial: &Trial, name: &str, body: impl FnOnce(&Site) -> Result<T>) {
    match omissions::of(&trial.build, "drill").iter().find(|(omitted, _)| *omitted == name) {
        Some((_, reason)) => trial.report.leave_out(name, reason),
        None => trial.report.check(name, || body(&Site::for_build(trial.build.clone())?)),
    }
}

fn expect_status(outcome: Outcome, status: i32) -> Result<Outcome> {
    ensure!(outcome.code() == Some(status), "expected status {status}, but {outcome}");
    Ok(outcome)
}

fn said_once(outcome: Outcome) -> Result<Outcome> {
    // A crash's stack follows its line, indented.
    let causes = outcome.stderr.lines().filter(|line| !line.starts_with("  ")).count();
    ensure!(causes == 1, "the cause is not named just once: {outcome}");
    Ok(outcome)
}

pub fn run(trial: &Trial) -> Result<()> {
    let cast = Cast::new(trial)?;
    for (layout, flags) in LAYOUTS {
        let job = |site: &Site, arguments: &str| cast.job(site, &format!("{flags} {arguments}"));
        for (name, arguments, status, words) in FAILURES {
            drill(trial, &format!("{name} [{layout}]"), |site| {
                let outcome = expect_status(
                    site.ends(site.ready(&mut job(site, arguments))?, PROMPTLY)?.failure(words)?,
                    *status,
                )?;
                let outcome = said_once(outcome)?;
                if arguments.contains("abort_one") {
                    outcome.printed("last words")
                } else {
                    Ok(outcome)
                }
            });
        }
        for (scenario, words) in DEADLOCKS {
            drill(trial, &format!("stuck/{scenario} [{layout}]"), |site| {
                site.ends(site.ready(&mut job(site, &format!("-n 3 $FAULTS {scenario}")))?, 5)?
                    .failure(words)
            });
        }
        drill(trial, &format!("stuck/timeout [{layout}]"), |site| {
            let job = site.ready(&mut job(site, "-n 3 --timeout 3 $FAULTS stuck_outside"))?;
            expect_status(
                site.ends(job, 5)?.failure(&[
                    "ranks 0-1 on",
                    "MPI_Recv",
                    "99",
                    "rank 2 on",
                    "outside MPI",
                ])?,
                124,
            )
        });
        for (name, arguments) in PROGRESS {
            drill(trial, &format!("progress/{name} [{layout}]"), |site| {
                site.completes(&mut job(site, arguments))
            });
        }
    }
    for (name, script) in MACHINES {
        drill(trial, &format!("machine/{name}"), |site| {
            site.completes(&mut cast.introduce(site.shell(script)))
        });
    }
    drill(trial, "progress/reproducible_sum", |site| {
        let sums = LAYOUTS.map(|(_, flags)| {
            site.completes(&mut cast.job(site, &format!("{flags} -n 6 $WORK reproducible_sum")))
        });
        let sums =
            sums.into_iter().map(|outcome| Ok(outcome?.stdout)).collect::<Result<Vec<_>>>()?;
        ensure!(sums.iter().all(|sum| *sum == sums[0]), "{sums:?}");
        Ok(())
    });
    unprivileged(trial, &cast);
    confinement(trial, &cast);
    interference(trial, &cast);
    Ok(())
}

fn unprivileged(trial: &Trial, cast: &Cast) {
    const NAME: &str = "machine/not_root";
    if !rustix::process::geteuid().is_root() && !trial.build.is_portable() {
        return trial
            .report
            .skip(NAME, "only root can change user, and the other drills ran without it");
    }
    drill(trial, NAME, |site| {
        let script = "cp -r \"${MPIEXEC%/bin/mpiexec}\" tree; cp $WORK work
            setpriv --reuid 65534 --regid 65534 --clear-groups tree/bin/mpiexec -n 4 ./work ordinary";
        site.completes(&mut cast.introduce(site.shell(script)))
    });
}

/// Machines that leave Muster little, or nothing, to work with.
fn confinement(trial: &Trial, cast: &Cast) {
    let run =
        |site: &Site, script: &str| site.ends(cast.introduce(site.shell(script)).start()?, 60);
    let quota = "mount -t tmpfs tmpfs /sys/fs/cgroup; mkdir /sys/fs/cgroup/cpu
        echo 100000 100000 | tee /sys/fs/cgroup/cpu.max >/sys/fs/cgroup/cpu/cpu.max;";
    for (name, limit) in [("one_cpu_quota", quota), ("one_cpu_set", ON_ONE_CPU)] {
        drill(trial, &format!("machine/{name}"), |site| {
            // Ranks that know they share a core yield it instead of spinning.
            run(site, &format!("{limit} $MPIEXEC -n 2 -x MUSTER_LOG=debug $WORK ordinary"))?
                .success()?
                .printed("2 ranks share 1 cores")
        });
    }
    drill(trial, "machine/eight_ranks_on_one_cpu", |site| {
        run(site, &format!("{ON_ONE_CPU} $MPIEXEC -n 8 $WORK thousand_sums"))?.success()
    });
    drill(trial, "machine/nowhere_to_share", |site| {
        let script =
            "for folder in /dev/shm /tmp /var/tmp; do mount --bind -o ro $folder $folder; done
            TMPDIR=/missing/folder $MPIEXEC -n 4 $WORK hello no_memfd";
        let places = ["memfd", "/dev/shm", "/missing/folder", "/var/tmp"];
        said_once(run(site, script)?.failure(&places)?)
    });
}

/// Faults that strike the launcher too.
fn interference(trial: &Trial, cast: &Cast) {
    let ranks_end = |site: &Site| {
        ensure!(
            holds_within(PROMPTLY, || site.running(&cast.faults).is_empty()),
            "ranks outlived the abort"
        );
        Ok(())
    };
    for (layout, flags) in LAYOUTS {
        drill(trial, &format!("abort/launcher_stopped [{layout}]"), |site| {
            let job =
                site.ready(&mut cast.job(site, &format!("{flags} -n 4 $FAULTS abort_one")))?;
            let launcher = site.running(&cast.mpiexec);
            send(&launcher, Signal::STOP);
            ranks_end(site)?;
            send(&launcher, Signal::CONT);
            expect_status(site.ends(job, PROMPTLY)?.failure(&["rank 3 on", "MPI_Abort"])?, 7)
        });
    }
    drill(trial, "abort/output_blocked", |site| {
        let script = "mkfifo unread; exec 3<>unread; echo ready; exec $MPIEXEC -n 4 $FAULTS abort_in_flood >&3";
        let job = site.ready(&mut cast.introduce(site.shell(script)))?;
        expect_status(site.ends(job, PROMPTLY + 1)?.failure(&["rank 3 on"])?, 7)
    });
    for (name, signal) in [("interrupt", Signal::INT), ("launcher_killed", Signal::KILL)] {
        drill(trial, &format!("death/{name}"), |site| {
            let job = site.ready(&mut cast.job(site, "-n 4 sh -c '$FAULTS linger; sleep 100'"))?;
            send(&[job.pid()], signal);
            site.ends(job, PROMPTLY)?.failure(&[])
        });
    }
    drill(trial, "death/everything_killed", |site| {
        let job = site.ready(&mut cast.job(site, "-n 4 $FAULTS linger"))?;
        site.kill_all();
        site.ends(job, PROMPTLY)
    });
    drill(trial, "death/dead_job_s_directory_is_reaped", |site| {
        let job =
            site.ready(&mut cast.job(site, "--keep-mpi -n 1 sh -c 'echo ready; sleep 100'"))?;
        site.kill_all();
        job.finish(std::time::Duration::from_secs(PROMPTLY))?;
        ensure!(
            holds_within(PROMPTLY, || site.running(&cast.mpiexec).is_empty())
                && !site.files().is_empty(),
            "no directory was left"
        );
        site.completes(&mut cast.job(site, "-n 1 $WORK hello"))
    });
}

/// Real Open MPI and MPICH, served by Muster's mpiexec.
pub fn keep_mpi(trial: &Trial) -> Result<()> {
    for (peer, library) in [(Peer::OpenMpi, "Open MPI"), (Peer::Mpich, "MPICH")] {
        let (prefix, program) = (peer.prefix()?, trial.folder.path().join(peer.name()));
        let mut compile = peer.tool("mpicc")?;
        compile.arg(fixture("drills/foreign.c")).arg("-I").arg(c_tests()).arg("-o").arg(&program);
        compile.arg(format!("-Wl,-rpath,{}/lib", prefix.display())).read()?;
        let job = |site: &Site, fault: Option<&str>| {
            let mut command = site.shell("exec \"$0\" --keep-mpi -n 4 \"$@\"");
            peer.configure(
                command.arg(trial.tree.prefix.join("bin/mpiexec")).arg(&program).args(fault),
                &prefix,
            );
            site.ends(command.start()?, 60)
        };
        drill(trial, &format!("{library}: success"), |site| {
            job(site, None)?.success()?.printed(&format!("sum 6 with {library}"))
        });
        drill(trial, &format!("{library}: abort"), |site| {
            expect_status(job(site, Some("abort"))?.failure(&["rank 1 on"])?, 7)
        });
        drill(trial, &format!("{library}: death"), |site| {
            job(site, Some("die"))?.failure(&["rank 1 on", "SIGKILL"])
        });
    }
    Ok(())
}
