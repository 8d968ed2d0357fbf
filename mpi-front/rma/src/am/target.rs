//! The target's side: executes other ranks' batches. Replies to this rank's own arrive here too.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::sync::Arc;

use muster_datatype::Datatype;
use muster_engine::am::Handler;
use muster_engine::remote::Region;
use muster_engine::{Buffer, Mode, Request, Responder};

use super::ActiveMessages;
use super::lease::Leases;
use super::lock_queue::LockQueue;
use super::operate::operate;
use super::wire::{self, Action, Command, Flags, LeaseMessage, Scatter};
use crate::locking::now;
use crate::{Part, locked, tag};

/// What the target remembers of one origin.
#[derive(Default)]
struct Origin {
    /// Batches that wait for the lock which the first of them asks for.
    parked: VecDeque<Vec<u8>>,
    datatype: Option<Datatype>,
    /// Long puts and gets that are under way.
    transfers: Vec<Request>,
    refused: Option<i64>,
    /// Memory for the next reply.
    reply: Vec<u8>,
}

/// The window's handler.
pub struct Target {
    window: Arc<ActiveMessages>,
    origins: hashbrown::HashMap<u32, Origin>,
    /// The lock on this rank's part.
    lock: LockQueue,
    leases: Leases,
    /// The part as other nodes and this one reach it. Each is opened when an origin first asks.
    regions: [OnceCell<Option<Region>>; 2],
}

impl Target {
    pub fn new(window: Arc<ActiveMessages>) -> Self {
        let (origins, lock, leases, regions) = Default::default();
        Self { window, origins, lock, leases, regions }
    }

    fn send_key(&self, rank: u32) {
        let (Part { base, size, .. }, peer) = (self.window.part, self.window.endpoint.peer(rank));
        let memory = std::ptr::slice_from_raw_parts_mut(base, size as usize);
        // SAFETY: the part is valid until the window is freed, and that drops this handler.
        let open = || unsafe { Region::open(memory, peer) };
        let region =
            self.regions[usize::from(muster_engine::shares_memory(peer))].get_or_init(open);
        let mut reply = vec![Flags::KEY.0 | Flags::REPLY.0];
        region.iter().for_each(|region| reply.extend(bytemuck::bytes_of(&region.address())));
        self.window.endpoint.send(rank, &mut reply);
    }
}

impl Handler for Target {
    async fn handle(&mut self, rank: u32, message: &mut Vec<u8>) {
        let (window, flags) = (&*self.window, Flags::of(message));
        if flags.has(Flags::KEY) && flags.has(Flags::REPLY) {
            window.take_key(rank, wire::take(&mut &message[1..]));
        } else if flags.has(Flags::KEY) {
            self.send_key(rank);
        } else if flags.has(Flags::REPLY) {
            while let Some(transfers) = window.take_reply(rank, message) {
                finish(transfers).await;
                // They may have failed, and the reply would say that they have not.
                if window.endpoint.channel().check_open().is_err() {
                    return;
                }
            }
        } else if let Some(message) = LeaseMessage::of(message) {
            self.leases.handle(window, rank, message);
        } else {
            let origin = self.origins.entry(rank).or_default();
            if origin.parked.is_empty() && admit(&mut self.lock, rank, flags) {
                origin.serve(window, &self.lock, rank, message).await;
            } else {
                origin.parked.push_back(std::mem::take(message));
            }
        }
        if !(self.lock.is_empty() && self.leases.queue.is_empty()) {
            self.poll().await;
        }
    }

    #[inline]
    fn needs_polling(&self) -> bool {
        self.lock.has_timeout() || self.leases.queue.has_timeout()
    }

    async fn abandon(&mut self) {
        for (_, origin) in std::mem::take(&mut self.origins) {
            finish(origin.transfers).await;
        }
        self.window.abandon_replies().await;
    }

    /// Grants the locks that can now be had, and serves the batches that were parked for them.
    async fn poll(&mut self) {
        self.leases.resume(&self.window);
        while let granted = self.lock.grant(now())
            && !granted.is_empty()
        {
            for rank in granted {
                let origin = self.origins.entry(rank).or_default();
                while let Some(batch) = origin.parked.pop_front() {
                    origin.serve(&self.window, &self.lock, rank, &batch).await;
                    let next = origin.parked.front();
                    if next.is_some_and(|next| !admit(&mut self.lock, rank, Flags::of(next))) {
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
        window.endpoint.send(rank, &mut reply);
        self.reply = reply;
    }

    /// Executes the first of `commands`.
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
        let (channel, data) =
            (window.endpoint.channel(), || memory.clone().unwrap_or_else(Buffer::empty));
        match action {
            Action::RendezvousPut => {
                self.transfers.push(channel.receive(data(), Some(rank), Some(tag::PUT_DATA)));
            }
            Action::RendezvousGet => {
                self.transfers.push(channel.send(&data(), rank, tag::GET_DATA, Mode::Standard));
            }
            _ => operate(window.control(), command, memory.as_ref(), commands, reply)?,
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

/// A call is a batch without flags, locks or datatypes.
impl Responder for ActiveMessages {
    fn respond(&self, _: u32, mut commands: &[u8], fetched: &mut Vec<u8>) -> Option<()> {
        while !commands.is_empty() {
            let command = wire::take::<Command>(&mut commands).filter(|it| it.scattered == 0)?;
            let base = self.part.base.wrapping_offset(command.offset as isize);
            // SAFETY: the range lies in the window, as the origin has checked.
            let memory = unsafe { Buffer::bytes(base, command.len as usize) };
            operate(self.control(), command, Some(&memory), &mut commands, fetched)?;
        }
        Some(())
    }
}
