//! How each system's linker is told to make a shared library, and what that exports.

use std::{
    env::consts::ARCH,
    path::{Path, PathBuf},
};

use anyhow::Result;
use itertools::Itertools;

use super::Shared;
use crate::support::{
    build::{Build, System},
    write,
};

/// The linker's name for a name in C.
pub fn symbol(build: &Build, name: &str) -> String {
    format!("{}{name}", if build.system() == System::MacOs { "_" } else { "" })
}

/// Writes an input that defines each exported function by its inner name. A name and its profiling
/// twin share an address, and a tool may interpose either.
pub fn aliases(build: &Build, functions: &[(String, String)], folder: &Path) -> Result<PathBuf> {
    let (name, text) = match build.is_portable() {
        true => ("names.s", jumps(build, functions)),
        false => {
            let assign =
                |(name, inner): &(String, String)| format!("EXTERN({inner}) {name} = {inner};\n");
            ("names.ld", functions.iter().map(assign).join(""))
        }
    };
    write(folder.join(name), text).map(|()| folder.join(name))
}

/// Linkers agree on no way to give a function another name, so each gets one jump.
fn jumps(build: &Build, functions: &[(String, String)]) -> String {
    let is_elf = build.system() != System::MacOs;
    let jump =
        if build.target.as_deref().unwrap_or(ARCH).starts_with("aarch64") { "b" } else { "jmp" };
    let mut text = String::from(if is_elf {
        ".section .note.GNU-stack,\"\",%progbits\n.text\n"
    } else {
        ".text\n"
    });
    let by_inner = functions.iter().map(|(name, inner)| (inner, name)).into_group_map();
    for (inner, names) in by_inner.into_iter().sorted() {
        text += ".p2align 3\n";
        for name in names.iter().map(|name| symbol(build, name)) {
            text += &format!(".globl {name}\n{name}:\n");
            if is_elf {
                text += &format!(".type {name},%function\n.size {name},4\n");
            }
        }
        text += &format!("{jump} {}\n", symbol(build, inner));
    }
    text
}

/// The flags that follow the inputs. The helper thread may outlive a `dlclose`, so the code must
/// too; macOS keeps any library that has thread-local data.
pub fn flags(build: &Build, library: &Shared, name: &str, folder: &Path) -> Result<Vec<String>> {
    let others = library.other_exports.split([';', ' ']).filter(|pattern| !pattern.is_empty());
    let mut exports = library.functions.iter().map(|(name, _)| name.as_str()).chain(others);
    let list = folder.join("exports");
    // The libraries are those that Rust's own needs.
    let (flags, list_flag) = match build.system() {
        System::MacOs => {
            write(&list, exports.map(|name| symbol(build, name) + "\n").join(""))?;
            (
                format!("-dynamiclib -Wl,-dead_strip,-install_name,@rpath/{name}"),
                "-exported_symbols_list",
            )
        }
        system => {
            write(&list, format!("{{ global:\n{};\nlocal: *; }};\n", exports.join(";\n")))?;
            // On FreeBSD the program defines `environ`.
            let own = if system == System::Linux { "-ldl -Wl,-z,defs" } else { "-lexecinfo" };
            let linker = "-Wl,--gc-sections,-z,nodelete,-soname";
            (format!("-shared -lgcc_s -lpthread -lm {own} {linker},{name}"), "--version-script")
        }
    };
    let list = list.display().to_string();
    let flags = flags.split(' ').chain(["-Xlinker", list_flag, "-Xlinker", &list]);
    Ok(flags.chain(build.release.then_some("-Wl,-S")).map(String::from).collect())
}
