//! The messages on a rank's path through start-up.
#![allow(missing_docs, reason = "criterion's macro makes a public function")]

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use muster_pmix_wire::pmi::{Message, Version};
use muster_pmix_wire::pmix::{Format, Info, JobData, Proc, Reply, Request, Scope, keys};

fn job_of_256_nodes() -> Reply {
    let node = |id: u32| {
        let peers = (id * 8..id * 8 + 8).map(|rank| rank.to_string()).collect::<Vec<_>>().join(",");
        let name = Info::new(keys::HOST_NAME, format!("node{id}"));
        let infos = vec![name, Info::new(keys::NODE_ID, id), Info::new(keys::LOCAL_PEERS, peers)];
        Info::new(keys::NODE_ARRAY, infos)
    };
    let namespace = Proc::new("job", 0).unwrap().namespace;
    Reply::JobInfo(JobData { namespace, values: (0..256).map(node).collect() })
}

fn codec(c: &mut Criterion) {
    let commit = Request::Commit(vec![(Scope::GLOBAL, vec![Info::new("card", vec![7_u8; 100])])]);
    let bytes = commit.encode(Format::Plain);
    c.bench_function("commit/encode", |b| b.iter(|| black_box(&commit).encode(Format::Plain)));
    c.bench_function("commit/decode", |b| {
        b.iter(|| Request::decode(black_box(&bytes), Format::Plain))
    });

    let (job, command) = (job_of_256_nodes(), Request::JobInfo.command());
    let bytes = job.encode(Format::Plain);
    c.bench_function("job_info/encode", |b| b.iter(|| black_box(&job).encode(Format::Plain)));
    c.bench_function("job_info/decode", |b| {
        b.iter(|| Reply::decode(command, black_box(&bytes), Format::Plain));
    });

    let put = Message::new("put").with("kvsname", "job").with("key", "card-0");
    let bytes = put.with("value", "07".repeat(100)).encode(Version::One);
    c.bench_function("pmi/decode", |b| b.iter(|| Message::decode(black_box(&bytes), Version::One)));
}

criterion_group!(benches, codec);
criterion_main!(benches);
