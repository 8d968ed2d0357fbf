//! Numbers the pairs of a place in the program and the function that it calls.

use hashbrown::HashMap;
use muster_hook::{Function, Site, Source};

use crate::record::CallSite;

/// Longer names are cut, which bounds the page.
const LONGEST_NAME: usize = 240;

type Numbered = (&'static Function, u32);

#[derive(Default)]
pub struct Sites {
    /// By the site's index, the function that it has called last.
    recent: Vec<Option<Numbered>>,
    /// A line of Python may call several functions.
    numbers: HashMap<(u32, &'static str), u32>,
    pub list: Vec<(Site, &'static Function)>,
}

impl Sites {
    #[inline(always)]
    pub fn number(&mut self, site: Site, function: &'static Function) -> u32 {
        match self.recent.get(site.index() as usize) {
            Some(&Some((recent, number))) if std::ptr::eq(recent, function) => number,
            _ => self.search(site, function),
        }
    }

    #[cold]
    fn search(&mut self, site: Site, function: &'static Function) -> u32 {
        let number = *self.numbers.entry((site.index(), function.name)).or_insert_with(|| {
            self.list.push((site, function));
            self.list.len() as u32 - 1
        });
        let index = site.index() as usize;
        self.recent.resize(self.recent.len().max(index + 1), None);
        self.recent[index] = Some((function, number));
        number
    }
}

/// It may read debugging information, which is slow.
pub fn describe((site, function): (Site, &Function)) -> CallSite {
    let source = site.source();
    let bare = Source { function: None, ..source.clone() }.to_string();
    let caller = source.function.as_deref().map(without_parameters);
    let line = source.line.filter(|_| source.file.is_some());
    let place = caller.as_ref().filter(|_| line.is_none()).unwrap_or(&bare);
    CallSite {
        call: function.name.into(),
        place: shortened(place),
        address: line.is_none().then(|| shortened(&bare)),
        file: source.file.as_deref().map(shortened),
        line,
        function: caller.as_deref().map(shortened),
    }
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
