//! MPI datatypes: type maps, extents, and resumable packing.
