//! Host lists and host files, in Open MPI's and MPICH's dialects and in the batch systems'.

use std::collections::HashMap;
use std::path::Path;

/// The most ranks in a job, and so the most hosts and slots.
pub const MOST_RANKS: u32 = 1 << 20;
const LONGEST_FILE: u64 = 64 << 20;

/// A host, and how many ranks it takes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Host {
    /// As ssh or srun know it.
    pub name: String,
    /// How many ranks it takes before the next host's turn.
    pub slots: u32,
    /// How many ranks it takes at most.
    pub max_slots: Option<u32>,
}

impl Host {
    pub(super) fn new(name: &str, slots: u32) -> Host {
        Host { name: name.to_owned(), slots, max_slots: None }
    }
}

/// Parses a list such as `a:4,b`.
pub fn parse_list(list: &str) -> Result<Vec<Host>, String> {
    let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    merge(entries.map(|entry| parse_entry(entry, 1)).collect::<Result<Vec<_>, _>>()?)
}

/// Parses a host file, whose lines are `a`, `a:4` or `a slots=4 max_slots=8`. An error names its line.
pub fn parse_file(text: &str) -> Result<Vec<Host>, String> {
    merge(parse_lines(text, |line| parse_entry(line, 1))?)
}

/// Parses each line that is not blank or a comment. An error names its line.
pub(super) fn parse_lines<T>(
    text: &str,
    mut parse: impl FnMut(&str) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    let entries =
        lines(text).map(|line| line.split('#').next().unwrap_or_default().trim()).zip(1..);
    entries
        .filter(|(line, _)| !line.is_empty())
        .map(|(line, number)| parse(line).map_err(|why| format!("line {number}: {why}")))
        .collect()
}

/// Parses the words `a 4 b 2`.
pub(super) fn parse_pairs<'a>(
    mut words: impl Iterator<Item = &'a str>,
) -> Result<Vec<Host>, String> {
    let mut entries = Vec::new();
    while let Some(name) = words.next() {
        entries.push(parse_entry(name, parse_count(words.next().unwrap_or_default(), None)?)?);
    }
    merge(entries)
}

/// Lines that end in LF, CRLF or CR.
pub(super) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'))
}

