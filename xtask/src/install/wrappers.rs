//! How compilers and build systems find Muster: wrapper scripts and pkg-config files.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use anyhow::Result;

use super::alias;
use crate::support::write;

const SCRIPT: &str = include_str!("../../assets/wrapper.sh");
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub struct Language {
    name: &'static str,
    /// The wrapper's name, then its other names.
    commands: &'static [&'static str],
    /// The variable that replaces `compiler`.
    variable: &'static str,
    compiler: &'static str,
    libraries: &'static str,
    /// Names for pkg-config; `mpi-*` are those that CMake asks for.
    packages: &'static [&'static str],
}

pub const C: Language = Language {
    name: "C",
    commands: &["mpicc"],
    variable: "MUSTER_CC",
    compiler: "cc",
    libraries: "-lmpi_abi",
    packages: &["muster", "mpi", "mpi-c"],
};

pub const CXX: Language = Language {
    name: "C++",
    commands: &["mpicxx", "mpic++"],
    variable: "MUSTER_CXX",
    compiler: "c++",
    libraries: "-lmpi_abi",
    packages: &["mpi-cxx"],
};

pub const FORTRAN: Language = Language {
    name: "Fortran",
    commands: &["mpifort", "mpif90", "mpif77"],
    variable: "MUSTER_FC",
    // Programs that include mpif.h pass buffers of several types to one procedure.
    compiler: "gfortran -fallow-argument-mismatch",
    libraries: "-lmpifort_muster -lmpi_abi",
    packages: &["mpi-fort"],
};

impl Language {
    pub fn install(&self, prefix: &Path) -> Result<()> {
        let bin = prefix.join("bin");
        let wrapper = bin.join(self.commands[0]);
        write(&wrapper, self.script())?;
        fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755))?;
        for other in &self.commands[1..] {
            alias(self.commands[0], &bin.join(other))?;
        }
        for package in self.packages {
            write(prefix.join(format!("lib/pkgconfig/{package}.pc")), self.package_description())?;
        }
        Ok(())
    }

    fn script(&self) -> String {
        SCRIPT
            .replace("@LANGUAGE@", self.name)
            .replace("@VARIABLE@", self.variable)
            .replace("@COMPILER@", self.compiler)
            .replace("@LIBRARIES@", self.libraries)
            .replace("@VERSION@", VERSION)
    }

    fn package_description(&self) -> String {
        let Self { name, libraries, .. } = self;
        format!(
            "prefix=${{pcfiledir}}/../..\n\
             includedir=${{prefix}}/include\n\
             libdir=${{prefix}}/lib\n\n\
             Name: Muster\n\
             Description: MPI 5.0 for {name}\n\
             Version: {VERSION}\n\
             Cflags: -I${{includedir}}\n\
             Libs: -L${{libdir}} -Wl,-rpath,${{libdir}} {libraries}\n"
        )
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::support::process::Run;

    /// What `mpicc` prints, from a tree that has moved to a folder with a space in its name.
    fn mpicc(compiler: &str, arguments: &[&str]) -> String {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        C.install(&base.join("old")).unwrap();
        fs::rename(base.join("old"), base.join("a b")).unwrap();
        let mut command = Command::new("sh");
        let output = command
            .arg(base.join("a b/bin/mpicc"))
            .args(arguments)
            .env("MUSTER_CC", compiler)
            .read()
            .unwrap();
        output.trim_end().replace(base.to_str().unwrap(), "")
    }

    #[test]
    fn shows_the_whole_command() {
        let link = r#"-L"/a b/lib" -Wl,-rpath -Wl,"/a b/lib" -lmpi_abi"#;
        assert_eq!(mpicc("cc", &["-show"]), format!(r#"cc -I"/a b/include" {link}"#));
        assert_eq!(mpicc("cc", &["--showme:link"]), link);
        assert_eq!(mpicc("cc", &["--showme:compile"]), r#"-I"/a b/include""#);
        assert_eq!(mpicc("cc", &["-c", "-show", "$x.c"]), r#"cc -I"/a b/include" -c "\$x.c""#);
    }

    #[test]
    fn passes_arguments_on_intact() {
        let words = |arguments| mpicc("printf [%s]", arguments);
        assert_eq!(
            words(&["-c", "-DX=\"1 2\"", "*.c", ""]),
            r#"[-I/a b/include][-c][-DX="1 2"][*.c][]"#
        );
        assert_eq!(
            words(&["x.o"]),
            "[-I/a b/include][x.o][-L/a b/lib][-Wl,-rpath][-Wl,/a b/lib][-lmpi_abi]"
        );
        assert_eq!(words(&["--version"]), "[-I/a b/include][--version]");
    }
}
