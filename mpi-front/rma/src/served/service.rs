//! The task that carries out other ranks' batches, and delivers replies to this rank's own.

use std::collections::VecDeque;
use std::sync::Arc;

use muster_datatype::Datatype;
use muster_engine::{Buffer, Mode, Request};

use super::Served;
use super::operate::operate;
use super::wire::{self, Action, Command, Flags, Scatter};
use crate::{Lock, locked, tag};

/// What the target remembers of one origin.
#[derive(Default)]
struct Origin {
    holds: Option<Lock>,
    /// Batches that wait for the lock which the first of them asks for.
    parked: VecDeque<Vec<u8>>,
    datatype: Option<Datatype>,
    /// Large puts and gets that are under way.
    transfers: Vec<Request>,
    refused: Option<i64>,
    /// Memory for the next reply.
    reply: Vec<u8>,
}

pub async fn run(window: Arc<Served>) {
    let mut origins = hashbrown::HashMap::<u32, Origin>::new();
    // Those with parked batches, first come first.
    let mut waiting = Vec::new();
    let mut message = Vec::new();
    loop {
        let status;
        super::trim(&mut message);
        (status, message) =
            window.channel().receive_reusing(message, None, Some(tag::SERVICE)).await;
        let (rank, flags) = (status.source, Flags::of(&message));
        if flags.has(Flags::STOP) {
            return;
        }
        if flags.has(Flags::REPLY) {
            while let Some(transfers) = window.take_reply(rank, &message) {
                finish(transfers).await;
            }
            continue;
        }
        let origin = origins.entry(rank).or_default();
        if !origin.parked.is_empty() {
            origin.parked.push_back(std::mem::take(&mut message));
        } else if !origin.admit(&window, flags) {
            origin.parked.push_back(std::mem::take(&mut message));
            waiting.push(rank);
        } else {
            origin.serve(&window, rank, &message).await;
            if flags.has(Flags::UNLOCK) && !waiting.is_empty() {
                resume(&window, &mut origins, &mut waiting).await;
            }
        }
    }
}

/// Serves the parked batches whose lock can now be had.
async fn resume(
    window: &Served,
    origins: &mut hashbrown::HashMap<u32, Origin>,
    waiting: &mut Vec<u32>,
) {
    // One pass is enough: whoever unlocks during it also locked during it, after those before
    // it in the line had their chance.
    for rank in std::mem::take(waiting) {
        let origin = origins.entry(rank).or_default();
        while let Some(batch) = origin.parked.pop_front() {
            if !origin.admit(window, Flags::of(&batch)) {
                origin.parked.push_front(batch);
                waiting.push(rank);
                break;
            }
            origin.serve(window, rank, &batch).await;
        }
    }
}

async fn finish(transfers: Vec<Request>) {
    for transfer in transfers {
        transfer.await;
    }
}

impl Origin {
    /// Takes the lock that a batch asks for. False if it must wait.
    fn admit(&mut self, window: &Served, flags: Flags) -> bool {
        let Some(lock) = flags.lock() else { return true };
        self.holds = window.control.try_lock(lock).then_some(lock);
        self.holds.is_some()
    }

    async fn serve(&mut self, window: &Served, rank: u32, batch: &[u8]) {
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
        if let Some(lock) = self.holds.take_if(|_| flags.has(Flags::UNLOCK)) {
            window.control.unlock(lock);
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
        window: &Served,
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
            Action::PutBeside => {
                self.transfers.push(channel.receive(beside(), Some(rank), Some(tag::PUT_DATA)));
            }
            Action::GetBeside => {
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
        window: &Served,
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
        let datatype = self.datatype.as_ref().filter(|it| window.exposes(offset, count, it))?;
        // SAFETY: as above.
        Some(unsafe { Buffer::new(base, count, datatype) }.slice(skip..skip + len))
    }
}
