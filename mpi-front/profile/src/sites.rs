//! Numbers the pairs of a place in the program and the function that it calls.

use muster_hook::{Function, Site, Source};
use smallvec::SmallVec;

use crate::record::CallSite;

/// Longer names are cut, which bounds the page.
const LONGEST_NAME: usize = 240;

#[derive(Default)]
pub struct Sites {
    /// By the site's index. A line of Python may call several functions.
    numbers: Vec<SmallVec<[(&'static Function, u32); 1]>>,
    pub list: Vec<(Site, &'static Function)>,
}

impl Sites {
    #[inline(always)]
    pub fn number(&mut self, site: Site, function: &'static Function) -> u32 {
        let known = self.numbers.get(site.index() as usize).into_iter().flatten();
        match known.into_iter().find(|(known, _)| std::ptr::eq(*known, function)) {
            Some(&(_, number)) => number,
            None => self.add(site, function),
        }
    }

    #[cold]
    fn add(&mut self, site: Site, function: &'static Function) -> u32 {
        let (index, number) = (site.index() as usize, self.list.len() as u32);
        self.numbers.resize(self.numbers.len().max(index + 1), SmallVec::new());
        self.numbers[index].push((function, number));
        self.list.push((site, function));
        number
    }
}

/// It may read debugging information, which is slow.
pub fn describe((site, function): (Site, &Function)) -> CallSite {
    let mut source = site.source().clone();
    source.function = source.function.as_deref().map(without_parameters);
    let place = shortened(&source.to_string());
    let Source { file, line, function: caller, .. } = source;
    let [file, caller] = [file, caller].map(|name| name.as_deref().map(shortened));
    CallSite { call: function.name.into(), place, file, line, function: caller }
}

fn without_parameters(name: &str) -> String {
    name.replace("(anonymous namespace)::", "").split('(').next().unwrap_or_default().into()
}

/// The end of a path or of a qualified name says the most.
fn shortened(name: &str) -> String {
    match name.len().checked_sub(LONGEST_NAME + 1) {
        Some(start) => format!("...{}", &name[name.ceil_char_boundary(start)..]),
        None => name.into(),
    }
}
