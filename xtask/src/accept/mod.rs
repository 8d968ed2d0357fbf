//! Suites that need other people's software, or root.

mod cluster;
pub mod drills;
mod fabrics;
mod fortran;
mod guest;
mod installation;
mod launchers;
mod leaks;
mod many_hosts;
mod mpi4py;
mod mpich;
mod profile;
pub mod programs;
mod shmem4py;

use std::path::PathBuf;

use anyhow::{Context, Result};
use lexopt::{Parser, prelude::*};
use tempfile::TempDir;

use crate::{
    install::Subject,
    support::{build::Build, read, report::Report, root, tree::Tree},
};

struct Suite {
    name: &'static str,
    about: &'static str,
    /// Returns an error only if the suite cannot be set up; its checks go to the trial's report.
    run: fn(&Trial) -> Result<()>,
}

#[rustfmt::skip]
const SUITES: &[Suite] = &[
    Suite { name: "netpipe", about: "NetPIPE's integrity checks, built for MPICH", run: programs::netpipe },
    Suite { name: "imb", about: "Intel's MPI benchmarks, built for Intel MPI", run: programs::imb },
    Suite { name: "scalapack", about: "ScaLAPACK's LU tests, built for MPICH and for Open MPI", run: programs::scalapack },
    Suite { name: "hpcc", about: "The HPC Challenge, built for Open MPI", run: programs::hpcc },
    Suite { name: "lammps", about: "LAMMPS, built for Open MPI", run: programs::lammps },
    Suite { name: "h5py", about: "Parallel HDF5, built for Open MPI", run: programs::h5py },
    Suite { name: "espresso", about: "Quantum ESPRESSO, built for Open MPI's Fortran", run: programs::espresso },
    Suite { name: "petsc", about: "PETSc, built for Open MPI's C++", run: programs::petsc },
    Suite { name: "openfoam", about: "OpenFOAM, built for Open MPI", run: programs::openfoam },
    Suite { name: "conda-forge", about: "conda-forge's PETSc and netCDF4, built for MPICH", run: programs::conda_forge },
    Suite { name: "fftw", about: "Debian's FFTW, in a program that Muster's mpicc builds", run: programs::fftw },
    Suite { name: "fortran", about: "Muster's Fortran tests, built with Debian's MPICH and Open MPI", run: fortran::run },
    Suite { name: "mpi4py", about: "mpi4py's tests, in three ABIs", run: mpi4py::run },
    Suite { name: "shmem4py", about: "shmem4py's tests of OpenSHMEM", run: shmem4py::run },
    Suite { name: "mpich", about: "MPICH's C tests", run: mpich::c },
    Suite { name: "mpich-types", about: "MPICH's C tests over generated datatypes", run: mpich::datatypes },
    Suite { name: "mpich-large", about: "MPICH's C tests that need gigabytes", run: mpich::large },
    Suite { name: "mpich-fortran", about: "MPICH's Fortran tests", run: mpich::fortran },
    Suite { name: "drills", about: "Faults and awkward machines", run: drills::run },
    Suite { name: "launchers", about: "Muster under prterun, Hydra, srun and servers on libpmix", run: launchers::run },
    Suite { name: "keep-mpi", about: "Open MPI and MPICH themselves, under Muster's mpiexec", run: drills::keep_mpi },
    Suite { name: "cluster", about: "Many hosts, through ssh and through Slurm", run: cluster::run },
    Suite { name: "many-hosts", about: "1,024 ranks on 128 forked hosts, and what they cost mpiexec", run: many_hosts::run },
    Suite { name: "guest", about: "Two NFS clients, a full disk and NUMA, in an emulated machine", run: guest::run },
    Suite { name: "verbs", about: "The C tests and random programs over RDMA, in that machine", run: fabrics::verbs },
    Suite { name: "libfabric-2", about: "The same over the tcp provider of conda-forge's libfabric", run: fabrics::libfabric_2 },
    Suite { name: "profile", about: "The profile in a browser, the trace in Perfetto, and their cost", run: profile::run },
    Suite { name: "leaks", about: "Cycles of creating and freeing, and Valgrind", run: leaks::run },
    Suite { name: "installation", about: "Every way to install Muster and to build against it", run: installation::run },
];

/// What a suite works with.
pub struct Trial {
    /// The Muster under test.
    pub tree: Tree,
    /// How to build one that the tree cannot stand for.
    pub build: Build,
    pub report: Report,
    /// What the report selects by.
    pub filters: Vec<String>,
    /// An empty folder, removed afterwards.
    pub folder: TempDir,
}

/// A file under `xtask/suites`.
pub fn fixture(name: &str) -> PathBuf {
    root().join("xtask/suites").join(name)
}

/// The lines of a list under `xtask/suites`, less comments and blank ones.
fn entries(name: &str) -> Result<Vec<String>> {
    let text = read(fixture(name))?;
    Ok(text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(String::from)
        .collect())
}

pub fn main(arguments: &mut Parser) -> Result<()> {
    let mut subject = Subject::default();
    let mut words = Vec::new();
    while let Some(argument) = arguments.next()? {
        match argument {
            Long("list") => {
                SUITES.iter().for_each(|suite| println!("{:<16}{}", suite.name, suite.about));
                return Ok(());
            }
            Long(name) => subject.option(name.to_owned(), arguments)?,
            Value(word) => words.push(word.string()?),
            Short(_) => return Err(argument.unexpected().into()),
        }
    }
    let (suites, filters) = match words.split_first() {
        Some((name, filters)) => {
            let suite = SUITES.iter().find(|suite| suite.name == name);
            let suite =
                suite.with_context(|| format!("there is no suite `{name}`; --list names them"))?;
            (std::slice::from_ref(suite), filters)
        }
        None => (SUITES, &[][..]),
    };
    let (build, tree) = (subject.build.clone(), subject.tree()?);
    let summary = Report::default();
    for suite in suites {
        println!("== {}: {}", suite.name, suite.about);
        summary.check(suite.name, || {
            let trial = Trial {
                tree: tree.clone(),
                build: build.clone(),
                report: Report::new(filters.to_vec()),
                filters: filters.to_vec(),
                folder: TempDir::new()?,
            };
            (suite.run)(&trial)?;
            trial.report.finish()
        });
    }
    summary.finish()
}
