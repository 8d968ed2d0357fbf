//! MPI 5.0 for Rust, with no C library.
