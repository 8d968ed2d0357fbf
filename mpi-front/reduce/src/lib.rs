//! Vectorised kernels for MPI's reduction operations.
