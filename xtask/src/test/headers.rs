//! Compares the API tables with the headers of the implementations that define each ABI.

use std::{collections::HashSet, path::Path, process::Command};

use anyhow::{Result, ensure};
use itertools::Itertools;

use crate::{
    codegen::{
        constants::Constants,
        extensions::Extensions,
        functions,
        header::{handle_type, prototype},
    },
    support::{
        build::Build,
        peers::Peer,
        process::Run,
        read,
        report::Report,
        variants::{Abi, Named},
        write,
    },
};

const PROLOGUE: &str = r#"
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
static int faults;
static void same(const char *name, long long theirs, long long ours) {
    if (theirs != ours) faults++, printf("%s is %lld there, %lld here\n", name, theirs, ours);
}
#define SAME(theirs, ours) same(#theirs, (intptr_t)(theirs), (intptr_t)(ours));
"#;

/// What `abi/status.rs` and the entry points assume.
fn layouts(abi: Abi) -> String {
    let (size, source, handle, private): (_, _, _, &[_]) = match abi {
        Abi::Standard => (32, 0, "void *", &[("MPI_internal", 12)]),
        Abi::Mpich => (20, 8, "int", &[("count_lo", 0), ("count_hi_and_cancelled", 4)]),
        Abi::OpenMpi => (24, 0, "void *", &[("_cancelled", 12), ("_ucount", 16)]),
    };
    let public = [("MPI_SOURCE", source), ("MPI_TAG", source + 4), ("MPI_ERROR", source + 8)];
    let fields = public.iter().chain(private);
    let fields = fields.map(|(name, at)| format!("SAME(offsetof(MPI_Status, {name}), {at})\n"));
    format!(
        "{}SAME(sizeof(MPI_Status), {size}) SAME(sizeof(MPI_Comm), sizeof({handle}))
         SAME(sizeof(MPI_File), sizeof(void *)) SAME(sizeof(MPI_Aint), sizeof(void *))
         SAME(sizeof(MPI_Count), 8) SAME(sizeof(MPI_Offset), 8)\n",
        fields.format("")
    )
}

fn values(abi: Abi, constants: &Constants) -> String {
    let integers = constants.integers().filter_map(|constant| {
        let value = constant.value(abi);
        value.official.then(|| format!("SAME(MPI_{}, {})\n", constant.name, value.number))
    });
    let handles = constants.handles().filter_map(|(_, handle)| {
        let ours = match abi {
            Abi::Standard => {
                handle.standard.official.then_some(handle.standard.number)?.to_string()
            }
            Abi::Mpich => format!("(int){:#x}", handle.mpich?),
            Abi::OpenMpi => format!("&{}", handle.open_mpi.as_ref()?.0),
        };
        // Open MPI defines the optional Fortran types only if its compiler had them.
        Some(format!("#ifdef {0}\nSAME({0}, {ours})\n#endif\n", handle.c_name()))
    });
    integers.chain(handles).collect()
}

/// Open MPI's Fortran handles, and the sizes of the objects that programs copy.
fn check_open_mpi_objects(prefix: &Path, constants: &Constants) -> Result<()> {
    let include = prefix.join("include");
    let files = ["mpif-handles.h", "mpif-io-handles.h", "openmpi/mpiext/mpiext_shortfloat_mpifh.h"];
    let fortran =
        files.map(|name| read(include.join(name))).into_iter().collect::<Result<String>>()?;
    let mut nm = Command::new("nm");
    let symbols = nm.args(["-D", "-P", "-td"]).arg(prefix.join("lib/libmpi.so")).read()?;
    let sizes: HashSet<_> = symbols
        .lines()
        .filter_map(|line| line.split(' ').next().zip(line.split(' ').nth(3)?.parse().ok()))
        .collect();
    for (kind, handle) in constants.handles() {
        let Some((object, value)) = &handle.open_mpi else { continue };
        ensure!(
            sizes.contains(&(object.as_str(), kind.open_mpi_size)),
            "{object} has another size"
        );
        let line = format!("parameter ({}={value})", handle.c_name());
        ensure!(fortran.contains(&line), "Open MPI's Fortran headers lack `{line}`");
    }
    Ok(())
}

pub fn peer(abi: Abi) -> Peer {
    abi.peer().unwrap_or(Peer::Mpich)
}

pub fn check(abi: Abi) -> Result<()> {
    let (functions, constants) = (functions::load()?, Constants::load()?);
    let prefix = peer(abi).prefix()?;
    let folder = tempfile::tempdir()?;
    let (source, program) = (folder.path().join("compare.c"), folder.path().join("compare"));
    let cc = || {
        let mut cc = Build::default().cc();
        cc.arg("-I").arg(prefix.join("include")).args(["-w", "-DOMPI_OMIT_MPI1_COMPAT_DECLS=0"]);
        cc.args((abi == Abi::Standard).then_some("-DMPI_ABI")).arg(&source);
        cc
    };

    write(&source, "#include <mpi.h>\n")?;
    let header = cc().args(["-E", "-P"]).read()?;
    let declared: HashSet<_> = header
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter_map(|word| word.strip_prefix('P').filter(|name| name.starts_with("MPI_")))
        .collect();
    let listed: HashSet<_> = functions.iter().map(|function| function.name.as_str()).collect();
    let missing = declared.difference(&listed).sorted().collect_vec();
    ensure!(missing.is_empty(), "the table lacks {missing:?}");
    ensure!(declared.len() > 400, "only {} functions were found", declared.len());

    // Declaring a function again is an error unless the types agree.
    let prototypes = functions
        .iter()
        .filter(|f| declared.contains(f.name.as_str()) && f.is_current())
        .map(|function| {
            let line = format!("{};\n", prototype(function, &format!("({})", function.name)));
            // Open MPI leaves out this `const`, which changes nothing for a caller's binary.
            let lacks_const = abi == Abi::OpenMpi && function.name == "MPI_Pready_list";
            if lacks_const { line.replace("const ", "") } else { line }
        });
    // So is defining a type again.
    let types = constants.kinds.iter().map(|kind| handle_type(&kind.name, abi));
    let prototypes = prototypes.chain(types.filter(|_| abi != Abi::Standard)).join("");
    let mut checks = layouts(abi) + &values(abi, &constants);
    for (name, value) in Extensions::load(abi)?.constants.iter().filter(|(_, value)| value.official)
    {
        checks += &format!("SAME({name}, {})\n", value.number);
    }
    write(
        &source,
        format!(
            "#include <mpi.h>\n{PROLOGUE}{prototypes}int main(void) {{\n{checks}return faults;\n}}\n"
        ),
    )?;
    let mut link = cc();
    if abi == Abi::OpenMpi {
        check_open_mpi_objects(&prefix, &constants)?;
        let objects = constants.handles().filter_map(|(_, handle)| handle.open_mpi.as_ref());
        let stand_ins = folder.path().join("objects.c");
        write(&stand_ins, objects.map(|(object, _)| format!("char {object};\n")).join(""))?;
        link.arg(stand_ins);
    }
    link.arg("-o").arg(&program).read()?;
    Command::new(program).read().map(drop)
}

/// `cargo xtask headers`
pub fn main(arguments: &mut lexopt::Parser) -> Result<()> {
    if let Some(argument) = arguments.next()? {
        return Err(argument.unexpected().into());
    }
    let report = Report::default();
    for &abi in Abi::ALL {
        report.check(abi.name(), || check(abi));
    }
    report.finish()
}
