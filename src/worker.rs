//! Worker ids that a deployment assigns. There is no default, and none is guessed from an address.

use std::env::{self, VarError};

use crate::error::{Error, Quoted, Result};
use crate::pasted;

/// Reads a worker id from an environment variable.
///
/// ```no_run
/// let ids = flakegen::Generator::new(flakegen::worker_from_env("WORKER_ID")?)?;
/// # Ok::<(), flakegen::Error>(())
/// ```
///
/// # Errors
///
/// [`ErrorKind::InvalidConfig`](crate::ErrorKind::InvalidConfig) if the variable is unset, empty
/// or not a number.
pub fn worker_from_env(variable: &str) -> Result<u64> {
    let problem = match env::var(variable).as_deref().map(pasted::trim) {
        Err(VarError::NotPresent) => "is not set".to_owned(),
        Err(VarError::NotUnicode(_)) => "is not valid UTF-8".to_owned(),
        Ok("") => "is empty".to_owned(),
        Ok(value) => match value.parse() {
            Ok(worker) => return Ok(worker),
            Err(_) => format!("holds {}, which is not a whole number from 0 up", Quoted(value)),
        },
    };
    Err(Error::config(format!("no worker id: environment variable {variable} {problem}")))
}

/// Takes the ordinal of a Kubernetes StatefulSet pod as the worker id: `orders-7` gives 7.
///
/// The name may carry its domain, as `hostname -f` prints it. Two StatefulSets that feed one
/// series of IDs have the same ordinals; add an offset to one of them, or use a lease.
///
/// # Errors
///
/// [`ErrorKind::InvalidConfig`](crate::ErrorKind::InvalidConfig) if the name does not end in an
/// ordinal of up to four digits. Other pods end in five random characters, which may all be digits.
pub fn worker_from_pod_name(name: &str) -> Result<u64> {
    let name = pasted::trim(name);
    let pod = name.split('.').next().unwrap_or(name);
    let suffix =
        pod.rsplit_once('-').filter(|(set, _)| !set.is_empty()).map_or("", |split| split.1);
    let problem = match suffix.parse::<u64>() {
        _ if suffix.len() == 5 => "ends in five random characters, as a Deployment's pods do",
        Ok(ordinal @ ..10_000) if ordinal.to_string() == suffix => return Ok(ordinal),
        _ => "does not end in an ordinal",
    };
    Err(Error::config(format!(
        "no worker id: pod name {} {problem}; use a StatefulSet (orders-7) or a lease",
        Quoted(name)
    )))
}
