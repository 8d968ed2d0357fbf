//! OpenSHMEM's headers, and the C source of its typed functions.

mod table;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
pub use table::{Function, load};

use super::{api, capi, files_under, template};
use crate::support::{read, variants::Abi};

const BEHAVIOUR: &str = "muster_shmem_";
/// What the names of the typed functions begin with inside their library.
pub const INNER: &str = "muster_typed_";

fn prototypes(functions: &[Function], header: &str, prefix: &str) -> String {
    let line = |function: &Function| {
        // C++ has the complex types of C only as an extension.
        let mark = if function.parameters.contains("_Complex") { "__extension__ " } else { "" };
        format!("{mark}{};\n", function.prototype(prefix))
    };
    functions.iter().filter(|it| it.header == header).map(line).collect()
}

/// The macro that chooses among `functions`, by the type of the first pointer among its arguments.
fn generic(name: &str, functions: &[&Function]) -> String {
    let choices = |has_context| {
        let choice = |function: &&Function| {
            let pointer = function.parameters.split(", ").find_map(|it| it.split_once('*'));
            let (target, name) = (pointer.map_or("", |it| it.0), &function.name);
            let also = target.strip_prefix("const ").map(|plain| format!(", {plain}*: {name}"));
            format!(", \\\n        {target}*: {name}{}", also.unwrap_or_default())
        };
        functions.iter().filter(|it| it.has_context == has_context).map(choice).join("")
    };
    let is_on_team = functions[0].parameters.starts_with("shmem_team_t");
    let with_context = Some(choices(true)).filter(|it| !it.is_empty()).map(|choices| {
        format!(
            ", \\\n    shmem_ctx_t: _Generic(MUSTER_SHMEM_SECOND(__VA_ARGS__){choices}, \\\n        \
             default: shmem_has_no_function_for_this_type)"
        )
    });
    format!(
        "#define {name}(...) _Generic(MUSTER_SHMEM_{}(__VA_ARGS__){}{})(__VA_ARGS__)\n",
        if is_on_team { "SECOND" } else { "FIRST" },
        choices(false),
        with_context.unwrap_or_default(),
    )
}

/// Each header's name and text.
pub fn headers(functions: &[Function]) -> Result<Vec<(&'static str, String)>> {
    let chosen =
        functions.iter().filter(|it| it.generic.is_some()).chunk_by(|it| it.generic.as_deref());
    let generics =
        chosen.into_iter().map(|(name, all)| generic(name.unwrap_or_default(), &all.collect_vec()));
    let main = template::expanded(&read(api().join("shmem.h.in"))?, Abi::Standard)
        .replace("@PROTOTYPES@", &prototypes(functions, "shmem", ""))
        .replace("@GENERICS@", &generics.collect::<String>());
    let beside = |about: &str, header, prefix| {
        format!(
            "/* {about} */\n#pragma once\n#include <shmem.h>\n\n#ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n\
             {}\n#ifdef __cplusplus\n}}\n#endif\n",
            prototypes(functions, header, prefix)
        )
    };
    Ok(vec![
        ("shmem.h", main),
        ("pshmem.h", beside("OpenSHMEM's profiling interface.", "shmem", "p")),
        ("shmemx.h", beside("Open MPI's extensions to OpenSHMEM.", "shmemx", "")),
        ("pshmemx.h", beside("The profiling interface of those extensions.", "shmemx", "p")),
        (
            "mpp/shmem.h",
            "/* The header's place before OpenSHMEM 1.1. */\n#include <shmem.h>\n".into(),
        ),
        (
            "mpp/shmemx.h",
            "/* The header's place before OpenSHMEM 1.1. */\n#include <shmemx.h>\n".into(),
        ),
    ])
}

fn c_type(rust: &str) -> Result<&'static str> {
    Ok(match rust {
        "" => "void",
        "bool" => "bool",
        "u8" => "unsigned char",
        "u64" => "uint64_t",
        "usize" => "size_t",
        "isize" => "ptrdiff_t",
        "c_int" => "int",
        "c_long" => "long",
        "TeamId" => "shmem_team_t",
        "ContextId" => "shmem_ctx_t",
        "&Members" => "const struct members *",
        "&Variables" => "const struct variables *",
        _ if rust == "Call" || rust.contains("mut ") => "void *",
        _ if rust.contains(['*', '&']) => "const void *",
        _ => bail!("C has no type for {rust}"),
    })
}

/// The name and the C prototype of each behaviour, from its signature in Rust.
pub fn behaviours() -> Result<Vec<(String, String)>> {
    let mut found = Vec::new();
    for file in files_under(&capi().join("src/shmem"))? {
        for rest in read(&file)?.split(&format!(" fn {BEHAVIOUR}")).skip(1) {
            let (name, parameters, result) = (rest.split_once('{'))
                .and_then(|(signature, _)| signature.split(['(', ')']).collect_tuple())
                .with_context(|| format!("{} has an odd signature", file.display()))?;
            let types = parameters.split(',').filter_map(|it| Some(it.split_once(':')?.1.trim()));
            let types: Vec<_> = types.map(c_type).try_collect()?;
            let (result, name) =
                (c_type(result.trim_matches([' ', '-', '>']))?, format!("{BEHAVIOUR}{name}"));
            let list = if types.is_empty() { "void".into() } else { types.join(", ") };
            found.push((name.clone(), format!("{result} {name}({list});\n")));
        }
    }
    Ok(found)
}

fn definition(function: &Function) -> String {
    let Function { name, result, behaviour: (behaviour, arguments), element, .. } = function;
    let call = format!(
        "{BEHAVIOUR}{behaviour}({});",
        format!("&call, {arguments}").trim_end_matches(", ")
    );
    let body = match result.as_str() {
        "void" => call,
        _ if arguments.contains("&result") => format!("{result} result; {call} return result;"),
        _ => format!("return {call}"),
    };
    let (prototype, size, class) = (function.prototype(INNER), &element.size, &element.class);
    format!("{prototype}\n{{\n    DESCRIBE(\"{name}\", {size}, {class});\n    {body}\n}}\n")
}

pub fn source(functions: &[Function]) -> Result<String> {
    Ok(read(api().join("shmem.c.in"))?
        .replace(
            "@BEHAVIOURS@",
            &behaviours()?.into_iter().map(|(_, prototype)| prototype).join(""),
        )
        .replace("@FUNCTIONS@", &functions.iter().map(definition).join("\n")))
}
