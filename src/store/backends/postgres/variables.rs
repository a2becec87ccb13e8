//! Which of libpq's environment variables apply to a URL.
//!
//! A variable that was meant for psql must not lead a service to other data, where it would start the
//! same IDs again. So a URL that works by itself is taken as it stands.

use std::path::PathBuf;

use crate::store::backends::network::address::Address;

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The variables that choose a server, a database, a role or a schema.
pub(super) struct PlaceVariables {
    apply: bool,
    has_host: bool,
    pub warnings: Vec<String>,
}

impl PlaceVariables {
    /// They apply if the URL leaves its host or its password to the environment.
    pub(super) fn of(address: &Address<'_>, password_file: Option<&PathBuf>) -> Self {
        let has = |start: &str| address.options.iter().any(|option| option.starts_with(start));
        let has_host = !address.hosts.is_empty() || has("host=") || has("hostaddr=");
        let has_password = address.login.contains(':') || has("password=");
        let is_offered =
            variable("PGPASSWORD").is_some() || password_file.is_some_and(|file| file.exists());
        let service = variable("PGSERVICE")
            .map(|_| "PGSERVICE is ignored; write the service's settings into the URL".to_owned());
        let warnings = service.into_iter().collect();
        Self { apply: !has_host || (!has_password && is_offered), has_host, warnings }
    }

    /// For a part that the URL lacks. `default` is what holds without the variable.
    pub(super) fn get(&mut self, name: &str, default: &str) -> Option<String> {
        let value = variable(name)?;
        if !self.apply && value != default {
            self.warnings.push(format!(
                "{name} is not used, since the URL works by itself; write it into the URL if it is meant"
            ));
        } else if self.has_host && value != default {
            self.warnings.push(format!(
                "{name} has a say in which tables are used, since the URL leaves its password to the \
                 environment; write it into the URL, so that every replica goes to the same"
            ));
        }
        self.apply.then_some(value)
    }
}
