//! One real rank in a job of 100,000, whose PMIx server and other ranks are mocks.
//!
//! The real rank is the last, alone on its node. It is a leaf of the reduction tree, so in an allreduce
//! it sends first. Its peers send its own operand back, which is the maximum if all ranks agree.

use std::collections::HashMap;
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_pmix_wire::pmi::format_mapping;
use muster_pmix_wire::pmix::{
    Format, Frame, Hello, Info, JobData, ProcData, RankData, Reply, Request, Welcome, keys,
};
use muster_rte::extension::{LAUNCHER_KEY, NODE_MAP_KEY};
use muster_transport::net::{self, Config, Kind};
use muster_transport::{Directory, Header, Network, Peer, ProcessName, Sink};

const SIZE: u32 = 100_000;
const REAL_RANK: u32 = SIZE - 1;
/// The nodes of the other ranks, which have up to 128 each.
const NODES: u32 = 782;
const JOB: u64 = 7;
const FORMAT: Format = Format::Plain;
const LIMIT_KIB: u64 = 2_000_000 / 1024;
const TIMEOUT: Duration = Duration::from_secs(300);
const RANK_VARIABLE: &str = "LARGE_JOB_RANK";

fn be_the_rank() {
    muster_mpi::run::<()>(|world| {
        let copies = (0..10).map(|_| world.duplicate()).collect::<Result<Vec<_>, _>>()?;
        assert!(copies.iter().all(|it| (it.rank(), it.size()) == (REAL_RANK as _, SIZE as _)));
        println!("{}", std::fs::read_to_string("/proc/self/status")?);
        // The mocks take no part in the last barrier.
        std::process::exit(0)
    });
}

fn placed(node_of: fn(u32) -> u32) -> Vec<u32> {
    (0..REAL_RANK).map(node_of).chain([NODES]).collect()
}

fn as_mpiexec_describes(node_of: &[u32]) -> Vec<Info> {
    vec![Info::new(LAUNCHER_KEY, "1"), Info::new(NODE_MAP_KEY, format_mapping(node_of).as_str())]
}

/// An entry for each node, and one for each rank.
fn as_libpmix_describes(node_of: &[u32]) -> Vec<Info> {
    let mut members = vec![Vec::new(); NODES as usize + 1];
    let host = |node| Info::new(keys::HOST_NAME, format!("node{node}").as_str());
    let mut values = Vec::new();
    for (rank, &node) in (0..).zip(node_of) {
        let local_rank = Info::new(keys::LOCAL_RANK, members[node as usize].len() as u32);
        let own = vec![host(node), Info::new(keys::NODE_ID, node), local_rank];
        values.push(RankData { rank, values: own }.encode(FORMAT));
        members[node as usize].push(rank.to_string());
    }
    values.extend((0..).zip(members).map(|(node, ranks)| {
        let ranks = Info::new(keys::LOCAL_PEERS, ranks.join(",").as_str());
        Info::new(keys::NODE_ARRAY, vec![host(node), ranks])
    }));
    values
}

/// Mock ranks only answer.
struct NoAddresses;

impl Directory for NoAddresses {
    fn look_up(&self, _: Peer, _: muster_transport::Reply) {
        unreachable!("a mock rank never connects");
    }

    fn identify(&self, name: ProcessName) -> Peer {
        Peer(name.rank)
    }
}

#[derive(Default)]
struct EagerMessages(Vec<(Header, Vec<u8>)>);

impl Sink for EagerMessages {
    fn packet(&mut self, _: Peer, header: Header, payload: &[u8]) {
        self.0.extend((header.kind == 0).then(|| (header, payload.into())));
    }
}

struct MockJob {
    description: Vec<u8>,
    /// Those whose address has been asked for.
    ranks: HashMap<u32, Box<dyn Network>>,
    echoes: usize,
}

impl MockJob {
    fn answer(&mut self, request: Request) -> Vec<u8> {
        let reply = match request {
            Request::JobInfo => return std::mem::take(&mut self.description),
            Request::Get { proc, key: Some(key), .. } => {
                let value = match key.as_str() {
                    "muster.job" => JOB.to_le_bytes().into(),
                    _ => self.address_of(proc.rank),
                };
                Reply::Data(vec![ProcData {
                    proc,
                    values: vec![Info::with_key(&key, value).unwrap()],
                }])
            }
            _ => Reply::DONE,
        };
        reply.encode(FORMAT)
    }

