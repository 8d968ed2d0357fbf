//! Remote memory within a node: `process_vm_readv` and `process_vm_writev`.
//!
//! The kernel knows no regions, so a key is a word in a table of its owner's, which holds the key for
//! as long as that is valid. A read fetches the word after the data. That shows that the owner had not
//! reused the memory, and that the process id is the peer's and not one from another namespace.

use std::hint::black_box;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering, fence};
use std::time::{Duration, Instant};

use memmap2::{MmapOptions, MmapRaw};

use super::Node;
use crate::os;
use crate::{Access, Direction, Peer, Region, RemoteAddress, RemoteMemory, Started, Transfer};

/// A key's low bits are its place in the table. The others count registrations.
const PLACES: usize = 1 << 16;
/// One system call moves under 2 GiB.
const MOST_PER_CALL: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Permission {
    Untried,
    Granted,
    Denied,
}

/// Copies straight between the address spaces of a node's ranks, where the system allows that.
pub struct SingleCopy<'a> {
    node: &'a Node,
    /// In ascending order.
    members: Vec<(Peer, Permission)>,
    table: MmapRaw,
    vacant: Vec<u16>,
    used: usize,
    serial: u64,
}

impl<'a> SingleCopy<'a> {
    /// For `node`, whose ranks are the processes `members`, in ascending order.
    pub fn new(node: &'a Node, members: &[Peer]) -> io::Result<Self> {
        let table = MmapRaw::from(MmapOptions::new().len(PLACES * size_of::<u64>()).map_anon()?);
        let serial = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        if members.len() > 1 {
            os::admit_siblings();
        }
        let first = if os::HAS_SINGLE_COPY { Permission::Untried } else { Permission::Denied };
        let control_block = node.layout.control_block(node.rank);
        control_block.process.store(std::process::id(), Ordering::Relaxed);
        // Peers read both only after a packet that carries a key.
        control_block.keys.store(table.as_ptr().addr() as u64, Ordering::Relaxed);
        let members = members.iter().map(|&peer| (peer, first)).collect();
        Ok(Self { node, members, table, vacant: Vec::new(), used: 0, serial })
    }

    /// False once the system has refused access to `peer`.
    pub fn may_reach(&self, peer: Peer) -> bool {
        self.place(peer).is_some()
    }

    /// Whether it beats two copies that cannot overlap. Pinning a page takes the kernel about as long
    /// as copying it on some machines, and six times as long on others. Measuring takes about 0.1 ms.
    #[cold]
    pub fn is_fast() -> bool {
        /// The second of two copies reads from another core's cache, and so counts for three.
        const BREAK_EVEN: u32 = 4;
        let (from, mut to) = (vec![1_u8; 128 << 10], vec![1_u8; 128 << 10]);
        let (mut plain, mut single) = (Duration::MAX, Duration::MAX);
        for _ in 0..3 {
            let start = Instant::now();
            black_box(&mut to).copy_from_slice(black_box(&from));
            let between = Instant::now();
            let nothing = theirs(0, 0);
            let here = [own(to.as_mut_ptr().cast(), to.len()), nothing];
            let there = [own(from.as_ptr().cast_mut().cast(), from.len()), nothing];
            // SAFETY: it writes only `to`.
            if unsafe { os::read_process(std::process::id() as _, &here, &there) }.is_err() {
                return false;
            }
            (plain, single) = (plain.min(between - start), single.min(between.elapsed()));
        }
        log::debug!("a single copy takes {single:?}, and a plain one {plain:?}");
        single < plain * BREAK_EVEN
    }

    fn place(&self, peer: Peer) -> Option<usize> {
        let place = self.members.binary_search_by_key(&peer, |&(member, _)| member).ok()?;
        (self.members[place].1 != Permission::Denied).then_some(place)
    }

    fn word(&self, place: usize) -> &AtomicU64 {
        assert!(place < PLACES);
        // SAFETY: the table is aligned, zeroed and this long.
        unsafe { &*self.table.as_ptr().cast::<AtomicU64>().add(place) }
    }

