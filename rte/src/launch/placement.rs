//! Decides which node runs each rank.

use std::collections::HashMap;

/// A node that a program may use.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub node: u32,
    pub slots: u32,
    pub max_slots: Option<u32>,
}

/// Remembers how many ranks each node runs, so that later programs and spawned jobs take free slots.
#[derive(Clone, Default)]
pub struct Placer {
    by_node: bool,
    load: HashMap<u32, u32>,
}

impl Placer {
    /// `by_node` deals ranks out one to a node, instead of filling each node's slots.
    pub fn new(by_node: bool) -> Placer {
        Placer { by_node, load: HashMap::new() }
    }

    /// The node of each of `count` ranks. Once all slots are taken, they are all offered again.
    pub fn place(&mut self, count: u32, candidates: &[Candidate]) -> Result<Vec<u32>, String> {
        let mut nodes = Vec::new();
        let mut round = 1;
        while nodes.len() < count as usize {
            let (before, mut all_at_limit) = (nodes.len(), true);
            for candidate in candidates {
                let load = self.load.entry(candidate.node).or_default();
                let limit = candidate.max_slots.unwrap_or(u32::MAX);
                let free = candidate.slots.saturating_mul(round).min(limit).saturating_sub(*load);
                let taken = free
                    .min(if self.by_node { 1 } else { u32::MAX })
                    .min(count - nodes.len() as u32);
                all_at_limit &= *load >= limit;
                *load += taken;
                nodes.extend(std::iter::repeat_n(candidate.node, taken as usize));
            }
            if all_at_limit {
                return Err(format!(
                    "max_slots leaves room for only {} of {count} ranks",
                    nodes.len()
                ));
            }
            round += u32::from(nodes.len() == before);
        }
        Ok(nodes)
    }

    pub fn release(&mut self, node: u32) {
        self.load.entry(node).and_modify(|load| *load -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn candidates(slots: &[(u32, Option<u32>)]) -> Vec<Candidate> {
        slots
            .iter()
            .zip(0..)
            .map(|(&(slots, max_slots), node)| Candidate { node, slots, max_slots })
            .collect()
    }

    #[test]
    fn slots_fill_in_order_and_then_again() {
        let nodes = Placer::default().place(8, &candidates(&[(2, None), (1, None)]));
        assert_eq!(nodes.unwrap(), [0, 0, 1, 0, 0, 1, 0, 0]);
    }

    #[test]
    fn by_node_skips_full_nodes() {
        let mut placer = Placer::new(true);
        assert_eq!(placer.place(5, &candidates(&[(3, None), (1, None)])).unwrap(), [0, 1, 0, 0, 0]);
    }

    #[test]
    fn later_programs_take_free_slots() {
        let (mut placer, nodes) = (Placer::default(), candidates(&[(2, None), (2, None)]));
        assert_eq!(placer.place(1, &nodes).unwrap(), [0]);
        assert_eq!(placer.place(2, &nodes).unwrap(), [0, 1]);
        placer.release(0);
        assert_eq!(placer.place(2, &nodes).unwrap(), [0, 1]);
    }

    #[test]
    fn max_slots_is_never_passed() {
        let (mut placer, nodes) = (Placer::default(), candidates(&[(1, Some(1)), (1, Some(3))]));
        assert!(placer.clone().place(5, &nodes).unwrap_err().contains("only 4 of 5"));
        assert_eq!(placer.place(4, &nodes).unwrap(), [0, 1, 1, 1]);
    }
}
