//! The lines of `mpiexec --doctor` on RDMA.

use muster_rte::settings;
use muster_transport::ProcessName;
use muster_transport::net::{self, Config, Kind};

/// The trial gets what the ranks of a small job get: Soft-RoCE has no room for libfabric's default.
const UNIVERSE_SIZE: &str = "FI_UNIVERSE_SIZE";

/// This host's devices, and the provider that a job on several hosts would use.
pub fn diagnose() -> String {
    let devices = net::rdma_devices();
    let state = |is_active| if is_active { "active" } else { "down" };
    let mut lines: Vec<_> =
        devices.iter().map(|it| format!("device {} is {}", it.name, state(it.is_active))).collect();
    if !devices.iter().any(|device| device.is_active) {
        lines.push("no active device, so hosts use TCP".into());
        return lines.join("\n");
    }
    if std::env::var_os(UNIVERSE_SIZE).is_none() {
        // SAFETY: `--doctor` has one thread.
        unsafe { std::env::set_var(UNIVERSE_SIZE, "64") };
    }
    let config = Config {
        kind: Kind::Rdma,
        name: ProcessName { job: 0, rank: 0 },
        job_size: 2,
        host: String::new(),
        loopback_only: false,
        interface: settings::load().ok().and_then(|settings| settings.interface.clone()),
    };
    lines.push(match net::try_provider(&config) {
        Ok(provider) => format!("libfabric's provider is {provider}"),
        Err(cause) => format!("PROBLEM: hosts use TCP: {cause}"),
    });
    lines.join("\n")
}
