//! How compilers and build systems find Muster: wrapper scripts and pkg-config files.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use anyhow::Result;

use super::{VERSION, alias, fortran};
use crate::{
    link,
    support::{
        build::{Build, System},
        variants::{Abi, Named},
        write,
    },
};

const SCRIPT: &str = include_str!("../../assets/wrapper.sh");

struct Language {
    name: &'static str,
    /// The wrapper's name, then its other names.
    commands: &'static [&'static str],
    /// How the variables that replace `compiler` end. Muster's own has the first.
    variables: &'static str,
    /// Open MPI's variable for more flags.
    flags_variable: &'static str,
    compiler: &'static str,
    /// Names for pkg-config; `mpi-*` are those that CMake asks for.
    packages: &'static [&'static str],
    has_openshmem: bool,
}

const C: Language = Language {
    name: "C",
    commands: &["mpicc"],
    variables: "CC",
    flags_variable: "OMPI_CFLAGS",
    compiler: "cc",
    packages: &["muster", "mpi", "mpi-c"],
    has_openshmem: false,
};

const CXX: Language = Language {
    name: "C++",
    commands: &["mpicxx", "mpic++", "mpiCC"],
    variables: "CXX",
    flags_variable: "OMPI_CXXFLAGS",
    compiler: "c++",
    packages: &["mpi-cxx"],
    has_openshmem: false,
};

const FORTRAN: Language = Language {
    name: "Fortran",
    commands: &["mpifort", "mpif90", "mpif77"],
    variables: "FC F90 F77",
    flags_variable: "OMPI_FCFLAGS",
    compiler: "gfortran",
    packages: &["mpi-fort"],
    has_openshmem: false,
};

const OPENSHMEM_C: Language = Language {
    commands: &["oshcc", "shmemcc"],
    packages: &["oshmem", "oshmem-c"],
    has_openshmem: true,
    ..C
};

const OPENSHMEM_CXX: Language = Language {
    commands: &["oshcxx", "oshc++", "oshCC", "shmemcxx"],
    packages: &["oshmem-cxx"],
    has_openshmem: true,
    ..CXX
};

/// Installs those of each language that the tree has. They build for `default` unless told otherwise.
pub fn install(build: &Build, prefix: &Path, default: Abi) -> Result<()> {
    languages(prefix).try_for_each(|language| language.install(build, prefix, default))
}

fn languages(prefix: &Path) -> impl Iterator<Item = Language> {
    let has_fortran = prefix.join("include/mpif.h").exists();
    [C, CXX].into_iter().chain(has_fortran.then_some(FORTRAN)).chain([OPENSHMEM_C, OPENSHMEM_CXX])
}

/// The names of a tree's wrappers, `mpicc` first.
pub fn commands(build: &Build, prefix: &Path) -> Vec<&'static str> {
    languages(prefix).flat_map(|language| language.commands(build)).collect()
}

/// The lines of the wrappers' help that list their options.
pub fn options() -> String {
    SCRIPT.split_inclusive('\n').filter_map(|line| line.strip_prefix("#   ")).collect()
}

