//! Letters between the leaders of two groups, over a TCP network apart from the engine's.
//!
//! Such a network brings its secret, its choice of addresses and its handling of strangers, and
//! its failures are errors for one call rather than the end of the job.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use muster_engine::{Chore, Result};
use muster_transport::{Directory, Header, Network, Peer, ProcessName, Sink, net};

use crate::{poll_for, port_error};

/// The longest letter, which is room for the addresses of a million processes.
pub(crate) const MAX_LETTER: usize = 256 << 20;
/// A caller's number for the port that it calls.
pub(crate) const CALLEE: Peer = Peer(0);

const PART: Header = Header { kind: 0, words: [0; 3] };
const LAST_PART: Header = Header { kind: 1, words: [0; 3] };
/// Asks whether the port's process runs.
const PING: Header = Header { kind: 2, words: [0; 3] };
/// Its payload is one byte: whether the port has accepted anybody since the last.
const PONG: Header = Header { kind: 3, words: [0; 3] };

/// All that a caller needs to reach an [`Exchange`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Address {
    pub id: u64,
    pub process_address: Vec<u8>,
}

struct Numbers {
    callee: Option<Address>,
    callers: AtomicU32,
}

impl Directory for Numbers {
    fn look_up(&self, _: Peer, reply: muster_transport::Reply) {
        let callee = self.callee.clone().ok_or_else(|| "a port calls nobody".into());
        reply(callee.map(|it| (ProcessName { job: it.id, rank: 0 }, it.process_address)));
    }

    fn identify(&self, _: ProcessName) -> Peer {
        Peer(self.callers.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Default)]
struct Mailbox {
    unfinished: Vec<u8>,
    /// Ends with an error once the line is broken.
    letters: VecDeque<Result<Vec<u8>>>,
    /// The count of callers answered, when this one was last told.
    answered: u64,
}

#[derive(Default)]
struct Mail {
    boxes: HashMap<Peer, Mailbox>,
    /// Callers in order of arrival, until they are answered.
    waiting: VecDeque<Peer>,
    failure: Option<String>,
    answered: u64,
    pings: Vec<Peer>,
    pong: Option<bool>,
}

impl Sink for Mail {
    fn packet(&mut self, from: Peer, header: Header, payload: &[u8]) {
        match header {
            PING => return self.pings.push(from),
            PONG => return self.pong = Some(payload == [1]),
            _ => {}
        }
        let mailbox = self.boxes.entry(from).or_insert_with(|| {
            self.waiting.push_back(from);
            Mailbox::default()
        });
        mailbox.unfinished.extend(payload);
        if mailbox.unfinished.len() > MAX_LETTER {
            mailbox.unfinished.clear();
            mailbox.letters.push_back(Err(port_error("the other group's list is too long")));
        } else if header == LAST_PART {
            mailbox.letters.push_back(Ok(std::mem::take(&mut mailbox.unfinished)));
        }
    }
}

struct State {
    network: Box<dyn Network>,
    mail: Mail,
}

impl State {
    fn poll(&mut self) {
        let State { network, mail } = self;
        if let Err(error) = network.poll(mail) {
            match error.peer.map(|peer| mail.boxes.get_mut(&peer)) {
                Some(Some(mailbox)) => mailbox.letters.push_back(Err(port_error(error.reason))),
                Some(None) => {}
                None => mail.failure = Some(error.reason),
            }
        }
        for caller in mail.pings.drain(..) {
            if let Some(mailbox) = mail.boxes.get_mut(&caller) {
                let has_moved =
                    std::mem::replace(&mut mailbox.answered, mail.answered) != mail.answered;
                _ = network.send(caller, PONG, &[u8::from(has_moved)].as_slice());
            }
        }
    }
}

struct Shared(Mutex<State>);

/// A port answers pings while its process does something else, so that it is not taken for stopped.
impl Chore for Shared {
    fn run(&self) {
        if let Ok(mut state) = self.0.try_lock() {
            state.poll();
        }
    }
}

/// One end of any number of lines. Dropping it breaks them, which their other ends notice.
pub(crate) struct Exchange {
    id: u64,
    state: Arc<Shared>,
}

impl Exchange {
    /// Takes calls on loopback, and with `outside` on `interface` or else on all interfaces.
    pub fn for_callers(outside: bool, interface: Option<String>) -> Result<Self> {
        let exchange = Self::open(None, outside, interface)?;
        muster_engine::add_chore(Arc::<Shared>::downgrade(&exchange.state));
        Ok(exchange)
    }

