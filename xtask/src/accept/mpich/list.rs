//! The suite's `testlist` files: a program or a folder a line, then ranks and options.

use std::path::Path;

use anyhow::Result;

use crate::support::read;

/// Tests of MPICH's internals, of its speed, and of the C++ bindings that MPI 3.0 removed.
const FOREIGN_FOLDERS: [&str; 3] = ["impls", "perf", "cxx"];

#[derive(Debug, Default, PartialEq)]
pub struct Entry {
    /// Relative to the top of the suite.
    pub program: String,
    pub ranks: u32,
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub seconds: Option<u64>,
    pub gigabytes: f64,
    /// The job must end with a status other than 0.
    pub must_fail: bool,
    /// The suite itself says that it needs more than the standard.
    pub is_extension: bool,
}

impl Entry {
    pub fn name(&self) -> String {
        let settings = self.environment.iter().map(|(name, value)| format!("{name}={value}"));
        let words = [self.program.clone(), self.ranks.to_string()]
            .into_iter()
            .chain(self.arguments.iter().cloned());
        words.chain(settings).collect::<Vec<_>>().join(" ")
    }

    fn parse(folder: &Path, line: &str) -> Result<Option<Self>> {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        let Some(program) = words.next() else { return Ok(None) };
        let mut entry = Self {
            program: folder.join(program).display().to_string(),
            ranks: 2,
            ..Self::default()
        };
        for word in words {
            match word.split_once('=') {
                None => entry.ranks = word.parse().unwrap_or(entry.ranks),
                Some(("arg", argument)) => entry.arguments.push(argument.to_owned()),
                Some(("env", setting)) => {
                    entry.environment.extend(
                        setting.split_once('=').map(|(name, value)| (name.into(), value.into())),
                    );
                }
                Some(("timeLimit", seconds)) => entry.seconds = Some(seconds.parse()?),
                Some(("mem", gigabytes)) => entry.gigabytes = gigabytes.parse()?,
                Some(("resultTest", _)) => entry.must_fail = true,
                // The persistent collectives, `p_*`, kept this mark after they became standard.
                Some(("strict", _)) => entry.is_extension = !program.starts_with("p_"),
                Some(_) => {}
            }
        }
        Ok(Some(entry))
    }
}

/// The entries of every file called `list`, in `folder` of the suite and below. Only some lists are generated.
pub fn entries(top: &Path, source: &Path, folder: &Path, list: &str) -> Result<Vec<Entry>> {
    let lines = |name: &str| -> Result<Vec<Entry>> {
        let file = [top, source]
            .map(|tree| tree.join(folder).join(name))
            .into_iter()
            .find(|file| file.exists());
        let text = file.map(read).transpose()?.unwrap_or_default();
        text.lines().filter_map(|line| Entry::parse(folder, line).transpose()).collect()
    };
    let is_folder = |entry: &Entry| top.join(&entry.program).is_dir();
    let mut found = lines(list)?;
    found.retain(|entry| !is_folder(entry));
    for below in lines("testlist")?.into_iter().filter(is_folder) {
        if !FOREIGN_FOLDERS.iter().any(|name| Path::new(&below.program).ends_with(name)) {
            found.extend(entries(top, source, Path::new(&below.program), list)?);
        }
    }
    Ok(found)
}

#[test]
fn options_are_read() {
    let line = "big 3 arg=-n=5 env=A=b mem=6.5 timeLimit=9 resultTest=TestStatus strict=FALSE # 7";
    let entry = Entry::parse(Path::new("io"), line).unwrap().unwrap();
    assert_eq!(entry.name(), "io/big 3 -n=5 A=b");
    assert_eq!(
        (entry.seconds, entry.gigabytes, entry.must_fail, entry.is_extension),
        (Some(9), 6.5, true, true)
    );
    assert_eq!(Entry::parse(Path::new("io"), "#big 3").unwrap(), None);
}
