//! Puts the page together: its markup, style and scripts, and the data, which `page/data.js` reads.

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use miniserde::Serialize;

use super::Records;
use super::figures::{Figures, SiteNumbers, seconds};
use crate::clock::Nanos;
use crate::record::{Pair, UNKNOWN};

const MARKUP: &str = include_str!("../../page/page.html");
const STYLE: &str = include_str!("../../page/page.css");
/// Each comes after those that it imports.
const SCRIPTS: [&str; 9] = [
    include_str!("../../page/data.js"),
    include_str!("../../page/format.js"),
    include_str!("../../page/widgets.js"),
    include_str!("../../page/activity.js"),
    include_str!("../../page/timeline.js"),
    include_str!("../../page/ranks.js"),
    include_str!("../../page/traffic.js"),
    include_str!("../../page/sites.js"),
    include_str!("../../page/main.js"),
];

/// The bytes of JSON that the call sites may take.
const SITE_BYTES: usize = 1 << 20;
/// The matrix has at most this many rows. Beyond that, each stands for several ranks.
const MOST_ROWS: u32 = 256;
const LONGEST_COMMAND: usize = 2000;

#[derive(Serialize)]
struct Data {
    figures: Figures,
    /// The sites that are too cheap to be listed.
    dropped_sites: usize,
    timeline: Timeline,
    matrix: Matrix,
}

#[derive(Serialize)]
struct Timeline {
    bin_seconds: f64,
    /// The unit of the calls' times.
    tick_seconds: f64,
    /// Every call that lasted this long is there by itself.
    shortest: f64,
    /// For each of the figures' ranks.
    rows: Vec<Row>,
}

/// In Base64.
#[derive(Serialize)]
struct Row {
    /// For the calls that were not kept, two bytes a bin: the 255ths of it in MPI, and waiting.
    bins: String,
    /// Five words a call: its start, its duration, its waiting, its site and the late rank.
    calls: String,
}

#[derive(Serialize)]
struct Matrix {
    ranks_per_row: u32,
    /// In Base64, two `f32` a cell: its bytes and its messages.
    cells: String,
}

pub fn render(mut figures: Figures, records: Records, numbers: &SiteNumbers) -> String {
    let matrix = Matrix::new(figures.size, &std::mem::take(&mut figures.traffic));
    let mut room = SITE_BYTES;
    let fits = |site: &_| room.checked_sub(escaped(site).len()).map(|left| room = left);
    let listed = figures.sites.iter().map_while(fits).count();
    let dropped_sites = figures.sites.drain(listed..).count();
    figures.command.truncate(figures.command.floor_char_boundary(LONGEST_COMMAND));
    let data = Data { figures, dropped_sites, timeline: Timeline::new(records, numbers), matrix };

    // The modules become one, in which each sees the others' names.
    let lines = SCRIPTS.iter().flat_map(|script| script.lines());
    let script = lines.filter(|line| !line.starts_with("import ")).join("\n");
    let page = MARKUP.replacen("/*STYLE*/", STYLE, 1).replacen("/*SCRIPT*/", &script, 1);
    page.replacen("\"DATA\"", &escaped(&data), 1)
}

/// JSON that cannot end the element that holds it.
fn escaped(value: &impl Serialize) -> String {
    miniserde::json::to_string(value).replace('<', "\\u003c")
}

impl Timeline {
    fn new(mut records: Records, numbers: &SiteNumbers) -> Self {
        let end = records.values().map(|record| record.run.end).max().unwrap_or(0);
        records.values_mut().for_each(|record| record.timeline.reach(end));
        let most = |of: fn(&crate::timeline::Timeline) -> Nanos| {
            records.values().map(|record| of(&record.timeline)).max().unwrap_or(0)
        };
        let (shift, shortest, tick) =
            (most(|it| it.shift.into()), most(|it| it.shortest), (end >> 32) + 1);
        let rows = records.into_iter().map(|(rank, record)| {
            let mut timeline = record.timeline;
            timeline.reach(((timeline.bins.len() as u64) << shift) - 1);
            timeline.separate_calls();
            let part = |time: Nanos| ((time * 255 + (1 << shift) / 2) >> shift).min(255) as u8;
            let bins = timeline.bins[..=(end >> shift) as usize].iter();
            let bins: Vec<_> = bins.flat_map(|bin| [part(bin.in_mpi), part(bin.waiting)]).collect();
            let calls = timeline.calls.iter().sorted_by_key(|call| call.start).flat_map(|call| {
                let [start, duration, waiting] =
                    [call.start, call.duration, call.waiting].map(|it| (it / tick) as u32);
                let site = numbers[&rank].get(call.site as usize).copied().unwrap_or(UNKNOWN);
                [start, duration, waiting, site, call.late_rank]
            });
            let calls: Vec<_> = calls.flat_map(u32::to_le_bytes).collect();
            Row { bins: BASE64_STANDARD.encode(bins), calls: BASE64_STANDARD.encode(calls) }
        });
        let [bin_seconds, tick_seconds, shortest] = [1 << shift, tick, shortest].map(seconds);
        Self { bin_seconds, tick_seconds, shortest, rows: rows.collect() }
    }
}

impl Matrix {
    fn new(size: u32, traffic: &[Pair]) -> Self {
        let ranks_per_row = size.div_ceil(MOST_ROWS);
        let rows = size.div_ceil(ranks_per_row);
        let mut cells = vec![[0f32; 2]; (rows * rows) as usize];
        for pair in traffic {
            let cell =
                &mut cells[(pair.from / ranks_per_row * rows + pair.to / ranks_per_row) as usize];
            cell[0] += pair.bytes as f32;
            cell[1] += pair.messages as f32;
        }
        let bytes: Vec<_> = cells.into_iter().flatten().flat_map(f32::to_le_bytes).collect();
        Self { ranks_per_row, cells: BASE64_STANDARD.encode(bytes) }
    }
}
