//! Reads `extensions.txt`, and writes it as Rust.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::{constants::Value, rows};
use crate::support::variants::{Abi, Named};

/// What one ABI has beyond the standard.
#[derive(Default)]
pub struct Extensions {
    pub constants: Vec<(String, Value)>,
    /// The functions that only return an error.
    pub unsupported: Vec<String>,
}

impl Extensions {
    pub fn load(abi: Abi) -> Result<Self> {
        let mut extensions = Self::default();
        for (heading, lines) in rows("extensions.txt")? {
            if let Some(owner) = heading.strip_prefix("unsupported ") {
                let names = lines.iter().flat_map(|line| line.split_whitespace());
                if Abi::named(owner)? == abi {
                    extensions.unsupported.extend(names.map(String::from));
                }
                continue;
            }
            for line in lines {
                let [name, ref values @ ..] = line.split_whitespace().collect_vec()[..] else {
                    continue;
                };
                match values.get(abi as usize) {
                    Some(&"-") => {}
                    Some(value) => extensions.constants.push((name.into(), Value::parse(value)?)),
                    None => bail!("`{line}` needs four columns"),
                }
            }
        }
        Ok(extensions)
    }
}

/// The name of an unsupported function's entry point in the static library.
pub fn symbol(function: &str) -> String {
    format!("muster_{}", function.to_lowercase())
}

/// `extensions.rs`: the peers' constants, and the entry points of what is not supported.
pub fn module() -> Result<String> {
    let mut text = "use crate::calls::extension::refuse;\n".to_owned();
    for abi in [Abi::Mpich, Abi::OpenMpi] {
        let Extensions { constants, unsupported } = Extensions::load(abi)?;
        text += &format!("\npub mod {} {{\n", abi.name());
        for (name, value) in constants {
            text += &format!("    pub const {name}: i32 = {};\n", value.number);
        }
        text += "}\n";
        for name in unsupported {
            text += &format!(
                "\n#[unsafe(no_mangle)]\nextern \"C-unwind\" fn {}() -> i32 {{\n    refuse(&\"{name}\")\n}}\n",
                symbol(&name)
            );
        }
    }
    Ok(text)
}

#[test]
fn the_docs_list_the_functions_that_only_return_an_error() -> Result<()> {
    let page = crate::support::read(crate::support::root().join("docs/conformance.md"))?;
    for (abi, row) in [(Abi::Mpich, "| MPICH |"), (Abi::OpenMpi, "| Open MPI |")] {
        let rows = page.lines().filter(|line| line.starts_with(row));
        let listed = rows.flat_map(|row| row.split('`').skip(1).step_by(2)).sorted().collect_vec();
        assert_eq!(listed, Extensions::load(abi)?.unsupported.iter().sorted().collect_vec());
    }
    Ok(())
}
