//! Chooses the CPUs of each rank, always within those that the launcher was given.

#[cfg(test)]
mod tests;

use itertools::Itertools;

use super::program::Environment;
use crate::launch::placement::{Binding, Target};
use crate::launch::topology::{Level, Topology};

/// What binding needs to know of a rank.
#[derive(Clone, Copy, Default)]
pub struct Rank {
    pub number: u32,
    pub openmp: Option<OpenMp>,
}

/// An OpenMP runtime that will bind its threads, starting from the first CPU that it may use.
#[derive(Clone, Copy)]
pub struct OpenMp {
    threads: Option<usize>,
}

impl OpenMp {
    /// `is_alone`: no other rank of the node has these variables.
    pub fn of(environment: &Environment, is_alone: bool) -> Option<OpenMp> {
        let get = |name: &str| {
            let value = environment.get(std::ffi::OsStr::new(name))?.to_str()?.trim();
            Some(value.to_ascii_lowercase()).filter(|value| !value.is_empty())
        };
        let places = get("OMP_PLACES");
        let binds = get("OMP_PROC_BIND").map_or(places.is_some(), |policy| policy != "false");
        let names_cpus = places.is_some_and(|it| !it.starts_with(char::is_alphabetic));
        let threads =
            get("OMP_NUM_THREADS").and_then(|it| it.split(',').next()?.parse::<u16>().ok());
        let threads = threads.filter(|&threads| threads > 0).map(usize::from);
        (binds && !(names_cpus && is_alone)).then_some(OpenMp { threads })
    }
}

/// The CPUs of each of a job's ranks on a node, if it is to be bound. `earlier` ranks of other jobs
/// run there already.
pub fn cpus_of(
    ranks: &[Rank],
    earlier: usize,
    binding: &Binding,
    host: impl FnOnce() -> Topology,
) -> Result<Vec<Option<Topology>>, String> {
    let asks = binding.to != Target::Implied || binding.across.is_some() || binding.width.is_some();
    let lists = binding.within.is_some() || !binding.pinned.is_empty();
    if !asks && !lists && ranks.iter().all(|rank| rank.openmp.is_none()) {
        return Ok(vec![None; ranks.len()]);
    }
    let host = host();
    let allowed = binding.allowed(host.clone())?;
    check_parts(binding, &allowed)?;
    let count = earlier + ranks.len();
    let mut sets = match &binding.to {
        Target::Lists(lists) => {
            let lists = lists.iter().cycle().take(count);
            lists.map(|list| allowed.select(list, Level::Thread)).try_collect()?
        }
        Target::RoundRobin => {
            let threads = allowed.split(Level::Thread).into_iter();
            threads.sorted_by_key(Topology::numbers).cycle().take(count).collect()
        }
        &Target::Parts(level, parts) => {
            let cores = binding.width.filter(|_| level <= Level::Core);
            let level = if cores.is_some() { level.min(binding.unit()) } else { level };
            spread(count, level, parts.or(cores).unwrap_or(1), binding, &allowed)
        }
        Target::Implied => match (binding.width, binding.across) {
            (Some(width), _) => spread(count, binding.unit(), width, binding, &allowed),
            // As in Open MPI, ranks that outnumber the CPUs are bound only on request.
            (None, Some(level)) if count <= allowed.numbers().len() => {
                spread(count, level, binding.stride.unwrap_or(1), binding, &allowed)
            }
            _ => vec![allowed; count],
        },
        Target::Unbound => vec![allowed; count],
    };
    for (rank, set) in ranks.iter().zip(&mut sets[earlier..]) {
        if let Some(list) = binding.pinned.get(&rank.number) {
            *set = (host.select(list, binding.unit()))
                .map_err(|why| format!("for rank {}, {why}", rank.number))?;
        }
    }
    if binding.to != Target::Unbound {
        let earlier = std::iter::repeat_n(Some(OpenMp { threads: None }), earlier);
        separate_threads(&mut sets, earlier.chain(ranks.iter().map(|rank| rank.openmp)));
    }
    let is_asked = asks && binding.to != Target::Unbound && count <= host.numbers().len();
    Ok(sets.drain(earlier..).map(|set| (is_asked || set != host).then_some(set)).collect())
}