/// Reads a file that a person wrote: UTF-8, or UTF-16 with its byte-order mark.
pub(super) fn read_text(path: &Path) -> Result<String, String> {
    use std::io::Read;
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(LONGEST_FILE + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    if bytes.len() as u64 > LONGEST_FILE {
        return Err(format!("{} is longer than {} MiB", path.display(), LONGEST_FILE >> 20));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

pub(super) fn read_file(path: &Path) -> Result<Vec<Host>, String> {
    read_file_with_slots(path, 1)
}

/// A bare name has `slots` slots.
pub(super) fn read_file_with_slots(path: &Path, slots: u32) -> Result<Vec<Host>, String> {
    (parse_lines(&read_text(path)?, |line| parse_entry(line, slots)).and_then(merge))
        .map_err(|why| format!("host file {}: {why}", path.display()))
}

pub(super) fn parse_entry(entry: &str, default_slots: u32) -> Result<Host, String> {
    let spaced = entry.replace('=', " = ");
    let mut words = spaced.split_whitespace();
    let (name, count) = split_count(words.next().unwrap_or_default());
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "-._@:%".contains(letter);
    let colons_fit = !name.contains(':')
        || name.split('%').next().is_some_and(|ip| ip.parse::<std::net::Ipv6Addr>().is_ok());
    if name.is_empty() || name.starts_with('-') || !name.chars().all(allowed) || !colons_fit {
        return Err(format!("{name:?} is not a host name"));
    }
    let (mut slots, mut max_slots) =
        (count.map(|count| parse_count(count, words.clone().next())).transpose()?, None);
    if count == Some("") {
        words.next();
    }
    while let Some(key) = words.next() {
        let setting = match key.to_ascii_lowercase().replace('-', "_").as_str() {
            "slots" | "slot" | "cpu" | "cpus" | "count" => &mut slots,
            "max_slots" => &mut max_slots,
            _ => {
                return Err(format!(
                    "expected slots=N or max_slots=N after the host, found {key:?}"
                ));
            }
        };
        match (words.next(), words.next()) {
            (Some("="), Some(value)) => *setting = Some(parse_count(value, None)?),
            _ => return Err(format!("{key} needs a value, as in {key}=4")),
        }
    }
    let slots = slots.or(max_slots).unwrap_or(default_slots);
    if max_slots.is_some_and(|most| most < slots) {
        return Err(format!("{name} has more slots than max_slots"));
    }
    Ok(Host { name: name.to_owned(), slots, max_slots })
}

/// An IPv6 address needs brackets to take a count.
fn split_count(word: &str) -> (&str, Option<&str>) {
    if let Some((address, rest)) = word.strip_prefix('[').and_then(|word| word.split_once(']')) {
        return (address, Some(rest.trim_start_matches(':')).filter(|_| !rest.is_empty()));
    }
    match word.split_once(':') {
        Some((name, count)) if !count.contains(':') => (name, Some(count)),
        _ => (word, None),
    }
}

/// In `a: 4` the count is the next word.
fn parse_count(count: &str, next_word: Option<&str>) -> Result<u32, String> {
    let count = next_word.filter(|_| count.is_empty()).unwrap_or(count);
    (count.parse().ok().filter(|count| (1..=MOST_RANKS).contains(count)))
        .ok_or_else(|| format!("{count:?} is not a number of slots from 1 to {MOST_RANKS}"))
}

/// Adds up the slots of a host that is named more than once.
pub(super) fn merge(entries: Vec<Host>) -> Result<Vec<Host>, String> {
    let mut hosts = Vec::<Host>::new();
    let mut places = HashMap::new();
    for entry in entries {
        let place = *places.entry(entry.name.to_ascii_lowercase()).or_insert(hosts.len());
        match hosts.get_mut(place) {
            Some(host) => {
                host.slots = (host.slots + entry.slots).min(MOST_RANKS);
                host.max_slots = host
                    .max_slots
                    .zip(entry.max_slots)
                    .map(|(one, other)| (one + other).min(MOST_RANKS));
            }
            None => hosts.push(entry),
        }
    }
    if hosts.is_empty() { Err("no host is named".to_owned()) } else { Ok(hosts) }
}

/// Pairs Slurm's node list (`n[01-03,7],gpu`) with its tasks per node (`2(x4),1`).
pub(super) fn parse_slurm(nodes: &str, tasks: &str) -> Result<Vec<Host>, String> {
    let names = expand_nodes(nodes)
        .ok_or_else(|| format!("cannot understand Slurm's node list {nodes:?}"))?;
    let runs = tasks.split(',').map(|run| {
        let (count, times) =
            run.strip_suffix(')').and_then(|run| run.split_once("(x")).unwrap_or((run, "1"));
        Some(std::iter::repeat_n(parse_count(count, None).ok()?, times.parse().ok()?))
    });
    let runs = runs
        .collect::<Option<Vec<_>>>()
        .ok_or_else(|| format!("cannot understand Slurm's task counts {tasks:?}"))?;
    let counts = runs.into_iter().flatten().chain(std::iter::repeat(1));
    merge(names.iter().zip(counts).map(|(name, slots)| Host::new(name, slots)).collect())
}

fn expand_nodes(mut list: &str) -> Option<Vec<String>> {
    let (mut names, mut stems) = (Vec::new(), vec![String::new()]);
    loop {
        let (text, rest) = list.split_at(list.find(['[', ',']).unwrap_or(list.len()));
        stems.iter_mut().for_each(|stem| stem.push_str(text));
        if let Some(bracketed) = rest.strip_prefix('[') {
            let (ranges, after) = bracketed.split_once(']')?;
            let mut longer = Vec::new();
            for (stem, range) in itertools::iproduct!(&stems, ranges.split(',')) {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                for number in first.parse::<u64>().ok()?..=last.parse().ok()? {
                    longer.push(format!("{stem}{number:0width$}", width = first.len()));
                    (names.len() + longer.len() <= MOST_RANKS as usize).then_some(())?;
                }
            }
            (stems, list) = (longer, after);
        } else {
            names.extend(std::mem::replace(&mut stems, vec![String::new()]));
            let Some(after) = rest.strip_prefix(',') else { return Some(names) };
            list = after;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn brief(hosts: Result<Vec<Host>, String>) -> String {
        let show = |host: &Host| {
            format!(
                "{}*{}{}",
                host.name,
                host.slots,
                host.max_slots.map_or(String::new(), |most| format!("/{most}"))
            )
        };
        hosts.map_or_else(|why| why, |hosts| hosts.iter().map(show).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn files_are_read_as_people_type_them() {
        let text = "\u{feff}# rack 1\r\n\r\n  a:2\t# old\r\nb\tslots = 4  max-slots=8\r\nA\rc: 3\n\u{a0}me@d.example max_slots=2";
        assert_eq!(brief(parse_file(text)), "a*3 b*4/8 c*3 me@d.example*2/2");
    }

    #[test]
    fn utf16_files_are_read() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(
            &file,
            "\u{feff}a:2\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
        )
        .unwrap();
        assert_eq!(brief(read_file(file.path())), "a*2");
    }

    #[test]
    fn a_bad_line_is_named() {
        for bad in [
            "b slots=two",
            "b:0",
            "b 4",
            "b slots",
            "-oProxyCommand=x",
            "b;c",
            "b:1:2",
            "b slots=4 max_slots=2",
            "b:",
        ] {
            assert!(brief(parse_file(&format!("a\n\n{bad}\n"))).starts_with("line 3: "), "{bad}");
        }
        assert_eq!(brief(parse_file("# nothing\n")), "no host is named");
    }

    #[test]
    fn lists_take_counts_repeats_and_addresses() {
        assert_eq!(
            brief(parse_list("a:4, b,a,fd00::1,[fd00::2]:3,")),
            "a*5 b*1 fd00::1*1 fd00::2*3"
        );
    }

    #[test]
    fn slurm_s_ranges_expand() {
        assert_eq!(
            brief(parse_slurm("n[08-10,7],gpu", "2(x3),4,1")),
            "n08*2 n09*2 n10*2 n7*4 gpu*1"
        );
        assert_eq!(
            brief(parse_slurm("r[1-2]n[0-1]-ib", "8(x4)")),
            "r1n0-ib*8 r1n1-ib*8 r2n0-ib*8 r2n1-ib*8"
        );
        assert!(parse_slurm("n[1-", "1").is_err());
    }
}
