//! The look-ups that a network has asked its [`Directory`] for.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, mpsc};

use crate::{Directory, Found, Notifier, Peer};

pub struct Lookups {
    sender: mpsc::Sender<(Peer, Found)>,
    answers: mpsc::Receiver<(Peer, Found)>,
    /// Readable once an answer has come.
    signal: Arc<Notifier>,
    unanswered: usize,
}

impl Lookups {
    pub fn new() -> io::Result<Self> {
        let (sender, answers) = mpsc::channel();
        let signal = Arc::new(Notifier::new()?);
        Ok(Self { sender, answers, signal, unanswered: 0 })
    }

    pub fn begin(&mut self, directory: &dyn Directory, peer: Peer) {
        let (sender, signal) = (self.sender.clone(), self.signal.clone());
        self.unanswered += 1;
        let reply = move |found| {
            // The network may have closed since.
            _ = sender.send((peer, found));
            signal.notify();
        };
        directory.look_up(peer, Box::new(reply));
    }

    pub fn is_waiting(&self) -> bool {
        self.unanswered > 0
    }

    /// The answers that have come since the last call.
    pub fn take(&mut self) -> Vec<(Peer, Found)> {
        self.signal.take();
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
