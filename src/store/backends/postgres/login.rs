//! From a `postgres://` URL and libpq's environment variables to a client that is logged in.

use std::path::{Path, PathBuf};

use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::parameters::{DEFAULT_PORT, Parameters, variable};
use super::password;
use crate::error::{Error, Fault, Result};
use crate::store::backends::network::address::{Address, Host, malformed};
use crate::store::backends::network::reactor::Reactor;
use crate::store::backends::network::tls::{self, Tls};

/// When a connection uses TLS.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TlsMode {
    Disable,
    /// Only if the server refuses plain text.
    Allow,
    /// If the server offers it.
    Prefer,
    /// Always, but the server is verified only if there is a CA. This is psql's `require`.
    Encrypt,
    /// Always, and the server is verified.
    Verify,
}

pub(super) struct Login {
    /// The driver's settings for each host.
    configs: Vec<Config>,
    mode: TlsMode,
    tls: Tls,
    password_file: Option<PathBuf>,
    /// Whether a standby is passed over.
    pub must_be_writable: bool,
}

impl Login {
    /// Takes every option that is left in `address`, and sets its hosts to those that psql would try.
    pub(super) fn parse(address: &mut Address<'_>) -> Result<Self> {
        let (mode, tls) = take_tls(address)?;
        let mut parameters = Parameters::take(address)?;
        // The driver always speaks UTF-8 and prepares nothing, so these change no result.
        address.take(&["client_encoding", "statement-cache-capacity", "statement_cache_capacity"]);
        address.check_options()?;

        let password_file = parameters.remove("passfile").map(PathBuf::from);
        let password_file = password_file.or_else(|| Some(std::env::home_dir()?.join(".pgpass")));
        let servers = parameters.remove_servers()?;
        let session = parameters.remove("target_session_attrs");
        let mut config = parameters.into_config()?;
        let must_be_writable = match session.as_deref() {
            None | Some("any") => servers.len() > 1,
            Some("primary" | "read-write") => true,
            // Enough to list what a store holds.
            Some("read-only") => {
                config.target_session_attrs(TargetSessionAttrs::ReadOnly);
                false
            }
            Some(_) => {
                return Err(Error::config(
                    "target_session_attrs or PGTARGETSESSIONATTRS must be primary, read-write or any",
                ));
            }
        };
        let for_server = |(host, ip_address): &(Host, Option<String>)| {
            let mut config = config.clone();
            config.host(&host.name).port(host.port.unwrap_or(DEFAULT_PORT));
            if let Some(text) = ip_address {
                config.hostaddr(text.parse().map_err(|_| malformed("IP addresses as hostaddr"))?);
            }
            Ok(config)
        };
        let configs = servers.iter().map(for_server).collect::<Result<_>>()?;
        address.hosts = servers.into_iter().map(|(host, _)| host).collect();
        Ok(Self { configs, mode, tls, password_file, must_be_writable })
    }

    pub(super) fn connect(&self, host: usize, reactor: &Reactor) -> Result<Client> {
        let mut config = self.configs[host].clone();
        if config.get_password().is_none()
            && let Some(password) =
                self.password_file.as_ref().and_then(|file| password::find(file, &config))
        {
            config.password(password);
        }
        let is_socket = config.get_hostaddrs().is_empty()
            && !matches!(config.get_hosts(), [tokio_postgres::config::Host::Tcp(_)]);
        let (first, second) = match self.mode {
            TlsMode::Disable => (SslMode::Disable, None),
            // As in psql, no mode asks for TLS on a Unix socket.
            _ if is_socket => (SslMode::Disable, None),
            TlsMode::Encrypt | TlsMode::Verify => (SslMode::Require, None),
            TlsMode::Allow => (SslMode::Disable, Some(SslMode::Prefer)),
            // As psql does, for a server that offers TLS and then cannot or will not use it.
            TlsMode::Prefer => (SslMode::Prefer, self.tls.ca.is_none().then_some(SslMode::Disable)),
        };
        let mut attempt = |mode| -> Result<std::result::Result<Client, tokio_postgres::Error>> {
            let verifies = self.mode == TlsMode::Verify || self.tls.ca.is_some();
            let tls = (mode != SslMode::Disable).then(|| self.tls.config(verifies)).transpose()?;
            let tls = tls.map(|mut tls| {
                tls.alpn_protocols = vec![b"postgresql".to_vec()];
                MakeRustlsConnect::new(tls)
            });
            let config = config.ssl_mode(mode);
            reactor.run(async {
                match tls {
                    Some(tls) => config.connect(tls).await.map(drive),
                    None => config.connect(NoTls).await.map(drive),
                }
            })
        };
        match (attempt(first)?, second) {
            (Err(error), Some(second)) if depends_on_tls(&error) => {
                attempt(second)?.map_err(|_| error)
            }
            (outcome, _) => outcome,
        }
        .map_err(explain)
    }
}

