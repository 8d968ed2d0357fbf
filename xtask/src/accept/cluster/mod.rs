//! Jobs across hosts: over ssh between network namespaces, and in a Slurm allocation.

mod network;

use std::{process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use self::network::{HOSTS, Network};
use super::{
    Trial,
    drills::{Cast, Site, send},
    programs::{check_melt, lammps_melt},
};
use crate::support::{
    process::{Outcome, Run, Running, holds_within},
    slurm::Slurm,
    tree::run_on_muster,
    write,
};

/// mpiexec's own limit for a silent host, and time to end the job.
const LOSS_SECONDS: u64 = 15 + 3;

/// The same for the link between two ranks.
const LINK_SECONDS: u64 = 22 + 3;

struct Cluster<'a> {
    trial: &'a Trial,
    cast: &'a Cast,
    network: Network,
}

impl Cluster<'_> {
    /// mpiexec on the first host. Its arguments are a line of shell, as in the drills.
    fn job(&self, arguments: &str) -> Command {
        let script = format!("exec $MPIEXEC -launcher-exec '{}' {arguments}", self.network.ssh());
        let mut command = self.cast.introduce(network::shell(HOSTS[0], &script));
        command.current_dir(&self.trial.folder);
        command
    }

    fn ready(&self, arguments: &str) -> Result<Running> {
        let job = self.job(arguments).start()?;
        job.await_output("ready", 60)?;
        Ok(job)
    }

    fn completes(&self, arguments: &str) -> Result<Outcome> {
        let outcome = self.job(arguments).within(180)?.success()?;
        ensure!(outcome.stderr.is_empty(), "{outcome}");
        Ok(outcome)
    }

    fn fails(&self, job: Running, seconds: u64, words: &[&str]) -> Result<Outcome> {
        job.finish(Duration::from_secs(seconds))?.failure(words)
    }

    /// After each check, no host may run anything.
    fn check<T>(&self, name: &str, body: impl FnOnce() -> Result<T>) {
        self.trial.report.check(&format!("ssh/{name}"), || {
            let result = body().map(|_| {
                holds_within(3, || HOSTS.iter().all(|host| network::users(host).is_empty()))
            });
            self.network.clear();
            ensure!(result?, "processes were left behind");
            Ok(())
        });
    }

    fn successes(&self) {
        self.check("three_hosts", || {
            self.completes("-H h1:2,h2:2,h3:1 $WORK ordinary")?.printed("done 5")
        });
        self.check("host_file", || {
            write(
                self.trial.folder.path().join("hosts"),
                "# rack\r\nh2:2\r\n\r\nh3\tslots=1\r\nh2 # again\r\n",
            )?;
            self.completes("--hostfile hosts $WORK census")?.printed("nodes 2")?.printed("done 4")
        });
        self.check("awkward_words", || {
            let words = "two  words 'single' \"double\" $HOME `id` \\ ; *\nand a line";
            let mut job = self.job("-H h2 sh -c 'printf %s \"$(hostname)|$0|$WORDS\"' \"$WORDS\"");
            job.env("WORDS", words).within(60)?.success()?.printed(&format!("h2|{words}|{words}"))
        });
        self.check("large_input", || {
            write(self.trial.folder.path().join("input"), "123456789abcdef\n".repeat(1 << 19))?;
            self.completes("-H h2 sh -c 'sleep 1; cmp - input && echo same' <input")?
                .printed("same")
        });
        self.check("spawn", || {
            self.completes("-H h1:1,h2:1,h3:1 -n 1 $WORK family")?.printed("done 2")
        });
        self.check("connect", || {
            let server = self.ready("-n 2 -iface eth0 $WORK server")?;
            self.completes("-H h2:2 $WORK client")?;
            server.finish(Duration::from_secs(30))?.success()
        });
        self.check("connect_to_loopback", || {
            let server = self.ready("-n 2 $WORK server")?;
            self.fails(self.job("-H h2:2 $WORK client").start()?, 30, &["MUSTER_INTERFACE"])?;
            self.completes("-n 1 $WORK client")?;
            server.finish(Duration::from_secs(30))?.success()
        });
        self.check("libfabric", || {
            self.completes("-H h1:2,h2:2 -x MUSTER_TRANSPORT=ofi -x FI_PROVIDER=tcp $WORK ordinary")
        });
        self.check("lammps", || {
            check_melt(&run_on_muster(
                self.job("-H h1:1,h2:1 \"$0\" \"$@\"").args(lammps_melt()?),
                2,
                180,
            )?)
        });
    }

    /// What holds for each network. It notices a broken link within `timeout` seconds.
    fn links(&self, transport: &str, timeout: u64) {
        let name = |check: &str| format!("{transport}/{check}");
        let forced = format!("-x MUSTER_TRANSPORT={transport} -x FI_PROVIDER=tcp");
        self.check(&name("docker_bridge"), || {
            let hosts = ["h7", "h8"];
            for host in hosts {
                network::ip(host, "link add docker0 type bridge; address add 172.17.0.1/16 dev docker0; link set docker0 up")?;
                network::ip(host, "link add inside type veth peer name outside; link set outside master docker0 up; link set inside up")?;
            }
            let outcome = self.job(&format!("-H h7:2,h8:2 {forced} $WORK ordinary")).within(60);
            hosts.iter().try_for_each(|host| network::ip(host, "link delete inside; link delete docker0"))?;
            outcome?.success()
        });
        self.check(&name("named_interface"), || {
            let hello = |interface| format!("-H h1,h2 {forced} -iface {interface} $WORK hello");
            self.completes(&hello("eth0"))?;
            self.fails(self.job(&hello("eth9")).start()?, 15, &["eth9"])
        });
        self.check(&name("one_host_listens_on_loopback"), || {
            let _job = self.ready(&format!("-n 2 {forced} $FAULTS linger"))?;
            let addresses = listeners("h1")?;
            let is_loopback =
                |at: &String| at.starts_with("127.0.0.1:") || at.starts_with("[::1]:");
            ensure!(addresses.len() >= 3 && addresses.iter().all(is_loopback), "{addresses:?}");
            Ok(())
        });
        self.check(&name("strangers"), || {
            let job = self.ready(&format!("-H h1:2,h2:2 {forced} $FAULTS linger"))?;
            let addresses = listeners("h2")?;
            let ports: Vec<_> = addresses.iter().filter(|at| !at.starts_with("127.")).filter_map(|at| at.rsplit(':').next()).collect();
            ensure!(ports.len() >= 2, "the ranks do not listen: {addresses:?}");
            let visit = "for port; do exec {silent}<>/dev/tcp/$0/$port; seq 999 >/dev/tcp/$0/$port; done; sleep 1; echo ready; sleep 100";
            let strangers = network::shell("h3", "exec bash -ec \"$0\" \"$@\"").args([visit, &network::address("h2")]).args(ports).start()?;
            strangers.await_output("ready", 10)?;
            let stop = self.trial.folder.path().join("stop");
            write(&stop, "")?;
            let outcome = job.finish(Duration::from_secs(5));
            std::fs::remove_file(stop)?;
            outcome?.success()
        });
        // Both hosts still reach mpiexec, so only the ranks can tell.
        self.check(&name("link_broken"), || {
            let job = self.ready(&format!("-H h2:2,h3:2 {forced} $FAULTS linger"))?;
            let neighbour = format!("{} dev eth0", network::address("h3"));
            network::ip("h2", &format!("neighbour replace {neighbour} lladdr 02:00:00:00:00:01"))?;
            let outcome = self.fails(job, timeout + 3, &["lost rank", "link to host h"]);
            network::ip("h2", &format!("neighbour delete {neighbour}"))?;
            outcome
        });
    }

    fn failures(&self) {
        for (scenario, seconds, words) in [
            ("abort_one", 3, &["rank 3 on h2 called MPI_Abort"][..]),
            ("killed", 3, &["rank 3 on h2 was killed"]),
            ("deadlock", 5, &["deadlock", "rank 0", "rank 3", "MPI_Recv"]),
        ] {
            self.check(scenario, || {
                self.fails(self.ready(&format!("-H h1:2,h2:2 $FAULTS {scenario}"))?, seconds, words)
            });
        }
        self.check("mpiexec_killed", || {
            let job = self.ready("-H h2:2,h3:2 sh -c '$FAULTS linger; sleep 100'")?;
            send(&[job.pid()], Signal::KILL);
            job.finish(Duration::from_secs(3))
        });
        self.check("host_dies", || {
            let job = self.ready("-H h1:2,h2:2,h3:2 $FAULTS linger")?;
            let victims = network::users("h3");
            [Signal::STOP, Signal::KILL].into_iter().for_each(|signal| send(&victims, signal));
            self.fails(job, 3, &["lost host h3"])
        });
        self.check("cable_pulled", || {
            let job = self.ready("-H h1:2,h2:2,h3:2 $FAULTS linger")?;
            network::plug("h3", false)?;
            let outcome = self.fails(job, LOSS_SECONDS, &["lost host h3"]);
            let has_emptied = holds_within(3, || network::users("h3").is_empty());
            network::plug("h3", true)?;
            ensure!(has_emptied, "the host that was cut off kept its ranks");
            outcome
        });
        // Both hosts still reach mpiexec, but h2's packets for h3 go astray.
        self.check("link_broken", || {
            let job = self.ready("-H h2:2,h3:2 $FAULTS linger")?;
            let neighbour = format!("{} dev eth0", network::address("h3"));
            network::ip("h2", &format!("neighbour replace {neighbour} lladdr 02:00:00:00:00:01"))?;
            let outcome = self.fails(job, LINK_SECONDS, &["lost rank", "h2", "h3"]);
            network::ip("h2", &format!("neighbour delete {neighbour}"))?;
            outcome
        });
        self.check("host_absent", || {
            self.fails(
                self.job("-H h1,h2,10.77.0.99 $WORK hello").start()?,
                15,
                &["host 10.77.0.99"],
            )
        });
    }

    /// What each further rank costs must stay about the same. Growth as ranks squared would
    /// make it four times as much at 256 ranks as at 64.
    fn scale(&self) {
        self.check("256_ranks", || {
            let hosts = HOSTS.join(",");
            let measure = |each: u64| -> Result<[u64; 2]> {
                let before = self.network.traffic()?;
                self.completes(&format!("-H {hosts} -N {each} $WORK hello"))?;
                let traffic = self.network.traffic()? - before;
                let census = self.completes(&format!("-H {hosts} -N {each} $WORK census"))?.printed("nodes 8")?;
                let memory = census.stdout.lines().find_map(|line| line.strip_prefix("memory ")?.parse().ok());
                Ok([traffic, memory.context("no figure for memory")?])
            };
            let ([base, _], [few, few_memory], [many, many_memory]) = (measure(1)?, measure(8)?, measure(32)?);
            let (few, many) = (few.saturating_sub(base) / (64 - 8), many.saturating_sub(base) / (256 - 8));
            println!("      for each rank of 64 and of 256: {few} and {many} bytes sent, {few_memory} and {many_memory} kB of private memory");
            ensure!(many < 2 * few && many_memory < 2 * few_memory, "the cost of a rank grows with their number");
            Ok(())
        });
    }
}

