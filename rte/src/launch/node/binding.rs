//! Chooses the CPUs of each rank, always within those that the launcher was given.

use itertools::Itertools;

use crate::cpus::{self, Part};
use crate::launch::message::{Binding, Level};

/// The part of this machine that holds `cpu`. Where Linux does not know the level, a near one.
pub fn part_of(cpu: usize, level: Level) -> Option<u32> {
    let parts: &[Part] = match level {
        Level::Thread => &[Part::Thread],
        Level::Core => &[Part::Core, Part::Thread],
        Level::Cache => &[Part::Cache(3), Part::Package],
        Level::Numa => &[Part::Numa],
        Level::Socket => &[Part::Package],
    };
    parts.iter().find_map(|&part| cpus::part_of(cpu, part))
}

/// The CPUs of a node's `index`th rank, if it is to be bound. CPUs with the same `group` share a
/// part of that level.
pub fn cpus_of(
    index: usize,
    binding: Binding,
    allowed: &[usize],
    group: &dyn Fn(usize, Level) -> Option<u32>,
) -> Option<Vec<usize>> {
    let to = binding.to.or(binding.width.map(|_| Level::Core))?;
    let split = |cpus: &[usize], level| -> Vec<Vec<usize>> {
        cpus.iter()
            .map(|&cpu| (group(cpu, level), cpu))
            .into_group_map()
            .into_values()
            .sorted()
            .collect()
    };
    let domains = match binding.across.filter(|&across| across > to) {
        Some(across) => split(allowed, across),
        None => vec![allowed.to_vec()],
    };
    let units = split(&domains[index % domains.len().max(1)], to);
    let width =
        if to > Level::Core { 1 } else { binding.width.unwrap_or(1) as usize }.min(units.len());
    let first = index / domains.len() * width;
    Some(
        (first..first + width)
            .flat_map(|unit| &units[unit % units.len()])
            .copied()
            .sorted()
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two sockets of four cores, whose second threads are CPUs 8 to 15.
    fn bind(
        to: Option<Level>,
        across: Option<Level>,
        width: Option<u32>,
        allowed: std::ops::Range<usize>,
    ) -> String {
        let group = |cpu: usize, level| match level {
            Level::Thread => Some(cpu as u32),
            Level::Core => Some(cpu as u32 % 8),
            _ => Some(cpu as u32 % 8 / 4),
        };
        let binding = Binding { to, across, width, report: false };
        let allowed: Vec<_> = allowed.collect();
        (0..3)
            .filter_map(|index| cpus_of(index, binding, &allowed, &group))
            .map(|cpus| cpus.iter().join(","))
            .join(" | ")
    }

    #[test]
    fn ranks_are_bound_as_asked() {
        assert_eq!(bind(None, Some(Level::Socket), None, 0..16), "");
        assert_eq!(bind(Some(Level::Core), None, None, 0..16), "0,8 | 1,9 | 2,10");
        assert_eq!(bind(Some(Level::Thread), None, None, 0..16), "0 | 1 | 2");
        assert_eq!(
            bind(None, Some(Level::Socket), Some(2), 0..16),
            "0,1,8,9 | 4,5,12,13 | 2,3,10,11"
        );
        assert_eq!(bind(Some(Level::Socket), None, None, 0..8), "0,1,2,3 | 4,5,6,7 | 0,1,2,3");
    }

    #[test]
    fn ranks_stay_inside_the_launcher_s_cpus() {
        assert_eq!(bind(Some(Level::Core), None, None, 5..7), "5 | 6 | 5");
        assert_eq!(bind(Some(Level::Core), None, Some(4), 5..7), "5,6 | 5,6 | 5,6");
    }
}
