//! Groups.

use engine::Group;

use crate::{objects::group::comparison, prelude::*};

type Given = Obj<ProcessGroup>;
type Made = OutHandle<ProcessGroup>;

fn derive(parents: &[&Given], members: Group, newgroup: Made) -> Result<()> {
    let session = parents.iter().find_map(|parent| parent.session.clone());
    newgroup.set(ProcessGroup::share(members, session)?);
    Ok(())
}

fn listed(group: &Group, n: usize, ranks: Ints) -> Result<Vec<u32>> {
    ranks.map(n, |rank| rank.below(group.size()))
}

/// The ranks that `n` triplets of first, last and stride stand for.
fn spanned(group: &Group, n: usize, ranges: Ints) -> Result<Vec<u32>> {
    let mut ranks = Vec::new();
    for (index, &[first, last, stride]) in
        ranges.read::<i64>(n.saturating_mul(3))?.as_chunks().0.iter().enumerate()
    {
        let refuse = |class, why: &str| {
            Error::new(class, format!("ranges[{index}] is ({first}, {last}, {stride}), but {why}"))
        };
        if stride == 0 || (last - first).signum() == -stride.signum() {
            return Err(refuse(ErrorClass::Arg, "the stride must lead from the first to the last"));
        }
        for rank in (0..=(last - first) / stride).map(|step| first + step * stride) {
            if !(0..group.size().into()).contains(&rank) {
                let why = format!("rank {rank} is not in a group of {}", group.size());
                return Err(refuse(ErrorClass::Rank, &why));
            }
            ranks.push(rank as u32);
        }
        // One is listed twice by now, which the group will report.
        if ranks.len() > group.size() as usize {
            break;
        }
    }
    Ok(ranks)
}

pub fn group_size(group: Given, size: Out) -> Result<()> {
    size.set(group.engine.size())
}

pub fn group_rank(group: Given, rank: Out) -> Result<()> {
    rank.set(group.engine.rank().map_or(constants::UNDEFINED, |rank| rank as i32))
}

pub fn group_compare(group1: Given, group2: Given, result: Out) -> Result<()> {
    result.set(comparison(group1.engine.compare(&group2.engine), constants::IDENT))
}

pub fn group_translate_ranks(
    group1: Given,
    n: usize,
    ranks1: Ints,
    group2: Given,
    ranks2: OutInts,
) -> Result<()> {
    let translate = |rank: Int| {
        if rank.is(constants::PROC_NULL) {
            return Ok(constants::PROC_NULL);
        }
        let peer = group1.engine.peer(rank.below(group1.engine.size())?);
        Ok(group2.engine.rank_of(peer).map_or(constants::UNDEFINED, |rank| rank as i32))
    };
    ranks2.write(ranks1.map(n, translate)?)
}

pub fn group_union(group1: Given, group2: Given, newgroup: Made) -> Result<()> {
    derive(&[&group1, &group2], group1.engine.union(&group2.engine), newgroup)
}

pub fn group_intersection(group1: Given, group2: Given, newgroup: Made) -> Result<()> {
    derive(&[&group1], group1.engine.intersection(&group2.engine), newgroup)
}

pub fn group_difference(group1: Given, group2: Given, newgroup: Made) -> Result<()> {
    derive(&[&group1], group1.engine.difference(&group2.engine), newgroup)
}

pub fn group_incl(group: Given, n: usize, ranks: Ints, newgroup: Made) -> Result<()> {
    derive(&[&group], group.engine.include(&listed(&group.engine, n, ranks)?)?, newgroup)
}

pub fn group_excl(group: Given, n: usize, ranks: Ints, newgroup: Made) -> Result<()> {
    derive(&[&group], group.engine.exclude(&listed(&group.engine, n, ranks)?)?, newgroup)
}

pub fn group_range_incl(group: Given, n: usize, ranges: Ints, newgroup: Made) -> Result<()> {
    derive(&[&group], group.engine.include(&spanned(&group.engine, n, ranges)?)?, newgroup)
}

pub fn group_range_excl(group: Given, n: usize, ranges: Ints, newgroup: Made) -> Result<()> {
    derive(&[&group], group.engine.exclude(&spanned(&group.engine, n, ranges)?)?, newgroup)
}

/// `MPI_GROUP_EMPTY` may be freed too, because the constructors give it out.
pub fn group_free(group: InOutHandle<ProcessGroup>) -> Result<()> {
    group.release()
}
