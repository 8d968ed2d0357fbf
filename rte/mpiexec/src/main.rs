//! Muster's launcher.

mod rdma;

fn main() -> std::process::ExitCode {
    muster_rte::launch::main_with_rdma(std::env::args_os().skip(1), || Some(rdma::diagnose()))
        .into()
}
