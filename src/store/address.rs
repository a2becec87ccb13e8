//! The options in a network store's URL.
//!
//! Each driver parses the rest itself. A general URL parser cannot come first, since PostgreSQL
//! and ZooKeeper list several hosts.

use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::crypto::CryptoProvider;

use super::url::DEFAULT_TIMEOUT;
use crate::error::{Error, Result};
use crate::{date, pasted};

pub(super) struct Address<'a> {
    /// What stands between `//` and `?`.
    pub location: &'a str,
    /// Those not taken yet, still percent-encoded.
    pub options: Vec<&'a str>,
    pub timeout: Duration,
}

impl<'a> Address<'a> {
    /// `rest` is what follows the scheme's colon.
    pub(super) fn parse(rest: &'a str) -> Result<Self> {
        let rest = rest.strip_prefix("//").ok_or_else(|| malformed("a // after the scheme"))?;
        // A driver would take part of such a password for the host, and name it in an error.
        let login = rest.rsplit_once('@').map_or("", |split| split.0);
        if login.contains(['@', '/', '?']) || rest.contains('#') {
            return Err(malformed(
                "@, /, ? and # in a user, password or option written as %40, %2F, %3F and %23",
            ));
        }
        let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
        let options = query.split('&').filter(|option| !option.is_empty()).collect();
        let mut address = Self { location, options, timeout: DEFAULT_TIMEOUT };
        if let Some(text) = address.take(&["timeout"]) {
            let allowed = Duration::from_millis(10)..=Duration::from_secs(600);
            let timeout = date::parse_duration(&text).filter(|timeout| allowed.contains(timeout));
            address.timeout =
                timeout.ok_or_else(|| malformed("a timeout from 10ms to 10m, with its unit"))?;
        }
        Ok(address)
    }

    /// Removes the option with one of these names, and returns its value.
    pub(super) fn take(&mut self, names: &[&str]) -> Option<String> {
        let is_named =
            |option: &mut &str| names.iter().any(|name| name.eq_ignore_ascii_case(split(option).0));
        let option = self.options.extract_if(.., is_named).last()?;
        Some(pasted::trim(&decode(split(option).1)).to_owned())
    }

    #[cfg(any(feature = "postgres", feature = "mysql", feature = "redis"))]
    pub(super) fn for_driver(&self, scheme: &str) -> String {
        let mark = if self.options.is_empty() { "" } else { "?" };
        format!("{scheme}://{}{mark}{}", self.location, self.options.join("&"))
    }
}

fn split(option: &str) -> (&str, &str) {
    option.split_once('=').unwrap_or((option, ""))
}

pub(super) fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Drivers quote the part that they could not parse, so their own messages are not passed on.
pub(super) fn malformed(expected: &str) -> Error {
    Error::config(format!("malformed store URL: expected {expected}"))
}

/// Reads a file of trusted certificates.
pub(super) fn read_ca(path: &str) -> Result<String> {
    std::fs::read_to_string(path)
        .map_err(|error| Error::config(format!("cannot read the CA file {path}: {error}")))
}

/// The process-wide provider of rustls, which is set now if the program has chosen none. The
/// drivers use it, and would panic in a program that has two built in and has picked neither.
pub(super) fn prepare_tls() -> Arc<CryptoProvider> {
    let standard = rustls::crypto::aws_lc_rs::default_provider;
    standard().install_default().ok();
    CryptoProvider::get_default().cloned().unwrap_or_else(|| standard().into())
}
