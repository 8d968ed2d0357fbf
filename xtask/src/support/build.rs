//! Which Muster to build: the profile and the target.

use std::{env, path::PathBuf, process::Command};

use anyhow::{Context, Result};
use lexopt::{Parser, prelude::*};

use super::{packages, process::Run, root};

#[derive(Clone, Debug, Default)]
pub struct Build {
    pub release: bool,
    /// A target triple; `None` is the host.
    pub target: Option<String>,
}

impl Build {
    pub const RELEASE: Self = Self { release: true, target: None };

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

    /// Takes `--release`, `--debug` or `--target TRIPLE`, and refuses any other long option.
    pub fn option(&mut self, name: String, arguments: &mut Parser) -> Result<()> {
        match name.as_str() {
            "release" => self.release = true,
            "debug" => self.release = false,
            "target" => self.target = Some(arguments.value()?.string()?),
            _ => return Err(Long(&name).unexpected().into()),
        }
        Ok(())
    }

    /// A cargo subcommand with this profile and target.
    pub fn cargo(&self, subcommand: &str) -> Result<Command> {
        let mut command = cargo();
        command.arg(subcommand).args(self.release.then_some("--release"));
        if let Some(target) = &self.target {
            command.args(["--target", target]);
            if !has_standard_library(target)? {
                build_standard_library(&mut command, target)?;
            }
        }
        Ok(command)
    }

    /// Where cargo leaves what it builds.
    pub fn output(&self) -> PathBuf {
        target_folder().join(self.target.as_deref().unwrap_or("")).join(if self.release {
            "release"
        } else {
            "debug"
        })
    }

    /// What the C and Fortran compilers need to build for this target.
    pub fn compiler_flags(&self) -> &'static [&'static str] {
        if self.is_32_bit() { &["-m32"] } else { &[] }
    }

    pub fn is_32_bit(&self) -> bool {
        self.target.as_ref().is_some_and(|target| target.starts_with("i686"))
    }

    /// The Fortran compiler for this target.
    pub fn gfortran(&self) -> Command {
        let mut command = Command::new("gfortran");
        command.args(self.compiler_flags());
        command
    }

    pub fn has_gfortran(&self) -> bool {
        self.gfortran().arg("--version").read().is_ok()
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
        let mut command = Command::new(env::var_os("CC").unwrap_or("cc".into()));
        command.args(self.compiler_flags());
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
    cargo
        .arg(if target.contains("-none-") { "-Zbuild-std=core,alloc" } else { "-Zbuild-std" })
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", source.join("lib/rustlib/src/rust/library"));
    Ok(())
}
