//! Files that give each rank its host: Open MPI's rank files, and its sequential host files.

use std::collections::BTreeMap;
use std::path::Path;

use super::hosts::{self, MOST_RANKS};
use super::topology::CpuList;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostName {
    Named(String),
    /// The job's host with this index.
    Relative(usize),
}

/// Where one rank is to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub host: HostName,
    pub cpus: Option<CpuList>,
}

/// Reads lines such as `rank 0=a slot=1:0-2`, in any order.
pub fn read(path: &Path) -> Result<Vec<Assignment>, String> {
    parse(&hosts::read_text(path)?).map_err(|why| format!("rank file {}: {why}", path.display()))
}

/// Reads a file with a line for each rank: its host, and perhaps its cores.
pub fn read_sequence(path: &Path) -> Result<Vec<Assignment>, String> {
    let assignment = |line: &str| {
        let (host, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let cpus = CpuList::logical(rest);
        Ok(Assignment { host: host_name(if cpus.is_some() { host } else { line })?, cpus })
    };
    let lines = hosts::parse_lines(&hosts::read_text(path)?, assignment).and_then(not_empty);
    lines.map_err(|why| format!("host file {}: {why}", path.display()))
}

fn not_empty(ranks: Vec<Assignment>) -> Result<Vec<Assignment>, String> {
    if ranks.is_empty() { Err("no rank is named".to_owned()) } else { Ok(ranks) }
}

fn parse(text: &str) -> Result<Vec<Assignment>, String> {
    let mut ranks = BTreeMap::new();
    hosts::parse_lines(text, |line| {
        let (rank, assignment) = parse_line(line)?;
        ranks
            .insert(rank, assignment)
            .map_or(Ok(()), |_| Err(format!("rank {rank} is named twice")))
    })?;
    match ranks.keys().zip(0..).find(|&(&rank, expected)| rank != expected) {
        Some((_, missing)) => Err(format!("rank {missing} has no line")),
        None => not_empty(ranks.into_values().collect()),
    }
}

fn parse_line(line: &str) -> Result<(u32, Assignment), String> {
    let malformed = || format!("expected a line such as \"rank 0=HOST slot=1-2\", found {line:?}");
    let spaced = line.replace('=', " = ");
    let words: Vec<_> = spaced.split_whitespace().collect();
    let is = |word: &str, key: &str| word.trim_end_matches(['s', 'S']).eq_ignore_ascii_case(key);
    let [key, rank, "=", host, rest @ ..] = &words[..] else { return Err(malformed()) };
    let rank = rank.parse().ok().filter(|&rank| rank < MOST_RANKS && is(key, "rank"));
    let cpus = match rest {
        [] => None,
        [key, "=", list @ ..] if is(key, "slot") => {
            Some(CpuList::logical(&list.join(" ")).ok_or_else(malformed)?)
        }
        _ => return Err(malformed()),
    };
    Ok((rank.ok_or_else(malformed)?, Assignment { host: host_name(host)?, cpus }))
}

fn host_name(entry: &str) -> Result<HostName, String> {
    let index = entry.strip_prefix("+n").or(entry.strip_prefix("+N"));
    match index.and_then(|index| index.parse().ok()) {
        Some(index) => Ok(HostName::Relative(index)),
        None => Ok(HostName::Named(hosts::parse_entry(entry, 1)?.name)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_read_as_people_type_them() {
        let clean = parse("rank 0=a slot=1:0-2,4\nrank 1=+n1\n").unwrap();
        let socket = Some(Some((1, 1)));
        let cpus = CpuList::Logical(vec![(socket, Some((0, 2))), (socket, Some((4, 4)))]);
        assert_eq!(clean[0], Assignment { host: HostName::Named("a".into()), cpus: Some(cpus) });
        assert_eq!(clean[1], Assignment { host: HostName::Relative(1), cpus: None });
        let typed = "\u{feff}# two\r\n\r\n Rank\t1 = +n1 # last\r\nrank 0 =a  slots = 1:0 - 2, 4";
        assert_eq!(parse(typed).unwrap(), clean);
    }

    #[test]
    fn mistakes_are_named() {
        for (text, word) in [
            ("rank 0=a\nrank 0=b", "line 2: rank 0 is named twice"),
            ("rank 0=a\nrank 2=b", "rank 1 has no line"),
            ("rank 0=a slot=2-1", "line 1: expected"),
            ("rank 0=a slot=1 2", "line 1: expected"),
            ("rank 0=a cpu=1", "line 1: expected"),
            ("rank 0=-a slot=1", "not a host name"),
            ("a slots=4", "line 1: expected"),
            ("# none", "no rank"),
        ] {
            assert!(parse(text).unwrap_err().contains(word), "{text}");
        }
    }
}
