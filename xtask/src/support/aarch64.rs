//! Compiles for aarch64 with Debian's cross compilers, and runs the result under qemu-user.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use super::{cache, files_under, packages, process::Run, write, write_script};

/// These are unpacked, not installed, because the compilers conflict with gcc-multilib.
const PACKAGES: &[&str] = &[
    "binutils-aarch64-linux-gnu",
    "cpp-12-aarch64-linux-gnu",
    "gcc-12-aarch64-linux-gnu",
    "gfortran-12-aarch64-linux-gnu",
    "libatomic1-arm64-cross",
    "libc6-arm64-cross",
    "libc6-dev-arm64-cross",
    "libgcc-12-dev-arm64-cross",
    "libgcc-s1-arm64-cross",
    "libgfortran-12-dev-arm64-cross",
    "libgfortran5-arm64-cross",
    "linux-libc-dev-arm64-cross",
];

const EMULATE: &str = include_str!("../../assets/emulate.c");

/// `gcc`, `gfortran`, or `run`, which starts a program of either processor so that it and its
/// descendants can start programs of both. It exists after [`prepare`].
pub fn tool(name: &str) -> PathBuf {
    cache::folder().unwrap_or_default().join(tools_entry()).join(name)
}

pub fn prepare() -> Result<()> {
    packages::apt(&["qemu-user"])?;
    let root = cache::entry("aarch64-gcc-12", unpack)?;
    cache::entry(&tools_entry(), |folder| write_tools(folder, &root)).map(drop)
}

fn tools_entry() -> String {
    cache::versioned("aarch64-tools", EMULATE)
}

fn unpack(root: &Path) -> Result<()> {
    let downloads = tempfile::tempdir()?;
    Command::new("apt-get").arg("download").args(PACKAGES).current_dir(&downloads).read()?;
    files_under(downloads.path(), "deb")
        .iter()
        .try_for_each(|package| Command::new("dpkg-deb").arg("-x").arg(package).arg(root).run())
}

fn write_tools(folder: &Path, root: &Path) -> Result<()> {
    std::os::unix::fs::symlink(root, folder.join("root"))?;
    let script = |name: &str, body: &str| write_script(&folder.join(name), body);
    for compiler in ["gcc", "gfortran"] {
        let body = format!(
            r#"export LD_LIBRARY_PATH="$here/root/usr/lib/x86_64-linux-gnu"
root=$(readlink "$here/root")
exec "$root/usr/bin/aarch64-linux-gnu-{compiler}-12" --sysroot="$root" "$@""#
        );
        script(compiler, &body)?;
    }
    // Each processor's loader puts its own name for $LIB. GLib's allocator can hang qemu in a fork.
    script("run", r#"LD_PRELOAD="$here/\$LIB/emulate.so" G_SLICE=always-malloc exec env "$@""#)?;

    write(folder.join("emulate.c"), EMULATE)?;
    let sysroot = format!("-DSYSROOT={:?}", root.join("usr/aarch64-linux-gnu"));
    for (processor, compiler) in [("x86_64", "cc".into()), ("aarch64", folder.join("gcc"))] {
        let library = folder.join(format!("lib/{processor}-linux-gnu"));
        fs::create_dir_all(&library)?;
        Command::new::<PathBuf>(compiler)
            .args(["-shared", "-fPIC", r#"-DQEMU="/usr/bin/qemu-aarch64""#, &sysroot])
            .arg(folder.join("emulate.c"))
            .arg("-o")
            .arg(library.join("emulate.so"))
            .read()?;
    }
    Ok(())
}
