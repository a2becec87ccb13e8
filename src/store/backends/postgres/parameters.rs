//! libpq's connection parameters, read from a URL and the environment as psql reads them.
//!
//! An option wins over what stands in front of the `?`, and a variable fills in what the URL leaves
//! out. A parameter that cannot be honoured is refused, since ignoring it could lead to another
//! server, or to a weaker login, than psql's.

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::store::backends::network::address::{Address, Host, decode, malformed, parse_port};

pub(super) const DEFAULT_PORT: u16 = 5432;
/// Where psql goes without a host.
const DEFAULT_HOST: &str = if cfg!(unix) { "/var/run/postgresql" } else { "localhost" };

/// The parameters that are honoured, each with its variable if it has one.
const HONOURED: &[(&str, &str)] = &[
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("tcp_user_timeout", ""),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_retries", ""),
];

/// The parameters that the driver cannot act on, each with its variable and the values that ask for
/// nothing more than the driver does anyway.
const UNSUPPORTED: &[(&str, &str, &[&str])] = &[
    ("service", "PGSERVICE", &[]),
    ("require_auth", "PGREQUIREAUTH", &[]),
    ("requirepeer", "PGREQUIREPEER", &[]),
    ("requiressl", "PGREQUIRESSL", &["0"]),
    ("gssencmode", "PGGSSENCMODE", &["disable", "prefer"]),
    ("sslcertmode", "PGSSLCERTMODE", &["allow"]),
    ("sslcrl", "PGSSLCRL", &[]),
    ("sslcrldir", "PGSSLCRLDIR", &[]),
    ("sslsni", "PGSSLSNI", &["1"]),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", &["TLSv1.3"]),
    ("min_protocol_version", "PGMINPROTOCOLVERSION", &["3.0"]),
];

pub(super) fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

/// The value of each honoured parameter that has one.
pub(super) struct Parameters(HashMap<&'static str, String>);

impl Parameters {
    /// Takes libpq's options out of `address`.
    pub(super) fn take(address: &mut Address<'_>) -> Result<Self> {
        for &(name, variable_name, harmless) in UNSUPPORTED {
            let value = address.take(&[name]).or_else(|| variable(variable_name));
            if value.is_some_and(|value| !value.is_empty() && !harmless.contains(&&*value)) {
                return Err(unsupported(name, variable_name, harmless));
            }
        }
        // Other clients read these as a list of hosts, and psql keeps only the last.
        for start in ["host=", "hostaddr=", "port="] {
            if address.options.iter().filter(|option| option.starts_with(start)).count() > 1 {
                return Err(malformed(&format!("{start} once, with commas between its values")));
            }
        }
        let mut in_front = before_the_options(address);
        let mut values = HashMap::new();
        for &(name, variable_name) in HONOURED {
            let value = address.take_exact(&[name]).or_else(|| in_front.remove(name));
            // An option that is empty keeps the variable out, and leaves the default.
            let value = value.or_else(|| variable(variable_name)).filter(|value| !value.is_empty());
            values.extend(value.map(|value| (name, value)));
        }
        Ok(Self(values))
    }

    pub(super) fn remove(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    /// Takes out the servers: each one's host, and its IP address if `hostaddr` gives one.
    pub(super) fn remove_servers(&mut self) -> Result<Vec<(Host, Option<String>)>> {
        let [names, ip_addresses, ports] = ["host", "hostaddr", "port"].map(|name| {
            let list = self.remove(name);
            list.iter().flat_map(|list| list.split(',').map(str::to_owned)).collect::<Vec<_>>()
        });
        let count = names.len().max(ip_addresses.len()).max(1);
        if ![0, count].contains(&names.len())
            || ![0, count].contains(&ip_addresses.len())
            || ![0, 1, count].contains(&ports.len())
        {
            return Err(Error::config(
                "the lists of host, hostaddr and port differ in length; what the store URL leaves \
                 out comes from PGHOST, PGHOSTADDR and PGPORT",
            ));
        }
        let server = |index: usize| {
            let item =
                |list: &[String], at| list.get(at).cloned().filter(|s: &String| !s.is_empty());
            let ip_address = item(&ip_addresses, index);
            let name = item(&names, index).or(ip_address.clone()).unwrap_or(DEFAULT_HOST.into());
            let port = item(&ports, if ports.len() == 1 { 0 } else { index });
            Ok((Host { name, port: port.as_deref().map(parse_port).transpose()? }, ip_address))
        };
        (0..count).map(server).collect()
    }

    /// The driver's settings, from all the parameters that are left.
    pub(super) fn into_config(self) -> Result<tokio_postgres::Config> {
        let mut all = String::new();
        for (name, value) in self.0 {
            all += &format!("{name}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"));
            if all.parse::<tokio_postgres::Config>().is_err() {
                return Err(Error::config(format!(
                    "{name}, in the store URL or in its PG* variable, has a value that cannot be honoured"
                )));
            }
        }
        all.parse().map_err(|_| malformed("postgres://user:password@host:port/database"))
    }
}

/// The parameters in `user:password@host:port/dbname`.
fn before_the_options(address: &Address<'_>) -> HashMap<&'static str, String> {
    let (user, password) = address.user_and_password();
    let list = |item: fn(&Host) -> String| address.hosts.iter().map(item).collect::<Vec<_>>();
    let parts = [
        ("user", user),
        ("password", password.unwrap_or_default()),
        ("host", list(|host| host.name.clone()).join(",")),
        ("port", list(|host| host.port.map(|port| port.to_string()).unwrap_or_default()).join(",")),
        ("dbname", decode(address.path.strip_prefix('/').unwrap_or_default())),
    ];
    parts.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

fn unsupported(name: &str, variable_name: &str, harmless: &[&str]) -> Error {
    let cure = match harmless {
        [] => format!("unset it, or add an empty {name}= to the store URL"),
        values => format!("unset it, or make it {}", values.join(" or ")),
    };
    Error::config(format!(
        "{name} or {variable_name} is set, which psql obeys and flakegen cannot; {cure}"
    ))
}
