//! The listener, and connections that are not yet authenticated.

use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::{Duration, Instant};

use super::exchange::{Expected, say};
use super::handshake::{Caller, Greeting, Hello, Secret, Verdict};
use super::sys::{Poller, Socket, Token};
use crate::ProcessName;
use crate::net::random;

/// The most descriptors that unauthenticated connections can hold.
const MAX_PENDING: usize = 64;
/// How long a pending connection is kept while others wait. A real peer that is dropped connects again.
const TIMEOUT_WHEN_FULL: Duration = Duration::from_millis(50);
/// How long a pending connection is kept otherwise.
const TIMEOUT: Duration = Duration::from_secs(10);

struct PendingConnection {
    number: u32,
    socket: Socket,
    since: Instant,
    greeting: Greeting,
    hello: Expected<Hello>,
}

/// A pending connection that knows the secret, and awaits the verdict.
pub struct Authenticated {
    pub caller: Caller,
    socket: Socket,
    hello: Hello,
    secret: Secret,
}

impl Authenticated {
    pub fn answer(self, verdict: Verdict) -> io::Result<Socket> {
        say(&self.socket, &self.hello.seal(&self.secret, verdict))?;
        Ok(self.socket)
    }
}

pub struct Listener {
    listener: Socket,
    pub takes_ipv6: bool,
    name: ProcessName,
    secret: Secret,
    /// Oldest first.
    pending_connections: VecDeque<PendingConnection>,
    next_number: u32,
}

impl Listener {
    pub fn open(
        poller: &Poller,
        name: ProcessName,
        secret: Secret,
        loopback_only: bool,
    ) -> io::Result<Self> {
        let (listener, takes_ipv6) = if loopback_only {
            (poller.listen((Ipv4Addr::LOCALHOST, 0).into())?, false)
        } else if let Ok(listener) = poller.listen((Ipv6Addr::UNSPECIFIED, 0).into()) {
            (listener, true)
        } else {
            (poller.listen((Ipv4Addr::UNSPECIFIED, 0).into())?, false)
        };
        Ok(Self {
            listener,
            takes_ipv6,
            name,
            secret,
            pending_connections: VecDeque::new(),
            next_number: 0,
        })
    }

    pub fn port(&self) -> io::Result<u16> {
        self.listener.port()
    }

    /// Greets one waiting connection. Fails if this process cannot take any.
    pub fn greet(&mut self, now: Instant) -> io::Result<()> {
        if self.pending_connections.len() == MAX_PENDING {
            self.dismiss(now, TIMEOUT_WHEN_FULL);
            return Ok(());
        }
        let number = self.next_number;
        let socket = match self.listener.accept(Token::PendingConnection(number)) {
            Ok(Some(socket)) => socket,
            Ok(None) => return Ok(()),
            Err(error) if self.pending_connections.is_empty() => return Err(error),
            Err(_) => {
                self.dismiss(now, TIMEOUT_WHEN_FULL);
                return Ok(());
            }
        };
        self.next_number = number.wrapping_add(1);
        let greeting = Greeting::new(self.name, random()?);
        if say(&socket, &greeting).is_ok() {
            let hello = Expected::new();
            self.pending_connections.push_back(PendingConnection {
                number,
                socket,
                since: now,
                greeting,
                hello,
            });
        }
        Ok(())
    }

    /// Reads from a pending connection, and hands it over once it is authenticated.
    pub fn hear(&mut self, number: u32) -> Option<Authenticated> {
        let place = self.pending_connections.iter().position(|pending| pending.number == number)?;
        let pending = &mut self.pending_connections[place];
        let hello = pending.hello.read(&pending.socket).transpose()?;
        let PendingConnection { socket, greeting, .. } = self.pending_connections.remove(place)?;
        let hello = hello.ok()?;
        let Some(caller) = greeting.verify(&self.secret, &hello) else {
            log::debug!("tcp: turned away a stranger from {:?}", socket.remote());
            return None;
        };
        Some(Authenticated { caller, socket, hello, secret: self.secret })
    }

    pub fn has_pending(&self) -> bool {
        !self.pending_connections.is_empty()
    }

    pub fn dismiss_silent(&mut self, now: Instant) {
        self.dismiss(now, TIMEOUT);
    }

    fn dismiss(&mut self, now: Instant, timeout: Duration) {
        self.pending_connections.retain(|pending| now - pending.since < timeout);
    }
}
