//! Fills in the templates of `mpif.h` and the modules.

use std::fmt::Display;

use anyhow::Result;

use super::{Style, folder, interfaces};
use crate::{
    codegen::{
        camel_case, constants::Constants, extensions::Extensions, functions::Function, template,
    },
    support::{read, variants::Abi},
};

/// A named constant, in a form that is right in both fixed and free source form.
fn whole_constant(type_name: &str, name: &str, value: impl Display) -> String {
    format!("      {type_name} {name}\n      parameter ({name}={value})\n")
}

fn constant(type_name: &str, name: &str, value: impl Display) -> String {
    whole_constant(type_name, &format!("MPI_{name}"), value)
}

fn integers(constants: &Constants, abi: Abi, is_32_bit: bool) -> String {
    let mut text = constant("integer", "ADDRESS_KIND", if is_32_bit { 4 } else { 8 });
    for family in &constants.families {
        for member in family.members.iter().filter(|member| !member.name.starts_with("T_")) {
            let (name, value) = (&member.name, member.value(abi).number);
            text += &match (family.name.as_str(), name.strip_prefix("F_")) {
                // Fortran's strings have no terminator, and its arrays count from one.
                ("limit", _) => constant("integer", name, value - 1),
                // Open MPI's status ends in a `size_t`.
                (_, Some(name @ "STATUS_SIZE")) => {
                    constant("integer", name, value - i64::from(abi == Abi::OpenMpi && is_32_bit))
                }
                (_, Some(name)) => constant("integer", name, value + 1),
                ("keyval", _) if abi == Abi::Mpich && name != "KEYVAL_INVALID" => {
                    constant("integer", name, value + 1)
                }
                ("view_displacement", _) => constant("integer(8)", name, value),
                _ => constant("integer", name, value),
            };
        }
    }
    text + &whole_constant("integer", "MPIX_FT", "MPI_FT")
}

/// What MPI 3.0 removed, the peers' ways to split a communicator, and the errors of fault tolerance.
fn extensions(abi: Abi) -> Result<String> {
    let constants = Extensions::load(abi)?.constants.into_iter();
    let is_bound =
        |name: &str| ["COMBINER", "COMM_", "MPIX_ERR_"].iter().any(|it| name.contains(it));
    let bound = constants.filter(|(name, _)| is_bound(name));
    Ok(bound.map(|(name, value)| whole_constant("integer", &name, value.number)).collect())
}

fn handles(constants: &Constants, abi: Abi, style: Style) -> String {
    let mut text = String::new();
    for kind in &constants.kinds {
        let type_name = format!("MPI_{}", camel_case(&kind.name));
        let declared = if style == Style::F08 { &format!("type({type_name})") } else { "integer" };
        // With those that MPI 3.0 removed, which implicit typing would silently accept.
        for handle in kind.members.iter().filter(|handle| handle.prefix == "MPI_") {
            let own = (abi == Abi::Standard).then_some(handle.standard.number);
            let Some(number) = own.or(handle.integer(abi)).map(|bits| bits as i32) else {
                continue;
            };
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

/// The file `name`, from its template in the crate's `include` folder.
pub fn source(
    name: &str,
    abi: Abi,
    functions: &[Function],
    constants: &Constants,
    is_32_bit: bool,
) -> Result<String> {
    let part = |name| read(folder().join(format!("include/{name}.in")));
    let text = part(name)?
        .replace("@COMMON@\n", &part("common.h")?)
        .replace("@CLASSIC@\n", &part("classic.h")?);
    Ok(template::expanded(&text, abi)
        .replace("@EXTENSIONS@\n", &extensions(abi)?)
        .replace("@INTEGERS@\n", &integers(constants, abi, is_32_bit))
        .replace("@HANDLES@\n", &handles(constants, abi, Style::Classic))
        .replace("@F08_HANDLES@\n", &handles(constants, abi, Style::F08))
        .replace("@INTERFACES@\n", &interfaces::classic(functions))
        .replace("@F08_INTERFACES@\n", &interfaces::f08(functions, is_32_bit)))
}