fn check_parts(binding: &Binding, allowed: &Topology) -> Result<(), String> {
    let Some((level, assumed)) = binding.across.zip(binding.assumed_parts) else { return Ok(()) };
    match allowed.split(level).len() {
        parts if parts == assumed as usize => Ok(()),
        parts => Err(format!(
            "the job may use {parts} {} here, but was laid out for the {assumed} of mpiexec's own \
             host; give the ranks on each host with -N, and no span",
            level.plural()
        )),
    }
}

/// Spreads `count` ranks over the mapping's parts, and gives each `width` parts of level `to` there.
fn spread(
    count: usize,
    to: Level,
    width: u32,
    binding: &Binding,
    allowed: &Topology,
) -> Vec<Topology> {
    let width = width as usize;
    // Unless threads count as CPUs, each core gets a rank before any gets two.
    let default = if (to, width) == (Level::Thread, 1) { binding.unit() } else { Level::Machine };
    let parts = allowed.split(binding.across.unwrap_or(default));
    let enough = || width.div_ceil(allowed.parts_in(&parts[0], to).len());
    let stride = match (binding.stride, binding.per_part) {
        (Some(stride), _) => stride as usize,
        (None, Some(_)) => 1,
        (None, None) => enough(),
    };
    let domains: Vec<_> = parts.chunks(stride).map(Topology::join).collect();
    let units: Vec<_> = domains.iter().map(|domain| allowed.parts_in(domain, to)).collect();

    let unit = to.min(binding.unit());
    let cores = if to <= Level::Core { width } else { binding.width.unwrap_or(1) as usize };
    let room: Vec<_> = match binding.per_part {
        Some(ranks) => vec![ranks as usize; domains.len()],
        None => domains.iter().map(|domain| domain.split(unit).len() / cores).collect(),
    };
    let mut places = places(count, &room, binding.per_part.is_some());
    match binding.consecutive {
        Some(true) => places.sort_unstable(),
        Some(false) => places.sort_unstable_by_key(|&(domain, index)| (index, domain)),
        None => {}
    }
    let set = |(domain, index): (usize, usize)| {
        let units: &[Topology] = &units[domain];
        let width = width.min(units.len());
        Topology::join(units.iter().cycle().skip(index * width % units.len()).take(width))
    };
    places.into_iter().map(set).collect()
}

/// Each rank's domain, and its index there. Domains take turns, or are filled one by one, until each
/// has as many as it has `room` for; and then again.
fn places(count: usize, room: &[usize], fills: bool) -> Vec<(usize, usize)> {
    let least = usize::from(room.iter().all(|&room| room == 0));
    let mut round: Vec<_> = (room.iter().enumerate())
        .flat_map(|(domain, &room)| (0..room.max(least).min(count)).map(move |turn| (domain, turn)))
        .collect();
    if !fills {
        round.sort_unstable_by_key(|&(domain, turn)| (turn, domain));
    }
    let mut load = vec![0; room.len()];
    let place = |&(domain, _): &(usize, usize)| {
        load[domain] += 1;
        (domain, load[domain] - 1)
    };
    round.iter().cycle().take(count).map(place).collect()
}

/// Divides each set among the OpenMP ranks that share it, whose threads would else pile up on its
/// first cores. A rank with more threads gets more.
fn separate_threads(sets: &mut [Topology], ranks: impl Iterator<Item = Option<OpenMp>>) {
    let sharing = (sets.iter().zip(ranks).enumerate())
        .filter_map(|(index, (set, openmp))| Some((set.numbers(), (index, openmp?.threads))))
        .into_group_map();
    for ranks in sharing.into_values() {
        let set = &sets[ranks[0].0];
        let cores = Some(set.split(Level::Core)).filter(|cores| cores.len() >= ranks.len());
        let units = cores.unwrap_or_else(|| set.split(Level::Thread));
        let threads = ranks.iter().map(|&(_, threads)| threads).collect::<Option<Vec<_>>>();
        let shares = (threads.filter(|threads| threads.iter().sum::<usize>() <= units.len()))
            .unwrap_or_else(|| vec![1; ranks.len()]);
        let (total, mut before) = (shares.iter().sum::<usize>(), 0);
        for (&(index, _), share) in ranks.iter().zip(shares) {
            let (first, length) = (before * units.len() / total, share * units.len() / total);
            sets[index] = Topology::join(&units[first..first + length.max(1)]);
            before += share;
        }
    }
}
