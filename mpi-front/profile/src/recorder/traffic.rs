//! How much this rank has sent to each other, and fetched from its windows.

use std::cmp::Reverse;

use crate::record::{Pair, Volume};

pub struct Traffic {
    me: u32,
    sent: Vec<Volume>,
    fetched: Vec<Volume>,
}

impl Traffic {
    pub fn new(me: u32, size: u32) -> Self {
        let none = vec![Volume::default(); size as usize];
        Self { me, sent: none.clone(), fetched: none }
    }

    /// Processes of other jobs are left out.
    #[inline(always)]
    pub fn add_sent(&mut self, to: u32, bytes: u64) {
        self.sent.get_mut(to as usize).into_iter().for_each(|it| it.add(1, bytes));
    }

    #[inline(always)]
    pub fn add_fetched(&mut self, from: u32, bytes: u64) {
        self.fetched.get_mut(from as usize).into_iter().for_each(|it| it.add(1, bytes));
    }

    /// The `count` pairs with the most bytes, and the bytes of the rest.
    pub fn largest(&self, count: usize) -> (Vec<Pair>, u64) {
        let pair = |from, to, it: &Volume| Pair { from, to, messages: it.count, bytes: it.bytes };
        let sent = (0..).zip(&self.sent).map(|(to, it)| pair(self.me, to, it));
        let fetched = (0..).zip(&self.fetched).map(|(from, it)| pair(from, self.me, it));
        let mut pairs: Vec<_> = sent.chain(fetched).filter(|pair| pair.messages > 0).collect();
        pairs.sort_by_key(|pair| Reverse(pair.bytes));
        let rest = pairs.drain(count.min(pairs.len())..).map(|pair| pair.bytes).sum();
        (pairs, rest)
    }
}
