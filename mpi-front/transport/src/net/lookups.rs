//! The look-ups that a network has asked its [`Directory`] for.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, mpsc};

use rustix::event::{EventfdFlags, eventfd};

use crate::{Directory, Found, Peer};

pub struct Lookups {
    sender: mpsc::Sender<(Peer, Found)>,
    answers: mpsc::Receiver<(Peer, Found)>,
    /// Readable once an answer has come.
    signal: Arc<OwnedFd>,
    unanswered: usize,
}

impl Lookups {
    pub fn new() -> io::Result<Self> {
        let (sender, answers) = mpsc::channel();
        let signal = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        Ok(Self { sender, answers, signal, unanswered: 0 })
    }

    pub fn begin(&mut self, directory: &dyn Directory, peer: Peer) {
        let (sender, signal) = (self.sender.clone(), self.signal.clone());
        self.unanswered += 1;
        let reply = move |found| {
            // The network may have closed since.
            _ = sender.send((peer, found));
            _ = rustix::io::write(&signal, &1u64.to_ne_bytes());
        };
        directory.look_up(peer, Box::new(reply));
    }

    pub fn is_waiting(&self) -> bool {
        self.unanswered > 0
    }

    /// The answers that have come since the last call.
    pub fn take(&mut self) -> Vec<(Peer, Found)> {
        _ = rustix::io::read(&self.signal, &mut [0; 8]);
        let answers: Vec<_> = self.answers.try_iter().collect();
        self.unanswered -= answers.len();
        answers
    }
}

impl AsFd for Lookups {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signal.as_fd()
    }
}
