//! The name service, which the launcher keeps for all of its jobs.

use muster_engine::{Error, ErrorClass, Result, client};

/// Publishes a port's name under the name of a service.
pub fn publish(service: &str, port: &str) -> Result<()> {
    client()
        .publish(service, port)
        .map_err(|cause| Error::new(ErrorClass::Service, cause.to_string()))
}

/// The name of the port that is published for `service`.
pub fn look_up(service: &str) -> Result<String> {
    client().look_up(service).map_err(|cause| Error::new(ErrorClass::Name, cause.to_string()))
}

/// Withdraws what [`publish`] published.
pub fn unpublish(service: &str) -> Result<()> {
    client().unpublish(service).map_err(|cause| Error::new(ErrorClass::Service, cause.to_string()))
}
