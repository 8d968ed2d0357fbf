//! Which Muster to build: the profile, the target and the sanitizer.

use std::{
    env::{
        self,
        consts::{ARCH, OS},
    },
    ffi::OsStr,
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result};
use lexopt::{Parser, prelude::*};

use super::{
    aarch64, packages, portable,
    process::Run,
    root,
    variants::{Abi, Named},
    zig,
};

/// Leaks are for `accept leaks`, and the tests ask for more memory than there is.
const ASAN_OPTIONS: &str = "detect_leaks=0:allocator_may_return_null=1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    Linux,
    FreeBsd,
    MacOs,
}

#[derive(Clone, Debug, Default)]
pub struct Build {
    pub release: bool,
    /// A target triple; `None` is the host.
    pub target: Option<String>,
    /// With AddressSanitizer, in Rust, C and Fortran alike.
    pub asan: bool,
    /// With the code for other systems than Linux, even on Linux.
    pub portable: bool,
    /// More flags for the C compiler, which also links.
    pub cc_flags: Vec<String>,
}

impl Build {
    pub const RELEASE: Self =
        Self { release: true, target: None, asan: false, portable: false, cc_flags: Vec::new() };

    /// Reads a command line that has only the options below.
    pub fn from_arguments(arguments: &mut Parser) -> Result<Self> {
        let mut build = Self::default();
        while let Some(argument) = arguments.next()? {
            match argument {
                Long(name) => build.option(name.to_owned(), arguments)?,
                _ => return Err(argument.unexpected().into()),
            }
        }
        Ok(build)
    }

    /// Takes `--release`, `--debug`, `--asan`, `--portable` or `--target TRIPLE`, and refuses any other long option.
    pub fn option(&mut self, name: String, arguments: &mut Parser) -> Result<()> {
        match name.as_str() {
            "release" => self.release = true,
            "debug" => self.release = false,
            "asan" => self.asan = true,
            "portable" => self.portable = true,
            "target" => self.target = Some(arguments.value()?.string()?),
            _ => return Err(Long(&name).unexpected().into()),
        }
        Ok(())
    }

