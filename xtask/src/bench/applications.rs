//! Whole runs of Debian's programs, on inputs that take seconds.

use std::path::Path;

use anyhow::{Result, ensure};

use super::{
    contestant::Contestant,
    groups::{Times, finish, whole_time},
};
use crate::{
    accept::{fixture, programs},
    support::{process::Outcome, read, write},
};

type Application = fn(u32, &Contestant, &Path) -> Result<Outcome>;

const ALL: [(&str, Application); 5] = [
    ("lammps", lammps),
    ("hpcc", hpcc),
    ("espresso", espresso),
    ("openfoam", openfoam),
    ("petsc", petsc),
];

pub fn all(ranks: u32, contestant: &Contestant) -> Result<Times> {
    let time = |(name, run): &(&str, Application)| {
        let outcome = run(ranks, contestant, tempfile::tempdir()?.path())?;
        Ok(whole_time(format!("{name}_on_{ranks}"), &outcome))
    };
    ALL.iter().map(time).collect()
}

/// Gives `folder` a copy of a file as `name`, with other sizes in it.
fn enlarge(file: &Path, folder: &Path, name: &str, changes: &[(&str, &str)]) -> Result<()> {
    let mut text = read(file)?;
    for (small, large) in changes {
        ensure!(text.contains(small), "{} has no {small:?}", file.display());
        text = text.replace(small, large);
    }
    write(folder.join(name), text)
}

/// 4,000 atoms for 2,500 steps.
fn lammps(ranks: u32, contestant: &Contestant, folder: &Path) -> Result<Outcome> {
    let [program, _, input, rest @ ..] = programs::lammps_melt()?;
    enlarge(Path::new(&input), folder, "in.melt", &[("250", "2500")])?;
    finish(contestant.launch(ranks, program)?.args(["-in", "in.melt"]).args(rest), folder)?
        .printed("for 2500 steps")
}

fn hpcc(ranks: u32, contestant: &Contestant, folder: &Path) -> Result<Outcome> {
    programs::prepare_hpcc(folder, ranks, if ranks > 2 { 1000 } else { 1500 })?;
    let outcome = finish(&mut contestant.launch(ranks, "hpcc")?, folder)?;
    programs::check_hpcc(folder).map(|()| outcome)
}

fn espresso(ranks: u32, contestant: &Contestant, folder: &Path) -> Result<Outcome> {
    programs::prepare_espresso(folder)?;
    let changes = [("ecutwfc=18", "ecutwfc=60"), ("4 4 4", "6 6 6")];
    enlarge(&fixture("programs/silicon.in"), folder, "silicon.in", &changes)?;
    finish(contestant.launch(ranks, "pw.x")?.args(["-in", "silicon.in"]), folder)?
        .printed("convergence has been achieved")
}

/// 6,400 cells for 160 steps.
fn openfoam(ranks: u32, contestant: &Contestant, folder: &Path) -> Result<Outcome> {
    programs::prepare_cavity(folder, ranks)?;
    let change = |name, changes| enlarge(&folder.join(name), folder, name, changes);
    change("system/blockMeshDict", &[("(20 20 1)", "(80 80 1)")])?;
    change("system/controlDict", &[("0.005;", "0.00125;"), (" 0.5;", " 0.2;"), (" 20;", " 160;")])?;
    for tool in ["blockMesh", "decomposePar"] {
        programs::serial_openfoam(tool, folder)?;
    }
    let mut job = contestant.launch(ranks, "icoFoam")?;
    finish(job.arg("-parallel").envs(programs::OPENFOAM_HOME), folder)?.printed("Time = 0.2\n")
}

/// Conjugate gradients on 36,000 points, without the preconditioner that would solve this at once.
fn petsc(ranks: u32, contestant: &Contestant, folder: &Path) -> Result<Outcome> {
    let solver = "rtol=1e-9, max_it=POINTS)\nsolver.getPC().setType(\"none\")";
    let changes = [("= 1000", "= 36000"), ("rtol=1e-12)", solver)];
    enlarge(&fixture("programs/poisson.py"), folder, "poisson.py", &changes)?;
    let mut job = contestant.launch(ranks, programs::DEBIAN_PYTHON)?;
    finish(job.arg("poisson.py").env("PYTHONPATH", programs::petsc_modules()?), folder)?
        .printed("3888324")
}
