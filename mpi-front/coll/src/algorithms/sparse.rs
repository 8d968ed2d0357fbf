//! An exchange in which a rank has records for a few others, and does not know who has some for it.

use bytemuck::Pod;

use super::doublings;
use crate::link::Link;
use crate::team::Team;
use crate::values::lend;

/// The crystal router: a record travels its distance one binary digit at a time, so a rank sends
/// 2 log P messages and keeps nothing for ranks that it has no record for.
///
/// Takes records with their destinations. Gives those for this rank, in the order of their senders.
pub(crate) async fn sparse_exchange<L: Link, const N: usize>(
    team: &Team<'_, L>,
    records: impl Iterator<Item = (u32, [u32; N])>,
) -> Vec<[u32; N]>
where
    [u32; N]: Pod,
{
    // Each record is its destination, its sender, its number there, and its words.
    let width = 3 + N;
    let mut held = Vec::new();
    for (number, (to, words)) in (0..).zip(records) {
        held.extend([to, team.rank, number]);
        held.extend(words);
    }
    for digit in doublings(team.size) {
        let (mut staying, mut leaving) = (Vec::new(), Vec::new());
        for record in held.chunks_exact(width) {
            let distance = (record[0] + team.size - team.rank) % team.size;
            if distance & digit == 0 { &mut staying } else { &mut leaving }
                .extend_from_slice(record);
        }
        let (to, from) = (team.after(digit), team.before(digit));
        let (mut sent, mut coming) = ([leaving.len() as u64], [0_u64]);
        team.send_receive(&lend(&mut sent), to, lend(&mut coming), from).await;
        let kept = staying.len();
        staying.resize(kept + coming[0] as usize, 0);
        team.send_receive(&lend(&mut leaving), to, lend(&mut staying[kept..]), from).await;
        held = staying;
    }
    let mut arrived: Vec<_> = held.chunks_exact(width).collect();
    arrived.sort_unstable();
    arrived.iter().map(|record| std::array::from_fn(|index| record[3 + index])).collect()
}
