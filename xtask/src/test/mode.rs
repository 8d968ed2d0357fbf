//! Paths that jobs take on large machines, and that a small job on one node would miss.

use std::process::Command;

use itertools::Itertools;

use super::{c_test::CTest, fabric};
use crate::support::{os::deny_single_copy, variants::Named};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Plain,
    /// Several nodes, with shared memory inside each.
    Nodes,
    /// No message is buffered at its receiver.
    NoCredit,
    /// Ranks wait as they do when each has a core.
    OwnCores,
    /// Collectives on one rank more than 32, and than 64.
    ManyRanks,
    /// The system denies `process_vm_readv` and `process_vm_writev`.
    NoSingleCopy,
    /// libfabric's provider is `strict.c`.
    Strict,
    /// The same, and it cannot register as much as 1 MiB.
    LittlePinned,
}

impl Named for Mode {
    const ALL: &[Self] = &[
        Self::Plain,
        Self::Nodes,
        Self::NoCredit,
        Self::OwnCores,
        Self::ManyRanks,
        Self::NoSingleCopy,
        Self::Strict,
        Self::LittlePinned,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Nodes => "nodes",
            Self::NoCredit => "no-credit",
            Self::OwnCores => "own-cores",
            Self::ManyRanks => "many-ranks",
            Self::NoSingleCopy => "no-single-copy",
            Self::Strict => "strict",
            Self::LittlePinned => "little-pinned",
        }
    }
}

impl Mode {
    /// The sizes of a test's jobs.
    pub fn sizes(self, test: &CTest) -> Vec<u32> {
        match self {
            Self::Nodes => test.ranks.iter().copied().filter(|&ranks| ranks > 1).collect(),
            // A test that names one size may be written for it.
            Self::ManyRanks if test.name.starts_with("collective/") && test.ranks.len() > 1 => {
                vec![33, 65]
            }
            Self::ManyRanks => Vec::new(),
            Self::Strict | Self::LittlePinned if !self.moves_long_data(test) => Vec::new(),
            Self::NoSingleCopy | Self::Strict | Self::LittlePinned => {
                test.small_size().into_iter().collect()
            }
            _ => test.ranks.clone(),
        }
    }

    /// Each rank takes a fifth of a second to load libfabric, so these modes keep to their subject.
    fn moves_long_data(self, test: &CTest) -> bool {
        let names: &[_] = match self {
            Self::Strict => &["p2p/", "window/", "request/", "collective/movement"],
            _ => &["p2p/rdma", "window/transfer"],
        };
        names.iter().any(|name| test.name.starts_with(name))
    }

    /// The launcher's options for a job.
    pub fn options(self, ranks: u32) -> Vec<String> {
        if self != Self::Nodes {
            return Vec::new();
        }
        let mut options = vec!["-launcher", "fork", "-iface", "127.0.0.1"];
        // On three nodes the ranks are dealt out, so that no node's ranks are consecutive.
        options.extend(["--map-by", if ranks > MOST_ON_TWO_NODES { "node" } else { "slot" }]);
        options.into_iter().map(String::from).chain(["-H".to_owned(), hosts(ranks)]).collect()
    }

    pub fn select(self, job: &mut Command) -> &mut Command {
        match self {
            Self::NoCredit => job.env("MUSTER_EAGER_CREDIT", "0"),
            Self::OwnCores => job.env("MUSTER_OVERSUBSCRIBED", "no"),
            Self::NoSingleCopy => deny_single_copy(job),
            Self::Strict => fabric::use_strict_provider(job),
            Self::LittlePinned => {
                fabric::use_strict_provider(job).env("STRICT_PINNABLE", "1000000")
            }
            Self::Plain | Self::Nodes | Self::ManyRanks => job,
        }
    }
}

const MOST_ON_TWO_NODES: u32 = 5;

fn hosts(ranks: u32) -> String {
    let nodes = if ranks > MOST_ON_TWO_NODES { 3 } else { ranks.min(2) };
    (0..nodes)
        .zip('a'..)
        .map(|(node, name)| format!("{name}:{}", (ranks - node).div_ceil(nodes)))
        .join(",")
}

#[test]
fn ranks_are_split_over_hosts() {
    assert_eq!(
        [1, 2, 3, 5, 11].map(hosts),
        ["a:1", "a:1,b:1", "a:2,b:1", "a:3,b:2", "a:4,b:4,c:3"]
    );
}
