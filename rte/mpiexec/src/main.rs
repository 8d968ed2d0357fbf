//! Muster's launcher.

fn main() -> std::process::ExitCode {
    muster_rte::launch::main(std::env::args_os().skip(1)).into()
}
