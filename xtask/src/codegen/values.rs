//! Writes the constants as Rust.

use itertools::Itertools;

use super::{
    camel_case,
    constants::{Constants, Family},
    kinds::{INTEGERS, Width},
};
use crate::support::variants::{Abi, Named};

/// `constants.rs`: the integers, as behaviours see them.
pub fn integers(constants: &Constants) -> String {
    let family = |family: &Family| {
        let members = family.members.iter().map(|member| {
            format!("pub const {}: i32 = {};\n", member.name, member.value(family.inner).number)
        });
        members.collect::<String>()
    };
    constants.families.iter().map(family).join("\n")
}

/// `families.rs`: what translates the integers.
pub fn families(constants: &Constants) -> String {
    let mut variants = String::new();
    let mut members = String::new();
    for family in &constants.families {
        let name = camel_case(&family.name);
        variants += &format!("    {name},\n");
        members += &format!("            Self::{name} => &[\n");
        for member in &family.members {
            let values = Abi::ALL.iter().map(|&abi| member.value(abi).number).collect_vec();
            members += &format!("                ({}, {values:?}),\n", member.name);
        }
        members += "            ],\n";
    }
    let bits = constants.families.iter().filter(|family| family.bits);
    let bits = bits.map(|family| format!("Self::{}", camel_case(&family.name))).join(" | ");
    format!(
        "use super::constants::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {{
{variants}}}

impl Family {{
    /// Whether members are combined with `|`.
    pub const fn is_bits(self) -> bool {{
        matches!(self, {bits})
    }}

    /// Each member as behaviours see it, and in each ABI.
    pub const fn members(self) -> &'static [(i32, [i32; 3])] {{
        match self {{
{members}        }}
    }}
}}
"
    )
}

/// `handles.rs`: the ids of the predefined objects, and their values in the other ABIs.
pub fn handles(constants: &Constants) -> String {
    let mut ids = String::new();
    let mut rows = String::new();
    for (kind, handle) in constants.handles() {
        let name = &handle.name;
        let id = name.strip_prefix('2').map_or(name.clone(), |rest| format!("TWO_{rest}"));
        ids += &format!("pub const {id}: u32 = {:#x};\n", handle.standard.number);
        rows += &format!(
            "    Predefined {{ id: {id}, name: {:?}, kind: Kind::{}, mpich: {}, open_mpi_fortran: {:?} }},\n",
            handle.c_name(),
            camel_case(&kind.name),
            handle.mpich.map_or("None".into(), |value| format!("Some({value:#x})")),
            handle.open_mpi.as_ref().map(|(_, fortran)| fortran),
        );
    }
    for (name, other) in constants.kinds.iter().flat_map(|kind| &kind.synonyms) {
        ids += &format!("pub const {name}: u32 = {other};\n");
    }
    format!(
        "use crate::abi::{{Kind, Predefined}};\n\n{ids}\npub const ALL: &[Predefined] = &[\n{rows}];\n"
    )
}

/// `kind.rs`: what glue knows of each kind of integer.
pub fn kinds(constants: &Constants) -> String {
    let mut text =
        "use crate::{abi::Family, arguments::{Meaning, Width}, prelude::ErrorClass};\n\n"
            .to_owned();
    for integer in INTEGERS {
        let family = constants.families.iter().find(|family| family.name == integer.family());
        let [plain, large] =
            integer.widths.map(|width| if width == Width::Offset { Width::Count } else { width });
        text += &format!(
            "pub const {}: Meaning = Meaning {{ widths: [Width::{plain:?}, Width::{large:?}], class: ErrorClass::{}, family: {} }};\n",
            integer.name.to_uppercase(),
            integer.class,
            family.map_or("None".into(), |f| format!("Some(Family::{})", camel_case(&f.name))),
        );
    }
    text
}
