//! From a `mysql://` URL to a connection that is logged in.

use std::path::PathBuf;
use std::time::Duration;

use mysql::{ClientIdentity, Conn, DriverError, Opts, OptsBuilder, SslOpts};

use crate::error::{Error, Fault, Result};
use crate::store::backends::network::address::{Address, malformed};
use crate::store::backends::network::tls::{self, Tls};

/// A name that does not fit must fail, not turn into question marks. The server ends a wait for a
/// lock by itself, after the shortest time that it can.
const SESSION: &str = "SET NAMES utf8mb4, autocommit = 1, sql_mode = 'STRICT_ALL_TABLES',
    innodb_lock_wait_timeout = 1, lock_wait_timeout = 1";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Disabled,
    Preferred,
    Required,
}

pub(super) struct Login {
    /// One for each host.
    pub options: Vec<Opts>,
    mode: Mode,
    tls: Tls,
}

impl Login {
    /// Takes every option that is left in `address`.
    pub(super) fn parse(address: &mut Address<'_>) -> Result<Self> {
        let mut tls = Tls::take(address)?;
        let skips_name = address.take_flag("danger_skip_domain_validation")?;
        tls.check_name = tls.check_name.or(skips_name.map(|skips| !skips));
        let mode = address.take(&["ssl-mode", "ssl_mode", "sslmode"]);
        // The connection always speaks utf8mb4, so these change no result.
        address.take(&["charset", "collation", "statement-cache-capacity"]);
        if address.options.iter().any(|option| option.starts_with("cipher_suites=")) {
            tls::provider();
        }
        // Some options are valid only together, so they are tried one by one just to name a bad one.
        let is_known = |options: &str| Opts::from_url(&format!("mysql://host/?{options}")).is_ok();
        if !is_known(&address.options.join("&")) {
            address.check_options(is_known)?;
        }

        let Address { login, path, options, .. } = &*address;
        let for_host = |host: String| {
            let options =
                Opts::from_url(&format!("mysql://{login}@{host}{path}?{}", options.join("&")));
            let options = options.ok().filter(|options| options.get_db_name().is_some());
            options.ok_or_else(|| malformed("mysql://user:password@host:port/database"))
        };
        let hosts = address.hosts.iter().map(|host| host.with_port(3306));
        let options = hosts.map(for_host).collect::<Result<Vec<_>>>()?;

        let asks_for_tls =
            tls.is_asked_for() || options.iter().any(|host| host.get_ssl_opts().is_some());
        let mode = match mode.map(|mode| mode.to_ascii_uppercase().replace('-', "_")).as_deref() {
            None if asks_for_tls => Mode::Required,
            None | Some("DISABLED") => Mode::Disabled,
            Some("PREFERRED") => Mode::Preferred,
            Some("REQUIRED" | "VERIFY_CA" | "VERIFY_IDENTITY") => Mode::Required,
            Some(_) => {
                return Err(malformed(
                    "ssl-mode=DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY",
                ));
            }
        };
        if mode == Mode::Disabled && asks_for_tls {
            address
                .warnings
                .push("ssl-mode=DISABLED overrides the URL's other TLS options".to_owned());
        } else if mode == Mode::Preferred && asks_for_tls {
            address.warnings.push(
                "in spite of the URL's TLS options, ssl-mode=PREFERRED allows plain text"
                    .to_owned(),
            );
        } else if mode == Mode::Required && options.iter().any(|host| host.get_socket().is_some()) {
            address.warnings.push("a connection through socket= has no TLS".to_owned());
        }
        Ok(Self { options, mode, tls })
    }

