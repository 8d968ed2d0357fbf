//! Alltoall of blocks whose lengths differ, in one step.
//!
//! A rank publishes a table with an entry for each rank, and then its short blocks, end to end. A
//! reader waits only for the ranks that it expects data from, so a sparse exchange stays sparse.

use muster_engine::{Buffer, Readers, Result, SLOT_BYTES};

use super::direct::check_fit;
use super::{members, shared, store};
use crate::blocks::Blocks;
use crate::link::{Link, Slots, reserve, wait_for};
use crate::team::Team;
use crate::values::lend;

/// Where a block starts in the slot, and its length.
type Entry = [u16; 2];
/// The entry of a block that is left for a message.
const LONG: Entry = [u16::MAX; 2];

/// The longest block that goes through a slot among `size` ranks.
pub fn longest_block(size: u32) -> u64 {
    (SLOT_BYTES / size as usize).saturating_sub(size_of::<Entry>()) as u64
}

/// Moves the short blocks between different ranks. If others are left, this gives the outgoing and the
/// incoming blocks again, with all that is done made empty. The two may be the same blocks.
pub async fn exchange<L: Link>(
    team: &Team<'_, L>,
    outgoing: &Blocks,
    incoming: &Blocks,
) -> Result<Option<[Blocks; 2]>> {
    let (mut slots, first) = (team.common.link.slots()?, shared(team).first);
    let (longest, table_len) = (longest_block(team.size), team.size as usize * size_of::<Entry>());
    let mut end = table_len;
    let entry = |rank| match outgoing.len_of(rank) {
        _ if rank == team.rank => [0; 2],
        len if len > longest => LONG,
        len => {
            end += len as usize;
            [end as u16 - len as u16, len as u16]
        }
    };
    let mut table: Vec<Entry> = (0..team.size).map(entry).collect();
    let room = reserve(&mut slots, end).await?;
    slots.fill(&lend(&mut table), room);
    for (rank, &[start, len]) in (0..).zip(&table).filter(|(_, it)| it[1] > 0 && **it != LONG) {
        slots.fill(&outgoing.block(rank), room.slice(start.into()..(start + len).into()));
    }
    slots.publish(end as u64, Readers::Range(members(team)));

    let sources = (0..team.size).filter(|&rank| rank != team.rank && incoming.len_of(rank) > 0);
    let writers: Vec<u32> = sources.map(|rank| first + rank).collect();
    wait_for(&mut slots, &writers).await?;
    let mut missing = Vec::new();
    for &writer in &writers {
        let (bytes, rank, mut entry) = (slots.read(writer).bytes, writer - first, [0_u16; 2]);
        // A writer with other arguments may have run another algorithm.
        let part =
            |start: usize, len| bytes.slice(start.min(bytes.len())..bytes.len().min(start + len));
        let own = part(team.rank as usize * size_of::<Entry>(), size_of::<Entry>());
        store(team, own, &lend(&mut entry), 0);
        if entry == LONG {
            missing.push(rank);
        } else {
            let place = incoming.block(rank);
            store(team, part(entry[0].into(), entry[1].into()), &place, 0);
            check_fit(team, rank, entry[1].into(), &place);
        }
    }
    if missing.is_empty() && !table.contains(&LONG) {
        return Ok(None);
    }
    let only = |blocks: &Blocks, is_left: &dyn Fn(u32) -> bool| {
        let block = |rank| if is_left(rank) { blocks.block(rank) } else { Buffer::empty() };
        Blocks::listed((0..team.size).map(block).collect())
    };
    Ok(Some([
        only(outgoing, &|rank| table[rank as usize] == LONG),
        only(incoming, &|rank| missing.binary_search(&rank).is_ok()),
    ]))
}
