//! Writes `mpi.h` and `mpi-ext.h`, for each ABI.

use anyhow::Result;
use itertools::Itertools;

use super::{
    api, camel_case,
    constants::{Constants, Handle},
    extensions::Extensions,
    functions::{Function, Parameter, Standing},
    kinds::{Shape, Width},
    template,
};
use crate::support::{read, variants::Abi};

/// The C type of one value of a kind.
fn element_type(parameter: &Parameter) -> String {
    match (parameter.kind.as_str(), parameter.width()) {
        ("cb_safety" | "source_order", _) => format!("MPI_T_{}", parameter.kind),
        ("enumeration", _) => "MPI_T_enum".into(),
        (_, Some(Width::Int)) => "int".into(),
        (_, Some(width)) => format!("MPI_{width:?}"),
        (kind, None) if parameter.shape == Shape::ToolHandle => format!("MPI_T_{kind}"),
        (kind, None) => format!("MPI_{}", camel_case(kind)),
    }
}

fn declaration(parameter: &Parameter) -> String {
    let name = &parameter.name;
    let constant = if parameter.is_input() { "const " } else { "" };
    let element = element_type(parameter);
    match parameter.shape {
        Shape::Buffer => format!("{constant}void *{name}"),
        Shape::State | Shape::Address | Shape::Attribute => format!("void *{name}"),
        Shape::Text(_) => format!("{constant}char *{name}"),
        Shape::Argv | Shape::Commands => format!("char *{name}[]"),
        Shape::Argvs => format!("char **{name}[]"),
        Shape::Callback => format!("MPI_{} *{name}", parameter.callback_type()),
        Shape::Pointer(pointer) if parameter.is_input() => format!("{pointer}{name}"),
        Shape::Pointer(pointer) => format!("{}{name}", pointer.trim_start_matches("const ")),
        Shape::Status => format!("{constant}MPI_Status *{name}"),
        _ if parameter.kind == "range" => format!("int {name}[][3]"),
        // Declared as arrays, these would draw warnings about their special values.
        _ if parameter.kind == "weight" => format!("{constant}int *{name}"),
        _ if parameter.array => format!("{constant}{element} {name}[]"),
        _ if parameter.is_input() => format!("{element} {name}"),
        _ => format!("{element} *{name}"),
    }
}

/// The function's prototype, with `name` in place of its own.
pub fn prototype(function: &Function, name: &str) -> String {
    let result = match function.returns.as_deref() {
        None => "int".into(),
        Some(kind) => Parameter::parse(kind).map_or(kind.into(), |result| element_type(&result)),
    };
    let mut parameters: Vec<_> = function.parameters.iter().map(declaration).collect();
    if function.variadic {
        parameters.push("...".into());
    }
    let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
    format!("{result} {name}({parameters})")
}

/// The definition of a kind of handle. C++ puts the names of the structs into those of functions.
pub fn handle_type(kind: &str, abi: Abi) -> String {
    let name = camel_case(kind);
    let base = match (abi, kind) {
        (Abi::Standard, _) => format!("struct MPI_ABI_{name} *"),
        (Abi::Mpich, "file") => "struct ADIOI_FileD *".into(),
        (Abi::Mpich, _) => "int ".into(),
        (Abi::OpenMpi, "comm") => "struct ompi_communicator_t *".into(),
        (Abi::OpenMpi, "session") => "struct ompi_instance_t *".into(),
        (Abi::OpenMpi, _) => format!("struct ompi_{kind}_t *"),
    };
    format!("typedef {base}MPI_{name};\n")
}

