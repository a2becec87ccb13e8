//! Which servers a `postgres://` URL names.
//!
//! In psql, the options `host` and `port` override what stands in front of the path. Here they only
//! add to it. A URL that works must not move, since other tables would give the same IDs again, so
//! the difference gets a warning instead.

use std::sync::OnceLock;

use super::variables::{PlaceVariables, variable};
use crate::error::{Error, Result};
use crate::store::backends::network::address::{Address, Host, decode, parse_port};

pub(super) const DEFAULT_PORT: u16 = 5432;
/// Where psql goes without a host.
const DEFAULT_HOST: &str = if cfg!(unix) { "/var/run/postgresql" } else { "localhost" };

pub(super) struct Hosts {
    all: Vec<Host>,
    /// The option `hostaddr`.
    pub ip_addresses: Vec<String>,
    /// How many stand in front of the path. The others are from the option `host`.
    in_front: usize,
    /// Where psql would go, if that differs.
    in_psql: Option<Vec<Host>>,
    /// Of the first one that served.
    is_in_front: OnceLock<bool>,
}

impl Hosts {
    /// Completes the hosts and ports of `address` from its options and the environment.
    pub(super) fn take(address: &mut Address<'_>, variables: &mut PlaceVariables) -> Result<Self> {
        let split = |list: &str| list.split(',').map(str::to_owned).collect::<Vec<_>>();
        // An option can be given once for each host, and `take` would keep only the last.
        let [mut names, mut ip_addresses, mut ports] =
            ["host=", "hostaddr=", "port="].map(|start| {
                let options = address.options.extract_if(.., |option| option.starts_with(start));
                options
                    .flat_map(|option| split(&decode(&option[start.len()..])))
                    .collect::<Vec<_>>()
            });
        let in_front = address.hosts.len();
        let in_psql = as_psql_reads(&address.hosts, &names, &ports);
        if address.hosts.is_empty() && names.is_empty() {
            if ip_addresses.is_empty() {
                [names, ip_addresses] = ["PGHOST", "PGHOSTADDR"]
                    .map(|name| variable(name).as_deref().map_or(Vec::new(), split));
            }
            if names.is_empty() {
                names = if ip_addresses.is_empty() {
                    split(DEFAULT_HOST)
                } else {
                    ip_addresses.clone()
                };
            }
        }
        address.hosts.extend(names.into_iter().map(|name| Host { name, port: None }));
        if ports.is_empty() && address.hosts.iter().any(|host| host.port.is_none()) {
            ports =
                variables.get("PGPORT", &DEFAULT_PORT.to_string()).as_deref().map_or(ports, split);
        }
        for (index, host) in
            address.hosts.iter_mut().enumerate().filter(|host| host.1.port.is_none())
        {
            host.port =
                ports.get(index).or(ports.first()).map(|port| parse_port(port)).transpose()?;
        }
        let all = address.hosts.clone();
        let is_among =
            |host: &Host, others: &[Host]| others.iter().any(|other| place(other) == place(host));
        let in_psql = in_psql.filter(|theirs| !all.iter().all(|host| is_among(host, theirs)));
        Ok(Self { all, ip_addresses, in_front, in_psql, is_in_front: OnceLock::new() })
    }

    /// Nothing says that the two kinds of host are replicas, so a store stays with the first to serve.
    pub(super) fn keep_to(&self, host: usize) -> Result<()> {
        let is_in_front = host < self.in_front;
        if self.in_psql.is_some() && *self.is_in_front.get_or_init(|| is_in_front) != is_in_front {
            return Err(Error::store("it is not the server on which this store was opened"));
        }
        Ok(())
    }

    pub(super) fn warning(&self, host: usize) -> Option<String> {
        let theirs: Vec<_> = self.in_psql.as_ref()?.iter().map(place).collect();
        let Host { name, port } = &self.all[host];
        Some(format!(
            "the URL names its server twice, and psql would use only {}; {} is in use, so write the \
             URL as postgres://USER@/DATABASE?host={name}&port={}",
            theirs.join(","),
            place(&self.all[host]),
            port.unwrap_or(DEFAULT_PORT)
        ))
    }
}

fn place(host: &Host) -> String {
    host.with_port(DEFAULT_PORT)
}

/// `None` unless an option overrides something in `in_front`.
fn as_psql_reads(in_front: &[Host], names: &[String], ports: &[String]) -> Option<Vec<Host>> {
    let overrides_port = !ports.is_empty() && in_front.iter().any(|host| host.port.is_some());
    if in_front.is_empty() || (names.is_empty() && !overrides_port) {
        return None;
    }
    let own_names = in_front.iter().map(|host| host.name.clone()).collect();
    let port = |index: usize| match ports.get(index).or(ports.first()) {
        Some(port) => port.parse().ok(),
        None => in_front.get(index).unwrap_or(&in_front[0]).port,
    };
    let names: Vec<_> = if names.is_empty() { own_names } else { names.to_vec() };
    Some(names.into_iter().enumerate().map(|(n, name)| Host { name, port: port(n) }).collect())
}
