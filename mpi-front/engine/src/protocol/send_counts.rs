//! Counts the sends that are under way on each context.

use hashbrown::HashMap;

/// Most programs send on one context at a time, and that one is spared the table.
#[derive(Default)]
pub(super) struct SendCounts {
    usual_context: u32,
    usual_count: usize,
    others: HashMap<u32, usize>,
}

impl SendCounts {
    #[inline(always)]
    pub(super) fn add(&mut self, context: u32) {
        if self.usual_count == 0 || self.usual_context == context {
            (self.usual_context, self.usual_count) = (context, self.usual_count + 1);
        } else {
            *self.others.entry(context).or_default() += 1;
        }
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, context: u32) {
        if self.usual_count > 0 && self.usual_context == context {
            self.usual_count -= 1;
        } else {
            let one_less = |_: &u32, count: usize| (count > 1).then(|| count - 1);
            self.others.entry(context).and_replace_entry_with(one_less);
        }
    }

    pub(super) fn has_any_on(&self, context: u32) -> bool {
        self.usual_count > 0 && self.usual_context == context || self.others.contains_key(&context)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.usual_count == 0 && self.others.is_empty()
    }
}

#[test]
fn a_context_may_be_counted_in_both_places() {
    let mut counts = SendCounts::default();
    [1, 2].into_iter().for_each(|context| counts.add(context));
    counts.remove(1);
    counts.add(2);
    for _ in 0..2 {
        assert!(counts.has_any_on(2) && !counts.has_any_on(1) && !counts.is_empty());
        counts.remove(2);
    }
    assert!(!counts.has_any_on(2) && counts.is_empty());
}
