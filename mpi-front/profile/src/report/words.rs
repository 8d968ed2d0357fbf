//! Spells figures and sets of ranks for people.

use itertools::Itertools;

/// A longer list of ranks is only counted.
const MOST_RANGES: usize = 5;

/// Two or three digits that matter, and no zeros after the point.
fn digits(value: f64) -> String {
    let decimals = [100.0, 1.0].iter().filter(|&&limit| value < limit).count();
    let text = format!("{value:.decimals$}");
    if decimals > 0 { text.trim_end_matches('0').trim_end_matches('.').into() } else { text }
}

pub fn seconds(seconds: f64) -> String {
    match seconds {
        0.1.. => format!("{} s", digits(seconds)),
        0.000_1.. => format!("{} ms", digits(seconds * 1e3)),
        _ => format!("{} us", digits(seconds * 1e6)),
    }
}

pub fn percent(part: f64, whole: f64) -> String {
    let percent = if whole > 0.0 { 100.0 * part / whole } else { 0.0 };
    format!("{percent:.*}%", usize::from(percent < 9.95))
}

pub fn bytes(bytes: u64) -> String {
    let power = bytes.max(1).ilog(1000) as usize;
    let unit = ["B", "kB", "MB", "GB", "TB", "PB", "EB"][power];
    format!("{} {unit}", digits(bytes as f64 / 1000f64.powi(power as i32)))
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `0-3` and `7`, of ascending numbers.
pub fn ranges(numbers: impl IntoIterator<Item = u32>) -> Vec<String> {
    let runs = numbers.into_iter().map(|number| (number, number));
    runs.coalesce(
        |run, next| if next.0 == run.1 + 1 { Ok((run.0, next.1)) } else { Err((run, next)) },
    )
    .map(|(first, last)| if first == last { first.to_string() } else { format!("{first}-{last}") })
    .collect()
}

/// Such as "ranks 0-1 and 3".
pub fn ranks(ranks: &[u32]) -> String {
    match (ranks, &ranges(ranks.iter().copied())[..]) {
        ([rank], _) => format!("rank {rank}"),
        (_, [range]) => format!("ranks {range}"),
        (_, [others @ .., last]) if others.len() < MOST_RANGES => {
            format!("ranks {} and {last}", others.join(", "))
        }
        _ => format!("{} ranks", ranks.len()),
    }
}

#[test]
fn figures_and_ranks_are_spelt_plainly() {
    let times = [0.0, 0.000_042, 0.012_34, 0.501, 1.26, 10.0, 120.4].map(seconds);
    assert_eq!(times, ["0 us", "42 us", "12.3 ms", "0.5 s", "1.3 s", "10 s", "120 s"]);
    assert_eq!([0, 999, 1500, u64::MAX].map(bytes), ["0 B", "999 B", "1.5 kB", "18.4 EB"]);
    assert_eq!([percent(1.0, 0.0), percent(1.0, 40.0), percent(1.0, 3.0)], ["0.0%", "2.5%", "33%"]);
    let sets = [&[2][..], &[0, 1, 2], &[0, 1, 3], &[0, 2, 4, 6, 8, 10]].map(ranks);
    assert_eq!(sets, ["rank 2", "ranks 0-2", "ranks 0-1 and 3", "6 ranks"]);
}
