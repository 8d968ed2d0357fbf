use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use muster_pmix_wire::pmix::{
    self, EVENT_TAG, Format, Frame, Hello, Info, JobData, Proc, ProcData, Range, RankData, Reply,
    Request, Status, Welcome, keys,
};
use muster_rte::client::{ErrorKind, Result};
use muster_rte::extension::{LAUNCHER_KEY, NODE_MAP_KEY, REPORT_STATE, STATE_KEY};
use muster_rte::{Client, Event};
use rustix::event::{PollFd, PollFlags, poll};

use super::{assert_fails, attach, read_until};

const FORMAT: Format = Format::Described;

struct Server(TcpStream);

impl Server {
    fn hello(&mut self) -> Hello {
        read_until(&mut self.0, |bytes| Hello::decode(bytes).unwrap()).unwrap().0
    }

    fn request(&mut self) -> (u32, Request) {
        let decode = |bytes: &[u8]| {
            let (frame, _) = Frame::decode(bytes).unwrap()?;
            Some((frame.tag, Request::decode(frame.payload, FORMAT).unwrap()))
        };
        read_until(&mut self.0, decode).unwrap()
    }

    fn send(&mut self, tag: u32, payload: &[u8]) {
        self.0.write_all(&Frame { index: 0, tag, payload }.encode()).unwrap();
    }

    fn reply(&mut self, tag: u32, reply: Reply) {
        self.send(tag, &reply.encode(FORMAT));
    }

    fn admit(&mut self, values: Vec<Info>) {
        let namespace = self.hello().proc.namespace;
        self.0.write_all(&Welcome::Accepted { index: 0 }.encode()).unwrap();
        let (tag, _) = self.request();
        self.reply(tag, Reply::JobInfo(JobData { namespace, values }));
    }

    fn raise(&mut self, code: Status) {
        let event = pmix::Event { code, source: rank(0), infos: Vec::new(), range: Range::LOCAL };
        self.send(EVENT_TAG, &event.encode(FORMAT));
    }

    fn reported_state(&mut self) -> String {
        let (tag, Request::Notify { infos, .. }) = self.request() else { panic!("no report") };
        self.reply(tag, Reply::DONE);
        Info::find(&infos, STATE_KEY).unwrap().as_str().unwrap().into()
    }
}

fn rank(rank: u32) -> Proc {
    Proc::new("job", rank).unwrap()
}

fn attach_at(address: std::net::SocketAddr) -> Result<Client> {
    attach(&[
        ("PMIX_SERVER_URI41", &format!("test.0;tcp4://{address}")),
        ("PMIX_NAMESPACE", "job"),
        ("PMIX_RANK", "1"),
        ("PMIX_BFROP_BUFFER_TYPE", "PMIX_BFROP_BUFFER_FULLY_DESC"),
    ])
}

/// Attaches as rank 1 to a server that does `greet`, and is then the caller's to play.
fn attach_to(greet: impl FnOnce(&mut Server) + Send) -> (Result<Client>, Server) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    thread::scope(|scope| {
        let client = scope.spawn(|| attach_at(listener.local_addr().unwrap()));
        let mut server = Server(listener.accept().unwrap().0);
        server.0.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        greet(&mut server);
        (client.join().unwrap(), server)
    })
}

fn job_of_three(mut values: Vec<Info>) -> (Client, Server) {
    values.push(Info::new(keys::JOB_SIZE, 3_u32));
    let (client, server) = attach_to(|server| server.admit(values));
    (client.unwrap(), server)
}

fn under_muster() -> (Client, Server) {
    job_of_three(vec![Info::new(LAUNCHER_KEY, "1"), Info::new(NODE_MAP_KEY, "(vector,(0,1,3))")])
}

fn next_event(client: &Client) -> Event {
    loop {
        let mut watched = [PollFd::from_borrowed_fd(client.descriptor().unwrap(), PollFlags::IN)];
        let timeout = Duration::from_secs(30).try_into().unwrap();
        assert_eq!(poll(&mut watched, Some(&timeout)), Ok(1));
        if let Some(event) = client.poll_event() {
            return event;
        }
    }
}

#[test]
fn every_way_to_say_who_shares_a_node_is_understood() {
    let node = |name: &str, peers: &str| {
        let infos = vec![Info::new(keys::HOST_NAME, name), Info::new(keys::LOCAL_PEERS, peers)];
        Info::new(keys::NODE_ARRAY, infos)
    };
    let on_node = |rank, node: u32| {
        let values = vec![Info::new(keys::NODE_ID, node), Info::new(keys::APP_NUMBER, rank as i32)];
        RankData { rank, values }.encode(FORMAT)
    };
    let (client, _) = job_of_three(vec![node("b", "1"), node("a", "0,2"), node("alias", "1")]);
    assert_eq!((&client.job().node_of[..], client.job().host.as_str()), (&[0, 1, 0][..], "b"));
    let (client, _) = job_of_three(vec![on_node(0, 9), on_node(1, 4), on_node(2, 4)]);
    assert_eq!((&client.job().node_of[..], client.job().app_number), (&[0, 1, 1][..], 1));
    let (client, _) = job_of_three(vec![Info::new(NODE_MAP_KEY, "(vector,(0,2,2))")]);
    assert_eq!(client.job().node_of, [0, 0, 1]);
}