    pub fn for_calling(callee: Address) -> Result<Self> {
        let exchange = Self::open(Some(callee), false, None)?;
        exchange.state().mail.boxes.insert(CALLEE, Mailbox::default());
        Ok(exchange)
    }

    fn open(callee: Option<Address>, outside: bool, interface: Option<String>) -> Result<Self> {
        let id = getrandom::u64().map_err(port_error)?;
        let config = net::Config {
            job_size: 1,
            kind: net::Kind::Tcp,
            name: ProcessName { job: id, rank: 0 },
            host: muster_engine::job().host.clone(),
            loopback_only: !outside,
            interface,
        };
        let numbers = Numbers { callee, callers: AtomicU32::new(CALLEE.0 + 1) };
        let network = net::open(config, Arc::new(numbers)).map_err(port_error)?;
        Ok(Self {
            id,
            state: Arc::new(Shared(Mutex::new(State { network, mail: Mail::default() }))),
        })
    }

    pub fn address(&self) -> Address {
        Address { id: self.id, process_address: self.state().network.process_address() }
    }

    /// The line of the caller who has waited longest, if there is one.
    pub fn answer(&self) -> Result<Option<Line<'_>>> {
        let mail = &mut self.polled().mail;
        mail.answered += u64::from(!mail.waiting.is_empty());
        match &mail.failure {
            Some(failure) => Err(port_error(failure)),
            None => Ok(mail.waiting.pop_front().map(|peer| Line { exchange: self, peer })),
        }
    }

    pub fn call(&self) -> Line<'_> {
        Line { exchange: self, peer: CALLEE }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn polled(&self) -> MutexGuard<'_, State> {
        let mut state = self.state();
        state.poll();
        state
    }
}

/// One leader's line to another.
pub(crate) struct Line<'a> {
    exchange: &'a Exchange,
    peer: Peer,
}

impl Line<'_> {
    /// Queues a letter. A broken line shows when the answer is awaited.
    pub fn post(&self, mut letter: &[u8]) {
        poll_for(|| {
            let network = &mut self.exchange.polled().network;
            let (part, rest) = letter.split_at(letter.len().min(network.max_payload()));
            network.send(self.peer, if rest.is_empty() { LAST_PART } else { PART }, &part).ok()?;
            letter = rest;
            rest.is_empty().then_some(())
        });
    }

    pub fn ping(&self) {
        _ = self.exchange.state().network.send(self.peer, PING, &[].as_slice());
    }

    /// The answer to a [`ping`](Self::ping): whether the port has accepted another caller.
    pub fn take_pong(&self) -> Option<bool> {
        self.exchange.state().mail.pong.take()
    }

    /// The next letter, if it has come.
    pub fn collect(&self) -> Option<Result<Vec<u8>>> {
        let mail = &mut self.exchange.polled().mail;
        let letter = mail.boxes.get_mut(&self.peer)?.letters.pop_front();
        letter.or_else(|| mail.failure.as_ref().map(|failure| Err(port_error(failure))))
    }

    pub fn receive(&self) -> Result<Vec<u8>> {
        poll_for(|| self.collect())
    }

    /// Trades letters. Ours has left this process by the end, so the exchange may be dropped.
    pub fn swap(&self, letter: &[u8]) -> Result<Vec<u8>> {
        self.post(letter);
        let answer = self.receive()?;
        muster_engine::poll_until(|| {
            let state = self.exchange.polled();
            !state.network.has_unsent() || state.mail.failure.is_some()
        });
        Ok(answer)
    }
}

impl Drop for Line<'_> {
    fn drop(&mut self) {
        self.exchange.state().mail.boxes.remove(&self.peer);
    }
}
