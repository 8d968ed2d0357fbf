//! Muster's launcher.

fn main() {}
