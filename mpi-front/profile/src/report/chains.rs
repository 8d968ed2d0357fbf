//! Traces a delay back through the ranks that have only passed it on, as in a halo exchange.

use hashbrown::{HashMap, HashSet};

use crate::record::{Delay, UNKNOWN};

/// A rank's delay, at one of the job's sites.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub rank: u32,
    pub site: u32,
    pub delay: &'a Delay,
}

pub struct Chains<'a> {
    /// Each rank's longest delay at each site, and at any.
    longest: HashMap<(u32, Option<u32>), Link<'a>>,
    /// Where the chain from the longest delay of a rank at a site ends.
    origins: HashMap<(u32, u32), Option<u32>>,
}

impl<'a> Chains<'a> {
    pub fn new(links: impl Iterator<Item = Link<'a>>) -> Self {
        let mut longest = HashMap::new();
        for link in links.filter(|link| link.delay.late_rank != UNKNOWN) {
            for site in [Some(link.site), None] {
                let known: &mut Link<'_> = longest.entry((link.rank, site)).or_insert(link);
                if link.delay.time > known.delay.time {
                    *known = link;
                }
            }
        }
        Self { longest, origins: HashMap::new() }
    }

    /// The late rank's own delay that explains most of this one, if there is any.
    fn before(&self, Link { site, delay, .. }: Link<'a>) -> Option<Link<'a>> {
        let explains = |link: &Link<'_>| 2 * link.delay.time.min(delay.passed_on) > delay.time;
        let longest = |site| self.longest.get(&(delay.late_rank, site)).copied().filter(explains);
        longest(Some(site)).or_else(|| longest(None))
    }

    /// The rank that was late of its own accord. `None` if the chain is a cycle.
    pub fn origin(&mut self, mut link: Link<'a>) -> Option<u32> {
        let mut chain = HashSet::new();
        let origin = loop {
            let Some(before) = self.before(link) else { break Some(link.delay.late_rank) };
            link = before;
            if let Some(&origin) = self.origins.get(&(link.rank, link.site)) {
                break origin;
            }
            if !chain.insert((link.rank, link.site)) {
                break None;
            }
        };
        self.origins.extend(chain.into_iter().map(|key| (key, origin)));
        origin
    }
}