/// Takes the TLS options out of `address`, and completes them from psql's variables and files.
fn take_tls(address: &mut Address<'_>) -> Result<(TlsMode, Tls)> {
    let mut tls = Tls::take(address)?;
    let in_url = address.take(&["sslmode", "ssl-mode"]);
    let mut mode = match in_url.clone().or_else(|| variable("PGSSLMODE")).as_deref() {
        _ if tls.is_asked_for() && in_url.is_none() => TlsMode::Verify,
        Some("disable") => TlsMode::Disable,
        // A CA would be of no use if an impostor could answer that it has no TLS.
        Some("allow" | "prefer") if tls.ca.is_some() => TlsMode::Verify,
        Some("allow") => TlsMode::Allow,
        None | Some("prefer") => TlsMode::Prefer,
        Some("require") if in_url.is_none() => TlsMode::Encrypt,
        Some("require" | "verify-ca" | "verify-full") => TlsMode::Verify,
        Some(_) => {
            return Err(Error::config(
                "sslmode or PGSSLMODE must be disable, allow, prefer, require, verify-ca or verify-full",
            ));
        }
    };
    // The system's roots are of no use but to verify, so libpq takes them to demand that.
    if tls.ca.is_none() && variable("PGSSLROOTCERT").as_deref() == Some("system") {
        if mode == TlsMode::Disable && in_url.is_some() {
            return Err(Error::config("sslmode=disable cannot go with PGSSLROOTCERT=system"));
        }
        mode = TlsMode::Verify;
    }

    // As in psql, only a mode that verifies minds a variable whose file is missing.
    let exists = |path: &String| Path::new(path).exists();
    let named = |name| variable(name).filter(|path| mode == TlsMode::Verify || exists(path));
    let in_home = |name| {
        let path = std::env::home_dir()?.join(".postgresql").join(name);
        path.into_os_string().into_string().ok().filter(exists)
    };
    let is_required = matches!(mode, TlsMode::Encrypt | TlsMode::Verify);
    let default_ca = in_home("root.crt").filter(|_| is_required);
    tls.ca = tls.ca.or_else(|| named("PGSSLROOTCERT")).or(default_ca);
    if is_required && tls.ca.is_some() && in_home("root.crl").is_some() {
        return Err(Error::config(
            "psql obeys ~/.postgresql/root.crl, and flakegen cannot check for revoked certificates",
        ));
    }
    let cert = named("PGSSLCERT").or_else(|| in_home("postgresql.crt"));
    let key = named("PGSSLKEY").or_else(|| in_home("postgresql.key"));
    tls.cert = tls.cert.or(cert.filter(|_| tls.key.is_some() || key.is_some()));
    tls.key = tls.key.or(key.filter(|_| tls.cert.is_some()));
    Ok((mode, tls))
}

/// Starts the task that does a client's I/O.
fn drive((client, connection): (Client, impl Future<Output: Send> + Send + 'static)) -> Client {
    tokio::spawn(connection);
    client
}

/// A failed handshake, or a rule in `pg_hba.conf` for the other kind of connection.
fn depends_on_tls(error: &tokio_postgres::Error) -> bool {
    error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
        || error.to_string().contains("TLS")
}

pub(super) fn explain(error: tokio_postgres::Error) -> Error {
    let (code, error) = (error.code().cloned(), Error::store(error));
    let text = error.to_string();
    let fault = match code.as_ref().map(SqlState::code) {
        Some("22P05") => {
            return Error::config(format!("the database cannot hold this name: {text}"));
        }
        Some("55P03") => Fault::Busy,
        Some("42501") => Fault::Denied,
        // PgBouncer reports everything as a breach of protocol.
        Some("08P01") if text.contains("authentication failed") => Fault::Refused,
        // By class: connection, read-only standby, rollback, resources, and shutdown or start-up.
        Some(code)
            if ["08", "25", "40", "53", "57"].iter().any(|class| code.starts_with(class)) =>
        {
            Fault::Unreachable
        }
        Some(_) => Fault::Refused,
        None if text.contains("password missing") || text.contains("does not support TLS") => {
            Fault::Refused
        }
        None => Fault::Unreachable,
    };
    tls::explain(error.with_fault(fault), "sslrootcert")
}
