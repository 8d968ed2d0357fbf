//! MPI's process creation and connections between jobs.
