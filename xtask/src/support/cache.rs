//! Downloads and slow builds, kept outside the checkout so that every checkout shares them.

use std::{
    env,
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

/// `muster` in the user's cache folder.
pub fn folder() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder = base.context("neither XDG_CACHE_HOME nor HOME is set")?.join("muster");
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}

/// Waits for the named lock, which is held until the file is dropped.
pub fn lock(name: &str) -> Result<File> {
    let file = File::create(folder()?.join(format!("{name}.lock")))?;
    file.lock()?;
    Ok(file)
}

/// The name of an entry that is made from `content`.
pub fn versioned(name: &str, content: impl Hash) -> String {
    let mut version = DefaultHasher::new();
    content.hash(&mut version);
    format!("{name}-{:016x}", version.finish())
}

/// The entry, if it has been made.
pub fn existing(name: &str) -> Option<PathBuf> {
    let folder = folder().ok()?;
    let entry = folder.join(name);
    (folder.join(format!("{name}.ready")).exists() && entry.exists()).then_some(entry)
}

/// The folder `name`, which `fill` fills once, starting from empty. Put the version in the name.
pub fn entry(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let _lock = lock(name)?;
    if let Some(entry) = existing(name) {
        return Ok(entry);
    }
    let entry = folder()?.join(name);
    eprintln!("Preparing {}", entry.display());
    if entry.exists() {
        fs::remove_dir_all(&entry)?;
    }
    fs::create_dir(&entry)?;
    fill(&entry).with_context(|| format!("cannot prepare {name}"))?;
    File::create(folder()?.join(format!("{name}.ready")))?;
    Ok(entry)
}