    /// A cargo subcommand with this profile and target.
    pub fn cargo(&self, subcommand: &str) -> Result<Command> {
        let mut command = cargo();
        command.arg(subcommand).args(self.release.then_some("--release"));
        if let Some(target) = self.triple() {
            command.args(["--target", &target, "--target-dir"]).arg(self.folder());
            // `cross` leaves out the dependencies of benchmarks and of tests of the compiler.
            let sanitizer = if self.asan { r#", "-Zsanitizer=address", "--cfg=asan""# } else { "" };
            for tool in ["rustflags", "rustdocflags"] {
                command.arg(format!(r#"--config=build.{tool}=["--cfg=cross"{sanitizer}]"#));
            }
            // For the reason that `folder` gives, each of these builds has it if any needs it.
            command.env("RUSTC_BOOTSTRAP", "1");
            if !has_standard_library(&target)? {
                build_standard_library(&mut command, &target)?;
            }
        }
        if self.is_imitation() {
            portable::configure(command.arg("--target-dir").arg(self.folder()))?;
        }
        if let Some(target) = self.other_system() {
            zig::configure(&mut command, target)?;
        }
        if self.asan {
            // These would replace the flags above.
            command.env_remove("RUSTFLAGS").env_remove("RUSTDOCFLAGS");
            command.env("ASAN_OPTIONS", ASAN_OPTIONS).env_remove("CARGO_PROFILE_DEV_DEBUG");
        }
        if self.is_emulated() {
            aarch64::prepare()?;
            // Under qemu, unoptimised code needs seconds for each small job.
            command.args(["--config=profile.dev.opt-level=1", r#"--config=profile.dev.lto="off""#]);
            command.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", aarch64::tool("gcc"));
            command.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", aarch64::tool("run"));
        }
        Ok(command)
    }

    /// A command for a program that was built for this target.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        if self.is_emulated() || self.is_imitation() {
            let mut run = Command::new(if self.is_emulated() {
                aarch64::tool("run")
            } else {
                portable::runner()
            });
            run.arg(program);
            return run;
        }
        let mut command = Command::new(program);
        command.envs(self.asan.then_some(("ASAN_OPTIONS", ASAN_OPTIONS)));
        command
    }

    /// `portable`, `asan`, or the target's processor; `None` for the ordinary build on Linux.
    pub fn label(&self) -> Option<&str> {
        match self {
            _ if self.is_portable() => Some("portable"),
            Self { asan: true, .. } => Some("asan"),
            Self { target, .. } => target.as_ref()?.split('-').next(),
        }
    }

    pub fn system(&self) -> System {
        match self.target.as_deref().unwrap_or(OS) {
            name if name.ends_with("freebsd") => System::FreeBsd,
            name if name.ends_with("darwin") || name == "macos" => System::MacOs,
            _ => System::Linux,
        }
    }

    pub fn is_portable(&self) -> bool {
        self.portable || self.system() != System::Linux
    }

    /// Whether Linux stands in for the other systems.
    pub fn is_imitation(&self) -> bool {
        self.portable && self.system() == System::Linux
    }

    /// The target, if it is for FreeBSD or macOS, and built on Linux.
    pub fn other_system(&self) -> Option<&str> {
        self.target.as_deref().filter(|_| self.system() != System::Linux && OS == "linux")
    }

    /// Binaries for MPICH and Open MPI are Linux's.
    pub fn abis(&self) -> &'static [Abi] {
        if self.is_portable() { &[Abi::Standard] } else { Abi::ALL }
    }

    /// This system's name for a library such as `libmpi_abi.so.1`.
    pub fn library_name(&self, name: &str) -> String {
        match name.split_once(".so") {
            Some((stem, version)) if self.system() == System::MacOs => {
                format!("{stem}{version}.dylib")
            }
            _ => name.into(),
        }
    }

    /// Naming the host's own triple keeps the sanitizer out of macros and build scripts.
    fn triple(&self) -> Option<String> {
        self.target.clone().or_else(|| self.asan.then(|| format!("{ARCH}-unknown-linux-gnu")))
    }

    /// Build scripts watch `RUSTC_BOOTSTRAP`, so in one folder with the host's build each would
    /// make the other start again. Cargo locks a folder, and these builds may run side by side.
    fn folder(&self) -> PathBuf {
        let label = self.label().unwrap_or_default();
        match self.triple() {
            Some(_) => target_folder().join("cross").join(label),
            None => target_folder().join(if self.is_imitation() { label } else { "" }),
        }
    }

    /// Where cargo leaves what it builds.
    pub fn output(&self) -> PathBuf {
        let profile = if self.release { "release" } else { "debug" };
        self.folder().join(self.triple().unwrap_or_default()).join(profile)
    }

    /// What the C and Fortran compilers need to build for this target.
    pub fn compiler_flags(&self) -> &'static [&'static str] {
        match self.label() {
            Some("asan") => &["-fsanitize=address"],
            Some("i686") => &["-m32"],
            _ => &[],
        }
    }

    pub fn is_emulated(&self) -> bool {
        ARCH == "x86_64" && self.label() == Some("aarch64")
    }

    /// By how much deadlines are stretched.
    pub fn slowness(&self) -> u64 {
        if self.asan || self.is_emulated() { 5 } else { 1 }
    }

    /// Whether its programs run here.
    pub fn is_executable(&self) -> bool {
        if self.other_system().is_some() {
            return false;
        }
        self.target.as_ref().is_none_or(|target| target.starts_with(ARCH))
            || (ARCH == "x86_64" && self.is_32_bit())
            || self.is_emulated()
    }

    pub fn is_32_bit(&self) -> bool {
        self.target.as_ref().is_some_and(|target| target.starts_with("i686"))
    }

    /// The Fortran compiler for this target.
    pub fn gfortran(&self) -> Command {
        let mut command = Command::new(if self.is_emulated() {
            aarch64::tool("gfortran")
        } else {
            "gfortran".into()
        });
        command.args(self.compiler_flags());
        command
    }

    /// Has `mpicc` or `mpifort` compile for this target.
    pub fn direct_wrapper(&self, wrapper: &mut Command) {
        wrapper.args(self.compiler_flags());
        wrapper.envs(self.other_system().map(|target| ("MUSTER_CC", zig::cc(target))));
        if self.is_emulated() {
            wrapper.env("MUSTER_CC", aarch64::tool("gcc"));
            let gfortran = aarch64::tool("gfortran");
            wrapper.env("MUSTER_FC", format!("{} -fallow-argument-mismatch", gfortran.display()));
        }
    }

    /// Fortran's special values are common blocks, which macOS does not share with a library.
    pub fn can_have_fortran(&self) -> bool {
        self.system() != System::MacOs && self.other_system().is_none()
    }

    pub fn has_gfortran(&self) -> bool {
        self.can_have_fortran() && self.gfortran().arg("--version").read().is_ok()
    }

    /// Whether gfortran also has its run-time library for this target.
    pub fn links_fortran(&self) -> bool {
        // The compiler prints a whole path only if it finds the file.
        let found = self.gfortran().arg("-print-file-name=libgfortran.so").read();
        found.is_ok_and(|path| {
            let bytes = std::fs::read(path.trim()).unwrap_or_default();
            // It may find the host's. The fifth byte of an ELF file is 1 for 32 bits.
            bytes.get(4).is_some_and(|&class| (class == 1) == self.is_32_bit())
        })
    }

    /// The C compiler for this target.
    pub fn cc(&self) -> Command {
        let cross = self.is_emulated().then(|| aarch64::tool("gcc").into());
        let cross = cross.or(self.other_system().map(|target| zig::cc(target).into()));
        let mut command = Command::new(cross.or(env::var_os("CC")).unwrap_or("cc".into()));
        command.args(self.compiler_flags()).args(&self.cc_flags);
        command
    }
}

/// The cargo that started us, in the root of the checkout.
pub fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(root());
    // Build scripts that watch these would otherwise rebuild whenever cargo is run by hand.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            command.env_remove(name);
        }
    }
    command
}

