//! Remote memory over libfabric: RDMA reads and writes.

use std::collections::VecDeque;

use hashbrown::HashMap;

use super::endpoint::{Local, Refusal};
use super::slots::{SMALL, Slot};
use super::{Ofi, abi};
use crate::{Access, Direction, Peer, Region, RemoteMemory, Started, Transfer};

/// Where the provider finds a transfer's local data.
enum Memory {
    Unregistered,
    Registered(Region),
    /// In the slot, which for so little is cheaper than a registration.
    Staged,
}

/// A transfer that has not ended. One longer than the provider allows is posted a part at a time.
pub struct Ongoing {
    transfer: Transfer,
    memory: Memory,
    done: usize,
}

// SAFETY: whoever starts a transfer vouches for its memory, whichever thread polls.
unsafe impl Send for Ongoing {}

#[derive(Default)]
pub struct Transfers {
    /// Those that the provider has not taken yet, by peer, each with the slot that is its context.
    queued: HashMap<Peer, VecDeque<(Slot, Ongoing)>>,
    /// By slot.
    posted: HashMap<usize, Ongoing>,
    completions: Vec<u32>,
}

impl Transfers {
    pub fn has_queued(&self) -> bool {
        !self.queued.is_empty()
    }

    pub fn take_posted(&mut self, slot: &Slot) -> Option<Ongoing> {
        if self.posted.is_empty() { None } else { self.posted.remove(&slot.index()) }
    }
}

impl Ofi {
    fn part_len(&self, ongoing: &Ongoing) -> usize {
        (ongoing.transfer.local.len() - ongoing.done).min(self.endpoint.limits.longest_transfer)
    }

    /// True if the provider took any.
    pub(super) fn post_all_transfers(&mut self) -> bool {
        let peers: Vec<_> = self.transfers.queued.keys().copied().collect();
        peers.into_iter().fold(false, |moved, peer| self.post_transfers(peer) | moved)
    }

    fn post_transfers(&mut self, peer: Peer) -> bool {
        let Some(route) = self.link(peer).route else { return false };
        let Some(mut queue) = self.transfers.queued.remove(&peer) else { return false };
        let before = queue.len();
        while let Some((slot, ongoing)) = queue.pop_front() {
            let Ongoing { transfer, memory, done } = &ongoing;
            let (place, own) = (self.endpoint.slots.place(&slot), transfer.local.cast::<u8>());
            let (base, descriptor) = match memory {
                Memory::Unregistered => (own, std::ptr::null_mut()),
                Memory::Registered(region) => (own, self.endpoint.regions.descriptor(region)),
                Memory::Staged => (place.bytes(), place.descriptor),
            };
            let (first, len) = (base.wrapping_add(*done), self.part_len(&ongoing));
            let local =
                Local { memory: std::ptr::slice_from_raw_parts_mut(first, len), descriptor };
            let (index, remote) =
                (slot.index(), (route.address, transfer.remote.offset(*done as u64)));
            // SAFETY: the caller of `start` vouches for the memory, which is registered if need be.
            match unsafe { self.endpoint.transfer(slot, transfer.direction, local, remote) } {
                Ok(()) => _ = self.transfers.posted.insert(index, ongoing),
                Err(Refusal::Busy(slot)) => {
                    queue.push_front((slot, ongoing));
                    let moved = queue.len() < before;
                    self.transfers.queued.insert(peer, queue);
                    return moved;
                }
                Err(Refusal::Failed(slot, cause)) => self.end_part(slot, ongoing, Some(cause)),
            }
        }
        true
    }

    /// Goes on with a transfer whose posted part has ended.
    pub(super) fn end_part(&mut self, slot: Slot, mut ongoing: Ongoing, failure: Option<String>) {
        ongoing.done += self.part_len(&ongoing);
        let Transfer { peer, direction, local, token, .. } = ongoing.transfer;
        if failure.is_none() && ongoing.done < local.len() {
            return self.transfers.queued.entry(peer).or_default().push_back((slot, ongoing));
        }
        match ongoing.memory {
            Memory::Registered(region) => self.endpoint.regions.close(region),
            Memory::Staged if direction == Direction::Read && failure.is_none() => {
                let staged = &self.endpoint.slots.bytes(&slot)[..local.len()];
                // SAFETY: the caller of `start` vouches for the memory.
                unsafe { &mut *local }.copy_from_slice(staged);
            }
            Memory::Staged | Memory::Unregistered => {}
        }
        self.endpoint.slots.release(slot);
        match failure {
            Some(cause) => self.fail(peer, cause),
            None => self.transfers.completions.push(token),
        }
    }

    /// # Safety
    /// As for [`start`](RemoteMemory::start).
    unsafe fn prepare(&mut self, transfer: &Transfer, slot: &Slot) -> Result<Memory, String> {
        let (local, is_read) = (transfer.local, transfer.direction == Direction::Read);
        if !self.endpoint.limits.has_mode(abi::MR_LOCAL) {
            return Ok(Memory::Unregistered);
        }
        // SAFETY: the caller vouches for the memory.
        unsafe {
            if local.len() > SMALL {
                let access = if is_read { abi::READ } else { abi::WRITE };
                return self.endpoint.regions.register(local, access).map(Memory::Registered);
            }
            if !is_read {
                self.endpoint.slots.bytes(slot)[..local.len()].copy_from_slice(&*local);
            }
        }
        Ok(Memory::Staged)
    }
}

fn note_refusal(cause: &String) {
    log::debug!("libfabric: data goes in packets: {cause}");
}

impl RemoteMemory for Ofi {
    unsafe fn register(&mut self, memory: *mut [u8], access: Access) -> Option<Region> {
        let access = match access {
            Access::Read => abi::REMOTE_READ,
            Access::ReadWrite => abi::REMOTE_READ | abi::REMOTE_WRITE,
        };
        // SAFETY: the caller vouches for the memory.
        unsafe { self.endpoint.regions.register(memory, access) }.inspect_err(note_refusal).ok()
    }

    fn deregister(&mut self, region: Region) {
        self.endpoint.regions.close(region);
    }

    unsafe fn start(&mut self, transfer: Transfer) -> Started {
        let peer = transfer.peer;
        if self.link(peer).ended {
            return Started::Refused;
        }
        let Ok(slot) = self.endpoint.take_slot(SMALL).inspect_err(note_refusal) else {
            return Started::Refused;
        };
        // SAFETY: the caller vouches for the memory.
        let Ok(memory) = unsafe { self.prepare(&transfer, &slot) }.inspect_err(note_refusal) else {
            self.endpoint.slots.release(slot);
            return Started::Refused;
        };
        let queue = self.transfers.queued.entry(peer).or_default();
        queue.push_back((slot, Ongoing { transfer, memory, done: 0 }));
        self.link(peer).has_packets = true;
        self.resolve(peer);
        self.post_transfers(peer);
        Started::Pending
    }

    fn take_completion(&mut self) -> Option<u32> {
        self.transfers.completions.pop()
    }
}
