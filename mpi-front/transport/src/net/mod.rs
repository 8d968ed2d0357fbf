//! The networks: TCP and libfabric.
