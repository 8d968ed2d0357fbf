//! Other people's software, from Debian, conda-forge and PyPI.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::{cache, process::Run, read, write};

/// Installs those of the Debian packages that are missing, which needs root.
pub fn apt(packages: &[&str]) -> Result<()> {
    let is_installed = |package: &str| {
        let status =
            Command::new("dpkg-query").args(["-W", "-f=${db:Status-Status}", package]).read();
        status.is_ok_and(|status| status.starts_with("installed"))
    };
    let missing: Vec<&str> =
        packages.iter().copied().filter(|package| !is_installed(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    ensure!(rustix::process::geteuid().is_root(), "as root, first run: apt-get install {names}");
    eprintln!("Installing {names}");
    let _lock = cache::lock("apt")?;
    let apt_get = || {
        let mut command = Command::new("apt-get");
        command.env("DEBIAN_FRONTEND", "noninteractive").args([
            "-q",
            "-y",
            "-o",
            "DPkg::Lock::Timeout=600",
        ]);
        command
    };
    let install = || apt_get().args(["install", "--no-install-recommends"]).args(&missing).read();
    install().or_else(|_| apt_get().arg("update").read().and_then(|_| install())).map(drop)
}

/// Downloads a Debian package's upstream source into `folder`, leaving apt's own settings and lists alone.
pub fn debian_source(package: &str, folder: &Path) -> Result<PathBuf> {
    let sources =
        read("/etc/apt/sources.list.d/debian.sources")?.replace("Types: deb\n", "Types: deb-src\n");
    write(folder.join("sources/debian.sources"), sources)?;
    fs::create_dir_all(folder.join("lists/partial"))?;
    let apt_get = |arguments: &[&str]| {
        let places = [
            ("Etc::SourceParts", "sources"),
            ("Etc::SourceList", "none"),
            ("State::Lists", "lists"),
            ("Cache", ""),
        ];
        let options =
            places.map(|(key, name)| format!("-oDir::{key}={}", folder.join(name).display()));
        Command::new("apt-get").args(options).args(arguments).current_dir(folder).read()
    };
    apt_get(&["update"])?;
    apt_get(&["source", "--download-only", package])?;
    let mut files = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    files
        .find(|file| file.to_string_lossy().contains(".orig.tar."))
        .context("the package has no upstream archive")
}

/// Unpacks what a pattern such as `*/test/*` matches in an archive, without the folders above its last `*`.
pub fn unpack(archive: &Path, pattern: &str, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let strip = format!("--strip-components={}", pattern.matches('/').count());
    Command::new("tar")
        .arg("-xf")
        .arg(archive)
        .arg("-C")
        .arg(folder)
        .args([&strip, "--wildcards", pattern])
        .run()
}

/// The prefix of a cached conda-forge environment. `arguments` are packages, and flags for micromamba.
pub fn conda(name: &str, arguments: &[&str]) -> Result<PathBuf> {
    cache::entry(name, |prefix| {
        fs::remove_dir(prefix)?;
        let mut create = Command::new("micromamba");
        create
            .args(["create", "-q", "-y", "-c", "conda-forge", "-p"])
            .arg(prefix)
            .args(arguments)
            .read()
            .map(drop)
    })
}

/// The prefix of a cached Python environment with these PyPI packages.
pub fn pip(name: &str, packages: &[&str]) -> Result<PathBuf> {
    cache::entry(name, |prefix| virtual_environment(prefix, packages))
}

/// Makes a Python environment with these PyPI packages.
pub fn virtual_environment(prefix: &Path, packages: &[&str]) -> Result<()> {
    Command::new("python3").args(["-m", "venv"]).arg(prefix).read()?;
    Command::new(prefix.join("bin/pip")).args(["install", "-q"]).args(packages).read().map(drop)
}
