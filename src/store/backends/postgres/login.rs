//! From a `postgres://` URL and libpq's environment variables to a client that is logged in.

use std::path::{Path, PathBuf};

use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::hosts::{DEFAULT_PORT, Hosts};
use super::password;
use super::variables::{PlaceVariables, variable};
use crate::error::{Error, Fault, Result};
use crate::store::backends::network::address::{Address, Host, malformed};
use crate::store::backends::network::reactor::Reactor;
use crate::store::backends::network::tls::{self, Tls};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    /// Asked for by a variable that is shared with psql, and so means what it does there.
    Encrypt,
    Require,
}

pub(super) struct Login {
    /// One for each host.
    configs: Vec<Config>,
    pub hosts: Hosts,
    mode: Mode,
    tls: Tls,
    password_file: Option<PathBuf>,
    pub must_be_writable: bool,
}

impl Login {
    /// Takes every option that is left in `address`. The URL comes first, and then the environment.
    pub(super) fn parse(address: &mut Address<'_>) -> Result<Self> {
        let (mode, tls) = take_tls(address)?;
        let password_file = address.take(&["passfile"]).or_else(|| variable("PGPASSFILE"));
        let password_file = password_file
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".pgpass")));
        let mut variables = PlaceVariables::of(address, password_file.as_ref());

        let gss =
            address.take(&["gssencmode"]).or_else(|| variables.get("PGGSSENCMODE", "disable"));
        if !matches!(gss.as_deref(), None | Some("disable" | "prefer")) {
            return Err(Error::config(
                "gssencmode or PGGSSENCMODE must be disable or prefer, since GSSAPI is not supported",
            ));
        }
        let session = address
            .take(&["target_session_attrs"])
            .or_else(|| variables.get("PGTARGETSESSIONATTRS", "any"));
        let must_be_writable = match session.as_deref() {
            None | Some("any") => None,
            Some("primary" | "read-write") => Some(true),
            // Enough to list what a store holds.
            Some("read-only") => Some(false),
            Some(_) => {
                return Err(Error::config(
                    "target_session_attrs or PGTARGETSESSIONATTRS must be primary, read-write or any",
                ));
            }
        };
        // The driver always speaks UTF-8 and prepares nothing, so these change no result.
        address.take(&["client_encoding", "statement-cache-capacity", "statement_cache_capacity"]);

        let hosts = Hosts::take(address, &mut variables)?;
        let mut config = base_config(address, &mut variables)?;
        address.warnings.extend(variables.warnings);
        if must_be_writable == Some(false) {
            config.target_session_attrs(tokio_postgres::config::TargetSessionAttrs::ReadOnly);
        }
        let for_host = |(index, host): (usize, &Host)| {
            let mut config = config.clone();
            config.host(&host.name).port(host.port.unwrap_or(DEFAULT_PORT));
            if let Some(ip_address) = hosts.ip_addresses.get(index) {
                config.hostaddr(
                    ip_address.parse().map_err(|_| malformed("IP addresses as hostaddr"))?,
                );
            }
            Ok(config)
        };
        let configs = address.hosts.iter().enumerate().map(for_host).collect::<Result<Vec<_>>>()?;
        let must_be_writable = must_be_writable.unwrap_or(configs.len() > 1);
        Ok(Self { configs, hosts, mode, tls, password_file, must_be_writable })
    }

    pub(super) fn connect(&self, host: usize, reactor: &Reactor) -> Result<Client> {
        let mut config = self.configs[host].clone();
        if config.get_password().is_none_or(<[u8]>::is_empty)
            && let Some(password) =
                self.password_file.as_ref().and_then(|file| password::find(file, &config))
        {
            config.password(password);
        }
        let is_socket = !matches!(config.get_hosts(), [tokio_postgres::config::Host::Tcp(_)]);
        let (first, second) = match self.mode {
            Mode::Require => (SslMode::Require, None),
            Mode::Disable => (SslMode::Disable, None),
            _ if is_socket => (SslMode::Disable, None),
            Mode::Encrypt => (SslMode::Require, None),
            Mode::Allow => (SslMode::Disable, Some(SslMode::Prefer)),
            // As psql does, for a server that offers TLS and then cannot or will not use it.
            Mode::Prefer => {
                (SslMode::Prefer, (!self.tls.is_asked_for()).then_some(SslMode::Disable))
            }
        };
        let mut attempt = |mode| -> Result<std::result::Result<Client, tokio_postgres::Error>> {
            let verifies = self.mode == Mode::Require || self.tls.ca.is_some();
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

fn take_tls(address: &mut Address<'_>) -> Result<(Mode, Tls)> {
    const MODES: &str = "disable, allow, prefer, require, verify-ca or verify-full";
    let mut tls = Tls::take(address)?;
    let url_asks_for_tls = tls.is_asked_for();
    let in_url = address.take(&["sslmode", "ssl-mode"]);
    let mode = match in_url.clone().or_else(|| variable("PGSSLMODE")).as_deref() {
        _ if url_asks_for_tls && in_url.is_none() => Mode::Require,
        Some("disable") => Mode::Disable,
        Some("allow") if !url_asks_for_tls => Mode::Allow,
        None | Some("allow" | "prefer") => Mode::Prefer,
        Some("require") if in_url.is_none() => Mode::Encrypt,
        Some("require" | "verify-ca" | "verify-full") => Mode::Require,
        Some(_) if in_url.is_none() => {
            return Err(Error::config(format!("PGSSLMODE must be {MODES}")));
        }
        Some(_) => return Err(malformed(&format!("sslmode={MODES}"))),
    };
    // The system's roots are of no use but to verify, so libpq takes them to demand that.
    let trusts_system = tls.ca.is_none() && variable("PGSSLROOTCERT").as_deref() == Some("system");
    let mode = match mode {
        Mode::Disable if trusts_system && in_url.is_some() => {
            address.warnings.push("sslmode=disable overrides PGSSLROOTCERT=system".to_owned());
            mode
        }
        Mode::Disable | Mode::Allow | Mode::Prefer if trusts_system => Mode::Encrypt,
        _ => mode,
    };
    address.warnings.extend(match mode {
        Mode::Disable if url_asks_for_tls => {
            Some("sslmode=disable overrides the URL's other TLS options".to_owned())
        }
        Mode::Prefer if url_asks_for_tls => {
            Some("in spite of the URL's TLS options, sslmode=prefer allows plain text".to_owned())
        }
        _ => None,
    });

    // As in psql, only a mode that verifies minds a variable whose file is missing.
    let file = |name| {
        variable(name)
            .filter(|path| mode == Mode::Require || path == "system" || Path::new(path).exists())
    };
    tls.ca = tls.ca.or_else(|| file("PGSSLROOTCERT"));
    tls.cert = tls
        .cert
        .or_else(|| file("PGSSLCERT").filter(|_| tls.key.is_some() || file("PGSSLKEY").is_some()));
    tls.key = tls.key.or_else(|| file("PGSSLKEY").filter(|_| tls.cert.is_some()));
    Ok((mode, tls))
}

/// All but the host.
fn base_config(address: &Address<'_>, variables: &mut PlaceVariables) -> Result<Config> {
    address.check_options(|option| format!("postgres://?{option}").parse::<Config>().is_ok())?;
    let Address { login, path, options, .. } = address;
    let at = if login.is_empty() { "" } else { "@" };
    let mut config: Config = format!("postgres://{login}{at}{path}?{}", options.join("&"))
        .parse()
        .map_err(|_| malformed("postgres://user:password@host:port/database"))?;
    if config.get_user().is_none_or(str::is_empty)
        && let Some(user) = variables.get("PGUSER", "")
    {
        config.user(user);
    }
    if let Some(password) =
        variable("PGPASSWORD").filter(|_| config.get_password().is_none_or(<[u8]>::is_empty))
    {
        config.password(password);
    }
    if config.get_dbname().is_none()
        && let Some(database) = variables.get("PGDATABASE", config.get_user().unwrap_or(""))
    {
        config.dbname(database);
    }
    if config.get_options().is_none()
        && let Some(options) = variables.get("PGOPTIONS", "")
    {
        config.options(options);
    }
    if let Some(name) = variable("PGAPPNAME").filter(|_| config.get_application_name().is_none()) {
        config.application_name(name);
    }
    if variable("PGCHANNELBINDING").as_deref() == Some("require") {
        config.channel_binding(tokio_postgres::config::ChannelBinding::Require);
    }
    Ok(config)
}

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