#[test]
fn a_server_that_does_not_serve_is_named_with_the_cause() {
    let check = |greet: fn(&mut Server), cause| {
        assert_fails(attach_to(greet).0, &["PMIx server at 127.0.0.1:", cause]);
    };
    check(
        |it| it.0.shutdown(std::net::Shutdown::Write).unwrap(),
        "did not admit rank 1 of job job",
    );
    check(
        |it| it.0.write_all(&Welcome::Refused(Status(-12)).encode()).unwrap(),
        "invalid credential",
    );
    check(|it| it.0.write_all(&[[0; 8], [0xff; 8], [0xff; 8]].concat()).unwrap(), "over the limit");
    check(|it| it.admit(Vec::new()), "no pmix.job.size");
    check(|it| it.admit(vec![Info::new(keys::JOB_SIZE, 1_u32)]), "rank 1 is in a job of 1");
}

#[test]
fn a_dead_or_silent_server_fails_within_ten_seconds() {
    let closed = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    closed.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = closed.local_addr().unwrap().as_socket().unwrap();
    assert_fails(attach_at(address), &[&address.to_string(), "Connection refused"]);

    let started = Instant::now();
    assert_fails(attach_to(|_| ()).0, &["127.0.0.1", "did not answer in time"]);
    assert!(started.elapsed() < Duration::from_secs(10));
}

#[test]
fn gets_overtake_a_fence_that_another_thread_waits_in() {
    let (client, mut server) = under_muster();
    thread::scope(|scope| {
        client.put("card", b"mine");
        let fence = scope.spawn(|| client.fence());
        let (commit, Request::Commit(mut scopes)) = server.request() else { panic!("no commit") };
        server.reply(commit, Reply::DONE);
        let (fence_tag, _) = server.request();

        let values = scopes.remove(0).1;
        for (values, expected) in
            [(values, Ok(b"mine".to_vec())), (vec![], Err(ErrorKind::NotFound))]
        {
            let get = scope.spawn(|| client.get(2, "card"));
            let (tag, _) = server.request();
            server.reply(tag, Reply::Data(vec![ProcData { proc: rank(2), values }]));
            assert_eq!(get.join().unwrap().map_err(|error| error.kind()), expected);
        }

        server.raise(REPORT_STATE);
        assert_eq!(server.reported_state(), "waits for the other ranks to start MPI");
        assert!(!fence.is_finished());
        server.reply(fence_tag, Reply::DONE);
        fence.join().unwrap().unwrap();
    });
}

#[test]
fn only_another_launcher_is_asked_to_collect() {
    let foreign = job_of_three(vec![Info::new(keys::LOCAL_PEERS, "0,1,2")]);
    for ((client, mut server), collects) in [(under_muster(), false), (foreign, true)] {
        thread::scope(|scope| {
            scope.spawn(|| client.fence().unwrap());
            let (commit, _) = server.request();
            server.reply(commit, Reply::DONE);
            let (tag, Request::Fence { infos, .. }) = server.request() else { panic!("no fence") };
            server.reply(tag, Reply::DONE);
            assert_eq!(Info::find(&infos, keys::COLLECT_DATA).is_some(), collects);
        });
    }
}

#[test]
fn an_event_that_is_read_together_with_a_reply_is_not_missed() {
    let (client, mut server) = under_muster();
    thread::scope(|scope| {
        scope.spawn(|| client.finalize().unwrap());
        let (tag, _) = server.request();
        let event =
            pmix::Event { code: REPORT_STATE, source: rank(0), infos: vec![], range: Range::LOCAL };
        let frames = [(tag, Reply::DONE.encode(FORMAT)), (EVENT_TAG, event.encode(FORMAT))];
        let frames = frames.map(|(tag, bytes)| Frame { index: 0, tag, payload: &bytes }.encode());
        server.0.write_all(&frames.concat()).unwrap();
        assert_eq!(server.reported_state(), "waits for an answer from the launcher");
    });
}

#[test]
fn events_reach_the_thread_that_watches() {
    let (client, mut server) = under_muster();
    assert_eq!(client.poll_event(), None);
    server.raise(Status::TIMEOUT);
    server.raise(REPORT_STATE);
    assert_eq!(next_event(&client), Event::ReportState);
    client.report_state("in MPI_Recv");
    assert_eq!(server.reported_state(), "in MPI_Recv");
    drop(server);
    assert_eq!(next_event(&client), Event::LauncherLost);
}

#[test]
fn abort_returns_although_the_launcher_is_frozen() {
    let (client, mut server) = under_muster();
    let abort_in_time = || {
        let started = Instant::now();
        client.abort(7, "why");
        assert!(started.elapsed() < Duration::from_millis(500));
    };
    abort_in_time();
    assert_eq!(
        server.request().1,
        Request::Abort { code: 7, message: "why".into(), procs: vec![] }
    );

    // Now another thread is stuck in the middle of a write.
    client.put("large", &vec![0; 32 << 20]);
    thread::scope(|scope| {
        let fence = scope.spawn(|| client.fence());
        server.0.peek(&mut [0]).unwrap();
        abort_in_time();
        drop(server);
        assert!(fence.join().unwrap().is_err());
    });
}
