//! Turns what a PMIx server says of a job into a [`Job`]. Servers differ in what they say.

use std::collections::HashMap;

use muster_pmix_wire::pmi::{MAX_RANKS, parse_mapping};
use muster_pmix_wire::pmix::{Format, Info, RankData, Value, keys};

use super::{Error, Job, Result};
use crate::extension::NODE_MAP_KEY;

/// Gathers a job's values one at a time. Of other ranks it keeps only their nodes.
pub(super) struct Description {
    rank: u32,
    format: Format,
    /// All but the values of single ranks and nodes.
    values: Vec<Info>,
    own: Option<Vec<Info>>,
    own_node: Option<Vec<Info>>,
    nodes: u32,
    /// From each node's list of ranks.
    by_node: Placement,
    /// From each rank's node number.
    by_rank: Placement,
}

impl Description {
    pub fn new(rank: u32, format: Format) -> Self {
        let (values, own, own_node, nodes, by_node, by_rank) = Default::default();
        Self { rank, format, values, own, own_node, nodes, by_node, by_rank }
    }

    pub fn add(&mut self, info: Info) {
        match info.key.as_str() {
            keys::RANK_DATA => {
                let decode = |bytes| RankData::decode(bytes, self.format).ok();
                let Some(data) = info.value.as_bytes().and_then(decode) else { return };
                if let Some(node) = number(&data.values, keys::NODE_ID) {
                    self.by_rank.place(data.rank, node);
                }
                if data.rank == self.rank {
                    self.own.get_or_insert(data.values);
                }
            }
            keys::NODE_ARRAY => {
                let node = info.value.as_infos().unwrap_or_default();
                for rank in local_peers(node) {
                    self.by_node.place(rank, self.nodes);
                    if rank == self.rank {
                        self.own_node.get_or_insert_with(|| node.into());
                    }
                }
                self.nodes += 1;
            }
            _ => self.values.push(info),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        Info::find(&self.values, key).is_some()
    }

    pub fn into_job(mut self, namespace: &str) -> Result<Job> {
        let (rank, values, own) = (self.rank, &self.values, self.own.unwrap_or_default());
        let anywhere = |key, array| {
            number(values, key).or_else(|| arrays(values, array).find_map(|it| number(it, key)))
        };
        let size = anywhere(keys::JOB_SIZE, keys::JOB_ARRAY)
            .ok_or_else(|| Error::other(format!("its job has no {}", keys::JOB_SIZE)))?;
        if rank >= size || size as usize > MAX_RANKS {
            return Err(Error::other(format!("rank {rank} is in a job of {size}")));
        }
        let mut job = Job { namespace: namespace.into(), rank, size, ..Job::alone() };
        job.app_number =
            number(&own, keys::APP_NUMBER).or(number(values, keys::APP_NUMBER)).unwrap_or(0);
        job.universe_size =
            anywhere(keys::UNIVERSE_SIZE, keys::SESSION_ARRAY).unwrap_or(size).max(size);
        let mut sessions = arrays(values, keys::SESSION_ARRAY);
        job.session_nodes = sessions.find_map(|it| number(it, keys::NODE_COUNT)).unwrap_or(1);
        let mut named = [self.own_node.as_deref().unwrap_or_default(), &own, values].into_iter();
        if let Some(host) = named.find_map(|infos| Info::find(infos, keys::HOST_NAME)?.as_str()) {
            job.host = host.into();
        }
        local_peers(values).for_each(|rank| self.by_node.place(rank, self.nodes));
        job.node_of = Info::find(values, NODE_MAP_KEY)
            .and_then(|map| parse_mapping(map.as_str()?, size).ok())
            .or_else(|| self.by_node.complete(size))
            .or_else(|| self.by_rank.complete(size))
            .unwrap_or_default();
        Ok(job)
    }
}

/// Each rank's first node. Slurm lists a node twice if it has two names.
#[derive(Default)]
struct Placement(Vec<u32>);

impl Placement {
    const UNKNOWN: u32 = u32::MAX;

    fn place(&mut self, rank: u32, node: u32) {
        let index = rank as usize;
        if index < MAX_RANKS {
            self.0.resize(self.0.len().max(index + 1), Self::UNKNOWN);
            if self.0[index] == Self::UNKNOWN {
                self.0[index] = node;
            }
        }
    }

    fn complete(self, size: u32) -> Option<Vec<u32>> {
        (self.0.len() == size as usize && !self.0.contains(&Self::UNKNOWN)).then_some(self.0)
    }
}

fn number(values: &[Info], key: &str) -> Option<u32> {
    Info::find(values, key).and_then(Value::as_u32)
}

fn arrays<'a>(values: &'a [Info], key: &'a str) -> impl Iterator<Item = &'a [Info]> {
    values.iter().filter(move |info| info.key == key).filter_map(|info| info.value.as_infos())
}

fn local_peers(node: &[Info]) -> impl Iterator<Item = u32> {
    let list = Info::find(node, keys::LOCAL_PEERS).and_then(Value::as_str).unwrap_or_default();
    list.split(',').filter_map(|rank| rank.trim().parse().ok())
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
