//! The tarball and the wheel, on this system and on RHEL 8's libraries.

use std::{
    env::consts::ARCH,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::{compile, fixture, greets, three_greet, works_after_a_move};
use crate::{
    install::{
        dist,
        glibc::{self, Sysroot},
    },
    support::{
        cache, fortran_tests, packages,
        process::Run,
        tree::Tree,
        variants::{Abi, Named, Transport},
    },
};

/// A root folder with RHEL 8's libraries and none of this system's.
struct OldSystem<'a> {
    sysroot: Sysroot,
    cache: PathBuf,
    /// The one folder that can be written.
    folder: &'a Path,
}

impl<'a> OldSystem<'a> {
    fn new(folder: &'a Path) -> Result<Self> {
        packages::apt(&["bubblewrap"])?;
        let system = Self { sysroot: Sysroot::fetch()?, cache: cache::folder()?, folder };
        let mut getconf = system.enter(&Command::new("/usr/bin/getconf"));
        let version = getconf.arg("GNU_LIBC_VERSION").read()?;
        ensure!(version == "glibc 2.28\n", "the old system has {version}");
        Ok(system)
    }

    /// The same program and arguments, to be run there.
    fn enter(&self, command: &Command) -> Command {
        let mut bwrap = Command::new("bwrap");
        bwrap.args(["--die-with-parent", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
        for name in ["lib", "lib64", "usr"] {
            bwrap.arg("--ro-bind").arg(self.sysroot.root.join(name)).arg(format!("/{name}"));
        }
        for path in [Path::new("/sys"), &self.cache] {
            bwrap.arg("--ro-bind").args([path, path]);
        }
        bwrap.args(["--setenv", "LD_LIBRARY_PATH"]).arg(&self.sysroot.libgcc);
        bwrap.arg("--bind").args([self.folder, self.folder]).current_dir(self.folder);
        bwrap.arg(command.get_program()).args(command.get_args());
        bwrap
    }
}

fn unpacked(tree: &Tree, folder: &Path) -> Result<Tree> {
    let prefix = folder.join("unpacked");
    packages::unpack(&dist::tarball(tree, folder)?, "*/*", &prefix)?;
    Ok(Tree { prefix })
}

pub fn tarball(tree: &Tree, folder: &Path) -> Result<()> {
    works_after_a_move(&unpacked(tree, folder)?.prefix, folder)
}

pub fn tarball_on_old_glibc(tree: &Tree, folder: &Path) -> Result<()> {
    let (tree, system) = (unpacked(tree, folder)?, OldSystem::new(folder)?);
    for abi in Abi::ALL {
        let mut mpicc = tree.tool("mpicc");
        mpicc.env("MUSTER_ABI", abi.name()).args(system.sysroot.compiler_flags());
        // With DT_RPATH, the program also gets the audit library.
        let tags = if *abi == Abi::Mpich { "disable" } else { "enable" };
        compile(&mut mpicc, "c", &[&format!("-Wl,--{tags}-new-dtags")], folder)?;
        for transport in [Transport::SharedMemory, Transport::Tcp] {
            three_greet(transport.select(&mut system.enter(&tree.mpiexec(3, "./greet-c"))))
                .with_context(|| format!("{} over {}", abi.name(), transport.name()))?;
        }
    }
    Ok(())
}

/// RHEL 8's own compiler is gfortran 8.
pub fn tarball_with_old_gfortran(tree: &Tree, folder: &Path) -> Result<()> {
    let (tree, system) = (unpacked(tree, folder)?, OldSystem::new(folder)?);
    let platform = glibc::conda_platform();
    let wanted = [("gfortran_impl", "8.5"), ("gcc_impl", "8.5"), ("sysroot", "2.28")]
        .map(|(name, version)| format!("{name}_{platform}={version}"));
    let prefix = packages::conda("gfortran-8", &wanted.each_ref().map(String::as_str))?;
    let gfortran = prefix.join(format!("bin/{ARCH}-conda-linux-gnu-gfortran"));
    // One for each binding.
    for test in ["fixed_form.F", "requests.F90", "sections.F90"] {
        let mut mpifort = tree.tool("mpifort");
        mpifort.env("OMPI_FC", &gfortran).args(["-DMODULE", "-O2", "-ffree-line-length-none"]);
        mpifort.arg(fortran_tests().join(test)).current_dir(folder).read()?;
        system.enter(&tree.mpiexec(2, "./a.out")).within(60)?.success().context(test)?;
    }
    Ok(())
}

pub fn wheel(tree: &Tree, folder: &Path) -> Result<()> {
    let wheel = dist::wheel(tree, folder)?;
    let wheel = wheel.to_str().context("the path is not text")?;
    ensure!(wheel.ends_with(&format!("-manylinux_2_28_{ARCH}.whl")), "{wheel} has the wrong tag");
    let installed = Tree { prefix: folder.join("environment") };
    packages::virtual_environment(&installed.prefix, &[wheel, "mpi4py"])?;
    let mut hello = installed.mpiexec(2, "python");
    hello.args(["-m", "mpi4py.bench", "helloworld"]).env("PATH", installed.path());
    hello.within(60)?.success()?.printed("I am process 1 of 2")?;

    compile(&mut installed.tool("mpicc"), "c", &[], folder)?;
    greets(&installed, &folder.join("greet-c"))?;
    agrees_with_mpi4py(&installed, &[], folder, |command| command)
}

/// There pip also holds the wheel's tag against the glibc that it finds.
pub fn wheel_on_old_glibc(tree: &Tree, folder: &Path) -> Result<()> {
    let (wheel, system) = (dist::wheel(tree, folder)?, OldSystem::new(folder)?);
    let python = packages::conda("python-3.12", &["python=3.12"])?.join("bin/python");
    let installed = Tree { prefix: folder.join("environment") };
    Command::new(python).args(["-m", "venv"]).arg(&installed.prefix).read()?;
    installed.tool("pip").args(["install", "-q", "--only-binary=:all:", "mpi4py"]).read()?;
    let mut pip = system.enter(&installed.tool("python"));
    pip.args(["-m", "pip", "install", "-q", "--no-index"]).arg(wheel).read()?;
    let flags = system.sysroot.compiler_flags();
    agrees_with_mpi4py(&installed, &flags, folder, |command| system.enter(&command))
}

/// Whether a library that `mpicc` builds, with no ABI chosen, can use a communicator of mpi4py's.
fn agrees_with_mpi4py(
    installed: &Tree,
    flags: &[String],
    folder: &Path,
    enter: impl Fn(Command) -> Command,
) -> Result<()> {
    let python = installed.prefix.join("bin/python");
    fs::copy(fixture("installation/count.py"), folder.join("count.py"))?;
    // Debian's default is to bind lazily, and RHEL's and conda-forge's to bind at once.
    for binding in ["-Wl,-z,lazy", "-Wl,-z,now"] {
        let mut mpicc = installed.tool("mpicc");
        mpicc.args(flags).args(["-shared", "-fPIC", binding, "-o", "libcount.so"]);
        mpicc.arg(fixture("installation/count.c")).current_dir(folder).read()?;
        for (ranks, first) in [(1, "library"), (1, "mpi4py"), (3, "library"), (3, "mpi4py")] {
            let mut job = enter(match ranks {
                1 => Command::new(&python),
                _ => installed.mpiexec(ranks, &python),
            });
            let outcome =
                job.args(["count.py", first]).current_dir(folder).within(60)?.success()?;
            let expected = format!("{ranks} Muster\n").repeat(ranks as usize);
            ensure!(outcome.stdout == expected && outcome.stderr.is_empty(), "{outcome}");
        }
    }
    Ok(())
}
