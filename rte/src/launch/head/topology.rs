//! Chooses each daemon's parent.

use std::collections::BTreeMap;

use crate::launch::relay::HEAD;

pub struct Topology {
    /// The most children that the head or a daemon has.
    width: usize,
    /// Each vertex's depth and number of children.
    vertices: BTreeMap<u32, (u32, usize)>,
}

impl Topology {
    pub fn new(width: usize) -> Topology {
        Topology { width, vertices: [(HEAD, (0, 0))].into() }
    }

    /// Hangs new nodes from the highest vertex that has room. Returns each with its parent, and
    /// after it.
    pub fn add(&mut self, nodes: &[u32]) -> Vec<(u32, u32)> {
        let open = self.vertices.iter().filter(|(_, (_, children))| *children < self.width);
        let parent = open.min_by_key(|(_, load)| **load).map_or(HEAD, |(&vertex, _)| vertex);
        let mut edges = Vec::new();
        self.attach(parent, nodes, &mut edges);
        edges
    }

    /// Subtrees are equal runs of consecutive nodes, so that most look-ups of a neighbour's
    /// address stay inside one.
    fn attach(&mut self, parent: u32, mut nodes: &[u32], edges: &mut Vec<(u32, u32)>) {
        let (depth, children) = self.vertices[&parent];
        let subtrees = nodes.len().min(self.width - children);
        self.vertices.insert(parent, (depth, children + subtrees));
        for left in (1..=subtrees).rev() {
            let run;
            (run, nodes) = nodes.split_at(nodes.len().div_ceil(left));
            edges.push((run[0], parent));
            self.vertices.insert(run[0], (depth + 1, 0));
            self.attach(run[0], &run[1..], edges);
        }
    }

    /// Makes all later nodes children of the head.
    pub fn flatten(&mut self) {
        *self = Topology::new(usize::MAX);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_nodes_are_the_head_s_children_and_more_form_runs() {
        assert_eq!(Topology::new(2).add(&[4, 9]), [(4, HEAD), (9, HEAD)]);
        assert_eq!(
            Topology::new(2).add(&[1, 2, 3, 4, 5, 6, 7]),
            [(1, HEAD), (2, 1), (3, 2), (4, 1), (5, HEAD), (6, 5), (7, 5)]
        );
    }

    #[test]
    fn the_tree_is_shallow_whether_nodes_come_together_or_one_by_one() {
        let nodes: Vec<u32> = (1..=1056).collect();
        for batch in [1, nodes.len()] {
            let mut topology = Topology::new(32);
            let added: usize = nodes.chunks(batch).map(|nodes| topology.add(nodes).len()).sum();
            assert_eq!(added, nodes.len());
            assert!(topology.vertices.values().all(|&(depth, width)| depth <= 2 && width <= 32));
        }
    }
}
