//! What only Linux tells.

const IS_LINUX: bool = cfg!(all(target_os = "linux", not(muster_portable)));

fn kernel_file(path: &str) -> Option<String> {
    IS_LINUX.then(|| std::fs::read_to_string(path).ok())?
}

/// The nanoseconds that the process's first thread has spent in run queues, or 0.
pub fn time_without_core() -> u64 {
    let time = || kernel_file("/proc/self/schedstat")?.split(' ').nth(1)?.parse().ok();
    time().unwrap_or(0)
}

pub fn kernel_uses_tsc() -> bool {
    kernel_file("/sys/devices/system/clocksource/clocksource0/current_clocksource")
        .is_some_and(|source| source == "tsc\n")
}