    /// Reads `remote` into `local`, and says whether its key was still valid afterwards.
    fn read(&self, place: usize, local: *mut [u8], remote: RemoteAddress) -> io::Result<bool> {
        let control_block = self.node.layout.control_block(place);
        let word_address = control_block.keys.load(Ordering::Relaxed)
            + remote.key % PLACES as u64 * size_of::<u64>() as u64;
        let mut word = 0u64;
        let here = [own(local.cast(), local.len()), own((&raw mut word).cast(), 8)];
        let there = [theirs(remote.address, local.len()), theirs(word_address, 8)];
        // SAFETY: it writes only `word` and `local`, for which the caller of `start` vouches.
        let count = unsafe { os::read_process(self.process(place), &here, &there) };
        Ok(bytes_moved(count)? == local.len() + 8 && word == remote.key)
    }

    fn write(&self, place: usize, local: *mut [u8], remote: RemoteAddress) -> io::Result<bool> {
        let is_known = self.members[place].1 == Permission::Granted;
        if !is_known && !self.read(place, &mut [], remote)? {
            return Ok(false);
        }
        let here = own(local.cast(), local.len());
        let there = theirs(remote.address, local.len());
        let count = os::write_process(self.process(place), here, there);
        Ok(bytes_moved(count)? == local.len())
    }

    fn process(&self, place: usize) -> libc::pid_t {
        self.node.layout.control_block(place).process.load(Ordering::Relaxed) as libc::pid_t
    }
}

fn own(iov_base: *mut libc::c_void, iov_len: usize) -> libc::iovec {
    libc::iovec { iov_base, iov_len }
}

fn theirs(address: u64, len: usize) -> libc::iovec {
    own(std::ptr::without_provenance_mut(address as usize), len)
}

/// Memory that the kernel cannot pin, such as a device's, says nothing about the next transfer.
fn bytes_moved(count: io::Result<usize>) -> io::Result<usize> {
    count.or_else(|error| match error {
        error if error.raw_os_error() == Some(libc::EFAULT) => Ok(0),
        error => Err(error),
    })
}

impl RemoteMemory for SingleCopy<'_> {
    unsafe fn register(&mut self, memory: *mut [u8], _: Access) -> Option<Region> {
        let place = self.vacant.pop().map_or(self.used, usize::from);
        if place == PLACES {
            return None;
        }
        self.used = self.used.max(place + 1);
        self.serial = self.serial.wrapping_add(1);
        let key = 1 << 63 | self.serial << PLACES.ilog2() | place as u64;
        self.word(place).store(key, Ordering::Relaxed);
        let address = RemoteAddress { address: memory.expose_provenance() as u64, key };
        Some(Region { address, handle: place })
    }

    fn deregister(&mut self, region: Region) {
        self.word(region.handle).store(0, Ordering::Relaxed);
        // A reader that sees a later store to the memory also sees this one.
        fence(Ordering::Release);
        self.vacant.push(region.handle as u16);
    }

    unsafe fn start(&mut self, transfer: Transfer) -> Started {
        let Transfer { peer, direction, local, remote, .. } = transfer;
        let Some(place) = self.place(peer) else { return Started::Refused };
        for offset in (0..local.len()).step_by(MOST_PER_CALL) {
            let len = MOST_PER_CALL.min(local.len() - offset);
            let part =
                std::ptr::slice_from_raw_parts_mut(local.cast::<u8>().wrapping_add(offset), len);
            let outcome = match direction {
                Direction::Read => self.read(place, part, remote.offset(offset as u64)),
                Direction::Write => self.write(place, part, remote.offset(offset as u64)),
            };
            match outcome {
                Ok(true) => self.members[place].1 = Permission::Granted,
                Ok(false) => return Started::Refused,
                Err(error) => {
                    log::debug!("no single copy from peer {}: {error}", peer.0);
                    self.members[place].1 = Permission::Denied;
                    return Started::Refused;
                }
            }
        }
        Started::Done
    }

    fn take_completion(&mut self) -> Option<u32> {
        None
    }
}
