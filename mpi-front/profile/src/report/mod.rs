//! Turns the ranks' records into figures, the page, and the lines for the terminal.

mod causes;
mod chains;
pub mod figures;
pub mod page;
pub mod words;

use std::collections::BTreeMap;
use std::path::Path;

use figures::Figures;
use itertools::Itertools;
use miniserde::json;

use crate::output::{self, Output};
use crate::record::Record;

/// What the terminal shows of each list.
const SITES_SHOWN: usize = 4;
const CAUSES_SHOWN: usize = 3;
/// A cause with a smaller share of the time is shown only if it is the first.
const LEAST_SHARE: f64 = 0.01;

/// By rank. Some may be missing.
pub type Records = BTreeMap<u32, Record>;

pub struct Outline {
    pub command: String,
    pub size: u32,
    pub failure: Option<String>,
}

/// Writes the files, and gives the lines for the terminal.
pub fn write(outline: Outline, records: Records, output: &Output) -> Vec<String> {
    let (figures, numbers) = Figures::new(outline, &records);
    let mut lines = summary(&figures);
    let json = output.figures.as_deref().map(|path| save(path, &json::to_string(&figures)));
    let page =
        output.page.as_deref().map(|path| save(path, &page::render(figures, records, &numbers)));
    let (written, errors): (Vec<_>, Vec<_>) = page.into_iter().chain(json).partition_result();
    lines.extend((!written.is_empty()).then(|| format!("The report is {}", written.join(" and "))));
    lines.extend(errors.iter().map(|error| format!("muster: {error}")));
    lines
}

/// Gives the path as text.
fn save(path: &Path, text: &str) -> Result<String, String> {
    std::fs::write(path, text).map_err(|error| output::cannot_write(path, &error))?;
    Ok(path.display().to_string())
}

pub fn summary(figures: &Figures) -> Vec<String> {
    let Figures { split, sites, causes, .. } = figures;
    let share = |time| words::percent(time, split.total());
    let until = if figures.failure.is_some() { " until the job failed" } else { "" };
    let mut lines = vec![
        format!(
            "Profile: {} ran for {}{until}, {} of it in MPI: {} waiting, {} transfer",
            words::counted(figures.size.into(), "rank"),
            words::seconds(figures.duration),
            share(split.waiting + split.transfer),
            share(split.waiting),
            share(split.transfer),
        ),
        format!(
            "  {:>5} {:>7} {:>9} {:>10}  costliest calls",
            "time", "waiting", "per rank", "calls"
        ),
    ];
    lines.extend(sites.iter().take(SITES_SHOWN).map(|site| {
        let (time, waiting, calls) = (share(site.time()), share(site.waiting), site.calls);
        let each = words::seconds(site.time() / f64::from(site.ranks));
        format!("  {time:>5} {waiting:>7} {each:>9} {calls:>10}  {}", site.label())
    }));
    let count = causes.iter().filter(|cause| cause.time >= split.total() * LEAST_SHARE).count();
    lines.extend(
        causes.iter().take(count.clamp(1, CAUSES_SHOWN)).map(|cause| format!("  {}", cause.text)),
    );
    lines.extend(figures.notes.iter().cloned());
    lines
}

/// Names from the program cannot steer the terminal.
pub fn for_terminal(lines: &[String]) -> String {
    lines.iter().map(|line| line.replace(char::is_control, "?") + "\n").join("")
}
