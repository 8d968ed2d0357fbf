//! Programs that other people built against MPICH, Open MPI or Intel MPI, run unmodified.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::{Trial, fixture};
use crate::support::{
    packages,
    peers::Peer,
    process::{Outcome, Run},
    read,
    tree::run_on_muster,
    write,
};

/// Keeps numerical libraries from starting threads of their own.
pub const ONE_THREAD: [(&str, &str); 2] = [("OMP_NUM_THREADS", "1"), ("OPENBLAS_NUM_THREADS", "1")];
const SECONDS: u64 = 300;
/// The interpreter that Debian's Python packages are for.
pub const DEBIAN_PYTHON: &str = "/usr/bin/python3";

impl Trial {
    /// A check for each number of ranks, each in an empty folder.
    fn on_ranks(&self, name: &str, sizes: &[u32], check: impl Fn(Job) -> Result<()>) {
        for &ranks in sizes {
            self.report.check(&format!("{name} on {ranks} ranks"), || {
                let folder = tempfile::tempdir_in(&self.folder)?;
                check(Job { trial: self, ranks, folder: folder.path() })
            });
        }
    }
}

struct Job<'a> {
    trial: &'a Trial,
    ranks: u32,
    folder: &'a Path,
}

impl Job<'_> {
    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = self.trial.tree.mpiexec(self.ranks, program.as_ref());
        command.current_dir(self.folder).envs(ONE_THREAD);
        command
    }

    fn run(&self, command: &mut Command) -> Result<Outcome> {
        run_on_muster(command, self.ranks, SECONDS)
    }
}

/// The file of a Debian package whose path ends so.
fn packaged_file(package: &str, ending: &str) -> Result<PathBuf> {
    let files = Command::new("dpkg-query").args(["-L", package]).read()?;
    files
        .lines()
        .find(|file| file.ends_with(ending))
        .map(PathBuf::from)
        .context(format!("{package} has no {ending}"))
}

/// Replaces the values on each line of an input file that has one of the labels.
fn with_values(input: &str, changes: &[(&str, &str)]) -> String {
    let change = |line: &str| match changes.iter().find(|(label, _)| line.contains(label)) {
        Some((label, values)) => format!("{values} {label}\n"),
        None => format!("{line}\n"),
    };
    input.lines().map(change).collect()
}

fn expect_lines(outcome: &Outcome, text: &str, expected: usize) -> Result<()> {
    let found = outcome.stdout.matches(text).count() + outcome.stderr.matches(text).count();
    ensure!(found == expected, "{text:?} was printed {found} times, not {expected}: {outcome}");
    Ok(())
}

pub fn netpipe(trial: &Trial) -> Result<()> {
    packages::apt(&["netpipe-mpich2"])?;
    trial.on_ranks("integrity", &[2], |job| {
        let outcome = job.run(job.command("NPmpich2").args(["-i", "-u", "65536", "-n", "10"]))?;
        expect_lines(&outcome, "Integrity check passed", 28)
    });
    Ok(())
}

pub fn imb(trial: &Trial) -> Result<()> {
    let programs = Peer::Intel.prefix()?.join("bin");
    // How many sections Intel MPI itself prints, on two ranks and on four.
    let sections = [("IMB-MPI1", 19, 19), ("IMB-NBC", 13, 13), ("IMB-RMA", 26, 22)];
    for (program, on_two, on_four) in sections {
        trial.on_ranks(program, &[2, 4], |job| {
            let mut command = job.command(programs.join(program));
            command.args([
                "-msglog",
                "2:4",
                "-iter",
                "3",
                "-iter_policy",
                "off",
                "-npmin",
                &job.ranks.to_string(),
            ]);
            expect_lines(
                &job.run(&mut command)?.printed("All processes entering MPI_Finalize")?,
                "# Benchmarking",
                if job.ranks == 2 { on_two } else { on_four },
            )
        });
    }
    Ok(())
}

pub fn scalapack(trial: &Trial) -> Result<()> {
    packages::apt(&["scalapack-mpi-test"])?;
    for flavour in ["mpich", "openmpi"] {
        let program = packaged_file("scalapack-mpi-test", &format!("{flavour}-tests/xdlu"))?;
        trial.on_ranks(&format!("xdlu for {flavour}"), &[2, 4], |job| {
            let (rows, columns) = if job.ranks == 2 { ("1 2", "2 1") } else { ("2 4", "2 1") };
            let grids =
                [("number of process grids", "2"), ("values of P", rows), ("values of Q", columns)];
            write(
                job.folder.join("LU.dat"),
                with_values(&read(program.with_file_name("LU.dat"))?, &grids),
            )?;
            job.run(&mut job.command(&program))?
                .printed(" 120 tests completed and passed")?
                .printed(" 0 tests completed and failed")
                .map(drop)
        });
    }
    Ok(())
}

