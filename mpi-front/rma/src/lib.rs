//! MPI's one-sided communication.
