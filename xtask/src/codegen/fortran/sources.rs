//! Fills in the templates of `mpif.h` and the modules.

use anyhow::Result;
use itertools::Itertools;

use super::{Style, folder, interfaces};
use crate::{
    codegen::{camel_case, constants::Constants, functions::Function},
    support::{read, variants::Abi},
};

/// A named constant, in a form that is right in both fixed and free source form.
fn constant(type_name: &str, name: &str, value: impl std::fmt::Display) -> String {
    format!("      {type_name} MPI_{name}\n      parameter (MPI_{name}={value})\n")
}

fn integers(constants: &Constants, is_32_bit: bool) -> String {
    let mut text = constant("integer", "ADDRESS_KIND", if is_32_bit { 4 } else { 8 });
    for family in &constants.families {
        for member in family.members.iter().filter(|member| !member.name.starts_with("T_")) {
            let (name, value) = (&member.name, member.value(Abi::Standard).number);
            text += &match (family.name.as_str(), name.strip_prefix("F_")) {
                // Fortran's strings have no terminator, and its arrays count from one.
                ("limit", _) => constant("integer", name, value - 1),
                (_, Some(name)) => {
                    constant("integer", name, value + i64::from(name != "STATUS_SIZE"))
                }
                ("view_displacement", _) => constant("integer(8)", name, value),
                _ => constant("integer", name, value),
            };
        }
    }
    text
}

fn handles(constants: &Constants, style: Style) -> String {
    let mut text = String::new();
    for kind in &constants.kinds {
        let type_name = format!("MPI_{}", camel_case(&kind.name));
        let declared = if style == Style::F08 { &format!("type({type_name})") } else { "integer" };
        // With those that MPI 3.0 removed, which implicit typing would silently accept.
        for handle in kind.members.iter().filter(|handle| handle.prefix == "MPI_") {
            let number = handle.standard.number;
            let value = if style == Style::F08 {
                format!("{type_name}({number})")
            } else {
                number.to_string()
            };
            text += &constant(declared, &handle.name, value);
        }
        text.extend(
            kind.synonyms
                .iter()
                .map(|(name, other)| constant(declared, name, format!("MPI_{other}"))),
        );
    }
    text
}

/// Repeats the lines between `@FOR A,B: a,b c,d` and `@END` for each word after the colon.
fn unrolled(mut text: String) -> String {
    while let Some((before, rest)) = text.split_once("@FOR ")
        && let Some((names, rest)) = rest.split_once(": ")
        && let Some((rows, rest)) = rest.split_once('\n')
        && let Some((lines, after)) = rest.split_once("@END\n")
    {
        let fill = |row: &str| {
            let pairs = names.split(',').zip(row.split(','));
            pairs.fold(lines.to_owned(), |lines, (name, word)| {
                lines.replace(&format!("@{name}@"), word)
            })
        };
        text = format!("{before}{}{after}", rows.split(' ').map(fill).format(""));
    }
    text
}

/// The file `name`, from its template in the crate's `include` folder.
pub fn source(
    name: &str,
    functions: &[Function],
    constants: &Constants,
    is_32_bit: bool,
) -> Result<String> {
    let template = |name| read(folder().join(format!("include/{name}.in")));
    let text = template(name)?
        .replace("@COMMON@\n", &template("common.h")?)
        .replace("@CLASSIC@\n", &template("classic.h")?);
    Ok(unrolled(text)
        .replace("@INTEGERS@\n", &integers(constants, is_32_bit))
        .replace("@HANDLES@\n", &handles(constants, Style::Classic))
        .replace("@F08_HANDLES@\n", &handles(constants, Style::F08))
        .replace("@INTERFACES@\n", &interfaces::classic(functions))
        .replace("@F08_INTERFACES@\n", &interfaces::f08(functions, is_32_bit)))
}
