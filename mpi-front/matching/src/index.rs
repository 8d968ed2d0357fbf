//! Entries that each sit in `N` first-in, first-out chains, one chain per pattern.

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use slab::Slab;

use crate::Pattern;

const END: u32 = u32::MAX;

pub(crate) struct Index<T, const N: usize> {
    nodes: Slab<Node<T, N>>,
    chains: HashMap<Pattern, Chain>,
    /// The nodes that a search by key has passed, so that no search passes them again.
    by_key: HashMap<u64, u32>,
}

struct Node<T, const N: usize> {
    value: T,
    links: [ListLinks; N],
    /// Set once it is in `by_key`. In a chain, such nodes come before all others.
    key: Option<u64>,
}

#[derive(Clone, Copy)]
struct ListLinks {
    previous: u32,
    next: u32,
}

struct Chain {
    first: u32,
    last: u32,
}

impl<T, const N: usize> Default for Index<T, N> {
    fn default() -> Self {
        Self { nodes: Slab::new(), chains: HashMap::new(), by_key: HashMap::new() }
    }
}

impl<T, const N: usize> Index<T, N> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Appends `value` to the chains of `patterns`. A pattern always has the same place in them.
    pub(crate) fn push(&mut self, patterns: [Pattern; N], value: T) {
        let id = self.nodes.vacant_key() as u32;
        let links = std::array::from_fn(|place| {
            let chain =
                self.chains.entry(patterns[place]).or_insert(Chain { first: id, last: END });
            let previous = std::mem::replace(&mut chain.last, id);
            if previous != END {
                self.nodes[previous as usize].links[place].next = id;
            }
            ListLinks { previous, next: END }
        });
        self.nodes.insert(Node { value, links, key: None });
    }

    /// The id and the value of the oldest entry in the chain of `pattern`.
    pub(crate) fn first(&self, pattern: Pattern) -> Option<(u32, &T)> {
        self.chains.get(&pattern).map(|chain| (chain.first, self.get(chain.first)))
    }

    /// The id of the one entry that has `key`, and whose first pattern is `pattern`.
    pub(crate) fn find(
        &mut self,
        pattern: Pattern,
        key: u64,
        key_of: impl Fn(&T) -> u64,
    ) -> Option<u32> {
        let mut id = self.chains.get(&pattern)?.last;
        while let Some(node) = self.nodes.get_mut(id as usize).filter(|node| node.key.is_none()) {
            self.by_key.insert(*node.key.insert(key_of(&node.value)), id);
            id = node.links[0].previous;
        }
        self.by_key.get(&key).copied()
    }

    pub(crate) fn get(&self, id: u32) -> &T {
        &self.nodes[id as usize].value
    }

    /// Takes an entry out of the chains that it was pushed to.
    pub(crate) fn remove(&mut self, id: u32, patterns: [Pattern; N]) -> T {
        let node = self.nodes.remove(id as usize);
        node.key.inspect(|key| _ = self.by_key.remove(key));
        for (place, ListLinks { previous, next }) in node.links.into_iter().enumerate() {
            if previous != END {
                self.nodes[previous as usize].links[place].next = next;
            }
            if next != END {
                self.nodes[next as usize].links[place].previous = previous;
            }
            if (previous == END || next == END)
                && let Entry::Occupied(mut chain) = self.chains.entry(patterns[place])
            {
                match (previous, next) {
                    (END, END) => drop(chain.remove()),
                    (END, _) => chain.get_mut().first = next,
                    _ => chain.get_mut().last = previous,
                }
            }
        }
        node.value
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &T> {
        self.nodes.iter().map(|(_, node)| &node.value)
    }
}
