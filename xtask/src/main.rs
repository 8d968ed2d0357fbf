//! Builds, tests and installs Muster.

fn main() {}
