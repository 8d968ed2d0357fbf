//! How much of the machine this process may use, by Linux's `/proc` and control groups.

use std::fs;
use std::path::{Path, PathBuf};

pub fn available_memory() -> Option<u64> {
    available_memory_under(Path::new("/"))
}

pub fn cpu_quota() -> Option<usize> {
    cpu_quota_under(Path::new("/"))
}

fn available_memory_under(root: &Path) -> Option<u64> {
    let meminfo = fs::read_to_string(root.join("proc/meminfo")).unwrap_or_default();
    let swap = field(&meminfo, "SwapFree:").unwrap_or(0);
    let machine = field(&meminfo, "MemAvailable:").map(|memory| (memory + swap) << 10);
    let groups = control_groups(root, "memory").into_iter().filter_map(|group| {
        let either = |v2, v1| number(&group, v2).or_else(|| number(&group, v1));
        let limit = either("memory.max", "memory.limit_in_bytes")?;
        let used = either("memory.current", "memory.usage_in_bytes")?;
        let stat = fs::read_to_string(group.join("memory.stat")).unwrap_or_default();
        let cached = |v1, v2| field(&stat, v1).or_else(|| field(&stat, v2)).unwrap_or(0);
        let reclaimable = cached("total_active_file", "active_file")
            + cached("total_inactive_file", "inactive_file");
        Some(limit.saturating_sub(used.saturating_sub(reclaimable)))
    });
    groups.chain(machine).min()
}

fn cpu_quota_under(root: &Path) -> Option<usize> {
    let quotas = control_groups(root, "cpu").into_iter().filter_map(|group| {
        let (quota, period) = match fs::read_to_string(group.join("cpu.max")) {
            Ok(text) => {
                let (quota, period) = text.trim().split_once(' ')?;
                (quota.parse().ok()?, period.parse().ok()?)
            }
            Err(_) => (number(&group, "cpu.cfs_quota_us")?, number(&group, "cpu.cfs_period_us")?),
        };
        usize::try_from(u64::checked_div(quota, period)?.max(1)).ok()
    });
    quotas.min()
}

/// The folders of this process's group and of those above it, in either version of the hierarchy.
/// A container may see only the topmost of them.
fn control_groups(root: &Path, controller: &str) -> Vec<PathBuf> {
    let memberships = fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let mut folders = Vec::new();
    for line in memberships.lines() {
        let Some((_, membership)) = line.split_once(':') else { continue };
        let Some((controllers, group)) = membership.split_once(":/") else { continue };
        if controllers.is_empty() || controllers.split(',').any(|name| name == controller) {
            let mount = root.join("sys/fs/cgroup").join(controllers);
            folders.extend(Path::new(group).ancestors().map(|group| mount.join(group)));
        }
    }
    folders
}

/// `None` also for "max" and -1, which mean that there is no limit.
fn number(group: &Path, file: &str) -> Option<u64> {
    fs::read_to_string(group.join(file)).ok()?.trim().parse().ok()
}

fn field(table: &str, name: &str) -> Option<u64> {
    table.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next()?.parse().ok())?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        root
    }

    #[test]
    fn the_tightest_group_of_version_2_decides() {
        let root = machine(&[
            ("proc/meminfo", "MemAvailable:  1000 kB\nSwapFree: 24 kB\n"),
            ("proc/self/cgroup", "0::/job/step\n"),
            ("sys/fs/cgroup/job/step/cpu.max", "max 100000\n"),
            ("sys/fs/cgroup/job/step/memory.max", "max\n"),
            ("sys/fs/cgroup/job/cpu.max", "250000 100000\n"),
            ("sys/fs/cgroup/job/memory.max", "9000\n"),
            ("sys/fs/cgroup/job/memory.current", "5000\n"),
            ("sys/fs/cgroup/job/memory.stat", "inactive_file 700\nactive_file 300\n"),
            ("sys/fs/cgroup/cpu.max", "800000 100000\n"),
        ]);
        assert_eq!(cpu_quota_under(root.path()), Some(2));
        assert_eq!(available_memory_under(root.path()), Some(5000));
    }

    #[test]
    fn a_container_of_version_1_sees_its_group_at_the_top() {
        let root = machine(&[
            ("proc/meminfo", "MemAvailable:  1000 kB\nSwapFree: 24 kB\n"),
            ("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n"),
            ("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n"),
            ("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"),
        ]);
        assert_eq!(cpu_quota_under(root.path()), Some(1));
        assert_eq!(available_memory_under(root.path()), Some(1 << 20));
    }

    #[test]
    fn without_proc_there_are_no_limits() {
        let root = machine(&[]);
        assert_eq!(cpu_quota_under(root.path()), None);
        assert_eq!(available_memory_under(root.path()), None);
    }
}
