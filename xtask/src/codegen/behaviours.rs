//! Finds the written behaviours: the public functions under `calls/`.

use std::collections::HashMap;

use anyhow::{Result, bail};

use super::{capi, files_under, functions::Function};
use crate::support::read;

/// The Rust path of each behaviour, by name.
pub struct Behaviours(HashMap<String, String>);

impl Behaviours {
    pub fn find() -> Result<Self> {
        let sources = capi().join("src");
        let mut paths = HashMap::new();
        for file in files_under(&sources.join("calls"))? {
            let module = file.strip_prefix(&sources)?.with_extension("");
            let module = module.to_string_lossy().trim_end_matches("/mod").replace('/', "::");
            for line in read(&file)?.lines() {
                let Some(rest) = line.strip_prefix("pub fn ") else { continue };
                let name = rest.split(['(', '<']).next().unwrap_or(rest);
                if let Some(other) = paths.insert(name.to_owned(), format!("{module}::{name}")) {
                    bail!("{module}::{name} and {other} are both public; keep one");
                }
            }
        }
        Ok(Self(paths))
    }

    pub fn of(&self, function: &Function) -> Option<&str> {
        let own = self.0.get(&function.short_name());
        own.or_else(|| self.0.get(&function.behaviour)).map(String::as_str)
    }
}
