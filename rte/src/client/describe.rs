//! Turns what a PMIx server says of a job into a [`Job`]. Servers differ in what they say.

use std::collections::HashMap;

use muster_pmix_wire::pmi::{MAX_RANKS, parse_mapping};
use muster_pmix_wire::pmix::{Format, Info, Proc, RankData, Value, keys};

use super::{Error, Job, Result};
use crate::extension::NODE_MAP_KEY;

pub(super) fn job(values: &[Info], identity: &Proc, format: Format) -> Result<Job> {
    let number = |values: &[Info], key| Info::find(values, key).and_then(Value::as_u32);
    let anywhere = |key, array| {
        number(values, key).or_else(|| arrays(values, array).find_map(|infos| number(infos, key)))
    };
    let size = anywhere(keys::JOB_SIZE, keys::JOB_ARRAY)
        .ok_or_else(|| Error::other(format!("its job has no {}", keys::JOB_SIZE)))?;
    if identity.rank >= size || size as usize > MAX_RANKS {
        return Err(Error::other(format!("rank {} is in a job of {size}", identity.rank)));
    }
    let ranks = || {
        let blobs = values.iter().filter(|info| info.key == keys::RANK_DATA);
        blobs.filter_map(|info| RankData::decode(info.value.as_bytes()?, format).ok())
    };
    let own = ranks().find(|data| data.rank == identity.rank).map(|data| data.values);
    let own = own.unwrap_or_default();
    let own_node = arrays(values, keys::NODE_ARRAY)
        .find(|node| local_peers(node).any(|rank| rank == identity.rank));

    let mut job = Job::alone();
    job.namespace = identity.namespace.as_str().into();
    (job.rank, job.size) = (identity.rank, size);
    job.app_number =
        number(&own, keys::APP_NUMBER).or(number(values, keys::APP_NUMBER)).unwrap_or(0);
    job.universe_size =
        anywhere(keys::UNIVERSE_SIZE, keys::SESSION_ARRAY).unwrap_or(size).max(size);
    let mut sessions = arrays(values, keys::SESSION_ARRAY);
    job.session_nodes = sessions.find_map(|infos| number(infos, keys::NODE_COUNT)).unwrap_or(1);
    let mut named = [own_node.unwrap_or_default(), &own, values].into_iter();
    if let Some(host) = named.find_map(|infos| Info::find(infos, keys::HOST_NAME)?.as_str()) {
        job.host = host.into();
    }
    let node_by_rank = || {
        placed(size, ranks().filter_map(|it| Some((it.rank, number(&it.values, keys::NODE_ID)?))))
    };
    job.node_of = Info::find(values, NODE_MAP_KEY)
        .and_then(|map| parse_mapping(map.as_str()?, size).ok())
        .or_else(|| placed(size, peers_by_node(values)))
        .or_else(node_by_rank)
        .unwrap_or_default();
    Ok(job)
}

fn arrays<'a>(values: &'a [Info], key: &'a str) -> impl Iterator<Item = &'a [Info]> {
    values.iter().filter(move |info| info.key == key).filter_map(|info| info.value.as_infos())
}

fn local_peers(node: &[Info]) -> impl Iterator<Item = u32> {
    let list = Info::find(node, keys::LOCAL_PEERS).and_then(Value::as_str).unwrap_or_default();
    list.split(',').filter_map(|rank| rank.trim().parse().ok())
}

fn peers_by_node(values: &[Info]) -> impl Iterator<Item = (u32, u32)> {
    let nodes = arrays(values, keys::NODE_ARRAY).chain([values]).zip(0..);
    nodes.flat_map(|(node, index)| local_peers(node).map(move |rank| (rank, index)))
}

/// Each rank's first node, if every rank has one. Slurm lists a node twice if it has two names.
fn placed(size: u32, ranks_and_nodes: impl Iterator<Item = (u32, u32)>) -> Option<Vec<u32>> {
    let mut node_of = vec![None; size as usize];
    for (rank, node) in ranks_and_nodes {
        node_of.get_mut(rank as usize)?.get_or_insert(node);
    }
    node_of.into_iter().collect()
}

/// Numbers the nodes from 0, in the order of their first ranks.
pub(super) fn renumber<T: Eq + std::hash::Hash>(nodes: impl IntoIterator<Item = T>) -> Vec<u32> {
    let mut numbers = HashMap::new();
    let number = |node| {
        let next = numbers.len() as u32;
        *numbers.entry(node).or_insert(next)
    };
    nodes.into_iter().map(number).collect()
}
