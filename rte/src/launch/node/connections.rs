//! The sockets of a node's ranks: who is admitted, and bytes to requests.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, TcpStream};
use std::os::fd::{AsFd, OwnedFd};

use mio::{Interest, Token};
use muster_pmix_wire::pmi::{Message, Version};
use muster_pmix_wire::pmix::{Format, Frame, Hello, Status, Welcome};
use socket2::{Domain, Socket, Type};

use super::program::Refusal;
use super::server::{Caller, Server};
use super::{CONNECTIONS, LISTENER};
use crate::launch::message::{Process, Ticket, Up};
use crate::launch::pipe::{self, Flow, Pipe};
use crate::os::{self, Poller};

#[derive(Clone, Copy)]
enum Peer {
    Unidentified,
    Pmix { process: Process, ticket: Ticket },
    Pmi { process: Process },
}

struct Connection {
    pipe: Pipe,
    peer: Peer,
}

pub struct Connections {
    listener: std::net::TcpListener,
    address: SocketAddrV4,
    node: u32,
    /// Numbers are never used again, so a late reply cannot reach a later connection.
    open: BTreeMap<u32, Connection>,
    next_number: u32,
    /// Closed, and not yet reported to the server.
    closed: Vec<(Process, u32)>,
}

impl Connections {
    pub fn listen(poller: &Poller, node: u32) -> io::Result<Connections> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        let explain = |error: io::Error| {
            io::Error::new(error.kind(), format!("listening on 127.0.0.1: {error}"))
        };
        socket.bind(&SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0).into()).map_err(explain)?;
        socket.set_tcp_nodelay(true)?;
        socket.listen(i32::MAX)?;
        pipe::watch(poller, socket.as_fd(), LISTENER, Interest::READABLE)?;
        let listener = std::net::TcpListener::from(socket);
        let address = SocketAddrV4::new(Ipv4Addr::LOCALHOST, listener.local_addr()?.port());
        Ok(Connections {
            listener,
            address,
            node,
            open: BTreeMap::new(),
            next_number: 0,
            closed: Vec::new(),
        })
    }

    pub fn address(&self) -> SocketAddrV4 {
        self.address
    }

    pub fn add_pmi(
        &mut self,
        poller: &Poller,
        socket: OwnedFd,
        process: Process,
    ) -> io::Result<()> {
        self.add(poller, socket, Peer::Pmi { process }).map(drop)
    }

    fn add(&mut self, poller: &Poller, socket: OwnedFd, peer: Peer) -> io::Result<u32> {
        let (pipe, number) = (Pipe::new(socket, None), self.next_number);
        pipe.watch(poller, Token(CONNECTIONS + number as usize))?;
        self.next_number += 1;
        self.open.insert(number, Connection { pipe, peer });
        Ok(number)
    }

    pub fn accept(&mut self, poller: &Poller, server: &mut Server) {
        loop {
            let admitted = self
                .listener
                .accept()
                .and_then(|(stream, source)| self.admit(poller, stream, source));
            match admitted {
                Ok(Some(number)) => self.serve(number, server),
                Ok(None) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return os::rearm(self.listener.as_fd(), Interest::READABLE);
                }
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::ConnectionAborted | io::ErrorKind::Interrupted
                    ) => {}
                Err(_) if self.evict_unidentified(server) => {}
                Err(error) => {
                    return server.news.push(Up::Broken {
                        node: self.node,
                        reason: Refusal::of("cannot accept a rank's connection", &error).reason,
                    });
                }
            }
        }
    }

    /// PMIx's credential is only a claim, so the kernel is asked whose socket this is.
    fn admit(
        &mut self,
        poller: &Poller,
        stream: TcpStream,
        source: SocketAddr,
    ) -> io::Result<Option<u32>> {
        let SocketAddr::V4(source) = source else { return Ok(None) };
        if os::may_be_this_user(source, self.address)? {
            return self.add(poller, stream.into(), Peer::Unidentified).map(Some);
        }
        let _ = stream.set_nonblocking(true).map(|()| {
            rustix::io::write(&stream, &Welcome::Refused(Status::NO_PERMISSION).encode())
        });
        Ok(None)
    }

    /// Closes the oldest connection that has not identified itself, to free its descriptor.
    fn evict_unidentified(&mut self, server: &mut Server) -> bool {
        let is_unidentified =
            |connection: &Connection| matches!(connection.peer, Peer::Unidentified);
        let Some((&number, _)) =
            self.open.iter().find(|(_, connection)| is_unidentified(connection))
        else {
            return false;
        };
        self.serve(number, server);
        if self.open.get(&number).is_some_and(is_unidentified) {
            self.open.remove(&number);
        }
        true
    }

    pub fn serve(&mut self, number: u32, server: &mut Server) {
        let Some(connection) = self.open.get_mut(&number) else { return };
        let is_open = loop {
            match connection.pipe.read() {
                Flow::More if connection.handle(self.node, number, server).is_some() => {}
                flow => break flow == Flow::Dry,
            }
        };
        connection.pipe.flush();
        if !is_open {
            if let Peer::Pmix { process, .. } | Peer::Pmi { process } = connection.peer {
                self.closed.push((process, number));
            }
            self.open.remove(&number);
        }
    }

    /// Reads what is pending before a rank's end is reported. An aborting rank ends its node's
    /// other ranks through shared memory, and their exits must not be taken for the cause.
    pub fn catch_up_before_loss(&mut self, process: Process, server: &mut Server) {
        if let Some(caller) = server.ranks.get(&process).and_then(|rank| rank.caller) {
            self.serve(caller.connection(), server);
        }
        if server.is_joined(process) && !server.failed {
            self.open
                .keys()
                .copied()
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|number| self.serve(number, server));
        }
    }

    pub fn is_open(&self, process: Process, server: &Server) -> bool {
        let caller = server.ranks.get(&process).and_then(|rank| rank.caller);
        caller.is_some_and(|caller| self.open.contains_key(&caller.connection()))
    }

    /// Reports closed connections, and sends the server's replies.
    pub fn settle(&mut self, server: &mut Server) {
        while !self.closed.is_empty() {
            let (process, number) = self.closed.remove(0);
            self.catch_up_before_loss(process, server);
            server.disconnected(process, number);
        }
        for (number, bytes) in server.replies.drain(..) {
            if let Some(connection) = self.open.get_mut(&number) {
                connection.pipe.queue(&bytes);
                connection.pipe.flush();
            }
        }
    }
}

