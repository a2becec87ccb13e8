//! Worker ids that a deployment assigns. There is no default, and none is guessed from an address.

use std::env::{self, VarError};

use crate::error::{Error, Quoted, Result};
use crate::human::pasted;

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
/// ordinal of up to four digits. Other pods end in five random characters, which may all be digits,
/// and a host may be named for its IP address.
pub fn worker_from_pod_name(name: &str) -> Result<u64> {
    let name = pasted::trim(name);
    let (pod, domain) = name.split_once('.').unwrap_or((name, ""));
    let suffix =
        pod.rsplit_once('-').filter(|(set, _)| !set.is_empty()).map_or("", |split| split.1);
    let problem = match suffix.parse::<u64>() {
        _ if suffix.len() == 5 || has_random_end(domain) => {
            "ends in five random characters, as a Deployment's pods do"
        }
        _ if spells_an_address(pod) => "spells an IP address, whose last number other hosts share",
        // A service's name starts with a letter, so this dot is inside the pod's own name.
        _ if domain.starts_with(|c: char| c.is_ascii_digit()) => {
            "has a dot that does not start its domain"
        }
        Ok(ordinal @ ..10_000) if ordinal.to_string() == suffix => return Ok(ordinal),
        _ => "does not end in an ordinal",
    };
    Err(Error::config(format!(
        "no worker id: pod name {} {problem}; use a StatefulSet (orders-7) or a lease",
        Quoted(name)
    )))
}

/// Kubernetes draws those five from an alphabet without vowels or look-alikes.
fn has_random_end(text: &str) -> bool {
    let end = text.rsplit_once('-').map_or("", |split| split.1);
    end.len() == 5 && end.bytes().all(|byte| b"bcdfghjklmnpqrstvwxz2456789".contains(&byte))
}

/// As in `ip-10-0-1-23`, but not in `orders-1-4-2-0`, a StatefulSet that is named for a version.
fn spells_an_address(pod: &str) -> bool {
    let mut parts = pod.rsplitn(5, '-');
    let octets: Vec<u8> = parts.by_ref().take(4).map_while(|part| part.parse().ok()).collect();
    let is_cloud_host = matches!(parts.next(), None | Some("ip" | "ec2"));
    octets.len() == 4 && (is_cloud_host || [10, 100, 172, 192].contains(&octets[3]))
}