pub fn target_folder() -> PathBuf {
    env::var_os("CARGO_TARGET_DIR")
        .and_then(|folder| std::path::absolute(folder).ok())
        .unwrap_or(root().join("target"))
}

fn has_standard_library(target: &str) -> Result<bool> {
    let folder =
        Command::new("rustc").args(["--print", "target-libdir", "--target", target]).read()?;
    Ok(PathBuf::from(folder.trim()).exists())
}

/// Stands in for `rustup target add`, with conda-forge's copy of the standard library's source.
fn build_standard_library(cargo: &mut Command, target: &str) -> Result<()> {
    let version = Command::new("rustc").arg("--version").read()?;
    let version = version.split(' ').nth(1).context("rustc names no version")?;
    let source = packages::conda(
        &format!("rust-src-{version}"),
        &["--no-deps", &format!("rust-src={version}")],
    )
    .with_context(|| format!("{target} is not installed; try `rustup target add {target}`"))?;
    // With `test` always among them, `cargo build` and `cargo test` share what they compile.
    let crates = if target.contains("-none-") { "core,alloc" } else { "std,test" };
    // As rustup ships it. With its assertions, `yield_now` panics where a sandbox denies the call.
    cargo.arg("--config=profile.dev.package.std.debug-assertions=false");
    cargo
        .arg(format!("-Zbuild-std={crates}"))
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", source.join("lib/rustlib/src/rust/library"));
    Ok(())
}
