//! The task that carries out other ranks' batches, and delivers replies to this rank's own.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use muster_datatype::Datatype;
use muster_engine::{Buffer, Mode, Request};

use super::ActiveMessages;
use super::lease::Leases;
use super::operate::operate;
use super::queue::LockQueue;
use super::wire::{self, Action, Command, Flags, LeaseMessage, Scatter};
use crate::locking::now;
use crate::{locked, tag};

/// What the target remembers of one origin.
#[derive(Default)]
struct Origin {
    /// Batches that wait for the lock which the first of them asks for.
    parked: VecDeque<Vec<u8>>,
    datatype: Option<Datatype>,
    /// Large puts and gets that are under way.
    transfers: Vec<Request>,
    refused: Option<i64>,
    /// Memory for the next reply.
    reply: Vec<u8>,
}

/// The state of the task.
#[derive(Default)]
struct Service {
    origins: hashbrown::HashMap<u32, Origin>,
    /// The lock on this rank's part.
    queue: LockQueue,
    leases: Leases,
}

pub async fn run(window: Arc<ActiveMessages>) {
    let mut service = Service::default();
    let mut message = Vec::new();
    loop {
        let status;
        super::trim(&mut message);
        let receive = window.channel().receive_reusing(message, None, Some(tag::SERVICE));
        while service.has_timeout() && !receive.is_complete() {
            yield_now().await;
            service.resume(&window).await;
        }
        (status, message) = receive.await;
        let (rank, flags) = (status.source, Flags::of(&message));
        if flags.has(Flags::STOP) {
            return;
        }
        if flags.has(Flags::REPLY) {
            while let Some(transfers) = window.take_reply(rank, &message) {
                finish(transfers).await;
            }
        } else if let Some(message) = LeaseMessage::of(&message) {
            service.leases.handle(&window, rank, message);
        } else {
            let origin = service.origins.entry(rank).or_default();
            if origin.parked.is_empty() && admit(&mut service.queue, rank, flags) {
                origin.serve(&window, &service.queue, rank, &message).await;
            } else {
                origin.parked.push_back(std::mem::take(&mut message));
            }
        }
        if !(service.queue.is_empty() && service.leases.queue.is_empty()) {
            service.resume(&window).await;
        }
    }
}

impl Service {
    #[inline]
    fn has_timeout(&self) -> bool {
        self.queue.has_timeout() || self.leases.queue.has_timeout()
    }

    /// Grants the locks that can now be had, and serves the batches that were parked for them.
    async fn resume(&mut self, window: &ActiveMessages) {
        self.leases.resume(window);
        while let granted = self.queue.grant(now())
            && !granted.is_empty()
        {
            for rank in granted {
                let origin = self.origins.entry(rank).or_default();
                while let Some(batch) = origin.parked.pop_front() {
                    origin.serve(window, &self.queue, rank, &batch).await;
                    let next = origin.parked.front();
                    if next.is_some_and(|next| !admit(&mut self.queue, rank, Flags::of(next))) {
                        break;
                    }
                }
            }
        }
    }
}

/// Takes the lock that a batch asks for. False if it must wait.
#[inline]
fn admit(queue: &mut LockQueue, rank: u32, flags: Flags) -> bool {
    flags.lock().is_none_or(|lock| queue.request(rank, lock.into(), now))
}

/// Lets others run, and has the task polled again. Tasks have no timers, and a rank with a task
/// that is due does not count as deadlocked.
async fn yield_now() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        std::thread::yield_now();
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

async fn finish(transfers: Vec<Request>) {
    for transfer in transfers {
        transfer.await;
    }
}

impl Origin {
    async fn serve(&mut self, window: &ActiveMessages, lock: &LockQueue, rank: u32, batch: &[u8]) {
        let flags = Flags::of(batch);
        let mut reply = std::mem::take(&mut self.reply);
        if flags.has(Flags::WANTS_REPLY) {
            reply.push(Flags::REPLY.0);
        }
        let mut commands = batch.get(1..).unwrap_or_default();
        while !commands.is_empty() {
            if self.execute(window, rank, &mut commands, &mut reply).is_none() {
                muster_engine::abort(
                    1,
                    &format!("rank {rank} of a window sent a malformed command"),
                );
            }
        }
        if !flags.has(Flags::WANTS_REPLY) {
            return;
        }
        if !self.transfers.is_empty() {
            finish(std::mem::take(&mut self.transfers)).await;
        }
        if flags.has(Flags::UNLOCK) {
            lock.unlock();
        }
        if let Some(address) = self.refused.take() {
            Flags::REFUSED.set_in(&mut reply);
            reply.extend(address.to_ne_bytes());
        }
        window.send(&mut reply, rank);
        self.reply = reply;
    }

    /// Carries out the first of `commands`.
    fn execute(
        &mut self,
        window: &ActiveMessages,
        rank: u32,
        commands: &mut &[u8],
        reply: &mut Vec<u8>,
    ) -> Option<()> {
        let command: Command = wire::take(commands)?;
        let action = command.action()?;
        let len = usize::try_from(command.len).ok()?;
        if action == Action::Describe {
            self.datatype = Some(Datatype::decode(commands.split_off(..len)?).ok()?);
            return Some(());
        }
        let scatter = if command.scattered == 0 { None } else { Some(wire::take(commands)?) };
        let memory = self.memory(window, command, scatter);
        if memory.is_none() {
            self.refused.get_or_insert(command.offset);
        }
        let (channel, beside) = (window.channel(), || memory.clone().unwrap_or_else(Buffer::empty));
        match action {
            Action::RendezvousPut => {
                self.transfers.push(channel.receive(beside(), Some(rank), Some(tag::PUT_DATA)));
            }
            Action::RendezvousGet => {
                self.transfers.push(channel.send(&beside(), rank, tag::GET_DATA, Mode::Standard));
            }
            _ => operate(&window.control, command, memory.as_ref(), commands, reply)?,
        }
        Some(())
    }

    /// The memory that a command refers to, unless the window is dynamic and lacks it.
    #[inline]
    fn memory(
        &self,
        window: &ActiveMessages,
        command: Command,
        scatter: Option<Scatter>,
    ) -> Option<Buffer> {
        let Command { offset, len, .. } = command;
        let base = window.part.base.wrapping_offset(offset as isize);
        let Some(Scatter { count, skip }) = scatter else {
            let attachments = window.attachments.as_ref();
            let exposed =
                attachments.is_none_or(|attached| locked(attached).hold_bytes(offset, len));
            // SAFETY: the range lies in the window, as the origin or the line above has checked.
            return exposed.then(|| unsafe { Buffer::bytes(base, len as usize) });
        };
        let bytes = skip..skip + len;
        let datatype =
            self.datatype.as_ref().filter(|it| window.exposes(offset, count, it, bytes.clone()))?;
        // SAFETY: as above.
        Some(unsafe { Buffer::new(base, count, datatype) }.slice(bytes))
    }
}
