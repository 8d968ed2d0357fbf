//! Compiles the C and Fortran tests for each ABI, and runs them over each transport and in each mode.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, PoisonError},
    thread,
};

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{
    c_test::{self, CTest, Case, Schedule},
    fabric,
    mode::Mode,
    omissions,
};
use crate::install::{fortran::library_names, shmem};
use crate::support::{
    build::Build,
    c_tests, files_under, fortran_tests, in_parallel, is_stale,
    process::Run,
    report::Report,
    tree::Tree,
    variants::{Abi, Named, Transport},
};

/// One way to run every test.
#[derive(Clone, Copy)]
pub struct Variant {
    pub abi: Abi,
    pub transport: Transport,
    pub mode: Mode,
}

impl fmt::Display for Variant {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}", self.abi.name(), self.transport.name())?;
        if self.mode != Mode::Plain {
            write!(out, " {}", self.mode.name())?;
        }
        Ok(())
    }
}

/// Which runs to make.
#[derive(Default)]
pub struct Plan {
    pub build: Build,
    pub variants: Vec<Variant>,
    /// Replaces each test's own numbers of ranks.
    pub ranks: Option<u32>,
    pub large: bool,
    pub verbose: bool,
    /// The jobs are for the emulated machine.
    pub in_guest: bool,
}

struct Runner<'a> {
    plan: &'a Plan,
    tree: &'a Tree,
    report: &'a Report,
    headers: Vec<PathBuf>,
    omissions: Vec<(&'static str, &'static str)>,
}

/// A job for the caller to run, and what must come of it.
pub struct Job {
    pub name: String,
    pub command: Command,
    pub case: Case,
    pub seconds: u64,
}

/// The jobs of all but the large tests, which are compiled.
pub fn jobs(plan: &Plan, tree: &Tree, report: &Report) -> Result<Vec<Job>> {
    let ((runner, mut tests), jobs) = (prepare(plan, tree, report)?, Mutex::new(Vec::new()));
    tests.retain(|test| test.large.is_none());
    in_parallel(&tests, |test| {
        for &variant in &plan.variants {
            let (cases, sizes) = runner.cases_and_sizes(test, variant);
            for (case, &ranks) in cases.into_iter().cartesian_product(&sizes) {
                let name = [&test.name].into_iter().chain(&case.arguments).join(" ");
                let name = format!("{name} [{variant}, {ranks} ranks]");
                let program = match runner.compile(test, variant.abi) {
                    Ok(program) => program,
                    failed => return report.check(&name, || failed),
                };
                let command = runner.job(&program, variant, ranks, case);
                let job = Job { name, command, case: case.clone(), seconds: test.seconds };
                jobs.lock().unwrap_or_else(PoisonError::into_inner).push(job);
            }
        }
    });
    Ok(jobs.into_inner().unwrap_or_else(PoisonError::into_inner))
}

/// The runner, and the tests that the report selects.
fn prepare<'a>(
    plan: &'a Plan,
    tree: &'a Tree,
    report: &'a Report,
) -> Result<(Runner<'a>, Vec<CTest>)> {
    let mut headers = files_under(&c_tests(), "h");
    headers.extend(["mpi.h", "shmem.h"].map(|name| tree.prefix.join("include").join(name)));
    headers.push(fortran_tests().join("check.inc"));
    headers.extend(files_under(&tree.prefix.join("include"), "mod"));
    let runner = Runner { plan, tree, report, headers, omissions: omissions::of(&plan.build, "c") };
    let mut tests = c_test::all()?;
    tests.retain(|test| report.selects(&test.name));
    if !plan.build.can_have_fortran() {
        report.leave_out("Fortran tests", "this build has no Fortran interface");
        tests.retain(|test| !test.is_fortran());
    }
    if !plan.build.links_fortran() && tests.iter().any(CTest::is_fortran) {
        report.skip_all("Fortran tests", "gfortran is not installed for this target");
        tests.retain(|test| !test.is_fortran());
    }
    Ok((runner, tests))
}

/// Compiles each test that would run on the standard ABI.
pub fn compile_all(build: &Build, tree: &Tree, report: &Report) -> Result<()> {
    let plan = Plan { build: build.clone(), ..Plan::default() };
    let ((runner, mut tests), errors) = (prepare(&plan, tree, report)?, Mutex::new(Vec::new()));
    let is_omitted = |test: &CTest| runner.omissions.iter().any(|(name, _)| *name == test.name);
    tests.retain(|test| test.abis.contains(&Abi::Standard) && !is_omitted(test));
    in_parallel(&tests, |test| {
        let error = runner.compile(test, Abi::Standard).err();
        errors.lock().unwrap_or_else(PoisonError::into_inner).extend(error);
    });
    let errors = errors.into_inner().unwrap_or_else(PoisonError::into_inner);
    ensure!(errors.is_empty(), "{}", errors.iter().join("\n"));
    println!("      {} programs were linked", tests.len());
    Ok(())
}

