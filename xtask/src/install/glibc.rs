//! The oldest glibc that a tarball or a wheel runs on: linking for it, and finding what a tree needs.

use std::{
    env::consts::ARCH,
    ffi::OsString,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;

use crate::support::{packages, process::Run, tree::Tree};

/// The minor number of RHEL 8's glibc.
pub const OLDEST: u32 = 28;

/// The libraries that every system with glibc has, less their `.so.N`.
const SYSTEM_LIBRARIES: [&str; 7] =
    ["libc", "libdl", "libgcc_s", "libm", "libpthread", "librt", "libutil"];
/// The newest symbol version in RHEL 8's `libgcc_s` is `GCC_7.0.0`.
const LIBGCC_MAJOR: u32 = 7;

/// conda-forge's name for this machine.
pub fn conda_platform() -> String {
    format!("linux-{}", if ARCH == "x86_64" { "64" } else { ARCH })
}

/// RHEL 8's glibc and `libgcc_s`, from conda-forge.
pub struct Sysroot {
    /// Has `lib64` and `usr`.
    pub root: PathBuf,
    /// The folder of `libgcc_s`.
    pub libgcc: PathBuf,
}

impl Sysroot {
    pub fn fetch() -> Result<Self> {
        let platform = conda_platform();
        let glibc = format!("sysroot_{platform}=2.{OLDEST}");
        let headers = format!("kernel-headers_{platform}=4.18");
        let wanted = ["--no-deps", &glibc, &headers, "libgcc-ng=8.5"];
        let prefix = packages::conda(&format!("glibc-2.{OLDEST}"), &wanted)?;
        let root = prefix.join(format!("{ARCH}-conda-linux-gnu/sysroot"));
        Ok(Self { root, libgcc: prefix.join("lib") })
    }

    /// Has the host's C compiler use it. `--sysroot` alone would leave the host's libraries in front.
    pub fn compiler_flags(&self) -> Vec<String> {
        let (root, libgcc) = (self.root.display(), self.libgcc.display());
        vec![
            format!("--sysroot={root}"),
            format!("-B{root}/usr/lib64"),
            format!("-L{root}/usr/lib64"),
            format!("-L{libgcc}"),
            format!("-Wl,-rpath-link,{root}/lib64:{libgcc}"),
        ]
    }
}

/// The minor number of the oldest glibc that has all that a tree needs, and a file that needs it.
/// It is an error if a file needs anything else from outside the tree.
pub fn needed_by(tree: &Tree) -> Result<(u32, PathBuf)> {
    let entries: Vec<_> = WalkDir::new(&tree.prefix).into_iter().collect::<Result<_, _>>()?;
    let own: Vec<_> = entries.iter().map(|entry| entry.file_name().to_owned()).collect();
    let mut needs = Vec::new();
    for entry in entries.into_iter().filter(|entry| entry.file_type().is_file()) {
        let file = entry.into_path();
        if is_elf(&file)? {
            let mut readelf = Command::new("readelf");
            readelf.args(["-W", "--dynamic", "--version-info"]).arg(&file).env("LC_ALL", "C");
            let minor = needed_minor(&readelf.read()?, &own)
                .with_context(|| format!("{} cannot be packed", file.display()))?;
            needs.push((minor, file));
        }
    }
    needs.into_iter().max().with_context(|| format!("{} has no programs", tree.prefix.display()))
}

fn is_elf(file: &Path) -> Result<bool> {
    let mut magic = Vec::new();
    File::open(file)?.take(4).read_to_end(&mut magic)?;
    Ok(magic == b"\x7fELF")
}

/// Judges what `readelf` says of one file. `own` are the names of the files that go with it.
fn needed_minor(listing: &str, own: &[OsString]) -> Result<u32> {
    let mut minor = 0;
    for line in listing.lines() {
        let value = line.split_once('[').map_or("", |(_, rest)| rest.trim_end_matches(']'));
        if line.contains("(NEEDED)") {
            let stem = value.split(".so").next().unwrap_or_default();
            let is_system = SYSTEM_LIBRARIES.contains(&stem) || stem.starts_with("ld-linux");
            ensure!(is_system || own.contains(&value.into()), "it needs {value}");
        } else if line.contains("(RPATH)") || line.contains("(RUNPATH)") {
            let can_move = value.split(':').all(|folder| folder.starts_with("$ORIGIN"));
            ensure!(can_move, "it looks for libraries in {value}");
        } else if let [_, "Name:", version, ..] = line.split_whitespace().collect::<Vec<_>>()[..] {
            let number = |prefix| version.strip_prefix(prefix)?.split('.').next()?.parse().ok();
            match (number("GLIBC_2."), number("GCC_")) {
                (Some(needed), _) => minor = minor.max(needed),
                (_, Some(..=LIBGCC_MAJOR)) => {}
                _ => bail!("it needs the symbol version {version}"),
            }
        }
    }
    Ok(minor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_the_newest_version_and_refuses_other_needs() {
        let judge = |line: &str| {
            let listing = format!(
                " 0x01 (NEEDED)  Shared library: [libc.so.6]\n\
                  0x01 (NEEDED)  Shared library: [libmpi.so.12]\n\
                  0x1d (RUNPATH)  Library runpath: [$ORIGIN]\n\
                  0x0010:   Name: GLIBC_2.17  Flags: none  Version: 4\n\
                  0x0020:   Name: GCC_4.2.0  Flags: none  Version: 3\n\
                  0x0030:   Name: GLIBC_2.3.4  Flags: none  Version: 2\n{line}"
            );
            needed_minor(&listing, &["libmpi.so.12".into()]).ok()
        };
        let version = |name| judge(&format!("0x0040:   Name: {name}  Flags: none  Version: 5"));
        assert_eq!(judge(""), Some(17));
        assert_eq!(version("GLIBC_2.34"), Some(34));
        assert_eq!(["GLIBC_ABI_DT_RELR", "GLIBC_PRIVATE", "GCC_12.0.0"].map(version), [None; 3]);
        assert_eq!(judge("0x01 (NEEDED)  Shared library: [libgfortran.so.5]"), None);
        assert_eq!(judge("0x0f (RPATH)  Library rpath: [$ORIGIN:/opt/lib]"), None);
    }
}
