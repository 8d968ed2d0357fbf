//! Times Muster and its peers in one run, taking turns. Use a quiet machine.

mod applications;
mod contestant;
mod groups;
mod plot;
mod table;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use lexopt::{Parser, prelude::*};

use self::{contestant::Contestant, groups::Group, table::Table};
use crate::{
    install::Subject,
    support::{build::target_folder, variants::Named},
};

pub fn main(arguments: &mut Parser) -> Result<()> {
    let mut subject = Subject::default();
    let mut rounds = 7;
    let mut plots = target_folder();
    let mut groups = Vec::new();
    while let Some(argument) = arguments.next()? {
        match argument {
            Long("rounds") => rounds = arguments.value()?.parse()?,
            Long("plots") => plots = PathBuf::from(arguments.value()?),
            Long(name) => subject.option(name.to_owned(), arguments)?,
            Value(group) => groups.extend(Group::several(&group.string()?)?),
            Short(_) => return Err(argument.unexpected().into()),
        }
    }
    ensure!(rounds > 0, "--rounds must be at least 1");
    if groups.is_empty() {
        groups = Group::USUAL.to_vec();
    }
    let folder = tempfile::tempdir()?;
    let muster = Contestant::Muster(subject.tree()?);
    let mut table = Table::default();
    for group in groups {
        eprintln!("Timing {}", group.name());
        let contestants = [vec![muster.clone()], group.rivals()].concat();
        for contestant in contestants.iter().cycle().take(rounds * contestants.len()) {
            match group.measure(contestant, folder.path()) {
                Ok(times) => times
                    .into_iter()
                    .for_each(|(case, time)| table.add(group, case, contestant.name(), time)),
                Err(error) if matches!(contestant, Contestant::Muster(_)) => return Err(error),
                Err(error) => eprintln!("{} failed: {error:#}", contestant.name()),
            }
        }
    }
    if let Some(sweep) = table.take(Group::SIZES) {
        plot::sizes(&sweep, &plots.join("latency-bandwidth.svg"))?;
    }
    print!("{table}");
    plot::speed_ups(&table, &plots.join("speed-ups.svg"))
}
