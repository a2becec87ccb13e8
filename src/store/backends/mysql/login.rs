//! From a `mysql://` URL to a client that is logged in.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use mysql_async::{ClientIdentity, DriverError, IoError, OptsBuilder, SslOpts};

use super::driver::{Driver, code, explain};
use crate::error::Result;
use crate::store::backends::network::address::{Address, Host, decode, malformed};
use crate::store::backends::network::tls::Tls;

const PORT: u16 = 3306;
const TLS_IS_REQUIRED: u16 = 3159;
/// How long a host without TLS is not asked for it again. The driver can ask only by a connection that
/// it then breaks off, and MySQL blocks a client after 100 of those with no login in between.
const PLAIN_SECONDS: u64 = 600;

/// A name that does not fit must fail, not turn into question marks. The server ends a wait for a
/// lock by itself, after the shortest time that it can.
const SESSION: &str = "SET NAMES utf8mb4, autocommit = 1, sql_mode = 'STRICT_ALL_TABLES',
    innodb_lock_wait_timeout = 1, lock_wait_timeout = 1";

/// Options of other clients that change no result here: the connection always speaks utf8mb4, goes
/// where the URL says, and is in no pool.
const IGNORED: &[&str] = &[
    "charset",
    "collation",
    "pool_max",
    "pool_min",
    "prefer_socket",
    "statement-cache-capacity",
    "stmt_cache_size",
];

/// The driver skips the check of a name by ignoring errors whose text holds `NotValidForName`. rustls does not print
/// that word, but it does print the host name that it expected. So this name, which holds the word, stands in for the host's.
const UNCHECKED_NAME: &str = "NotValidForName.invalid";

/// When a connection uses TLS.
#[derive(Clone, Copy, PartialEq, Eq)]
enum TlsMode {
    Disable,
    /// If the server offers it, and with any certificate.
    Prefer,
    /// Always, and with any certificate.
    Encrypt,
    /// Always, and the server is verified.
    Verify,
}

pub(super) struct Login {
    pub hosts: Vec<Host>,
    /// All of the driver's settings but the host and TLS.
    options: OptsBuilder,
    mode: TlsMode,
    tls: Tls,
    created: Instant,
    /// For each host, the second after `created` until which it is taken to have no TLS. Relaxed is
    /// enough: a stale value costs one more attempt.
    plain_until: Vec<AtomicU64>,
}

impl Login {
    /// Takes every option that is left in `address`.
    pub(super) fn parse(address: &mut Address<'_>) -> Result<Self> {
        let (mode, tls) = take_tls(address)?;
        let socket = address.take(&["socket"]);
        let sends_cleartext = address.take_flag("enable_cleartext_plugin")?;
        address.take(IGNORED);
        address.check_options()?;

        let database = decode(address.path.trim_matches('/'));
        if database.is_empty() {
            return Err(malformed("mysql://user:password@host:port/database"));
        }
        // As in `mysql`, no mode asks for TLS on a Unix socket.
        let mode = if socket.is_some() { TlsMode::Disable } else { mode };
        let (user, password) = address.user_and_password();
        let options = OptsBuilder::default()
            .user(Some(user))
            .pass(password)
            .db_name(Some(database))
            .socket(socket)
            // Otherwise a connection to loopback moves to whatever socket the server names.
            .prefer_socket(false)
            .enable_cleartext_plugin(sends_cleartext.unwrap_or(false))
            .init(vec![SESSION]);
        let hosts = address.hosts.clone();
        let plain_until = hosts.iter().map(|_| AtomicU64::new(0)).collect();
        Ok(Self { hosts, options, mode, tls, created: Instant::now(), plain_until })
    }

    pub(super) fn connect(&self, host: usize, timeout: Duration) -> Result<Driver> {
        let Host { name, port } = &self.hosts[host];
        let options = self.options.clone().ip_or_hostname(name).tcp_port(port.unwrap_or(PORT));
        let connect = |tls| Driver::connect(options.clone().ssl_opts(tls).into(), timeout);
        let (now, plain_until) = (self.created.elapsed().as_secs(), &self.plain_until[host]);
        if now < plain_until.load(Relaxed) {
            match connect(None)? {
                Err(error) if code(&error) == Some(TLS_IS_REQUIRED) => {
                    plain_until.store(0, Relaxed)
                }
                outcome => return outcome.map_err(explain),
            }
        }
        match connect(self.tls_options()?)? {
            Err(error) if self.mode == TlsMode::Prefer && lacks_tls(&error) => {
                plain_until.store(now + PLAIN_SECONDS, Relaxed);
                connect(None)?
            }
            outcome => outcome,
        }
        .map_err(explain)
    }

    fn tls_options(&self) -> Result<Option<SslOpts>> {
        if self.mode == TlsMode::Disable {
            return Ok(None);
        }
        // This names a bad certificate or key, and sets the crypto provider that the driver uses.
        self.tls.config(false)?;
        let identity = self.tls.read_identity()?.map(|(cert, key)| {
            ClientIdentity::new(cert.into_bytes().into(), key.into_bytes().into())
        });
        let mut options = SslOpts::default()
            .with_client_identity(identity)
            .with_danger_accept_invalid_certs(self.mode != TlsMode::Verify);
        if self.tls.ca.is_some() {
            let roots = self.tls.roots()?.iter().map(|root| root.to_vec().into()).collect();
            options = options.with_root_certs(roots).with_disable_built_in_roots(true);
        }
        if !self.tls.checks_name() {
            options = options
                .with_danger_skip_domain_validation(true)
                .with_danger_tls_hostname_override(Some(UNCHECKED_NAME));
        }
        Ok(Some(options))
    }
}

fn take_tls(address: &mut Address<'_>) -> Result<(TlsMode, Tls)> {
    let mut tls = Tls::take(address)?;
    let skips_name = address.take_flag("danger_skip_domain_validation")?;
    tls.check_name = tls.check_name.or(skips_name.map(|skips| !skips));
    let accepts_any = address.take_flag("danger_accept_invalid_certs")? == Some(true);
    let mode = address.take(&["ssl-mode", "ssl_mode", "sslmode"]);
    let mode = match mode.map(|mode| mode.to_ascii_uppercase().replace('-', "_")).as_deref() {
        Some("DISABLED") => TlsMode::Disable,
        // A CA would be of no use if an impostor could answer that it has no TLS.
        Some("PREFERRED") if tls.ca.is_none() => TlsMode::Prefer,
        None if !tls.is_asked_for() && !accepts_any => TlsMode::Prefer,
        None | Some("PREFERRED" | "REQUIRED" | "VERIFY_CA" | "VERIFY_IDENTITY") => {
            if accepts_any && tls.ca.is_none() { TlsMode::Encrypt } else { TlsMode::Verify }
        }
        Some(_) => {
            return Err(malformed(
                "ssl-mode=DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY",
            ));
        }
    };
    Ok((mode, tls))
}

/// Whether the server offers no TLS, or only a kind that rustls does not speak.
fn lacks_tls(error: &mysql_async::Error) -> bool {
    match error {
        mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer) => true,
        mysql_async::Error::Io(IoError::Io(error)) => {
            error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>())
        }
        _ => false,
    }
}

/// No server of a test can have a certificate from one of Mozilla's roots.
#[test]
fn a_ca_turns_the_drivers_own_roots_off() {
    let login = Login::parse(&mut Address::parse("//host/ids?ssl-ca=system").unwrap()).unwrap();
    assert!(login.tls_options().unwrap().unwrap().disable_built_in_roots());
}