pub fn run(plan: &Plan, tree: &Tree, report: &Report) -> Result<()> {
    let (runner, tests) = prepare(plan, tree, report)?;
    let (large, ordinary): (Vec<_>, Vec<_>) = tests.iter().partition(|test| test.large.is_some());
    let variants: Vec<_> =
        plan.variants.iter().copied().filter(|&variant| runner.can_run(variant)).collect();
    let (alone, together): (Vec<&CTest>, Vec<_>) =
        ordinary.into_iter().partition(|test| test.schedule == Schedule::Alone);
    // No test is idle while qemu translates it.
    let (idle, busy): (Vec<_>, Vec<_>) = together
        .into_iter()
        .partition(|test| test.schedule == Schedule::Idle && !runner.is_emulated());
    thread::scope(|scope| {
        for test in idle {
            scope.spawn(|| runner.run(test, &variants));
        }
        in_parallel(&busy, |test| runner.run(test, &variants));
    });
    alone.into_iter().for_each(|test| runner.run(test, &variants));
    for test in large {
        match &test.large {
            Some(reason) if !plan.large => {
                report.leave_out(&test.name, &format!("{reason}; --large runs it"))
            }
            _ if plan.build.is_32_bit() => report.skip(&test.name, "too large for 32 bits"),
            _ => runner.run(test, &variants),
        }
    }
    Ok(())
}

