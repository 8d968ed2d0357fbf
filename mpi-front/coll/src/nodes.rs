//! Which ranks of a communicator share a node.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::team::Members;
use crate::tree::Tree;

/// The ranks, grouped by node. Nodes are numbered in the order of their lowest ranks, so every
/// member builds the same table. It takes a word or two for each node, unless ranks are placed
/// neither in blocks nor round-robin.
#[derive(Debug)]
pub(crate) struct Nodes {
    /// How many ranks lie on the nodes before each, and on all.
    starts: Vec<u32>,
    order: Order,
    /// The runs of consecutive ranks that share a node: how many, and their lengths' common divisor.
    runs: u32,
    run_divisor: u32,
}

#[derive(Debug)]
enum Order {
    Consecutive,
    /// On each node the ranks are `stride` apart. `by_phase` has the nodes, sorted by their leaders'
    /// remainders.
    RoundRobin {
        leaders: Vec<u32>,
        stride: u32,
        by_phase: Vec<u32>,
    },
    Scattered {
        node_of: Vec<u16>,
        by_node: Vec<u32>,
        leaders: Vec<u32>,
    },
}

fn greatest_common_divisor(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

fn round_robin(node_of: impl Iterator<Item = u32>) -> Option<Order> {
    let (mut leaders, mut latest, mut stride) = (Vec::new(), Vec::new(), None);
    for (node, rank) in node_of.zip(0..) {
        if let Some(before) = latest.get_mut(node as usize) {
            let gap = rank - std::mem::replace(before, rank);
            (*stride.get_or_insert(gap) == gap).then_some(())?;
        } else {
            leaders.push(rank);
            latest.push(rank);
        }
    }
    let (stride, mut by_phase) = (stride?, Vec::from_iter(0..leaders.len() as u32));
    by_phase.sort_by_key(|&node| leaders[node as usize] % stride);
    Some(Order::RoundRobin { leaders, stride, by_phase })
}

impl Nodes {
    /// `None` if all the `labels`, one for each rank, are equal.
    pub fn several(labels: impl Iterator<Item = u32> + Clone) -> Option<Self> {
        let (mut numbers, mut sizes) = (HashMap::new(), Vec::new());
        let (mut runs, mut run_divisor) = (0, 0);
        let mut rest = labels.clone().peekable();
        while let Some(label) = rest.next() {
            let len = 1 + std::iter::from_fn(|| rest.next_if_eq(&label)).count() as u32;
            let node = *numbers.entry(label).or_insert(sizes.len());
            sizes.resize(sizes.len().max(node + 1), 0);
            sizes[node] += len;
            (runs, run_divisor) = (runs + 1, greatest_common_divisor(run_divisor, len));
        }
        let mut starts = vec![0];
        sizes.iter().for_each(|size| starts.push(starts[starts.len() - 1] + size));
        let (count, node_of) = (sizes.len() as u32, labels.map(|label| numbers[&label] as u32));
        let order = if runs == count {
            Order::Consecutive
        } else if let Some(order) = round_robin(node_of.clone()) {
            order
        } else if count > 1 << u16::BITS {
            // Rather than a wider table, each rank counts as a node.
            let ranks = starts[sizes.len()];
            let starts = (0..=ranks).collect();
            return Some(Self { starts, order: Order::Consecutive, runs: ranks, run_divisor: 1 });
        } else {
            let mut by_rank = Vec::with_capacity(starts[sizes.len()] as usize);
            by_rank.extend(node_of.map(|node| node as u16));
            let node_of = by_rank;
            let mut by_node: Vec<_> = (0..node_of.len() as u32).collect();
            by_node.sort_unstable_by_key(|&rank| (node_of[rank as usize], rank));
            let leaders = starts[..sizes.len()].iter().map(|&at| by_node[at as usize]).collect();
            Order::Scattered { node_of, by_node, leaders }
        };
        (count > 1).then_some(Self { starts, order, runs, run_divisor })
    }

    pub fn count(&self) -> u32 {
        self.starts.len() as u32 - 1
    }

    fn ranks(&self) -> u32 {
        self.starts[self.starts.len() - 1]
    }

    /// Whether each node holds one run of ranks.
    pub fn are_consecutive(&self) -> bool {
        matches!(self.order, Order::Consecutive)
    }

    /// Whether they are consecutive, and all hold as many ranks.
    pub fn are_even(&self) -> bool {
        self.are_consecutive() && self.run_divisor * self.count() == self.ranks()
    }

    /// The largest number of ranks such that each aligned run of so many lies on one node.
    pub fn run_divisor(&self) -> u32 {
        self.run_divisor
    }

    /// Where a node's ranks lie when all are sorted by node.
    pub fn span(&self, node: u32) -> Range<u32> {
        self.starts[node as usize]..self.starts[node as usize + 1]
    }

    pub fn members(&self, node: u32) -> Members<'_> {
        let Range { start, end } = self.span(node);
        match &self.order {
            Order::Consecutive => Members::from(start),
            Order::RoundRobin { leaders, stride, .. } => {
                Members::Strided { first: leaders[node as usize], stride: *stride }
            }
            Order::Scattered { by_node, .. } => {
                Members::Listed(&by_node[start as usize..end as usize])
            }
        }
    }

    /// The lowest rank of each node.
    pub fn leaders(&self) -> &[u32] {
        match &self.order {
            Order::Consecutive => &self.starts[..self.starts.len() - 1],
            Order::RoundRobin { leaders, .. } | Order::Scattered { leaders, .. } => leaders,
        }
    }

    /// The node of `rank`, and its local rank there.
    pub fn locate(&self, rank: u32) -> (u32, u32) {
        match &self.order {
            Order::Consecutive => {
                let node = self.starts.partition_point(|&start| start <= rank) - 1;
                (node as u32, rank - self.starts[node])
            }
            Order::RoundRobin { leaders, stride, by_phase } => {
                let place = |rank: u32| (rank % stride, rank);
                let is_no_later = |&node: &u32| place(leaders[node as usize]) <= place(rank);
                let node = by_phase[by_phase.partition_point(is_no_later) - 1];
                (node, (rank - leaders[node as usize]) / stride)
            }
            Order::Scattered { node_of, by_node, .. } => {
                let node = node_of[rank as usize].into();
                let Range { start, end } = self.span(node);
                let ranks = &by_node[start as usize..end as usize];
                (node, ranks.partition_point(|&other| other < rank) as u32)
            }
        }
    }

    /// The level at which the reduction tree's subtrees are about as large as a node.
    pub fn node_level(&self) -> u32 {
        1 + (Tree::new(self.ranks()).leaves() / self.runs).max(1).ilog2()
    }
}

