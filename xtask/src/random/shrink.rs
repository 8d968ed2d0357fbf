//! Makes a failing program small. It knows only that a step is a call and `field=value` words, and that
//! a field which is left out has its simplest value.

use itertools::Itertools;

use super::setting::Setting;

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    pub setting: Setting,
    steps: Vec<Vec<String>>,
}

impl Case {
    pub fn new(setting: Setting, text: &str) -> Self {
        let words = |step: &str| step.split_whitespace().map(String::from).collect_vec();
        let steps = text.split([';', '\n']).map(words).filter(|step| !step.is_empty()).collect();
        Self { setting, steps }
    }

    pub fn text(&self) -> String {
        self.steps.iter().map(|step| step.join(" ")).join("; ")
    }

    /// Takes every simplification after which the case `fails` still, until there is none.
    pub fn shrink(mut self, mut fails: impl FnMut(&Self) -> bool) -> Self {
        loop {
            let (mut next, mut has_shrunk) = (0, false);
            while let Some(simpler) = self.simpler().into_iter().nth(next) {
                if fails(&simpler) {
                    (self, has_shrunk) = (simpler, true);
                } else {
                    next += 1;
                }
            }
            if !has_shrunk {
                return self;
            }
        }
    }

    fn simpler(&self) -> Vec<Self> {
        let edited = |edit: &dyn Fn(&mut Vec<Vec<String>>)| {
            let mut case = self.clone();
            edit(&mut case.steps);
            case
        };
        let mut all =
            (0..self.steps.len()).map(|i| edited(&|steps| _ = steps.remove(i))).collect_vec();
        let settings = self.setting.simpler().into_iter();
        all.extend(settings.map(|setting| Self { setting, ..self.clone() }));
        for (i, step) in self.steps.iter().enumerate() {
            for (j, word) in step.iter().enumerate().skip(1) {
                all.push(edited(&|steps| _ = steps[i].remove(j)));
                all.extend(
                    smaller(word).map(|word| edited(&|steps| steps[i][j].clone_from(&word))),
                );
            }
        }
        all
    }
}

fn smaller(word: &str) -> impl Iterator<Item = String> {
    let (field, value) = word.split_once('=').unwrap_or_default();
    // One salt is no simpler than another.
    let number: u32 = value.parse().ok().filter(|_| field != "salt").unwrap_or(0);
    let numbers =
        [1, number / 2].into_iter().dedup().filter(move |&less| 0 < less && less < number);
    numbers.map(move |less| format!("{field}={less}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_failure_needs_is_left() {
        let setting = Setting { ranks: 9, hosts: 3, ..Setting::default() };
        let case = Case::new(setting, "barrier\nscan op=max count=64 salt=7\nbcast count=3\n");
        let small = case.shrink(|case| {
            let is_long = |word: &String| {
                word.strip_prefix("count=").is_some_and(|count| count.parse::<u32>().unwrap() > 10)
            };
            case.setting.ranks > 2 && case.steps.iter().flatten().any(is_long)
        });
        assert_eq!(small, Case::new(Setting { ranks: 3, ..Setting::default() }, "scan count=16"));
    }
}
