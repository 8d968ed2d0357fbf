//! Checks that mpiexec puts a program on Muster however the program looks for its own MPI.

use std::{path::Path, process::Command};

use anyhow::Result;

use crate::support::{build::Build, process::Run, tree::Tree, variants::Abi, write};

const DECOY: &str = "int MPI_Get_library_version(char *text, int *length) { __builtin_strcpy(text, \"decoy\"); return 0; }";

/// Prints the version of the library that it is linked with, or else of the one in `$LIBRARY`.
const PROGRAM: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
int MPI_Get_library_version(char *, int *) __attribute__((weak));
int main(void) {
    static char text[1 << 14];
    int length, (*version)(char *, int *) = MPI_Get_library_version;
    if (!version) version = dlsym(dlopen(getenv("LIBRARY"), RTLD_NOW), "MPI_Get_library_version");
    version(text, &length);
    return puts(text) < 0;
}"#;

pub fn check(build: &Build, tree: &Tree, abi: Abi) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let name = Path::new(abi.library()).file_name().unwrap_or_default().to_string_lossy();
    write(folder.path().join("decoy.c"), DECOY)?;
    write(folder.path().join("program.c"), PROGRAM)?;
    let compile = |flags: &str| build.cc().args(flags.split(' ')).current_dir(&folder).read();
    compile(&format!("decoy.c -shared -fPIC -o {name} -Wl,-soname,{name}"))?;
    let linked = format!("program.c -Wl,--no-as-needed,-rpath,$ORIGIN {name}");
    compile(&format!("{linked} -Wl,--enable-new-dtags -o runpath"))?;
    compile(&format!("{linked} -Wl,--disable-new-dtags -o rpath"))?;
    compile("program.c -o loader")?;

    let says = |job: &mut Command, library: &str| {
        job.current_dir(&folder)
            .env("LIBRARY", folder.path().join(&*name))
            .within(30)?
            .success()?
            .printed(library)
    };
    let mpiexec = |words: &[&str]| {
        let mut job = build.program(tree.prefix.join("bin/mpiexec"));
        job.args(["-n", "1"]).args(words);
        job
    };
    for program in ["./runpath", "./rpath", "./loader"] {
        says(&mut mpiexec(&[program]), "Muster")?;
        says(&mut mpiexec(&["--keep-mpi", program]), "decoy")?;
        // A launcher cannot audit a shell of another word size.
        if !build.is_32_bit() {
            says(&mut mpiexec(&["sh", "-c", &format!("{program}; true")]), "Muster")?;
        }
    }
    Ok(())
}
