//! Named checks: selecting them, and counting how they end.

use std::{sync::Mutex, time::Instant};

use anyhow::{Result, ensure};

/// Prints a line for each check, and goes on after one fails.
#[derive(Default)]
pub struct Report {
    filters: Vec<String>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    passed: usize,
    skipped: usize,
    failed: Vec<String>,
}

impl Report {
    /// Runs only the checks whose name contains one of the filters; all, if there is none.
    pub fn new(filters: Vec<String>) -> Self {
        Self { filters, tally: Mutex::default() }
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
            Err(error) => {
                println!("FAIL  {name}: {error:#}");
                self.count(|tally| tally.failed.push(name.to_owned()));
            }
        }
    }

    /// Says why a check does not run.
    pub fn skip(&self, name: &str, reason: &str) {
        if self.selects(name) {
            self.skip_all(name, reason);
        }
    }

    /// Says why a whole group of checks does not run, whichever are selected.
    pub fn skip_all(&self, group: &str, reason: &str) {
        println!("skip  {group}: {reason}");
        self.count(|tally| tally.skipped += 1);
    }

    fn count(&self, change: impl FnOnce(&mut Tally)) {
        change(&mut self.tally.lock().expect("counting does not panic"));
    }

    /// Prints the totals. Fails if a check did, or if there was none.
    pub fn finish(self) -> Result<()> {
        let Tally { passed, skipped, failed } = self.tally.into_inner()?;
        println!("{passed} passed, {} failed, {skipped} skipped", failed.len());
        ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
        ensure!(passed + skipped > 0, "no check matches {:?}", self.filters);
        Ok(())
    }
}
