//! Walks the peers' own `--help`: mpiexec must carry out each option, or say why it does not.

use std::{collections::BTreeSet, process::Command};

use anyhow::{Result, ensure};

use crate::{
    install,
    support::{build::Build, peers::Peer, report::Report, tree::Tree},
};

/// Open MPI's `mpirun --help` lists nothing; it is `prterun` under another name.
const LAUNCHERS: [(Peer, &str); 2] = [(Peer::OpenMpi, "prterun"), (Peer::Mpich, "mpiexec")];

/// `cargo xtask options`
pub fn main(arguments: &mut lexopt::Parser) -> Result<()> {
    let report = Report::default();
    run(&Build::from_arguments(arguments)?, &report);
    report.finish()
}

pub fn run(build: &Build, report: &Report) {
    for (peer, launcher) in LAUNCHERS {
        let name = format!("mpiexec's options [{}]", peer.name());
        match peer.installed() {
            Some(_) => report.check(&name, || check(&install::staged(build)?, peer, launcher)),
            None => report.skip(&name, "the peer is missing; `cargo xtask peers` installs it"),
        }
    }
}

fn check(tree: &Tree, peer: Peer, launcher: &str) -> Result<()> {
    let help = printed(peer.tool(launcher)?.arg("--help"))?;
    let options = options_in(&help);
    ensure!(options.len() > 30, "found only {options:?} in:\n{help}");
    let mut unknown = Vec::new();
    for option in options {
        // Whatever the option takes, a word that is no option ends the command line in an error.
        let said = printed(tree.tool("mpiexec").args([&option, "--not-an-option"]))?;
        if said.contains(&format!("unknown option {option} (")) {
            unknown.push(option);
        }
    }
    ensure!(unknown.is_empty(), "mpiexec does not know {}", unknown.join(" "));
    let said = printed(tree.tool("mpiexec").arg("--not-an-option"))?;
    ensure!(said.contains("unknown option --not-an-option ("), "mpiexec said {said:?}");
    Ok(())
}

fn printed(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

/// The options in Hydra's list, and in the first column of PRRTE's table.
fn options_in(help: &str) -> BTreeSet<String> {
    let mut names = String::new();
    for line in help.lines() {
        let cell = match line.strip_prefix("| ") {
            // Bars inside a cell separate spellings, so the column ends where the row's last begins.
            Some(row) => row.trim_end().trim_end_matches('|').rsplit_once('|').map(|it| it.0),
            None => line.split_whitespace().next().filter(|_| line.starts_with("    -")),
        };
        // A long name is broken after a hyphen.
        names.push_str(if names.ends_with('-') { "" } else { " " });
        names.push_str(cell.unwrap_or_default().trim());
    }
    let words = names.split([' ', '"', '/']);
    words.filter(|word| word.starts_with('-') && word.len() > 1).map(str::to_owned).collect()
}
