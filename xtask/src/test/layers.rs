//! Checks that the engine's top-level modules form layers: none uses itself by way of others.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use walkdir::WalkDir;

use crate::support::root;

/// For each module, the modules that it uses.
type Graph = BTreeMap<String, BTreeSet<String>>;

pub fn check() -> Result<()> {
    let folder = root().join("mpi-front/engine/src");
    let mut files = Vec::new();
    for entry in WalkDir::new(&folder) {
        let path = entry?.into_path();
        if path.extension().is_some_and(|it| it == "rs") {
            let name = path.strip_prefix(&folder)?.to_string_lossy().into_owned();
            files.push((name, fs::read_to_string(&path)?));
        }
    }
    judge(&files)
}

/// `files` are the paths below `src`, with their text.
fn judge(files: &[(String, String)]) -> Result<()> {
    let graph = graph(files)?;
    let mut cleared = BTreeSet::new();
    graph.keys().try_for_each(|module| visit(&graph, module, &mut Vec::new(), &mut cleared))
}

fn graph(files: &[(String, String)]) -> Result<Graph> {
    let (_, lib) = files.iter().find(|(name, _)| name == "lib.rs").context("no lib.rs")?;
    let lib = tokens(lib);
    // The module behind each name in the crate's root.
    let mut homes = BTreeMap::new();
    for statement in lib.split(|&token| token == ";") {
        match statement {
            [.., "mod", module] => _ = homes.insert(*module, *module),
            ["pub", "use", module, names @ ..] => {
                homes.extend(names.iter().map(|name| (*name, *module)));
            }
            _ => {}
        }
    }
    let mut graph = Graph::new();
    for (name, text) in files.iter().filter(|(name, _)| name != "lib.rs") {
        let module = name.split(['/', '.']).next().unwrap_or_default();
        let used = graph.entry(module.into()).or_default();
        // Unit tests, which come last in a file, may use any layer.
        let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
        let is_top = !name.trim_end_matches("/mod.rs").contains('/');
        for first in root_names(&tokens(text), is_top) {
            let home = homes.get(first).with_context(|| format!("{name}: what is `{first}`?"))?;
            used.extend((*home != module).then(|| home.to_string()));
        }
    }
    Ok(graph)
}

/// Words and punctuation, without comments.
fn tokens(text: &str) -> Vec<&str> {
    let is_word = |it: char| it.is_alphanumeric() || it == '_';
    let mut tokens = Vec::new();
    for line in text.lines() {
        let mut rest = line.split("//").next().unwrap_or_default().trim_start();
        while let Some(first) = rest.chars().next() {
            let word = rest.find(|it| !is_word(it)).unwrap_or(rest.len());
            let (token, after) = rest.split_at(word.max(first.len_utf8()));
            tokens.push(token);
            rest = after.trim_start();
        }
    }
    tokens
}

/// The first segment of each path from the crate's root, which `super` is too if `is_top`.
fn root_names<'a>(tokens: &[&'a str], is_top: bool) -> Vec<&'a str> {
    let mut names = Vec::new();
    for at in
        (0..tokens.len()).filter(|&at| tokens[at] == "crate" || is_top && tokens[at] == "super")
    {
        match &tokens[at + 1..] {
            [":", ":", list @ ..] if list.first() == Some(&"{") => {
                let mut depth = 0;
                for (&before, &token) in list.iter().tuple_windows() {
                    depth += i32::from(before == "{") - i32::from(before == "}");
                    match (depth, before) {
                        (0, _) => break,
                        (1, "{" | ",") if token != "}" => names.push(token),
                        _ => {}
                    }
                }
            }
            [":", ":", name, ..] => names.push(name),
            _ => {}
        }
    }
    names
}

/// A depth-first search. No cycle passes through the modules in `cleared`.
fn visit<'a>(
    graph: &'a Graph,
    module: &'a str,
    path: &mut Vec<&'a str>,
    cleared: &mut BTreeSet<&'a str>,
) -> Result<()> {
    if let Some(start) = path.iter().position(|&it| it == module) {
        bail!("the engine's modules form a cycle: {} -> {module}", path[start..].join(" -> "));
    }
    if !cleared.contains(module) {
        path.push(module);
        for used in graph.get(module).into_iter().flatten() {
            visit(graph, used, path, cleared)?;
        }
        cleared.extend(path.pop());
    }
    Ok(())
}

#[test]
fn a_cycle_is_found_however_it_is_written() {
    let with = |low: &str| {
        let files = [
            ("lib.rs", "mod low;\nmod mid;\npub mod top;\npub use top::{Other, Thing};"),
            ("low.rs", low),
            ("mid/inner.rs", "use crate::low::{a, b};\nuse super::Sibling;"),
            ("top/mod.rs", "use crate::mid;"),
        ];
        judge(&files.map(|(name, text)| (name.into(), text.into()))).map_err(|it| it.to_string())
    };
    assert_eq!(with("/// See [`crate::Thing`].\npub(crate) fn a() {}"), Ok(()));
    for upward in [
        "use crate::top::Thing;",
        "use crate::{\n    low::{a, b},\n    Thing,\n};",
        "use super::top;",
        "fn a() { crate::Other::new() }",
    ] {
        let cycle = "the engine's modules form a cycle: low -> top -> mid -> low";
        assert_eq!(with(upward), Err(cycle.into()), "{upward}");
    }
}

#[test]
fn the_engine_has_layers() {
    check().unwrap();
}
