//! The OpenPMIx and PMI wire formats, without I/O.
