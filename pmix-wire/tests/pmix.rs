//! Known bytes, round trips and limits of the PMIx codec.

use muster_pmix_wire::Error;
use muster_pmix_wire::pmix::*;

const FORMATS: [Format; 2] = [Format::Plain, Format::Described];

fn proc(rank: u32) -> Proc {
    Proc::new("job1", rank).unwrap()
}

fn values() -> Vec<Info> {
    vec![
        Info::new("bool", true),
        Info::new("widest", Value::Unsigned(Type::UINT64, u64::MAX)),
        Info::new("lowest", Value::Signed(Type::INT64, i64::MIN)),
        Info::new("byte", Value::Unsigned(Type::UINT8, 200)),
        Info::new("text", "é"),
        Info::new("null", Value::Opaque(Type::STRING, vec![0])),
        Info::new("bytes", vec![0_u8, 255]),
        Info::new("proc", proc(3)),
        Info::new("pid", Value::Opaque(Type::PID, vec![0x0e, 0x81, 0x01])),
        Info::new("ranks", Value::Opaque(Type::DATA_ARRAY, vec![40, 2, 0, 1])),
        Info::new("map", Value::Opaque(Type::REGEX, b"blob:\0component=zlib:\0size=2:\0ab".into())),
        Info::new("nested", vec![Info { flags: 1, ..Info::new("inner", 7_u16) }]),
    ]
}

fn requests() -> Vec<Request> {
    let (procs, infos) = (|| vec![proc(0), proc(Proc::WILDCARD)], values);
    let keys = || values().into_iter().map(|info| info.key).collect();
    let app = App {
        command: b"./\xff".into(),
        argv: vec![b"a".into(), Vec::new()],
        environment: vec![b"K=V".into()],
        count: 3,
        infos: infos(),
        ..App::default()
    };
    vec![
        Request::JobInfo,
        Request::Abort { code: -7, message: "why".into(), procs: Vec::new() },
        Request::Commit(vec![(Scope::LOCAL, values()), (Scope::REMOTE, Vec::new())]),
        Request::Fence { procs: procs(), infos: infos() },
        Request::Get { proc: proc(1), infos: infos(), key: None },
        Request::Get { proc: proc(1), infos: Vec::new(), key: Some("k".try_into().unwrap()) },
        Request::Finalize,
        Request::Publish { uid: 1000, infos: infos() },
        Request::Lookup { uid: 0, keys: keys(), infos: infos() },
        Request::Unpublish { uid: 0, keys: keys(), infos: Vec::new() },
        Request::Spawn { infos: infos(), apps: vec![app, App::default()] },
        Request::Connect { procs: procs(), infos: infos() },
        Request::Disconnect { procs: procs(), infos: infos() },
        Request::Notify { code: Status(-3001), range: Range::NAMESPACE, infos: infos() },
        Request::RegisterEvents { codes: vec![Status::TIMEOUT, Status::ERROR], infos: infos() },
        Request::DeregisterEvents(vec![Status::TIMEOUT]),
        Request::JobControl { procs: procs(), infos: infos() },
        Request::Other(Command(15)),
    ]
}

#[test]
fn a_fence_has_the_bytes_that_libpmix_sends() {
    let infos = vec![Info::new(keys::COLLECT_DATA, true)];
    let fence = Request::Fence { procs: vec![proc(Proc::WILDCARD)], infos };
    let bytes = b"\x02\x03\x02\x01\x02\x0ajob1\0\xfe\xff\xff\xff\x0f\
                  \x02\x01\x02\x1apmix.collect\0\0\x01\x01";
    assert_eq!(fence.encode(Format::Plain), bytes);
    assert_eq!(Reply::DONE.encode(Format::Plain), [2, 0]);
    assert_eq!(Reply::DONE.encode(Format::Described), [9, 2, 20, 0]);
}

#[test]
fn a_ninth_byte_holds_eight_bits() {
    let values = vec![Info::new("k", Value::Unsigned(Type::UINT64, u64::MAX))];
    let encoded = RankData { rank: 0, values }.encode(Format::Plain);
    assert_eq!(encoded.value.as_bytes().unwrap()[6..], [[15].as_slice(), &[0xff; 9]].concat());
}

#[test]
fn requests_round_trip_and_no_part_of_one_passes_for_it() {
    for format in FORMATS {
        for request in requests() {
            let bytes = request.encode(format);
            assert_eq!(Request::decode(&bytes, format).as_ref(), Ok(&request));
            for len in 0..bytes.len() {
                assert_ne!(Request::decode(&bytes[..len], format).as_ref(), Ok(&request));
            }
        }
    }
}

