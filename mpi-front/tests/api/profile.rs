//! `MUSTER_PROFILE` in Rust.

use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use muster_mpi::{Communicator, Result};

const LINE: u32 = line!() + 8;

#[muster_mpi::test]
fn a_late_sender(world: &Communicator) -> Result<()> {
    if world.rank() == 1 {
        world.receive_vec::<u8>(0, 0).map(|_| thread::sleep(Duration::from_millis(200)))?;
        return world.send(&[0_u8; 1000], 0, 0);
    }
    world.send(&[0_u8], 1, 0).and_then(|()| world.receive_vec::<u8>(1, 0)).map(drop)
}

#[test]
fn the_profile_names_the_late_rank_and_the_line() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("figures.json");
    let mut test = Command::new(env::current_exe().unwrap());
    let output = test.arg("a_late_sender").env("MUSTER_PROFILE", &path).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let figures = fs::read_to_string(path).unwrap();
    let cause = figures.split("\"text\":\"rank 0 waited").find(|cause| {
        cause.split(';').next().is_some_and(|it| it.ends_with(&format!(" at profile.rs:{LINE}")))
    });
    assert!(cause.is_some_and(|cause| cause.contains(" for rank 1 in ")), "{figures}");
    assert!(figures.contains(r#"{"from":1,"to":0,"messages":1,"bytes":1000}"#), "{figures}");
}