    pub(super) fn connect(&self, host: usize, timeout: Duration) -> Result<Conn> {
        let options = &self.options[host];
        let connect = |tls: Option<SslOpts>| {
            let options = OptsBuilder::from_opts(options.clone())
                .ssl_opts(tls)
                // Otherwise a connection to loopback moves to whatever socket the server names.
                .prefer_socket(false)
                .tcp_connect_timeout(Some(timeout))
                .read_timeout(Some(timeout))
                .write_timeout(Some(timeout))
                .init(vec![SESSION]);
            Conn::new(options)
        };
        if self.mode == Mode::Disabled {
            return connect(None).map_err(explain);
        }
        match connect(Some(self.tls_options(options)?)) {
            Err(mysql::Error::DriverError(DriverError::TlsNotSupported))
                if self.mode == Mode::Preferred =>
            {
                connect(None)
            }
            outcome => outcome,
        }
        .map_err(explain)
    }

    fn tls_options(&self, options: &Opts) -> Result<SslOpts> {
        // The driver reads the files itself, with no limit on their size.
        self.tls.config(self.tls.ca_file().is_some())?;
        let tls = options.get_ssl_opts().cloned().unwrap_or_default();
        let accepts_any =
            tls.accept_invalid_certs() || (self.mode == Mode::Preferred && self.tls.ca.is_none());
        let identity = self.tls.cert.as_ref().zip(self.tls.key.as_ref());
        let identity = identity
            .map(|(cert, key)| ClientIdentity::new(PathBuf::from(cert), PathBuf::from(key)));
        Ok(tls
            .with_root_cert_path(self.tls.ca_file().map(PathBuf::from))
            .with_client_identity(identity)
            .with_danger_skip_domain_validation(!self.tls.checks_name())
            .with_danger_accept_invalid_certs(accepts_any))
    }
}

/// The driver sets its timeouts only when it connects.
#[cfg(unix)]
pub(super) fn set_timeout(connection: &Conn, timeout: Duration) {
    use std::os::fd::{AsRawFd, BorrowedFd};
    // SAFETY: the connection keeps its socket open for as long as it is borrowed here.
    let socket = unsafe { BorrowedFd::borrow_raw(connection.as_raw_fd()) };
    socket2::SockRef::from(&socket).set_read_timeout(Some(timeout)).ok();
}

#[cfg(not(unix))]
pub(super) fn set_timeout(_: &Conn, _: Duration) {}

/// Unwraps the driver's variants, whose names would only clutter the message.
pub(super) fn explain(error: mysql::Error) -> Error {
    let error = match error {
        mysql::Error::MySqlError(error) => {
            let fault = match error.code {
                1267 | 1366 | 3988 => {
                    return Error::config(format!(
                        "the table's character set cannot hold this name: {error}"
                    ));
                }
                // A lock is held, or a replication group has undone the write in favour of a rival.
                1205 | 3101 => Fault::Busy,
                // A read-only engine, or ProxySQL has no server just now.
                1036 | 1874 | 9001 | 9002 => Fault::Unreachable,
                // Too many connections, shutdown, read-only, killed, or a node that is not ready.
                1040 | 1203 | 1226 | 1053 | 1290 | 1836 | 1317 | 1927 | 1047 | 1158..=1161 => {
                    Fault::Unreachable
                }
                _ => Fault::Refused,
            };
            Error::store(error).with_fault(fault)
        }
        mysql::Error::CodecError(error) => {
            Error::store(error).within("the connection broke or timed out")
        }
        mysql::Error::IoError(error) => Error::store(error),
        mysql::Error::DriverError(error @ DriverError::TlsNotSupported) => {
            Error::store_refused(error)
        }
        mysql::Error::DriverError(error) => Error::store(error),
        other => Error::store(other),
    };
    tls::explain(error, "ssl-ca")
}

#[test]
fn a_groups_conflict_and_a_proxys_wait_for_a_server_may_pass() {
    let is_passing = |code| {
        let error = mysql::MySqlError { state: String::new(), message: String::new(), code };
        explain(error.into()).is_transient()
    };
    assert_eq!([3101, 9001, 1045].map(is_passing), [true, true, false]);
}
