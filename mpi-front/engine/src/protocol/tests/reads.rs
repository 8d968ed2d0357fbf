//! Receivers that read long messages, with senders that reuse a buffer as soon as they may.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use muster_transport::{Access, Region, RemoteAddress, Started, Transfer};

use super::*;

/// As RDMA for [`Reading::AtOnce`], and otherwise as a single copy. One call in eight is refused.
pub struct Memory {
    pub reading: Reading,
    /// The valid keys of all ranks.
    keys: Rc<RefCell<HashSet<u64>>>,
    pending: Vec<Transfer>,
    random: Rng,
}

impl Memory {
    /// Copies the data, whether or not its key is valid, and says which.
    fn copy(&self, Transfer { local, remote, .. }: Transfer) -> bool {
        let source = std::ptr::with_exposed_provenance(remote.address as usize);
        // SAFETY: the test keeps all buffers to its end.
        unsafe { local.cast::<u8>().copy_from(source, local.len()) };
        self.keys.borrow().contains(&remote.key)
    }
}

impl RemoteMemory for Memory {
    unsafe fn register(&mut self, memory: *mut [u8], _: Access) -> Option<Region> {
        let key = Some(self.random.u64(1..)).filter(|_| self.random.u8(..8) > 0)?;
        self.keys.borrow_mut().insert(key);
        let address = RemoteAddress { address: memory.expose_provenance() as u64, key };
        Some(Region { address, handle: 0 })
    }

    fn deregister(&mut self, region: Region) {
        assert!(self.keys.borrow_mut().remove(&region.address.key));
    }

    unsafe fn start(&mut self, transfer: Transfer) -> Started {
        match self.reading {
            _ if self.random.u8(..8) == 0 => Started::Refused,
            Reading::AtOnce => {
                self.pending.push(transfer);
                Started::Pending
            }
            _ if self.copy(transfer) => Started::Done,
            _ => Started::Refused,
        }
    }

    fn take_completion(&mut self) -> Option<u32> {
        let transfer = self.pending.pop()?;
        assert!(self.copy(transfer), "a key was closed under a pending read");
        Some(transfer.token)
    }
}

/// A message from rank 0 to rank 1. With `is_added`, it is added to ones.
struct Message {
    seed: u64,
    is_added: bool,
    sent: Vec<u8>,
    received: Vec<u8>,
    send: Option<Id>,
    receive: Option<Id>,
}

fn content(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

impl Message {
    fn target(&mut self) -> Target {
        let own = buffer_of(&mut self.received);
        if !self.is_added {
            return Target::Copy(own);
        }
        let kernel = Kernel::find(Op::Sum, Primitive::U8).unwrap();
        let (incoming, float_mode) = (Side::Left, FloatMode::current());
        Target::Combine(own.clone(), Combine { kernel, own, incoming, float_mode })
    }

    /// Frees the requests that have ended, so that their ids come round again.
    fn collect(&mut self, job: &mut Job, releases: bool) {
        let requests = &mut job.ranks[0].0.requests;
        if let Some(id) = self.send
            && (requests.status(id).is_some() || releases && requests.send_from_copy(id))
        {
            requests.detach(id);
            self.send = None;
            self.sent.fill(0);
        }
        if let Some(status) = self.receive.and_then(|id| job.ranks[1].0.requests.take(id)) {
            self.receive = None;
            let mut expected = content(self.seed, self.sent.len());
            expected.iter_mut().for_each(|byte| *byte = byte.wrapping_add(self.is_added.into()));
            assert!(status.error.is_none() && self.received == expected, "message {}", self.seed);
        }
    }
}

/// Gives the bytes that were read.
fn run(reading: Reading, seed: u64) -> u64 {
    const MESSAGES: usize = 8;
    let (mut job, mut random, keys) = (Job::new(2, seed), Rng::with_seed(seed), Rc::default());
    for (_, wire) in &mut job.ranks {
        let (keys, random) = (Rc::clone(&keys), random.fork());
        wire.1 = Some(Memory { reading, keys, pending: Vec::new(), random });
    }
    let (mut messages, mut posted) = (Vec::<Message>::new(), 0);
    let is_open = |it: &Message| it.send.is_some() || it.receive.is_some();
    for step in 0.. {
        assert!(step < 1_000_000, "seed {seed} is stuck");
        if posted == MESSAGES && !messages.iter().any(is_open) {
            break;
        }
        let (receiver, wire) = &mut job.ranks[1];
        match random.u8(..100) {
            0 if messages.len() < MESSAGES => {
                let (seed, len) = (random.u64(..), random.usize(30_000..200_000));
                let mut sent = content(seed, len);
                let envelope = Envelope { context: 0, source: 0, tag: 0 };
                let address = Address { to: Peer(1), envelope, mode: Mode::Standard };
                let outflow = Outflow::new(address, 0, buffer_of(&mut sent), Vec::new());
                let (sender, wire) = &mut job.ranks[0];
                let (send, received) = (Some(sender.send(wire, outflow, 0)), vec![1; len]);
                let is_added = random.u8(..4) == 0;
                messages.push(Message { seed, is_added, sent, received, send, receive: None });
            }
            1 if posted < messages.len() => {
                let message = &mut messages[posted];
                message.receive = Some(job.receive(1, None, None, message.target()));
                posted += 1;
            }
            2 | 3 => receiver.read_stalled(wire),
            4 => {
                let token = wire.1.as_mut().unwrap().take_completion();
                token.into_iter().for_each(|token| receiver.transferred(token));
            }
            5..30 => _ = job.deliver(1, 0),
            _ => _ = job.deliver(0, 1),
        }
        let releases = random.u16(..2000) == 0;
        messages.iter_mut().for_each(|message| message.collect(&mut job, releases));
    }
    job.finish();
    assert!(keys.borrow().is_empty(), "seed {seed} leaves memory registered");
    assert!(!job.ranks[1].0.has_readable());
    job.ranks[1].0.counters().one_sided_bytes
}

#[test]
fn long_messages_arrive_whole_however_they_are_read() {
    use Reading::*;
    for reading in [Never, AtOnce, WhenStalled, AtOnceOrWhenStalled] {
        let read: u64 = (0..20).map(|seed| run(reading, seed)).sum();
        assert_eq!(read > 0, reading != Never);
    }
}