impl Language {
    /// macOS's file systems would take `mpiCC` for `mpicc`.
    fn commands(&self, build: &Build) -> Vec<&'static str> {
        let is_distinct = |name: &&str| build.system() != System::MacOs || !name.contains("CC");
        self.commands.iter().copied().filter(is_distinct).collect()
    }

    fn install(&self, build: &Build, prefix: &Path, default: Abi) -> Result<()> {
        let bin = prefix.join("bin");
        let wrapper = bin.join(self.commands[0]);
        write(&wrapper, self.script(build, default))?;
        fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755))?;
        for other in &self.commands(build)[1..] {
            alias(self.commands[0], &bin.join(other))?;
        }
        for package in self.packages {
            let file = |folder: &str| prefix.join(format!("lib/{folder}pkgconfig/{package}.pc"));
            write(file(""), self.package_description(default, "../.."))?;
            for &abi in build.abis() {
                write(
                    file(&format!("{}/", abi.name())),
                    self.package_description(abi, "../../.."),
                )?;
            }
        }
        Ok(())
    }

    /// An ABI's folders of headers and of libraries, within the tree, and the libraries to link.
    fn needs(&self, abi: Abi) -> [String; 3] {
        let c_library = if abi == Abi::Standard { "mpi_abi" } else { "mpi" };
        let own = (self.name == FORTRAN.name).then(|| fortran::own_library(abi) + " ");
        let own = own.or(self.has_openshmem.then(|| "oshmem ".into()));
        let [include, library] = [link::include_folder, link::folder]
            .map(|folder| folder(abi, Path::new("")).display().to_string());
        [include, library, own.unwrap_or_default() + c_library]
    }

    fn script(&self, build: &Build, default: Abi) -> String {
        let filled = SCRIPT
            .replace("@LANGUAGE@", self.name)
            .replace("@VARIABLES@", self.variables)
            .replace("@FLAGS_VARIABLE@", self.flags_variable)
            .replace("@COMPILER@", self.compiler)
            .replace("@DEFAULT@", default.name())
            .replace("@VERSION@", VERSION);
        Abi::ALL.iter().fold(filled, |script, &abi| {
            let action = match build.abis().contains(&abi) {
                true => format!("use {}", self.needs(abi).join(" ")),
                false => r#"fail "MUSTER_ABI is $abi, which Muster has only on Linux""#.into(),
            };
            script.replace(&format!("use @{}@", abi.name()), &action)
        })
    }

    fn package_description(&self, abi: Abi, to_prefix: &str) -> String {
        let (name, [include, library, names]) = (self.name, self.needs(abi));
        let names = names.replace(' ', " -l");
        let standards = if self.has_openshmem { "OpenSHMEM 1.6 and MPI 5.0" } else { "MPI 5.0" };
        format!(
            "prefix=${{pcfiledir}}/{to_prefix}\n\
             includedir=${{prefix}}/{include}\n\
             libdir=${{prefix}}/{library}\n\n\
             Name: Muster\n\
             Description: {standards} for {name}\n\
             Version: {VERSION}\n\
             Cflags: -I${{includedir}}\n\
             Libs: -L${{libdir}} -Wl,-rpath,${{libdir}} -l{names}\n"
        )
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::support::process::Run;

    /// What a wrapper prints, from a tree that has moved to a folder with a space in its name.
    fn ask(language: &Language, variables: &[(&str, &str)], arguments: &[&str]) -> Result<String> {
        let folder = tempfile::tempdir()?;
        let base = folder.path().canonicalize()?;
        language.install(&Build::default(), &base.join("old"), Abi::Standard)?;
        fs::rename(base.join("old"), base.join("a b"))?;
        let mut command = Command::new("/bin/sh");
        command.arg(base.join("a b/bin").join(language.commands[0])).args(arguments);
        command.env_clear().env("PATH", "/usr/bin:/bin").envs(variables.iter().copied());
        Ok(command.read()?.trim_end().replace(base.to_str().unwrap(), ""))
    }

    fn mpicc(compiler: &str, arguments: &[&str]) -> String {
        ask(&C, &[("MUSTER_CC", compiler)], arguments).unwrap()
    }

    #[test]
    fn answers_the_queries_of_both_peers() {
        let answer = |query| mpicc("ccache gcc", &[query]);
        assert_eq!(answer("--showme:command"), "ccache gcc");
        assert_eq!(answer("--showme:incdirs"), r#""/a b/include""#);
        assert_eq!(answer("-showme:libdirs"), r#""/a b/lib""#);
        assert_eq!(answer("--showme:libs"), "mpi_abi");
        assert_eq!(answer("-show-compile-info"), answer("--showme:compile"));
        assert_eq!(answer("-show-link-info"), answer("--showme:link"));
        assert!(answer("--showme:help").contains("MUSTER_ABI"));
        assert!(ask(&C, &[], &["--showme:nonsense"]).is_err());
    }

    #[test]
    fn takes_the_compiler_and_flags_as_both_peers_do() {
        let command = |language, variables, flag| {
            ask(language, variables, &[flag, "--showme:command"]).unwrap()
        };
        assert_eq!(command(&C, &[("OMPI_CC", "icx"), ("MUSTER_CC", "")], "-c"), "icx");
        assert_eq!(command(&C, &[("MPICH_CC", "icx"), ("MUSTER_CC", "clang")], "-c"), "clang");
        assert_eq!(command(&CXX, &[("I_MPI_CXX", "icpx")], "-cxx=g++"), "g++");
        assert_eq!(
            command(&FORTRAN, &[("MPICH_F90", "gfortran-12")], "-c"),
            "gfortran-12 -fallow-argument-mismatch"
        );
        // Its answer to `-dumpversion` begins as gfortran 8's does.
        const OLD: &str = "echo 8.5.0 gfortran";
        assert_eq!(command(&FORTRAN, &[("OMPI_FC", OLD)], "-c"), OLD);
        let flags = [("OMPI_CPPFLAGS", "-DA"), ("OMPI_CFLAGS", "-O2"), ("OMPI_LIBS", "-lz")];
        let line = ask(&C, &flags, &["-show", "-profile=tool", "x.c"]).unwrap();
        assert!(
            line.contains(" -DA -O2 x.c ") && line.ends_with(" -ltool -lmpi_abi -lz"),
            "{line}"
        );
    }

    #[test]
    fn builds_for_the_chosen_abi() {
        let show = |language, abi| ask(language, &[("MUSTER_ABI", abi)], &["-show"]);
        let link = r#"-L"/a b/lib/mpich" -Wl,-rpath -Wl,"/a b/lib/mpich" -lmpi"#;
        assert_eq!(show(&C, "mpich").unwrap(), format!(r#"cc -I"/a b/include/mpich" {link}"#));
        assert!(show(&FORTRAN, "openmpi").unwrap().ends_with(" -lmpifort_muster_openmpi -lmpi"));
        assert!(show(&C, "").unwrap().ends_with(" -lmpi_abi"));
        assert!(format!("{:#}", show(&C, "lam").unwrap_err()).contains("must be standard, mpich"));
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
