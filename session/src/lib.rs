//! Shared-memory segments and job directories that are never left behind.
