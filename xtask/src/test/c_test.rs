//! A C or Fortran test, and what its leading comment asks for. `docs/testing.md` lists the keys.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::mode::Mode;
use crate::support::{
    c_tests, files_under, fortran_tests,
    process::Outcome,
    read,
    variants::{Abi, Named, Transport},
};

pub struct CTest {
    /// `chapter/name`
    pub name: String,
    pub source: PathBuf,
    /// A job for each; 0 is a run without a launcher.
    pub ranks: Vec<u32>,
    pub abis: Vec<Abi>,
    pub transports: Vec<Transport>,
    pub seconds: u64,
    /// Why it runs only on request.
    pub large: Option<String>,
    pub schedule: Schedule,
    pub cases: Vec<Case>,
}

/// What else may run at the same time as a test.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Schedule {
    /// As many tests as there are cores.
    Busy,
    /// It mostly sleeps, so it runs beside those.
    Idle,
    /// It compares times, which other tests would distort.
    Alone,
}

/// One way to run the program, and how that must end.
#[derive(Clone, Default)]
pub struct Case {
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
    /// The modes that would take its subject away, each with the reason.
    pub exceptions: Vec<(Mode, String)>,
    pub status: i32,
    pub stdout: Vec<String>,
    pub stderr: Vec<String>,
}

pub fn all() -> Result<Vec<CTest>> {
    let load = |source: PathBuf| {
        CTest::parse(&source, &read(&source)?)
            .with_context(|| format!("in the head of {}", source.display()))
    };
    let fortran = ["F", "F90"].map(|extension| files_under(&fortran_tests(), extension)).concat();
    files_under(&c_tests(), "c").into_iter().chain(fortran).map(load).collect()
}

impl CTest {
    pub fn is_fortran(&self) -> bool {
        self.source.starts_with(fortran_tests())
    }

    pub fn is_openshmem(&self) -> bool {
        self.name.starts_with("shmem/")
    }

    /// One job that is quick: of three ranks if there is one, which is the least with a third party.
    pub fn small_size(&self) -> Option<u32> {
        let few = self.ranks.iter().filter(|&&ranks| ranks <= 3).max();
        few.or(self.ranks.iter().min()).copied()
    }

    fn parse(source: &Path, text: &str) -> Result<Self> {
        let (name, comment) = match source.strip_prefix(fortran_tests()) {
            Ok(name) => (Path::new("fortran").join(name), "! "),
            Err(_) => (source.strip_prefix(c_tests())?.to_owned(), "// "),
        };
        let mut test = Self {
            name: name.with_extension("").display().to_string(),
            source: source.to_owned(),
            ranks: vec![2],
            abis: Abi::ALL.to_vec(),
            transports: Transport::ALL.to_vec(),
            seconds: 60,
            large: None,
            schedule: Schedule::Busy,
            cases: Vec::new(),
        };
        let mut common = Case::default();
        let head = text.lines().take_while(|line| !line.starts_with('#'));
        for (key, value) in head.filter_map(|line| line.strip_prefix(comment)?.split_once(':')) {
            let (value, words) = (value.trim(), value.split_whitespace());
            let case = test.cases.last_mut().unwrap_or(&mut common);
            match key {
                "ranks" => test.ranks = words.map(str::parse).collect::<Result<_, _>>()?,
                "abis" => test.abis = words.map(Abi::named).collect::<Result<_>>()?,
                "transports" => {
                    test.transports = words.map(Transport::named).collect::<Result<_>>()?
                }
                "seconds" => test.seconds = value.parse()?,
                "large" => test.large = Some(value.to_owned()),
                "idle" => test.schedule = Schedule::Idle,
                "alone" => test.schedule = Schedule::Alone,
                "case" => test
                    .cases
                    .push(Case { arguments: words.map(String::from).collect(), ..common.clone() }),
                "except" => {
                    let (mode, reason) =
                        value.split_once(", ").context("`except` takes MODE, REASON")?;
                    case.exceptions.push((Mode::named(mode)?, reason.to_owned()));
                }
                "status" => case.status = value.parse()?,
                "stdout" => case.stdout.push(value.to_owned()),
                "stderr" => case.stderr.push(value.to_owned()),
                "env" => {
                    let (name, value) = value.split_once('=').context("`env` takes NAME=value")?;
                    case.environment.push((name.to_owned(), value.to_owned()));
                }
                // Prose has spaces or capitals before its colon; anything else is a misspelt key.
                _ => ensure!(
                    !key.bytes().all(|byte| byte.is_ascii_lowercase()),
                    "there is no key `{key}`"
                ),
            }
        }
        if test.cases.is_empty() {
            test.cases.push(common);
        }
        Ok(test)
    }
}

impl Case {
    pub fn judge(&self, outcome: &Outcome) -> Result<()> {
        ensure!(
            outcome.code() == Some(self.status),
            "expected status {}, but {outcome}",
            self.status
        );
        for (stream, printed, texts) in
            [("stdout", &outcome.stdout, &self.stdout), ("stderr", &outcome.stderr, &self.stderr)]
        {
            for text in texts {
                ensure!(printed.contains(text), "expected {text:?} on {stream}, but {outcome}");
            }
        }
        ensure!(
            outcome.stderr.is_empty() || !self.stderr.is_empty(),
            "expected nothing on stderr, but {outcome}"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<CTest> {
        CTest::parse(&c_tests().join("p2p/ring.c"), text)
    }

    #[test]
    fn cases_inherit_what_precedes_them() {
        let test = parse(
            "// A ring: of ranks.\n// ranks: 1 3\n// status: 2\n// case: a b\n// case: c\n// status: 7\n",
        );
        let test = test.unwrap();
        assert_eq!((test.name.as_str(), test.ranks), ("p2p/ring", vec![1, 3]));
        let cases: Vec<_> =
            test.cases.iter().map(|case| (case.arguments.join("+"), case.status)).collect();
        assert_eq!(cases, [("a+b".to_owned(), 2), ("c".to_owned(), 7)]);
    }

    #[test]
    fn an_exception_needs_a_reason() {
        assert!(parse("// except: nodes\n").is_err());
        let test = parse("// case: a\n// case: b\n// except: nodes, it counts cores\n").unwrap();
        assert_eq!(test.cases[0].exceptions, []);
        assert_eq!(test.cases[1].exceptions, [(Mode::Nodes, "it counts cores".to_owned())]);
    }

    #[test]
    fn a_misspelt_key_is_refused() {
        assert_eq!(parse("// rank: 3\n").err().unwrap().to_string(), "there is no key `rank`");
    }
}
