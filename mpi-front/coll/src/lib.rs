//! MPI's collective operations.