/// Installs HPCC, and gives `folder` its input for a matrix of `order` on a grid of `ranks / 2` by 2.
pub fn prepare_hpcc(folder: &Path, ranks: u32, order: u32) -> Result<()> {
    packages::apt(&["hpcc"])?;
    let example = read(packaged_file("hpcc", "_hpccinf.txt")?)?;
    let [rows, order] = [ranks / 2, order].map(|number| number.to_string());
    write(folder.join("hpccinf.txt"), with_values(&example, &[("  Ps", &rows), ("  Ns", &order)]))
}

/// Checks and removes the results, to which a later run would only append.
pub fn check_hpcc(folder: &Path) -> Result<()> {
    let file = folder.join("hpccoutf.txt");
    let results = read(&file)?;
    ensure!(results.lines().any(|line| line == "Success=1"), "HPCC did not succeed:\n{results}");
    Ok(fs::remove_file(file)?)
}

pub fn hpcc(trial: &Trial) -> Result<()> {
    trial.on_ranks("hpcc", &[2, 4], |job| {
        prepare_hpcc(job.folder, job.ranks, 1000)?;
        job.run(&mut job.command("hpcc"))?;
        check_hpcc(job.folder)
    });
    Ok(())
}

/// Installs LAMMPS, and returns the command line of its melting example.
pub fn lammps_melt() -> Result<[String; 5]> {
    packages::apt(&["lammps", "lammps-examples"])?;
    let input = packaged_file("lammps-examples", "melt/in.melt")?.display().to_string();
    Ok(["lmp", "-in", &input, "-log", "none"].map(String::from))
}

/// Checks the total energy at the last step of [`lammps_melt`].
pub fn check_melt(outcome: &Outcome) -> Result<()> {
    let mut rows = outcome.stdout.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let energy = rows.find(|row| row.len() == 6 && row[0] == "250").map(|row| row[4]);
    ensure!(energy == Some("-2.2812174"), "the total energy at step 250 is {energy:?}: {outcome}");
    Ok(())
}

pub fn lammps(trial: &Trial) -> Result<()> {
    let [program, arguments @ ..] = lammps_melt()?;
    trial.on_ranks("melt", &[2, 4], |job| {
        check_melt(&job.run(job.command(&program).args(&arguments))?)
    });
    Ok(())
}

pub fn h5py(trial: &Trial) -> Result<()> {
    packages::apt(&["python3-h5py-mpi"])?;
    trial.on_ranks("collective columns", &[2, 4], |job| {
        let cells = 100_000 * u64::from(job.ranks);
        let outcome = job.run(job.command(DEBIAN_PYTHON).arg(fixture("programs/columns.py")))?;
        outcome.printed(&format!("{} Muster", cells * (cells - 1) / 2)).map(drop)
    });
    Ok(())
}

/// Installs Quantum ESPRESSO, and gives `folder` the pseudopotential of silicon.
pub fn prepare_espresso(folder: &Path) -> Result<()> {
    packages::apt(&["quantum-espresso", "quantum-espresso-data"])?;
    let potential = packaged_file("quantum-espresso-data", "pseudo/Si.pz-vbc.UPF")?;
    Ok(fs::copy(potential, folder.join("Si.pz-vbc.UPF")).map(drop)?)
}

pub fn espresso(trial: &Trial) -> Result<()> {
    trial.on_ranks("silicon", &[2, 4], |job| {
        prepare_espresso(job.folder)?;
        let outcome =
            job.run(job.command("pw.x").arg("-in").arg(fixture("programs/silicon.in")))?;
        let converged = outcome.stdout.lines().find(|line| line.starts_with('!'));
        ensure!(
            converged.is_some_and(|line| line.ends_with("-15.84452726 Ry")),
            "{converged:?}: {outcome}"
        );
        Ok(())
    });
    Ok(())
}

/// Installs PETSc for [`DEBIAN_PYTHON`], and gives the folder of its modules.
pub fn petsc_modules() -> Result<PathBuf> {
    packages::apt(&["python3-petsc4py-real"])?;
    let versions = Command::new("dpkg-query")
        .args(["-W", "-f=${Package}\n", "python3-petsc4py-real?*"])
        .read()?;
    packaged_file(versions.lines().next().unwrap_or_default(), "lib/python3/dist-packages")
}

