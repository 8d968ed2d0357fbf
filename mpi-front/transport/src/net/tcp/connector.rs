//! Connecting to a peer, as in Happy Eyeballs (RFC 8305): its addresses are tried in parallel, with a
//! head start for the likelier, until the right process answers.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::SILENCE_LIMIT;
use super::exchange::{Expected, say};
use super::handshake::{Caller, Greeting, Hello, SealedVerdict, Secret, Verdict};
use super::process_address::ProcessAddress;
use super::sys::{Poller, Socket, Token};
use crate::net::random;
use crate::{Peer, ProcessName};

/// How long an address has before the next is tried too.
const HEAD_START: Duration = Duration::from_millis(200);
/// How often the right process may refuse the connection, which takes at least two minutes.
const MOST_RESTARTS: u32 = 600;

struct Attempt {
    address: SocketAddr,
    socket: Socket,
    greeting: Expected<Greeting>,
}

/// The one connection on which this process has sent its hello.
struct Introduction {
    socket: Socket,
    hello: Hello,
    verdict: Expected<SealedVerdict>,
}

pub struct Connector {
    poller: Poller,
    me: Caller,
    peer: Peer,
    name: ProcessName,
    secret: Secret,
    routes: Vec<SocketAddr>,
    /// When the latest address was tried.
    last_try: Instant,
    tried: usize,
    next_try: Instant,
    attempts: Vec<Attempt>,
    failures: Vec<String>,
    introduction: Option<Introduction>,
    restarts: u32,
}

impl Connector {
    pub fn new(
        poller: &Poller,
        (me, mine): (ProcessName, &ProcessAddress),
        peer: Peer,
        (name, process_address): (ProcessName, &ProcessAddress),
    ) -> Self {
        let now = Instant::now();
        Self {
            poller: poller.clone(),
            me: Caller { name: me, host: mine.host },
            peer,
            name,
            secret: process_address.secret,
            routes: process_address.routes_from(mine),
            last_try: now,
            tried: 0,
            next_try: now,
            attempts: Vec::new(),
            failures: Vec::new(),
            introduction: None,
            restarts: 0,
        }
    }

    /// Whether this connection is kept when both ends connect at once. Each end decides alone, and
    /// they agree: one that has not sent its hello gives way, and if both have, the lower name wins.
    pub fn wins_tie(&self) -> bool {
        self.introduction.is_some() && self.me.name < self.name
    }

    /// When [`advance`](Self::advance) has another address to try.
    pub fn next_try(&self) -> Option<Instant> {
        (self.introduction.is_none() && self.tried < self.routes.len()).then_some(self.next_try)
    }

    /// The link once it is open, or why there will be none.
    pub fn advance(&mut self, now: Instant) -> Result<Option<Socket>, String> {
        if let Some(socket) = self.hear_verdict(now)? {
            return Ok(Some(socket));
        }
        self.hear_greetings(now);
        while self.next_try().is_some_and(|due| due <= now) {
            self.try_next(now);
        }
        if self.introduction.is_none() && self.attempts.is_empty() && self.next_try().is_none() {
            return Err(self.failures.join("; "));
        }
        if self.restarts > MOST_RESTARTS {
            return Err("its process keeps turning the connection away".into());
        }
        let waited = now - self.last_try;
        if waited > SILENCE_LIMIT && self.next_try().is_none() && !self.has_live_host() {
            let silent = self.attempts.iter().map(|attempt| attempt.address.to_string());
            let silent = silent.chain(self.introduction.as_ref().map(|_| "its host".into()));
            let silent = silent.map(|who| format!("{who}: no answer in {} s", waited.as_secs()));
            return Err(silent.chain(self.failures.drain(..)).collect::<Vec<_>>().join("; "));
        }
        Ok(None)
    }

    /// Whether the peer's kernel has accepted a connection, and still answers probes. Its process then has no
    /// deadline, because it may be stopped.
    fn has_live_host(&self) -> bool {
        let sockets = self.attempts.iter().map(|attempt| &attempt.socket);
        sockets.chain(self.introduction.as_ref().map(|it| &it.socket)).any(|socket| {
            socket.remote().is_some() && socket.silence().is_none_or(|it| it <= SILENCE_LIMIT)
        })
    }