impl Runner<'_> {
    fn can_run(&self, variant: Variant) -> bool {
        let Variant { abi, transport, mode } = variant;
        let obstacle = if abi.peer().is_some() && self.plan.build.target.is_some() {
            "its headers describe the host only"
        } else if abi.peer().is_some_and(|peer| peer.installed().is_none()) {
            "its headers are missing; `cargo xtask peers` installs them"
        } else if !transport.is_available(&self.plan.build) {
            "libfabric is not installed for this target"
        } else if matches!(mode, Mode::Strict | Mode::LittlePinned)
            && let Err(error) = fabric::build_strict_provider()
        {
            &format!("the strict provider needs libfabric's headers: {error}")
        } else {
            return true;
        };
        self.report.skip_all(&format!("C tests [{variant}]"), obstacle);
        false
    }

    fn run(&self, test: &CTest, variants: &[Variant]) {
        for &variant in variants {
            let (cases, sizes) = self.cases_and_sizes(test, variant);
            if cases.is_empty() {
                continue;
            }
            self.report.check(&format!("{} [{variant}]", test.name), || {
                let program = self.compile(test, variant.abi)?;
                cases.iter().cartesian_product(&sizes).try_for_each(|(case, &ranks)| {
                    self.run_job(&mut self.job(&program, variant, ranks, case), case, test.seconds)
                })
            });
        }
    }

    /// Reports the cases that are left out.
    fn cases_and_sizes<'t>(&self, test: &'t CTest, variant: Variant) -> (Vec<&'t Case>, Vec<u32>) {
        let Variant { abi, transport, mode } = variant;
        let (mut cases, sizes) = (Vec::new(), self.sizes(test, mode));
        if !test.abis.contains(&abi) || !test.transports.contains(&transport) || sizes.is_empty() {
            return (cases, sizes);
        }
        for case in &test.cases {
            let name = [&test.name].into_iter().chain(&case.arguments).join(" ");
            let exception = case.exceptions.iter().find(|(excepted, _)| *excepted == mode);
            let omission = self.omissions.iter().find(|(of, _)| *of == name || *of == test.name);
            match exception.map(|(_, why)| why.as_str()).or(omission.map(|(_, why)| *why)) {
                Some(reason) => self.report.leave_out(&format!("{name} [{variant}]"), reason),
                None => cases.push(case),
            }
        }
        (cases, sizes)
    }

    fn is_emulated(&self) -> bool {
        self.plan.in_guest || self.plan.build.is_emulated()
    }

    fn sizes(&self, test: &CTest, mode: Mode) -> Vec<u32> {
        let sizes = mode.sizes(test);
        match self.plan.ranks {
            Some(ranks) => vec![ranks],
            // qemu translates the library anew for every rank, so a test gets one small job.
            None if self.is_emulated() && mode == Mode::Plain => {
                test.small_size().into_iter().collect()
            }
            // Three ranks are the fewest that use both shared memory and TCP.
            None if self.is_emulated() && mode == Mode::Nodes => {
                sizes.into_iter().filter(|&ranks| ranks == 3).collect()
            }
            // The host's own build tries every placement, so the others need only the two transports.
            None if self.plan.build.label().is_some() && mode == Mode::Nodes => sizes
                .iter()
                .find(|&&ranks| ranks >= 3)
                .or(sizes.last())
                .copied()
                .into_iter()
                .collect(),
            None => sizes,
        }
    }

    fn compile(&self, test: &CTest, abi: Abi) -> Result<PathBuf> {
        let program = self.plan.build.output().join("c-tests").join(abi.name()).join(&test.name);
        let inputs: Vec<&Path> =
            self.headers.iter().chain([&test.source]).map(PathBuf::as_path).collect();
        if !is_stale(&program, &inputs) {
            return Ok(program);
        }
        program.parent().map(fs::create_dir_all).transpose()?;
        if test.is_fortran() {
            // Each test has a module of the same name.
            let modules = tempfile::tempdir()?;
            self.fortran_compiler(test, abi)?
                .args(["-g", "-o"])
                .arg(&program)
                .current_dir(&modules)
                .read()?;
            return Ok(program);
        }
        let mut compiler = match abi.peer() {
            None => {
                let mut mpicc = self.tree.tool(if test.is_openshmem() { "oshcc" } else { "mpicc" });
                self.plan.build.direct_wrapper(&mut mpicc);
                mpicc.args(["-Wall", "-Wextra", "-Werror"]).arg(&test.source);
                mpicc
            }
            // No run path: finding the library is the launcher's job.
            Some(peer) => {
                let mut cc = self.plan.build.cc();
                cc.arg("-isystem")
                    .arg(peer.prefix()?.join("include"))
                    .arg("-Werror=implicit-function-declaration");
                let library = self.tree.prefix.join(abi.library());
                let typed = library.with_file_name(shmem::library_names(abi)[0]);
                cc.arg(&test.source).args(test.is_openshmem().then_some(typed)).arg(library);
                cc
            }
        };
        compiler.args(["-std=gnu11", "-g", "-pthread", "-lm", "-I"]).arg(c_tests());
        compiler
            .arg(format!("-DABI_{}", abi.name().to_uppercase()))
            .args(self.plan.build.is_portable().then_some("-DPORTABLE"))
            .args(test.large.as_ref().map(|_| "-O2"));
        compiler.arg("-o").arg(&program).read()?;
        Ok(program)
    }

    /// Uses Muster's `mpi` module, or a peer's `mpif.h`, which suits any version of gfortran.
    fn fortran_compiler(&self, test: &CTest, abi: Abi) -> Result<Command> {
        let Some(peer) = abi.peer() else {
            let mut mpifort = self.tree.tool("mpifort");
            self.plan.build.direct_wrapper(&mut mpifort);
            mpifort.arg(&test.source);
            mpifort.args([
                "-DMODULE",
                "-O2",
                "-Wall",
                "-Wno-unused-parameter",
                "-Werror",
                "-ffree-line-length-none",
            ]);
            return Ok(mpifort);
        };
        let library = self.tree.prefix.join(abi.library());
        let mut gfortran = self.plan.build.gfortran();
        gfortran.args(["-O2", "-fallow-argument-mismatch", "-ffree-line-length-none", "-I"]);
        gfortran.arg(peer.prefix()?.join("include")).arg(&test.source);
        gfortran.arg(library.with_file_name(library_names(abi)[0])).arg(library);
        Ok(gfortran)
    }

    fn job(
        &self,
        program: &Path,
        Variant { abi, transport, mode }: Variant,
        ranks: u32,
        case: &Case,
    ) -> Command {
        let mut job = self.plan.build.program(program);
        if ranks > 0 {
            job = self.plan.build.program(self.tree.prefix.join("bin/mpiexec"));
            job.args(mode.options(ranks)).args(["-n", &ranks.to_string()]).arg(program);
        } else if abi != Abi::Standard {
            job.env("LD_LIBRARY_PATH", self.tree.prefix.join(abi.library()).with_file_name(""));
        }
        mode.select(transport.select(&mut job));
        job.args(&case.arguments).envs(case.environment.iter().cloned());
        job.env("MPIEXEC", self.tree.prefix.join("bin/mpiexec"));
        job
    }

    fn run_job(&self, job: &mut Command, case: &Case, seconds: u64) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let outcome = job.current_dir(&folder).within(seconds * self.plan.build.slowness())?;
        if self.plan.verbose {
            print!("{}\n{}{}", outcome.command, outcome.stdout, outcome.stderr);
        }
        case.judge(&outcome)
    }
}