#[test]
fn replies_and_events_round_trip() {
    let job = || JobData { namespace: proc(0).namespace, values: values() };
    let name = Published { publisher: proc(2), key: "k".try_into().unwrap(), value: "v".into() };
    let replies = [
        (0, Reply::JobInfo(job())),
        (3, Reply::DONE),
        (4, Reply::Data(vec![ProcData { proc: proc(1), values: values() }; 2])),
        (7, Reply::Found(vec![name])),
        (9, Reply::Spawned(job())),
        (10, Reply::Connected(vec![job(), job()])),
    ];
    let event =
        Event { code: Status::TIMEOUT, source: proc(1), infos: values(), range: Range::SESSION };
    for format in FORMATS {
        for (command, success) in replies.clone() {
            for reply in [success, Reply::Status(Status::NOT_SUPPORTED)] {
                assert_eq!(
                    Reply::decode(Command(command), &reply.encode(format), format),
                    Ok(reply)
                );
            }
        }
        assert_eq!(Event::decode(&event.encode(format), format).as_ref(), Ok(&event));
    }
}

#[test]
fn an_unknown_type_costs_only_the_rest_of_its_buffer() {
    let (known, unknown) =
        (Info::new("a", 1_u32), Info::new("b", Value::Opaque(Type(999), vec![1])));
    let block = |values: &[&Info]| ProcData {
        proc: proc(0),
        values: values.iter().copied().cloned().collect(),
    };
    let sent = Reply::Data(vec![block(&[&known, &unknown, &known]), block(&[&known])]);
    let decoded = Reply::decode(Command(4), &sent.encode(Format::Plain), Format::Plain);
    assert_eq!(decoded, Ok(Reply::Data(vec![block(&[&known]); 2])));
}

#[test]
fn the_handshake_round_trips() {
    let hello = Hello::new(proc(5), 1000, 100, Format::Described);
    let bytes = hello.encode();
    assert_eq!(Hello::decode(&bytes[..bytes.len() - 1]), Ok(None));
    assert_eq!(Hello::decode(&bytes), Ok(Some((hello, bytes.len()))));
    for welcome in [Welcome::Accepted { index: 9 }, Welcome::Refused(Status::NOT_FOUND)] {
        let bytes = welcome.encode();
        assert_eq!(Welcome::decode(&bytes[..bytes.len() - 1]), None);
        assert_eq!(Welcome::decode(&bytes), Some((welcome, bytes.len())));
    }
    for text in ["pmix-server.12.3.0;tcp4://127.0.0.1:40000", "s.0;tcp6://[::1]:1"] {
        assert_eq!(text.parse::<ServerUri>().unwrap().to_string(), text);
    }
    assert!("s.0;usock:///tmp/socket".parse::<ServerUri>().is_err());
}

fn is_over_limit<T>(outcome: Result<T, Error>) -> bool {
    matches!(outcome, Err(Error::OverLimit { .. }))
}

#[test]
fn oversized_frames_are_refused_from_their_header() {
    let header = |len: [u8; 4]| [[0; 4], [0; 4], len, [0; 4]].concat();
    assert_eq!(Frame::decode(&header((MAX_PAYLOAD as u32).to_be_bytes())), Ok(None));
    assert!(is_over_limit(Frame::decode(&header((MAX_PAYLOAD as u32 + 1).to_be_bytes()))));
    assert!(is_over_limit(Hello::decode(&header((MAX_HELLO as u32 + 1).to_ne_bytes()))));
}

#[test]
fn counts_are_not_believed() {
    // A fence with no processes, and 2^20 infos.
    let mut bytes = vec![2, 3, 2, 0, 2, 0x80, 0x80, 0x40, 0x80, 0x80, 0x80, 0x01];
    assert_eq!(Request::decode(&bytes, Format::Plain), Err(Error::Truncated));
    bytes.resize(4 << 20, 0);
    assert!(is_over_limit(Request::decode(&bytes, Format::Plain)));
}

#[test]
fn nesting_and_names_are_limited() {
    let decode_nested = |depth| {
        let infos = (1..depth).fold(vec![Info::new("k", true)], |it, _| vec![Info::new("k", it)]);
        Request::decode(&Request::Publish { uid: 0, infos }.encode(Format::Plain), Format::Plain)
    };
    assert!(decode_nested(MAX_DEPTH).is_ok());
    assert!(is_over_limit(decode_nested(MAX_DEPTH + 1)));
    assert!(is_over_limit(Info::with_key(&"k".repeat(512), true)));
    assert!(is_over_limit(Proc::new(&"n".repeat(256), 0)));
}
