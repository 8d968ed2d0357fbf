//! Moves packets over shared memory, TCP and libfabric.
