//! MPI's file access.