    fn try_next(&mut self, now: Instant) {
        let address = self.routes[self.tried];
        self.tried += 1;
        self.last_try = now;
        match self.poller.connect(address, Token::Connection(self.peer)) {
            Ok(socket) => {
                self.attempts.push(Attempt { address, socket, greeting: Expected::new() });
                self.next_try = now + HEAD_START;
            }
            Err(error) => self.failures.push(format!("{address}: {error}")),
        }
    }

    fn hear_greetings(&mut self, now: Instant) {
        for mut attempt in std::mem::take(&mut self.attempts) {
            let failure = match attempt.greeting.read(&attempt.socket) {
                Ok(None) => {
                    self.attempts.push(attempt);
                    continue;
                }
                Ok(Some(greeting)) if greeting.is_from(self.name) => {
                    self.attempts.clear();
                    if self.introduce(attempt.socket, &greeting).is_err() {
                        self.start_over(now);
                    }
                    return;
                }
                Ok(Some(_)) => "another process answered".into(),
                Err(error) => error.to_string(),
            };
            self.failures.push(format!("{}: {failure}", attempt.address));
            self.next_try = now;
        }
    }

    fn introduce(&mut self, socket: Socket, greeting: &Greeting) -> io::Result<()> {
        let hello = greeting.answer(&self.secret, self.me, random()?);
        say(&socket, &hello)?;
        self.introduction = Some(Introduction { socket, hello, verdict: Expected::new() });
        Ok(())
    }

    fn hear_verdict(&mut self, now: Instant) -> Result<Option<Socket>, String> {
        let Some(Introduction { socket, hello, verdict }) = &mut self.introduction else {
            return Ok(None);
        };
        match verdict.read(socket).map(|it| it.map(|sealed| hello.unseal(&self.secret, sealed))) {
            Ok(None) => {}
            Ok(Some(Some(Verdict::Welcome))) => {
                return Ok(self.introduction.take().map(|it| it.socket));
            }
            Ok(Some(None)) => return Err("the process that answered lacks the secret".into()),
            // The peer's own connection normally arrives long before this one is made again.
            Ok(Some(Some(Verdict::Crossed))) | Err(_) => self.start_over(now),
        }
        Ok(None)
    }

    fn start_over(&mut self, now: Instant) {
        self.introduction = None;
        self.restarts += 1;
        self.failures.clear();
        self.tried = 0;
        self.next_try = now + HEAD_START;
    }
}

#[cfg(test)]
mod tests {
    use super::super::handshake::HostName;
    use super::super::listener::Listener;
    use super::*;

    #[test]
    fn a_peer_that_is_stopped_at_any_step_is_waited_for() {
        let (ours, theirs) = (Poller::new().unwrap(), Poller::new().unwrap());
        let [me, name] = [0, 1].map(|rank| ProcessName { job: 1, rank });
        let secret = random().unwrap();
        let mut listener = Listener::open(&theirs, name, secret, true).unwrap();
        let (port, host) = (listener.port().unwrap(), HostName::new(b"a"));
        let process_address =
            ProcessAddress { secret, port, alert_port: 0, host, addresses: Vec::new() };
        let mut connector =
            Connector::new(&ours, (me, &process_address), Peer(1), (name, &process_address));
        let (mut now, timeout) = (Instant::now(), Duration::from_secs(60));
        let mut a_day_later = || {
            now += Duration::from_secs(24 * 3600);
            connector.advance(now).unwrap().is_some()
        };

        assert!(!a_day_later());
        theirs.wait(timeout);
        assert!(!a_day_later());
        listener.greet(Instant::now()).unwrap();
        ours.wait(timeout);
        assert!(!a_day_later() && !a_day_later());
        theirs.wait(timeout);
        let _link = listener.hear(0).unwrap().answer(Verdict::Welcome).unwrap();
        ours.wait(timeout);
        assert!(a_day_later());
    }
}
