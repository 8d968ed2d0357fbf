//! Named checks: selecting them, and counting how they end.

use std::{env, sync::Mutex, time::Instant};

use anyhow::{Result, ensure};

/// Prints a line for each check, and goes on after one fails.
pub struct Report {
    filters: Vec<String>,
    skips_fail: bool,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    passed: usize,
    skipped: usize,
    left_out: usize,
    known_failures: usize,
    failed: Vec<String>,
}

impl Default for Report {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl Report {
    /// Runs only the checks whose name contains one of the filters; all, if there is none.
    pub fn new(filters: Vec<String>) -> Self {
        let skips_fail = env::var_os("CI").is_some_and(|value| !value.is_empty());
        Self { filters, skips_fail, tally: Mutex::default() }
    }

    pub fn selects(&self, name: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| name.contains(filter))
    }

    /// Runs a check, if it is selected.
    pub fn check<T>(&self, name: &str, check: impl FnOnce() -> Result<T>) {
        if !self.selects(name) {
            return;
        }
        let started = Instant::now();
        match check() {
            Ok(_) => {
                println!("ok    {name} ({:.1} s)", started.elapsed().as_secs_f64());
                self.count(|tally| tally.passed += 1);
            }
            Err(error) => self.fail(name, &format!("{error:#}")),
        }
    }

    /// Runs a check that is known to fail for `reason`. It is an error if `confirm` finds otherwise.
    pub fn known_failure(&self, name: &str, reason: &str, confirm: impl FnOnce() -> Result<()>) {
        match confirm() {
            Ok(()) => {
                println!("xfail {name}: {reason}");
                self.count(|tally| tally.known_failures += 1);
            }
            Err(error) => self.fail(name, &format!("{error:#}")),
        }
    }

    fn fail(&self, name: &str, why: &str) {
        println!("FAIL  {name}: {why}");
        self.count(|tally| tally.failed.push(name.to_owned()));
    }

    /// Says why a check is left out by design. The reason comes from a committed list or a test's head.
    pub fn leave_out(&self, name: &str, reason: &str) {
        println!("omit  {name}: {reason}");
        self.count(|tally| tally.left_out += 1);
    }

    /// Says what this machine lacks for a check. Where `CI` is set, that is a failure.
    pub fn skip(&self, name: &str, reason: &str) {
        if self.selects(name) {
            self.skip_all(name, reason);
        }
    }

    /// Says why a whole group of checks does not run, whichever are selected.
    pub fn skip_all(&self, group: &str, reason: &str) {
        if self.skips_fail {
            return self.fail(group, &format!("CI may not skip it, but {reason}"));
        }
        println!("skip  {group}: {reason}");
        self.count(|tally| tally.skipped += 1);
    }

    fn count(&self, change: impl FnOnce(&mut Tally)) {
        change(&mut self.tally.lock().expect("counting does not panic"));
    }

    /// Prints the totals. Fails if a check did, or if there was none.
    pub fn finish(self) -> Result<()> {
        let Tally { passed, skipped, left_out, known_failures, failed } =
            self.tally.into_inner()?;
        println!(
            "{passed} passed, {} failed, {known_failures} known failures, {skipped} skipped, {left_out} left out",
            failed.len()
        );
        ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
        ensure!(
            passed + skipped + left_out + known_failures > 0,
            "no check matches {:?}",
            self.filters
        );
        Ok(())
    }
}

#[test]
fn in_ci_a_skip_fails_and_what_is_left_out_does_not() {
    let passes = |skips_fail, note: fn(&Report, &str, &str)| {
        let report = Report { skips_fail, ..Report::default() };
        note(&report, "a check", "a reason");
        report.finish().is_ok()
    };
    assert!(passes(false, Report::skip));
    assert!(!passes(true, Report::skip));
    assert!(passes(true, Report::leave_out));
}
