//! Makes debuggers and profilers call an entry point's frame by its exported name.
//!
//! They go by the symbol tables, and prefer the symbol that has a size. The linker gives none to
//! the names that a script assigns, and no option of its or of `objcopy`'s sets one.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    ops::Range,
    path::Path,
};

use anyhow::{Context, Result};
use elf::{ElfBytes, abi, endian::AnyEndian, file::Class};
use itertools::Itertools;

struct Symbol<'a> {
    name: &'a str,
    /// Where it is in the file.
    entry: Range<usize>,
    code: Range<u64>,
}

/// `functions` are the exported names, each with its name in the static library. The first name of
/// each function takes the latter's place. It also takes that of the body behind a hook's stub.
pub fn publish(library: &Path, functions: &[(String, String)]) -> Result<()> {
    let original = fs::read(library)?;
    let elf = ElfBytes::<AnyEndian>::minimal_parse(&original)?;
    let [all, dynamic] = [symbols(&elf, ".symtab")?, symbols(&elf, ".dynsym")?];
    let by_address: BTreeMap<_, _> =
        all.values().filter(|it| !it.code.is_empty()).map(|it| (it.code.start, it)).collect();
    // Where `st_size` and `st_info` lie in an entry.
    let (size, info) = match elf.ehdr.class {
        Class::ELF32 => (8..12, 12),
        Class::ELF64 => (16..24, 4),
    };
    let mut patched = original.clone();
    for (inner, names) in functions.iter().map(|(name, inner)| (inner, name)).into_group_map() {
        let find = |name: &String| all.get(&**name).with_context(|| format!("{name} is lost"));
        let (inner, public) = (find(inner)?, find(names[0])?);
        // A generic body has several instances, which only an incremental build puts elsewhere.
        let following = by_address.range(inner.code.end..).map(|(_, &next)| next);
        let bodies = following.take_while(|next| is_body(next, inner)).collect_vec();
        let bytes = (bodies.last().unwrap_or(&inner).code.end - inner.code.start).to_le_bytes();
        for sized in [public].into_iter().chain(dynamic.get(public.name)) {
            patched[sized.entry.clone()][size.clone()].copy_from_slice(&bytes[..size.len()]);
        }
        for hidden in [inner].into_iter().chain(bodies) {
            patched[hidden.entry.clone()].fill(0);
        }
        for twin in &names[1..] {
            // A plain label, at which a breakpoint can still be set.
            let info = &mut patched[find(twin)?.entry.start + info];
            *info = *info & 0xf0 | abi::STT_NOTYPE;
        }
    }
    Ok(fs::write(library, patched)?)
}

/// The body behind the stub `muster_send` is `generated::p2p::send`.
fn is_body(symbol: &Symbol, stub: &Symbol) -> bool {
    let name = stub.name.trim_start_matches("muster_");
    symbol.name.contains("9generated") && symbol.name.contains(&format!("{}{name}", name.len()))
}

fn symbols<'a>(elf: &ElfBytes<'a, AnyEndian>, name: &str) -> Result<HashMap<&'a str, Symbol<'a>>> {
    let header = elf.section_header_by_name(name)?.with_context(|| format!("{name} is lost"))?;
    let table = match header.sh_type {
        abi::SHT_DYNSYM => elf.dynamic_symbol_table()?,
        _ => elf.symbol_table()?,
    };
    let ((table, names), width) = (table.context("no symbols")?, header.sh_entsize as usize);
    let starts = (header.sh_offset as usize..).step_by(width);
    let symbols = table.iter().zip(starts).map(|(symbol, start)| {
        let name = names.get(symbol.st_name as usize)?;
        let code = symbol.st_value..symbol.st_value + symbol.st_size;
        Ok((name, Symbol { name, entry: start..start + width, code }))
    });
    symbols.collect()
}
