//! The stacks that ranks send when they crash or time out. Ranks with the same stack share it.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::launch::message::Process;

/// Of more stacks, the commonest and the rarest are shown.
const MOST_SHOWN: usize = 8;

#[derive(Default)]
pub struct Stacks {
    /// The ranks that have said that a stack will follow.
    announced: HashSet<Process>,
    received: usize,
    /// By job and text.
    ranks: HashMap<(u32, String), Vec<Process>>,
}

impl Stacks {
    /// An empty `text` announces a stack.
    pub fn note(&mut self, process: Process, text: String) {
        self.announced.insert(process);
        if !text.is_empty() {
            self.received += 1;
            self.ranks.entry((process.job, text)).or_default().push(process);
        }
    }

    pub fn announced(&self) -> usize {
        self.announced.len()
    }

    pub fn are_complete(&self) -> bool {
        self.received >= self.announced.len()
    }

    /// Indented lines, to follow the cause.
    pub fn report(&self, name: impl Fn(&[Process]) -> String) -> String {
        let sorted = |ranks: &Vec<Process>| ranks.iter().copied().sorted().collect_vec();
        let mut stacks = (self.ranks.iter().map(|((_, text), ranks)| (sorted(ranks), text)))
            .sorted_by_key(|(ranks, _)| (std::cmp::Reverse(ranks.len()), ranks[0]))
            .collect_vec();
        let excess = stacks.len().saturating_sub(MOST_SHOWN);
        let first_hidden = (MOST_SHOWN / 2).min(stacks.len());
        let hidden: usize =
            stacks.drain(first_hidden..first_hidden + excess).map(|it| it.0.len()).sum();
        let describe = |(ranks, text): &(Vec<Process>, &String)| {
            format!("  stack of {}:\n    {}\n", name(ranks), text.lines().join("\n    "))
        };
        let rest = (excess > 0).then(|| format!("  other stacks: {excess}, of {hidden} ranks\n"));
        stacks.iter().map(describe).chain(rest).collect()
    }
}

#[test]
fn equal_stacks_are_folded_and_the_odd_one_is_always_shown() {
    let mut stacks = Stacks::default();
    stacks.note(Process { job: 0, rank: 40 }, String::new());
    assert!(!stacks.are_complete());
    for rank in (0..=40).rev() {
        stacks.note(Process { job: 0, rank }, format!("step{}\nmain", rank / 2));
    }
    assert!(stacks.are_complete());
    let report = stacks.report(|ranks| ranks.iter().map(|it| it.rank).join("+"));
    assert!(report.starts_with("  stack of 0+1:\n    step0\n    main\n  stack of 2+3:\n"));
    assert!(report.ends_with("of 40:\n    step20\n    main\n  other stacks: 13, of 26 ranks\n"));
}
