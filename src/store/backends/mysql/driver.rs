//! The async driver behind calls that block, each under the store's timeout.

use std::time::Duration;

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, Opts, Row, Value};

use crate::error::{Error, Fault, Result};
use crate::store::backends::network::reactor::Reactor;
use crate::store::backends::network::tls;

/// What the driver returned. A timeout is an error of the `Result` around it.
pub(super) type Reply<T> = std::result::Result<T, mysql_async::Error>;

/// One connection that is logged in.
pub(super) struct Driver {
    /// `None` after a timeout, since a late reply must not be read as the next one.
    connection: Option<Conn>,
    reactor: Reactor,
}

impl Driver {
    pub(super) fn connect(options: Opts, timeout: Duration) -> Result<Reply<Self>> {
        let mut reactor = Reactor::new(timeout)?;
        let connection = reactor.run(Conn::new(options))?;
        Ok(connection.map(|connection| {
            reactor.keep_sockets_from_children();
            Self { connection: Some(connection), reactor }
        }))
    }

    /// Prepares a statement, and runs it with `params`.
    pub(super) fn execute(&mut self, sql: &str, params: Vec<Value>) -> Result<Reply<Vec<Row>>> {
        self.run(async |connection| connection.exec(sql, params).await)
    }

    /// Runs a statement as text.
    pub(super) fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.run(async |connection| connection.query(sql).await)?.map_err(explain)
    }

    fn run<T>(&mut self, request: impl AsyncFnOnce(&mut Conn) -> T) -> Result<T> {
        let given_up = || Error::store("the connection was given up");
        let mut connection = self.connection.take().ok_or_else(given_up)?;
        let reply = self.reactor.run(request(&mut connection))?;
        self.connection = Some(connection);
        Ok(reply)
    }

    pub(super) fn affected_rows(&self) -> u64 {
        self.connection.as_ref().map_or(0, Conn::affected_rows)
    }

    pub(super) fn last_insert_id(&self) -> u64 {
        self.connection.as_ref().and_then(Conn::last_insert_id).unwrap_or(0)
    }

    pub(super) fn set_timeout(&mut self, timeout: Duration) {
        self.reactor.timeout = timeout;
    }
}

/// Says goodbye, or the server would log an aborted connection.
impl Drop for Driver {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            self.reactor.timeout = Duration::from_millis(10);
            self.reactor.run(connection.disconnect()).ok();
        }
    }
}

/// The server's code for an error, unless the driver or the network caused it.
pub(super) fn code(error: &mysql_async::Error) -> Option<u16> {
    if let mysql_async::Error::Server(error) = error { Some(error.code) } else { None }
}

/// Says whether an error may pass. Unwraps the driver's variants, whose names would clutter the message.
pub(super) fn explain(error: mysql_async::Error) -> Error {
    let error = match error {
        mysql_async::Error::Server(error) => {
            let fault = match error.code {
                1267 | 1366 | 3988 => {
                    return Error::config(format!(
                        "the table's character set cannot hold this name: {error}"
                    ));
                }
                // A lock is held, or a replication group has undone the write in favour of another.
                1205 | 3101 => Fault::Busy,
                // A read-only engine, or ProxySQL has no server just now.
                1036 | 1874 | 9001 | 9002 => Fault::Unreachable,
                // Too many connections.
                1040 | 1203 | 1226 => Fault::Unreachable,
                // The server is read-only, is shutting down, or is a node that is not ready.
                1290 | 1836 | 1053 | 1047 => Fault::Unreachable,
                // The statement was killed, or the network failed.
                1317 | 1927 | 1158..=1161 => Fault::Unreachable,
                // The user has no right to a database, a table or a column.
                1044 | 1142 | 1143 => Fault::Denied,
                _ => Fault::Refused,
            };
            Error::store(error).with_fault(fault)
        }
        mysql_async::Error::Io(mysql_async::IoError::Io(error)) => Error::store(error),
        mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer) => {
            Error::store_refused("the URL asks for TLS, and the server does not offer it")
        }
        mysql_async::Error::Driver(error) => Error::store(error),
        other => Error::store(other),
    };
    tls::explain(error, "ssl-ca")
}

#[test]
fn a_groups_conflict_and_a_proxys_wait_for_a_server_may_pass() {
    let is_passing = |code| {
        let error = mysql_async::ServerError { state: String::new(), message: String::new(), code };
        explain(error.into()).is_transient()
    };
    assert_eq!([3101, 9001, 1045].map(is_passing), [true, true, false]);
}
