//! Compiles the C and Fortran tests for each ABI, and runs them over each transport.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use super::c_test::{self, CTest, Case};
use crate::install::fortran::library_names;
use crate::support::{
    build::Build,
    c_tests, files_under, fortran_tests, in_parallel, is_stale,
    process::Run,
    report::Report,
    tree::Tree,
    variants::{Abi, Named, Transport},
};

/// Which runs to make.
#[derive(Default)]
pub struct Plan {
    pub build: Build,
    pub variants: Vec<(Abi, Transport)>,
    /// Replaces each test's own numbers of ranks.
    pub ranks: Option<u32>,
    pub large: bool,
    pub verbose: bool,
}

struct Runner<'a> {
    plan: &'a Plan,
    tree: &'a Tree,
    report: &'a Report,
    headers: Vec<PathBuf>,
}

pub fn run(plan: &Plan, tree: &Tree, report: &Report) -> Result<()> {
    let mut headers = files_under(&c_tests(), "h");
    headers.push(tree.prefix.join("include/mpi.h"));
    headers.push(fortran_tests().join("check.inc"));
    headers.extend(files_under(&tree.prefix.join("include"), "mod"));
    let runner = Runner { plan, tree, report, headers };
    let mut tests = c_test::all()?;
    tests.retain(|test| report.selects(&test.name));
    if !plan.build.links_fortran() && tests.iter().any(CTest::is_fortran) {
        report.skip_all("Fortran tests", "gfortran is not installed for this target");
        tests.retain(|test| !test.is_fortran());
    }
    let (large, ordinary): (Vec<_>, Vec<_>) = tests.iter().partition(|test| test.large.is_some());
    let variants: Vec<_> =
        plan.variants.iter().copied().filter(|&variant| runner.can_run(variant)).collect();
    in_parallel(&ordinary, |test| runner.run(test, &variants));
    for test in large {
        match &test.large {
            Some(reason) if !plan.large => {
                report.skip(&test.name, &format!("{reason}; --large runs it"))
            }
            _ if plan.build.is_32_bit() => report.skip(&test.name, "too large for 32 bits"),
            _ => runner.run(test, &variants),
        }
    }
    Ok(())
}

impl Runner<'_> {
    fn can_run(&self, (abi, transport): (Abi, Transport)) -> bool {
        let obstacle = if abi.peer().is_some() && self.plan.build.target.is_some() {
            "its headers describe the host only"
        } else if abi.peer().is_some_and(|peer| peer.installed().is_none()) {
            "its headers are missing; `cargo xtask peers` installs them"
        } else if !transport.is_available(&self.plan.build) {
            "libfabric is not installed for this target"
        } else {
            return true;
        };
        self.report.skip_all(&format!("C tests [{} {}]", abi.name(), transport.name()), obstacle);
        false
    }

    fn run(&self, test: &CTest, variants: &[(Abi, Transport)]) {
        let sizes = self.plan.ranks.map_or(test.ranks.clone(), |ranks| vec![ranks]);
        for &(abi, transport) in variants {
            if !test.abis.contains(&abi) || !test.transports.contains(&transport) {
                continue;
            }
            self.report.check(
                &format!("{} [{} {}]", test.name, abi.name(), transport.name()),
                || {
                    let program = self.compile(test, abi)?;
                    for (case, &ranks) in test
                        .cases
                        .iter()
                        .flat_map(|case| sizes.iter().map(move |ranks| (case, ranks)))
                    {
                        self.run_job(
                            transport.select(&mut self.job(&program, abi, ranks)),
                            case,
                            test.seconds,
                        )?;
                    }
                    Ok(())
                },
            );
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
                .arg("-o")
                .arg(&program)
                .current_dir(&modules)
                .read()?;
            return Ok(program);
        }
        let mut compiler = match abi.peer() {
            None => {
                let mut mpicc = self.tree.tool("mpicc");
                mpicc
                    .args(self.plan.build.compiler_flags())
                    .args(["-Wall", "-Wextra", "-Werror"])
                    .arg(&test.source);
                mpicc
            }
            // No run path: finding the library is the launcher's job.
            Some(peer) => {
                let mut cc = self.plan.build.cc();
                cc.arg("-isystem")
                    .arg(peer.prefix()?.join("include"))
                    .arg("-Werror=implicit-function-declaration");
                cc.arg(&test.source).arg(self.tree.prefix.join(abi.library()));
                cc
            }
        };
        compiler.args(["-std=gnu11", "-g", "-pthread", "-lm", "-I"]).arg(c_tests());
        compiler
            .arg(format!("-DABI_{}", abi.name().to_uppercase()))
            .args(test.large.as_ref().map(|_| "-O2"));
        compiler.arg("-o").arg(&program).read()?;
        Ok(program)
    }

    /// Uses Muster's `mpi` module, or a peer's `mpif.h`, which suits any version of gfortran.
    fn fortran_compiler(&self, test: &CTest, abi: Abi) -> Result<Command> {
        let Some(peer) = abi.peer() else {
            let mut mpifort = self.tree.tool("mpifort");
            mpifort.args(self.plan.build.compiler_flags()).arg(&test.source);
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

    fn job(&self, program: &Path, abi: Abi, ranks: u32) -> Command {
        if ranks > 0 {
            return self.tree.mpiexec(ranks, program);
        }
        let mut alone = Command::new(program);
        if abi != Abi::Standard {
            alone.env("LD_LIBRARY_PATH", self.tree.prefix.join(abi.library()).with_file_name(""));
        }
        alone
    }

    fn run_job(&self, job: &mut Command, case: &Case, seconds: u64) -> Result<()> {
        let folder = tempfile::tempdir()?;
        job.args(&case.arguments).envs(case.environment.iter().cloned()).current_dir(&folder);
        let outcome = job.env("MPIEXEC", self.tree.prefix.join("bin/mpiexec")).within(seconds)?;
        if self.plan.verbose {
            print!("{}\n{}{}", outcome.command, outcome.stdout, outcome.stderr);
        }
        case.judge(&outcome)
    }
}