/// The TCP addresses on which a host listens, apart from sshd's.
fn listeners(host: &str) -> Result<Vec<String>> {
    let table = network::shell(host, "ss -ltnH 'sport != 22'").read()?;
    Ok(table.lines().filter_map(|line| line.split_whitespace().nth(3)).map(String::from).collect())
}

fn slurm(trial: &Trial, cast: &Cast) -> Result<()> {
    let slurm = Slurm::start()?;
    let check = |name: &str, arguments: &str, judge: &dyn Fn(Outcome) -> Result<Outcome>| {
        trial.report.check(&format!("slurm/{name}"), || {
            let site = Site::new()?;
            let mut job = cast.introduce(slurm.command("salloc"));
            job.args(["--quiet", "-N2", "-n4", "--ntasks-per-node=2", "sh", "-c", arguments])
                .current_dir(site.path());
            judge(site.ends(job.start()?, 60)?)?;
            ensure!(slurm.falls_idle(), "Slurm still has a job");
            Ok(())
        });
    };
    check("allocation", "$MPIEXEC $WORK census", &|outcome| {
        outcome.success()?.printed("nodes 2")?.printed("done 4")
    });
    check("within_a_step", "srun -N1 -n1 $MPIEXEC -H n1:2,n2:2 $WORK ordinary", &|outcome| {
        outcome.success()?.printed("done 4")
    });
    let script = "seq 300000 >input; $MPIEXEC -n 1 cat <input | cmp - input && $MPIEXEC -n 1 printf 'a\\0\"b'";
    check("streams", script, &|outcome| outcome.success()?.printed("a\0\"b"));
    check("abort", "$MPIEXEC $FAULTS abort_one", &|outcome| {
        outcome.failure(&["rank 3 on n2 called MPI_Abort"])
    });
    trial.report.check("slurm/lammps_under_srun", || {
        let mut job = slurm.command("srun");
        job.args(["-N2", "--mpi=pmix"]).args(lammps_melt()?).current_dir(&trial.folder);
        check_melt(&run_on_muster(
            job.env("LD_LIBRARY_PATH", trial.tree.prefix.join("lib/openmpi")),
            2,
            180,
        )?)
    });
    Ok(())
}

pub fn run(trial: &Trial) -> Result<()> {
    let cast = Cast::new(trial)?;
    let is_wanted = |other: &str| {
        trial.filters.is_empty() || !trial.filters.iter().all(|filter| filter.starts_with(other))
    };
    if is_wanted("slurm") {
        let cluster = Cluster { trial, cast: &cast, network: Network::start(trial.folder.path())? };
        cluster.successes();
        cluster.links("tcp", 25);
        cluster.links("ofi", 70);
        cluster.failures();
        cluster.scale();
    }
    if is_wanted("ssh") { slurm(trial, &cast) } else { Ok(()) }
}