pub fn petsc(trial: &Trial) -> Result<()> {
    let modules = petsc_modules()?;
    trial.on_ranks("poisson", &[2, 4], |job| {
        let mut command = job.command(DEBIAN_PYTHON);
        job.run(command.arg(fixture("programs/poisson.py")).env("PYTHONPATH", &modules))?
            .printed("83583500.000")
            .map(drop)
    });
    Ok(())
}

pub const OPENFOAM_HOME: [(&str, &str); 1] = [("WM_PROJECT_DIR", "/usr/share/openfoam")];

/// Runs one of OpenFOAM's programs without MPI.
pub fn serial_openfoam(tool: &str, folder: &Path) -> Result<String> {
    Command::new(tool).envs(OPENFOAM_HOME).current_dir(folder).read()
}

/// Installs OpenFOAM, and gives `folder` its lid-driven cavity, to be cut into `2` by `ranks / 2` parts.
pub fn prepare_cavity(folder: &Path, ranks: u32) -> Result<()> {
    packages::apt(&["openfoam", "openfoam-examples"])?;
    let example = packaged_file("openfoam-examples", "icoFoam/cavity/cavity")?;
    Command::new("cp").arg("-R").arg(example.join(".")).arg(folder).run()?;
    let decomposition = format!(
        "FoamFile {{ version 2.0; format ascii; class dictionary; object decomposeParDict; }}\n\
         numberOfSubdomains {ranks}; method simple; coeffs {{ n (2 {} 1); }}\n",
        ranks / 2
    );
    write(folder.join("system/decomposeParDict"), decomposition)
}

/// The cavity's velocities must be those of a serial run.
pub fn openfoam(trial: &Trial) -> Result<()> {
    trial.on_ranks("cavity", &[2, 4], |job| {
        let serial = |tool| serial_openfoam(tool, job.folder);
        prepare_cavity(job.folder, job.ranks)?;
        for tool in ["blockMesh", "decomposePar", "icoFoam"] {
            serial(tool)?;
        }
        let last = job.folder.join("0.5/U");
        let expected = velocities(&last)?;
        fs::remove_file(&last)?;

        job.run(job.command("icoFoam").arg("-parallel").envs(OPENFOAM_HOME))?;
        serial("reconstructPar")?;
        // The lid's speed is 1, and the solvers stop at a residual of 1e-5.
        for (cell, (found, expected)) in velocities(&last)?.into_iter().zip(expected).enumerate() {
            ensure!(
                (found - expected).abs() < 1e-5,
                "cell {} has {found}, not {expected}",
                cell / 3
            );
        }
        Ok(())
    });
    Ok(())
}

/// The components of the vectors in an OpenFOAM field of the cavity's 400 cells.
fn velocities(file: &Path) -> Result<Vec<f64>> {
    let field = read(file)?;
    let vectors = field.lines().filter_map(|line| line.strip_prefix('(')?.strip_suffix(')'));
    let numbers: Vec<f64> =
        vectors.flat_map(str::split_whitespace).map(str::parse).collect::<Result<_, _>>()?;
    ensure!(numbers.len() == 3 * 400, "{} has {} numbers", file.display(), numbers.len());
    Ok(numbers)
}

/// conda-forge builds with `DT_RPATH`, and has the loader resolve every name at the start.
pub fn conda_forge(trial: &Trial) -> Result<()> {
    let wanted = ["python=3.12", "mpich", "mpi4py", "petsc4py", "netcdf4=*=mpi_mpich*"];
    let python = packages::conda("petsc-netcdf4-mpich", &wanted)?.join("bin/python");
    trial.on_ranks("PETSc", &[2, 4], |job| {
        let outcome = job.run(job.command(&python).arg(fixture("programs/poisson.py")))?;
        outcome.printed("83583500.000").map(drop)
    });
    trial.on_ranks("netCDF4", &[2, 4], |job| {
        let outcome = job.run(job.command(&python).arg(fixture("programs/rows.py")))?;
        outcome.printed(&format!("{} rows are right", job.ranks)).map(drop)
    });
    Ok(())
}

pub fn fftw(trial: &Trial) -> Result<()> {
    packages::apt(&["libfftw3-dev", "libfftw3-mpi-dev"])?;
    trial.on_ranks("plane wave", &[2, 4], |job| {
        let mut mpicc = trial.tree.tool("mpicc");
        mpicc.env("MUSTER_ABI", "openmpi").arg(fixture("programs/wave.c"));
        mpicc.args(["-lfftw3_mpi", "-lfftw3", "-lm"]).current_dir(job.folder).read()?;
        job.run(&mut job.command("./a.out"))?.printed("peak 3072.000, rest 0.000").map(drop)
    });
    Ok(())
}
