//! Muster's C interface, in three ABIs.
