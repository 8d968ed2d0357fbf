//! Writes `mpi.h`, for the standard ABI.

use anyhow::Result;
use itertools::Itertools;

use super::{
    api, camel_case,
    constants::Constants,
    functions::{Function, Parameter, Standing},
    kinds::{Shape, Width},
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

fn handles(constants: &Constants) -> String {
    let mut text = String::new();
    for kind in &constants.kinds {
        let name = camel_case(&kind.name);
        text += &format!("\ntypedef struct MPI_ABI_{name} *MPI_{name};\n");
        for handle in kind.members.iter().filter(|handle| handle.standard.official) {
            let value = handle.standard.number;
            text += &format!("#define MPI_{} ((MPI_{name}){value:#x})\n", handle.name);
        }
        for (synonym, other) in &kind.synonyms {
            text += &format!("#define MPI_{synonym} MPI_{other}\n");
        }
    }
    text
}

fn integers(constants: &Constants) -> String {
    let mut text = String::new();
    for family in &constants.families {
        let members = family.members.iter().map(|c| (&c.name, c.value(Abi::Standard).number));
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

pub fn header(functions: &[Function], constants: &Constants) -> Result<String> {
    let declared = functions.iter().filter(|function| function.standing != Standing::Removed);
    let mut prototypes = String::new();
    for (chapter, functions) in &declared.chunk_by(|function| &function.chapter) {
        prototypes += &format!("\n/* Functions: {chapter} */\n");
        for function in functions {
            for prefix in ["", "P"] {
                prototypes += &(prototype(function, &format!("{prefix}{}", function.name)) + ";\n");
            }
        }
    }
    Ok(read(api().join("mpi.h.in"))?
        .replace("@HANDLES@\n", &handles(constants))
        .replace("@INTEGERS@\n", &integers(constants))
        .replace("@FUNCTIONS@\n", &prototypes))
}
