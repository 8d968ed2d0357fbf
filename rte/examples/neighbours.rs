//! Ranks trade values through whichever launcher started them, without MPI.

use muster_rte::{Client, client::Result};

fn main() -> Result<()> {
    let client = Client::attach()?;
    let job = client.job();
    client.put("pid", std::process::id().to_string().as_bytes());
    client.fence()?;
    let next = (job.rank + 1) % job.size;
    let (pid, node) = (client.get(next, "pid")?, job.node_of[next as usize]);
    println!(
        "rank {} of {}, under {}: rank {next} is process {} on node {node}",
        job.rank,
        job.size,
        job.launcher,
        pid.escape_ascii()
    );
    client.fence()?;
    client.finalize()
}
