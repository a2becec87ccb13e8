//! From a URL to a way of connecting. No message here repeats the URL, which may hold a password.

use std::time::Duration;

use super::backend::Backend;
use super::{file, memory};
use crate::error::{Error, Result};
use crate::pasted;

const MAX_URL: usize = 8192;
pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Target {
    pub kind: &'static str,
    /// For connecting, and for each request.
    pub timeout: Duration,
    pub connect: Box<dyn Fn() -> Result<Box<dyn Backend>> + Send>,
}

impl Target {
    pub(super) fn new<B: Backend + 'static>(
        kind: &'static str,
        timeout: Duration,
        connect: impl Fn() -> Result<B> + Send + 'static,
    ) -> Self {
        Self { kind, timeout, connect: Box::new(move || Ok(Box::new(connect()?))) }
    }
}

pub(super) fn parse(url: &str) -> Result<Target> {
    if url.len() > MAX_URL {
        return Err(Error::config(format!("a store URL takes at most {MAX_URL} bytes")));
    }
    let (scheme, rest) = pasted::trim(url).split_once(':').unwrap_or_default();
    let scheme = scheme.to_ascii_lowercase();
    let feature = match scheme.as_str() {
        "memory" if rest.is_empty() => return Ok(memory::target()),
        "file" => return file::target(rest),
        "postgres" | "postgresql" => "postgres",
        "mysql" | "mariadb" => "mysql",
        "redis" | "rediss" => "redis",
        "zk" | "zookeeper" => "zookeeper",
        _ => {
            return Err(Error::config(
                "not a store URL: expected memory:, file:DIR, postgres://, mysql://, redis:// or zk://",
            ));
        }
    };
    match feature {
        #[cfg(feature = "postgres")]
        "postgres" => super::postgres::target(rest),
        #[cfg(feature = "mysql")]
        "mysql" => super::mysql::target(rest),
        #[cfg(feature = "redis")]
        "redis" => super::redis::target(&scheme, rest),
        #[cfg(feature = "zookeeper")]
        "zookeeper" => super::zookeeper::target(rest),
        _ => Err(Error::config(format!(
            "{scheme}:// stores are not built in; build flakegen with the feature \"{feature}\""
        ))),
    }
}
