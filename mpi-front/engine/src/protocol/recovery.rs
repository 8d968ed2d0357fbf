//! Carries the messages of revocation and agreement. They need neither credit nor a receive, so nothing
//! that the program has done can hold them up.

use hashbrown::HashMap;
use muster_transport::Peer;

use super::{BoxedFuture, Control, Protocol, Task, Work};

/// Every transport takes a packet of this length.
const PART_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct Inbox {
    /// Makes the task that [takes](Protocol::take_recovery_messages) the messages.
    pub(crate) reader: Option<fn() -> BoxedFuture>,
    is_scheduled: bool,
    messages: Vec<(Peer, Vec<u8>)>,
    incomplete: HashMap<Peer, Vec<u8>>,
}

impl Protocol {
    /// The message is not empty.
    pub(crate) fn send_recovery_message(&mut self, to: Peer, message: &[u8]) {
        let mut parts = message.chunks(PART_BYTES).peekable();
        while let Some(part) = parts.next() {
            self.tell(
                to,
                Control::Recovery { bytes: part.into(), is_last: parts.peek().is_none() },
            );
        }
    }

    pub(super) fn recovery_arrived(&mut self, from: Peer, part: Vec<u8>, is_last: bool) {
        let mut message = self.inbox.incomplete.remove(&from).unwrap_or_default();
        message.extend(part);
        if is_last {
            self.inbox.messages.push((from, message));
            self.schedule_recovery();
        } else {
            self.inbox.incomplete.insert(from, message);
        }
    }

    /// Has the reader run once more. No task or receive waits meanwhile, which would slow all matching.
    pub(crate) fn schedule_recovery(&mut self) {
        if let Some(make) = self.inbox.reader
            && !std::mem::replace(&mut self.inbox.is_scheduled, true)
        {
            let task = Task { future: Some(make()), foreground: false, woken: false };
            let id = self.requests.insert(Work::Task(task), 0);
            self.requests.detach(id);
            self.requests.wake(id);
        }
    }

    pub(crate) fn take_recovery_messages(&mut self) -> Vec<(Peer, Vec<u8>)> {
        self.inbox.is_scheduled = false;
        std::mem::take(&mut self.inbox.messages)
    }
}
