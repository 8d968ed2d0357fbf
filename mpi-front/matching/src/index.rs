//! Entries that each sit in `N` first-in, first-out chains, one chain per pattern.

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use slab::Slab;

use crate::Pattern;

const END: u32 = u32::MAX;

pub(crate) struct Index<T, const N: usize> {
    nodes: Slab<Node<T, N>>,
    chains: HashMap<Pattern, Chain>,
}

struct Node<T, const N: usize> {
    value: T,
    links: [Link; N],
}

#[derive(Clone, Copy)]
struct Link {
    previous: u32,
    next: u32,
}

struct Chain {
    first: u32,
    last: u32,
}

impl<T, const N: usize> Default for Index<T, N> {
    fn default() -> Self {
        Self { nodes: Slab::new(), chains: HashMap::new() }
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
            Link { previous, next: END }
        });
        self.nodes.insert(Node { value, links });
    }

    /// The ids and values in the chain of `pattern`, oldest first.
    pub(crate) fn chain(&self, pattern: Pattern, place: usize) -> impl Iterator<Item = (u32, &T)> {
        let first = self.chains.get(&pattern).map(|chain| chain.first);
        let next = move |&id: &u32| {
            Some(self.nodes[id as usize].links[place].next).filter(|&next| next != END)
        };
        std::iter::successors(first, next).map(|id| (id, self.get(id)))
    }

    pub(crate) fn get(&self, id: u32) -> &T {
        &self.nodes[id as usize].value
    }

    /// Takes an entry out of the chains that it was pushed to.
    pub(crate) fn remove(&mut self, id: u32, patterns: [Pattern; N]) -> T {
        let node = self.nodes.remove(id as usize);
        for (place, Link { previous, next }) in node.links.into_iter().enumerate() {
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