    fn address_of(&mut self, rank: u32) -> Vec<u8> {
        let (name, host) = (ProcessName { job: JOB, rank }, "mock".into());
        let config = Config {
            kind: Kind::Tcp,
            name,
            job_size: 1,
            host,
            loopback_only: true,
            interface: None,
        };
        let open = || net::open(config, Arc::new(NoAddresses)).unwrap();
        self.ranks.entry(rank).or_insert_with(open).process_address()
    }

    fn echo(&mut self) {
        for (&rank, network) in &mut self.ranks {
            let mut arrived = EagerMessages::default();
            // The link breaks when the real rank exits.
            _ = network.poll(&mut arrived);
            for (Header { kind, words: [context, _, tag] }, payload) in arrived.0 {
                let header = Header { kind, words: [context, rank, tag] };
                network.send(Peer(REAL_RANK), header, &payload.as_slice()).unwrap();
                self.echoes += 1;
            }
        }
    }

    /// Until the rank hangs up.
    fn serve(&mut self, mut socket: TcpStream, start: Instant) {
        socket.set_read_timeout(Some(Duration::from_millis(1))).unwrap();
        let (mut bytes, mut piece, mut is_admitted) = (Vec::new(), [0; 4096], false);
        while start.elapsed() < TIMEOUT {
            match socket.read(&mut piece) {
                Ok(len @ 1..) => bytes.extend(&piece[..len]),
                Err(it) if matches!(it.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                _ => return,
            }
            if !is_admitted && let Some((_, len)) = Hello::decode(&bytes).unwrap() {
                bytes.drain(..len);
                socket.write_all(&Welcome::Accepted { index: 0 }.encode()).unwrap();
                is_admitted = true;
            }
            while is_admitted && let Some((frame, len)) = Frame::decode(&bytes).unwrap() {
                let payload = &self.answer(Request::decode(frame.payload, FORMAT).unwrap());
                socket.write_all(&Frame { payload, ..frame }.encode()).unwrap();
                bytes.drain(..len);
            }
            self.echo();
        }
    }
}

/// The rank's resident anonymous memory: its heap, stacks and data, the test harness's included.
fn private_kib(mut values: Vec<Info>) -> u64 {
    values.push(Info::new(keys::JOB_SIZE, SIZE));
    // Encoded beforehand, because the rank does not wait long for it.
    let job = JobData { namespace: "job".try_into().unwrap(), values };
    let description = Reply::JobInfo(job).encode(FORMAT);
    let mut job = MockJob { description, ranks: HashMap::new(), echoes: 0 };
    let (listener, start) = (TcpListener::bind("127.0.0.1:0").unwrap(), Instant::now());
    let mut rank = Command::new(std::env::current_exe().unwrap())
        .arg("--nocapture")
        .env("PMIX_SERVER_URI41", format!("mock.0;tcp4://{}", listener.local_addr().unwrap()))
        .env("PMIX_RANK", REAL_RANK.to_string())
        .envs([("PMIX_NAMESPACE", "job"), (RANK_VARIABLE, "1")])
        .envs([("MUSTER_TRANSPORT", "tcp"), ("MUSTER_INTERFACE", "lo")])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    listener.set_nonblocking(true).unwrap();
    while start.elapsed() < TIMEOUT && rank.try_wait().unwrap().is_none() {
        match listener.accept() {
            Ok((socket, _)) => job.serve(socket, start),
            Err(_) => std::thread::sleep(Duration::from_millis(5)),
        }
    }
    _ = rank.kill();
    let output = rank.wait_with_output().unwrap();
    assert!(output.status.success(), "the rank ended with {}", output.status);
    assert!(job.echoes >= 10, "the ranks did not agree on each copy");
    let status = String::from_utf8(output.stdout).unwrap();
    let kib = status.split_once("RssAnon:").unwrap().1.split_whitespace().next();
    kib.unwrap().parse().unwrap()
}

#[test]
fn ten_dups_among_100_000_ranks_take_little_memory() {
    if std::env::var_os(RANK_VARIABLE).is_some() {
        return be_the_rank();
    }
    let (blocks, round_robin) = (placed(|rank| rank / 128), placed(|rank| rank % NODES));
    for (case, description) in [
        ("mpiexec, in blocks", as_mpiexec_describes(&blocks)),
        ("libpmix, in blocks", as_libpmix_describes(&blocks)),
        ("libpmix, round-robin", as_libpmix_describes(&round_robin)),
    ] {
        let kib = private_kib(description);
        println!("{case}: {kib} KiB");
        assert!(kib < LIMIT_KIB, "{case}: {kib} KiB");
    }
}