/// Where one rank lies in a communicator that spans nodes.
pub(crate) struct Placement {
    pub nodes: Arc<Nodes>,
    pub node: u32,
    pub local_rank: u32,
    /// The largest subtree of the reduction tree, up to the node level, that holds this rank and
    /// lies on its node.
    pub subtree: Range<u32>,
}

impl Placement {
    pub fn new(nodes: Arc<Nodes>, rank: u32) -> Self {
        let ((node, local_rank), tree) = (nodes.locate(rank), Tree::new(nodes.ranks()));
        let is_local = |ranks: &Range<u32>| {
            let (first, last) = (nodes.locate(ranks.start), nodes.locate(ranks.end - 1));
            first.0 == node && last == (node, first.1 + ranks.len() as u32 - 1)
        };
        let subtrees = (1..=nodes.node_level()).map(|level| tree.subtree(rank, level));
        let subtree = subtrees.take_while(is_local).last().unwrap_or(rank..rank + 1);
        Self { nodes, node, local_rank, subtree }
    }

    pub fn local_size(&self) -> u32 {
        self.nodes.span(self.node).len() as u32
    }

    /// The [`subtree`](Self::subtree) in local ranks, given the caller's `rank`.
    pub fn local_subtree(&self, rank: u32) -> Range<u32> {
        let first = self.local_rank - (rank - self.subtree.start);
        first..first + self.subtree.len() as u32
    }
}

#[test]
fn consecutive_ranks_take_a_word_for_each_node() {
    let nodes = Nodes::several((0..100_000).map(|rank| rank / 96)).unwrap();
    assert!(nodes.are_consecutive() && !nodes.are_even());
    assert_eq!((nodes.starts.len(), nodes.run_divisor()), (1043, 32));
    assert_eq!(nodes.locate(99_999), (1041, 63));
}

#[test]
fn scattered_ranks_are_found() {
    let nodes = Nodes::several([7, 7, 3, 3, 7, 7, 5, 5].into_iter()).unwrap();
    assert_eq!((nodes.leaders(), nodes.run_divisor()), (&[0, 2, 6][..], 2));
    let placement = Placement::new(Arc::new(nodes), 5);
    assert_eq!((placement.node, placement.local_rank), (0, 3));
    assert_eq!((placement.local_subtree(5), placement.subtree), (2..4, 4..6));
}

#[test]
fn round_robin_may_go_on_with_other_nodes() {
    let labels = [4, 5, 6, 4, 5, 6, 7, 5, 8, 7, 9];
    let nodes = Nodes::several(labels.into_iter()).unwrap();
    assert!(matches!(nodes.order, Order::RoundRobin { stride: 3, .. }));
    for (rank, label) in (0..).zip(labels) {
        let (node, local_rank) = nodes.locate(rank);
        assert_eq!((node + 4, nodes.members(node).get(local_rank)), (label, rank));
    }
}
