//! The parameters of the modelled machine, and the lower bounds that follow from them.
//!
//! Times are in nanoseconds, and bandwidths in bytes a nanosecond.

use crate::sequence::Kind;

pub const CACHE_CORES: u32 = 8;
pub const SOCKET_CORES: u32 = 64;
pub const NODE_CORES: u32 = 128;

/// A cache line's transfer between two cores of a socket, and between sockets.
pub const LINE_IN_SOCKET: f64 = 80.0;
pub const LINE_BETWEEN_SOCKETS: f64 = 200.0;
/// A line serves one reader at a time, each for this long.
pub const LINE_CONTENTION: f64 = 10.0;
/// A core asks for one more line this often, while earlier ones are on their way.
pub const LINE_GAP: f64 = 5.0;
/// One core's copying or combining, and the least time that a call for it takes.
pub const CORE_BANDWIDTH: f64 = 10.0;
pub const LEAST_COPY: f64 = 2.0;
/// A socket's memory. Each core has an equal share of it.
pub const MEMORY_BANDWIDTH: f64 = 200.0;
/// Where a rank's buffers are this large, they lie in memory and not in its cache.
pub const CACHE_BYTES: u64 = 1 << 20;

/// The network, in the LogGP model: its latency, a core's overhead for a message, and the gap
/// between a node's messages. It moves bytes without a core's help.
pub const LATENCY: f64 = 1500.0;
pub const OVERHEAD: f64 = 100.0;
pub const GAP: f64 = 40.0;
pub const NETWORK_BANDWIDTH: f64 = 25.0;
/// A longer message waits for its receive, and for a round trip.
pub const EAGER_BYTES: u64 = 64 << 10;

pub fn line(a: u32, b: u32) -> f64 {
    if a / SOCKET_CORES == b / SOCKET_CORES { LINE_IN_SOCKET } else { LINE_BETWEEN_SOCKETS }
}

/// The time for one core to read or write `bytes` of memory.
pub fn memory(bytes: f64) -> f64 {
    bytes * f64::from(SOCKET_CORES) / MEMORY_BANDWIDTH
}

/// The earliest times at which news reaches `count` more parties, if each that has it can pass it to
/// another every `gap`: the optimal broadcast of the postal model. That takes `latency`, but the
/// first messages of those who have it already arrive at the times in `next`.
fn postal(count: u32, mut next: Vec<f64>, latency: f64, gap: f64) -> Vec<f64> {
    let tell_one = |_| {
        let first = (0..next.len()).min_by(|&a, &b| next[a].total_cmp(&next[b])).unwrap();
        let time = next[first];
        next[first] += gap;
        next.push(time + latency);
        time
    };
    (0..count).map(tell_one).collect()
}

fn last(times: &[f64]) -> f64 {
    times.last().copied().unwrap_or(0.0)
}

/// For one core's news to reach its node, even if a line could serve both sockets at once.
fn across_a_node() -> f64 {
    let near = postal(SOCKET_CORES - 1, vec![LINE_IN_SOCKET], LINE_IN_SOCKET, LINE_CONTENTION);
    let crossings = [0.0].iter().chain(&near).map(|time| time + LINE_BETWEEN_SOCKETS).collect();
    last(&postal(SOCKET_CORES, crossings, LINE_IN_SOCKET, LINE_CONTENTION))
}

/// The bytes of a rank's output buffer.
pub fn output_bytes(kind: Kind, bytes: u64, nodes: u32) -> u64 {
    match kind {
        Kind::AllGather | Kind::AllToAll => bytes * u64::from(nodes * NODE_CORES),
        _ => bytes,
    }
}

/// No algorithm is quicker than the slowest of: spreading one rank's news, each core's copying,
/// its memory traffic, and each node's network traffic.
pub fn lower_bound(kind: Kind, bytes: u64, nodes: u32) -> f64 {
    let output = output_bytes(kind, bytes, nodes);
    let (n, remote_share) = (output as f64, f64::from(nodes - 1) / f64::from(nodes));
    let (own_share, cores) = (1.0 - remote_share, f64::from(NODE_CORES));
    // Bytes that a core must copy, that it reads and writes, and that enter a node. Between the
    // cores of a node a byte is copied twice, since they share no buffer of the user's.
    let (copied, touched, entering) = match kind {
        Kind::AllReduce => (2.0 * n, 2.0 * n, 2.0 * n * remote_share),
        Kind::AllGather => (n, n, n * remote_share),
        Kind::AllToAll => (2.0 * n * own_share, 2.0 * n * own_share, cores * n * remote_share),
        _ => (n, n, n),
    };
    let network = if nodes > 1 { LATENCY + entering / NETWORK_BANDWIDTH } else { 0.0 };
    let hop = LATENCY + 2.0 * OVERHEAD;
    let terms = [
        across_a_node(),
        last(&postal(nodes - 1, vec![hop], hop, GAP)),
        // A core cannot copy what other nodes send before the first of it has come.
        if nodes > 1 && kind != Kind::AllToAll {
            hop + n * remote_share / CORE_BANDWIDTH
        } else {
            0.0
        },
        LINE_IN_SOCKET + copied / CORE_BANDWIDTH,
        if output >= CACHE_BYTES { memory(touched) } else { 0.0 },
        network,
    ];
    terms.into_iter().fold(0.0, f64::max)
}

#[test]
fn the_postal_bound_is_the_binomial_tree_where_sending_takes_the_whole_latency() {
    assert_eq!(postal(8, vec![1.0], 1.0, 1.0), [1.0, 2.0, 2.0, 3.0, 3.0, 3.0, 3.0, 4.0]);
    assert_eq!(postal(3, vec![100.0], 100.0, 1.0), [100.0, 101.0, 102.0]);
}
