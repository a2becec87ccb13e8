//! From a URL to a way of connecting. No message here repeats the URL, which may hold a password.

use super::backends;
use super::connection::Target;
use crate::error::{Error, Result};
use crate::human::pasted;

const MAX_URL: usize = 8192;

pub(super) fn parse(url: &str) -> Result<Target> {
    if url.len() > MAX_URL {
        return Err(Error::config(format!("a store URL takes at most {MAX_URL} bytes")));
    }
    let (scheme, rest) = pasted::trim(url).split_once(':').unwrap_or_default();
    let scheme = scheme.to_ascii_lowercase();
    let feature = match scheme.as_str() {
        "memory" if rest.is_empty() => return Ok(backends::memory::target()),
        "file" => return backends::file::target(rest),
        "postgres" | "postgresql" => "postgres",
        "mysql" | "mariadb" => "mysql",
        "redis" | "rediss" => "redis",
        "redis+sentinel" | "rediss+sentinel" | "redis-sentinel" | "rediss-sentinel" => "redis",
        "zk" | "zookeeper" => "zookeeper",
        "etcd" => "etcd",
        _ => {
            return Err(Error::config(
                "not a store URL: expected memory:, file:DIR, postgres://, mysql://, redis://, zk:// or etcd://",
            ));
        }
    };
    match feature {
        #[cfg(feature = "postgres")]
        "postgres" => backends::postgres::target(rest),
        #[cfg(feature = "mysql")]
        "mysql" => backends::mysql::target(rest),
        #[cfg(feature = "redis")]
        "redis" => backends::redis::target(&scheme, rest),
        #[cfg(feature = "zookeeper")]
        "zookeeper" => backends::zookeeper::target(rest),
        #[cfg(feature = "etcd")]
        "etcd" => backends::etcd::target(rest),
        _ => Err(Error::config(format!(
            "{scheme}:// stores are not built in; build flakegen with the feature \"{feature}\""
        ))),
    }
}
