//! Linux: file systems by their numbers, and how to get past what their clients cache.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::AtomicU32;

use memmap2::{Advice, MmapRaw};
use rustix::fs::{AtFlags, CWD, FallocateFlags, FileType, OFlags, StatFs, StatxFlags, statx};
use rustix::io::{Errno, retry_on_intr};
use rustix::thread::futex::{self, WakeOp, WakeOpCmp};

use super::Coherence;
use crate::Direction;

/// Whether [`current_size`] is right without a lock on the file.
pub(crate) const ASKS_FOR_SIZES: bool = true;

impl Coherence {
    pub fn of(file: &File) -> Self {
        rustix::fs::fstatfs(file).map_or(Self::Unknown, Self::of_type)
    }

    fn of_type(system: StatFs) -> Self {
        match system.f_type as u32 {
            0xef53 // ext2, ext3 and ext4
            | 0x5846_5342 // XFS
            | 0x0102_1994 // tmpfs
            | 0x794c_7630 // overlayfs
            => Self::Mappable,
            0x9123_683e // Btrfs
            | 0x2fc1_2fc1 // ZFS
            | 0xca45_1a4e // bcachefs
            | 0xf2f5_2010 // F2FS
            | 0x3153_464a // JFS
            | 0x5265_4973 // ReiserFS
            | 0x3434 // NILFS
            | 0x4d44 // FAT
            | 0x2011_bab0 // exFAT
            | 0xf15f // eCryptfs
            | 0x8584_58f6 // ramfs
            | 0x7371_7368 // SquashFS
            | 0xe0f5_e1e2 // EROFS
            | 0x9660 // ISO 9660
            | 0x0bd0_0bd0 // Lustre
            | 0x4750_4653 // GPFS
            | 0x00c3_6400 // CephFS
            | 0x0116_1970 // GFS2
            | 0x7461_636f // OCFS2
            => Self::Posix,
            _ => Self::Unknown,
        }
    }
}

/// The file's size as its server has it. The client's cached size becomes the same.
pub(crate) fn current_size(mut file: &File) -> io::Result<u64> {
    match statx(file, "", AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC, StatxFlags::SIZE) {
        // Before Linux 4.11, and in some sandboxes. With `O_DIRECT`, NFS asks its server here too.
        Err(Errno::NOSYS | Errno::PERM) => file.seek(SeekFrom::End(0)),
        status => Ok(status?.stx_size),
    }
}

/// Makes the next lookup of `path` see what other nodes have created, removed or renamed.
///
/// A client trusts a cached name, or its absence, until it sees the directory change, and looks at
/// that only every 30 to 60 seconds. Failures are left for the lookup to report.
pub(crate) fn revalidate_path(path: &Path) {
    /// The kernel's own limit.
    const MOST_LINKS: u32 = 40;
    let Ok(path) = std::path::absolute(path) else { return };
    let system = rustix::fs::statfs(&path).or_else(|error| match path.parent() {
        Some(parent) if !path.is_symlink() => rustix::fs::statfs(parent),
        _ => Err(error),
    });
    if system.map_or(Coherence::Unknown, Coherence::of_type) == Coherence::Unknown {
        revalidate_components(&path, &mut { MOST_LINKS });
    }
}

fn revalidate_components(path: &Path, links_left: &mut u32) {
    let flags = AtFlags::STATX_FORCE_SYNC | AtFlags::SYMLINK_NOFOLLOW;
    for component in path.ancestors().collect::<Vec<_>>().into_iter().rev() {
        let Ok(status) = statx(CWD, component, flags, StatxFlags::BASIC_STATS) else { return };
        if FileType::from_raw_mode(status.stx_mode.into()).is_symlink()
            && *links_left > 0
            && let (Some(parent), Ok(target)) = (component.parent(), fs::read_link(component))
        {
            *links_left -= 1;
            revalidate_components(&parent.join(target), links_left);
        }
    }
}

/// False if the file system has no call for it.
pub(crate) fn preallocate(file: &File, size: u64) -> io::Result<bool> {
    match retry_on_intr(|| rustix::fs::fallocate(file, FallocateFlags::empty(), 0, size)) {
        Err(Errno::OPNOTSUPP | Errno::NOSYS) => Ok(false),
        result => Ok(result.map(|()| true)?),
    }
}

pub(crate) fn set_direct(file: &File, direct: bool) -> io::Result<()> {
    let mut flags = rustix::fs::fcntl_getfl(file)?;
    flags.set(OFlags::DIRECT, direct);
    Ok(rustix::fs::fcntl_setfl(file, flags)?)
}

/// For a file that has just been locked.
pub(crate) fn drop_cache(file: &File) -> io::Result<()> {
    current_size(file)?;
    Ok(rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed)?)
}

/// Faults `range` in, or fails where an access would raise `SIGBUS`.
pub(crate) fn populate(memory: &MmapRaw, range: Range<usize>, direction: Direction) -> Option<()> {
    let advice =
        if direction == Direction::Write { Advice::PopulateWrite } else { Advice::PopulateRead };
    memory.advise_range(advice, range.start, range.len()).ok()
}

/// `MADV_POPULATE_WRITE` for kernels before 5.14. The kernel atomically adds zero to a word of
/// each page, which takes the write fault, and turns a `SIGBUS` into `EFAULT`.
pub(crate) fn populate_by_page(memory: &MmapRaw, Range { start, end }: Range<usize>) -> Option<()> {
    let page = rustix::param::page_size();
    (start - start % page..end.min(memory.len())).step_by(page).try_for_each(|offset| {
        // SAFETY: the word is aligned and inside the mapping, and only the kernel accesses it.
        let word = unsafe { AtomicU32::from_ptr(memory.as_mut_ptr().add(offset).cast()) };
        let private = futex::Flags::PRIVATE;
        futex::wake_op(word, private, 0, 0, word, WakeOp::Add, WakeOpCmp::Eq, 0, 0).ok().map(drop)
    })
}