/// The definition of a predefined handle of the type `MPI_{kind}`, if the ABI has it.
fn predefined(handle: &Handle, kind: &str, abi: Abi) -> Option<String> {
    let (name, number) = (handle.c_name(), handle.integer(abi)?);
    Some(match (abi, &handle.open_mpi) {
        (Abi::OpenMpi, Some((object, _))) => format!(
            "extern struct ompi_predefined_t {object};\n\
             #define {name} ((MPI_{kind})(void *)&{object})\n"
        ),
        (Abi::OpenMpi, None) => format!("#define {name} ((MPI_{kind}){:#x})\n", number << 1 | 1),
        _ => format!("#define {name} ((MPI_{kind}){number:#x})\n"),
    })
}

fn handles(constants: &Constants, abi: Abi) -> String {
    let mut text = String::new();
    for kind in &constants.kinds {
        let name = camel_case(&kind.name);
        text += &format!("\n{}", handle_type(&kind.name, abi));
        text.extend(kind.members.iter().filter_map(|handle| predefined(handle, &name, abi)));
        for (synonym, other) in &kind.synonyms {
            text += &format!("#define MPI_{synonym} MPI_{other}\n");
        }
    }
    text
}

fn integers(constants: &Constants, abi: Abi) -> String {
    let mut text = String::new();
    for family in &constants.families {
        let members = family.members.iter().map(|c| (&c.name, c.value(abi).number));
        text += "\n";
        match family.name.as_str() {
            name @ ("cb_safety" | "source_order") => {
                let members = members.map(|(name, value)| format!("    MPI_{name} = {value}"));
                let members = members.format(",\n");
                text += &format!("typedef enum MPI_T_{name} {{\n{members}\n}} MPI_T_{name};\n");
            }
            kind => {
                let cast = if kind == "view_displacement" { "(MPI_Offset)" } else { "" };
                text.extend(members.map(|(name, value)| match value {
                    0.. => format!("#define MPI_{name} {value}\n"),
                    _ => format!("#define MPI_{name} ({cast}{value})\n"),
                }));
            }
        }
    }
    text
}

/// One prototype a line, by chapter.
fn prototypes(functions: &[&Function], prefix: &str) -> String {
    let mut text = String::new();
    for (chapter, functions) in &functions.iter().chunk_by(|function| &function.chapter) {
        text += &format!("\n/* Functions: {chapter} */\n");
        text.extend(functions.map(|f| prototype(f, &format!("{prefix}{}", f.name)) + ";\n"));
    }
    text
}

fn extension_constants(abi: Abi) -> Result<String> {
    let constants = Extensions::load(abi)?.constants.into_iter();
    Ok(constants.map(|(name, value)| format!("#define {name} ({})\n", value.number)).collect())
}

pub fn header(abi: Abi, functions: &[Function], constants: &Constants) -> Result<String> {
    let exported = functions.iter().filter(|function| function.is_exported_in(abi));
    let (standard, mut others): (Vec<_>, Vec<_>) =
        exported.partition(|f| f.is_current() || f.standing == Standing::Removed);
    others.retain(|_| abi != Abi::Standard);
    let extensions =
        prototypes(&others, "") + &prototypes(&others, "P") + "\n" + &extension_constants(abi)?;
    Ok(template::expanded(&read(api().join("mpi.h.in"))?, abi)
        .replace("@HANDLES@\n", &handles(constants, abi))
        .replace("@INTEGERS@\n", &integers(constants, abi))
        .replace("@FUNCTIONS@\n", &prototypes(&standard, ""))
        .replace("@PROFILING@\n", &prototypes(&standard, "P"))
        .replace("@EXTENSIONS@\n", &extensions))
}

/// `mpi-ext.h`. The peers' `mpi.h` has it all already. For the standard ABI it also suits another's `mpi.h`.
pub fn extension_header(abi: Abi, functions: &[Function]) -> Result<String> {
    let declared = functions.iter().filter(|it| it.standing == Standing::Extension).collect_vec();
    let extensions =
        prototypes(&declared, "") + &prototypes(&declared, "P") + "\n" + &extension_constants(abi)?;
    Ok(template::expanded(&read(api().join("mpi-ext.h.in"))?, abi)
        .replace("@EXTENSIONS@\n", &extensions))
}