impl Connection {
    /// Acts on each whole message. `None` means that the peer is not to be listened to again.
    fn handle(&mut self, node: u32, number: u32, server: &mut Server) -> Option<()> {
        let mut used = 0;
        loop {
            let bytes = &self.pipe.received[used..];
            used += match self.peer {
                Peer::Unidentified => {
                    let Some((hello, length)) = Hello::decode(bytes).ok()? else { break };
                    let ticket = Ticket {
                        node,
                        connection: number,
                        tag: 0,
                        described: hello.format == Format::Described,
                    };
                    let process = server
                        .session
                        .process(&hello.proc)
                        .filter(|&process| server.join(process, Caller::Pmix(ticket)));
                    let welcome = process.map_or(Welcome::Refused(Status::NOT_FOUND), |_| {
                        Welcome::Accepted { index: number }
                    });
                    self.pipe.queue(&welcome.encode());
                    self.peer = Peer::Pmix { process: process?, ticket };
                    length
                }
                Peer::Pmix { process, ticket } => {
                    let Some((frame, length)) = Frame::decode(bytes).ok()? else { break };
                    server.answer_pmix(process, Ticket { tag: frame.tag, ..ticket }, frame.payload);
                    length
                }
                Peer::Pmi { process } => {
                    let Some((message, length)) = Message::decode(bytes, Version::One).ok()? else {
                        break;
                    };
                    server.answer_pmi(process, number, &message);
                    length
                }
            };
        }
        self.pipe.received.drain(..used);
        Some(())
    }
}
