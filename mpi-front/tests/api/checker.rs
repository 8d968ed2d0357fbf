//! `MUSTER_CHECK` in Rust. A twin makes one mistake if [`WRONG`] is set, and is otherwise correct.

use std::env;
use std::process::Command;

use muster_mpi::op::{Max, Sum};
use muster_mpi::{Communicator, Result, Window};

const WRONG: &str = "TWINS_ARE_WRONG";

fn is_wrong() -> bool {
    env::var_os(WRONG).is_some()
}

/// Runs some of this program's tests under the checker, and gives their verdict and output.
fn checked(filters: &[&str], wrong: bool) -> (bool, String) {
    let mut tests = Command::new(env::current_exe().unwrap());
    tests.args(filters).env("MUSTER_CHECK", "on").envs(wrong.then_some((WRONG, "1")));
    let output = tests.output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&output.stdout).into())
}

/// The place of the line that ends with this comment.
fn place(mark: &str) -> String {
    let is_marked = |line: &str| line.ends_with(&format!("// {mark}"));
    format!("checker.rs:{}", include_str!("checker.rs").lines().position(is_marked).unwrap() + 1)
}

#[muster_mpi::test]
fn twin_types(world: &Communicator) -> Result<()> {
    match world.rank() {
        0 if is_wrong() => world.send_value(1_f32, 1, 0), // sender
        0 => world.send_value(1_u32, 1, 0),
        _ => world.receive_vec::<u32>(0, 0).map(drop), // receiver
    }
}

#[muster_mpi::test]
fn twin_operations(world: &Communicator) -> Result<()> {
    let request = match world.rank() {
        0 if is_wrong() => world.start_all_reduce(vec![1], Max)?, // maximum
        _ => world.start_all_reduce(vec![1], Sum)?,
    };
    request.wait().map(drop)
}

#[muster_mpi::test]
fn twin_puts(world: &Communicator) -> Result<()> {
    let offset = if is_wrong() { 0 } else { world.rank() };
    Window::<u8>::new(world, 2)?.fence(|epoch| epoch.put(&[1], 0, offset)) // put
}

#[muster_mpi::test]
fn twin_buffering(world: &Communicator) -> Result<()> {
    let other = 1 - world.rank();
    if is_wrong() {
        world.send(&[1], other, 0)?; // early
        return world.receive(&mut [0], other, 0).map(drop);
    }
    world.send_receive(&[1], other, &mut [0], other, 0).map(drop)
}

#[test]
fn mistakes_are_named_with_their_lines() {
    let (_, output) = checked(&["checker::twin_"], true);
    for expected in [
        format!("rank 0: send at {} sends 1 x float32", place("sender")),
        format!("rank 1: receive_vec at {} expects 1 x uint32", place("receiver")),
        format!("rank 0: start_all_reduce at {} has MPI_MAX", place("maximum")),
        format!("rank 1: Epoch::put at {} writes byte 0 of rank 0's window", place("put")),
        format!("rank 1 waits in send at {} (which --check does not buffer)", place("early")),
    ] {
        assert!(output.contains(&expected), "no `{expected}` in:\n{output}");
    }
}

#[test]
fn correct_programs_get_no_word() {
    let (passed, output) =
        checked(&["checker::twin_", "collectives::", "files::", "messages::", "windows::"], false);
    assert!(passed && output.contains("test windows::"), "{output}");
}
