//! Muster's requests, protocols, communicators and progress.
