//! `mysql://`, for MySQL and MariaDB. Each statement commits by itself, so no lock outlasts a
//! paused client.

use std::ops::Range;
use std::path::PathBuf;

use mysql::prelude::{FromRow, Queryable};
use mysql::{Conn, Opts, OptsBuilder, SslOpts, Value};

use super::address::{Address, malformed, prepare_tls, read_ca};
use super::backend::{Backend, Expected, Slot, failure};
use super::counter::{Advance, Counter, CounterKey};
use super::url::Target;
use crate::error::{Error, Result};

const WORKERS_TABLE: &str = "CREATE TABLE IF NOT EXISTS flakegen_workers (
    namespace VARBINARY(128) NOT NULL,
    worker BIGINT NOT NULL,
    record VARBINARY(1024) NOT NULL,
    PRIMARY KEY (namespace, worker)) ENGINE = InnoDB";

const LEAF_TABLE: &str = "CREATE TABLE IF NOT EXISTS leaf_alloc (
    biz_tag VARCHAR(128) NOT NULL DEFAULT '' PRIMARY KEY,
    max_id BIGINT NOT NULL DEFAULT 1,
    step INT NOT NULL,
    description VARCHAR(256) DEFAULT NULL,
    update_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP)
    ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin";

const BAIDU_TABLE: &str = "CREATE TABLE IF NOT EXISTS WORKER_NODE (
    ID BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    HOST_NAME VARCHAR(64) NOT NULL,
    PORT VARCHAR(64) NOT NULL,
    TYPE INT NOT NULL,
    LAUNCH_DATE DATE NOT NULL,
    MODIFIED TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
    CREATED TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP) ENGINE = InnoDB";

const DUPLICATE_KEY: u16 = 1062;
const NO_SUCH_TABLE: u16 = 1146;
const DEADLOCK: u16 = 1213;

pub(super) fn target(rest: &str) -> Result<Target> {
    let mut address = Address::parse(rest)?;
    let ca = address.take(&["ssl-ca", "ssl_ca", "sslca"]);
    let mode =
        address.take(&["ssl-mode", "ssl_mode", "sslmode"]).map(|mode| mode.to_ascii_uppercase());
    let is_tls = match mode.as_deref() {
        None => ca.is_some(),
        Some("DISABLED") => false,
        Some("REQUIRED" | "VERIFY_CA" | "VERIFY_IDENTITY") => true,
        Some(_) => {
            return Err(malformed("ssl-mode=DISABLED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY"));
        }
    };
    ca.as_deref().map(read_ca).transpose()?;
    let tls = is_tls.then(|| SslOpts::default().with_root_cert_path(ca.map(PathBuf::from)));

    let options = Opts::from_url(&address.for_driver("mysql"))
        .ok()
        .filter(|opts| opts.get_db_name().is_some());
    let form = "mysql://user:password@host:port/database, with options that the mysql crate knows";
    let timeout = address.timeout;
    let options: Opts = OptsBuilder::from_opts(options.ok_or_else(|| malformed(form))?)
        .ssl_opts(tls)
        // Otherwise a connection to loopback moves to whatever socket the server names.
        .prefer_socket(false)
        .tcp_connect_timeout(Some(timeout))
        .read_timeout(Some(timeout))
        .write_timeout(Some(timeout))
        .init(vec!["SET NAMES utf8mb4, autocommit = 1"])
        .into();
    Ok(Target::new("mysql", timeout, move || {
        if is_tls {
            prepare_tls();
        }
        Conn::new(options.clone()).map(MySql).map_err(explain)
    }))
}

struct MySql(Conn);

impl MySql {
    /// No rows if the table does not exist.
    fn query<T: FromRow>(&mut self, sql: &str, params: Vec<Value>) -> Result<Vec<T>> {
        match self.0.exec_opt(sql, params) {
            Err(error) if code(&error) == Some(NO_SUCH_TABLE) => Ok(Vec::new()),
            rows => rows.map_err(explain)?.into_iter().map(|row| row.map_err(failure)).collect(),
        }
    }

    /// How many rows changed; none if the statement lost a race. `table` is created only if it
    /// proves to be missing, so a user may lack the right to.
    fn write(&mut self, table: Option<&str>, sql: &str, params: Vec<Value>) -> Result<u64> {
        match self.0.exec_drop(sql, &params) {
            Ok(()) => Ok(self.0.affected_rows()),
            Err(error) => match (code(&error), table) {
                (Some(NO_SUCH_TABLE), Some(table)) => {
                    self.0.query_drop(table).map_err(explain)?;
                    self.write(None, sql, params)
                }
                (Some(NO_SUCH_TABLE | DUPLICATE_KEY | DEADLOCK), _) => Ok(0),
                _ => Err(explain(error)),
            },
        }
    }
}

fn code(error: &mysql::Error) -> Option<u16> {
    if let mysql::Error::MySqlError(error) = error { Some(error.code) } else { None }
}

/// Unwraps the driver's variants, whose names would only clutter the message.
fn explain(error: mysql::Error) -> Error {
    match error {
        mysql::Error::MySqlError(error) => failure(error),
        mysql::Error::CodecError(error) => {
            failure(error).within("the connection broke or timed out")
        }
        mysql::Error::IoError(error) => failure(error),
        mysql::Error::DriverError(error) => failure(error),
        other => failure(other),
    }
}

impl Backend for MySql {
    fn clock_millis(&mut self) -> Result<Option<u64>> {
        Ok(self.query("SELECT UNIX_TIMESTAMP() * 1000", Vec::new())?.pop())
    }

    fn namespaces(&mut self) -> Result<Vec<String>> {
        self.query("SELECT DISTINCT namespace FROM flakegen_workers", Vec::new())
    }

    fn read(&mut self, namespace: &str, slots: Range<Slot>) -> Result<Vec<(Slot, Vec<u8>)>> {
        self.query(
            "SELECT worker, record FROM flakegen_workers WHERE namespace = ? AND worker >= ? AND worker < ?",
            vec![namespace.into(), slots.start.into(), slots.end.into()],
        )
    }

    fn swap(&mut self, namespace: &str, expected: &[Expected], new: &[u8]) -> Result<bool> {
        let (mut inserts, mut updates) = (Vec::<Value>::new(), Vec::<Value>::new());
        for (slot, old) in expected {
            match old {
                None => inserts.extend([namespace.into(), slot.into(), new.into()]),
                Some(old) => updates.extend([slot.into(), old.into()]),
            }
        }
        let mut written = 0;
        if !inserts.is_empty() {
            let rows = vec!["(?, ?, ?)"; inserts.len() / 3].join(", ");
            let sql =
                format!("INSERT INTO flakegen_workers (namespace, worker, record) VALUES {rows}");
            written += self.write(Some(WORKERS_TABLE), &sql, inserts)?;
        }
        if !updates.is_empty() {
            let rows = vec!["worker = ? AND record = ?"; updates.len() / 2].join(" OR ");
            let sql =
                format!("UPDATE flakegen_workers SET record = ? WHERE namespace = ? AND ({rows})");
            written +=
                self.write(None, &sql, [vec![new.into(), namespace.into()], updates].concat())?;
        }
        Ok(written == expected.len() as u64)
    }

    fn add_worker_node(&mut self, host: &str, port: &str) -> Result<u64> {
        let sql = "INSERT INTO WORKER_NODE (HOST_NAME, PORT, TYPE, LAUNCH_DATE, MODIFIED, CREATED)
                   VALUES (?, ?, 1, CURDATE(), NOW(), NOW())";
        match self.write(Some(BAIDU_TABLE), sql, vec![host.into(), port.into()])? {
            1 => Ok(self.0.last_insert_id()),
            _ => Err(Error::config("WORKER_NODE took no new row; is its ID auto-incremented?")),
        }
    }

    fn counter_names(&mut self) -> Result<Vec<String>> {
        self.query("SELECT biz_tag FROM leaf_alloc", Vec::new())
    }

    fn counter(&mut self, key: &CounterKey) -> Result<Option<Counter>> {
        let sql = "SELECT max_id, step FROM leaf_alloc WHERE biz_tag = ?";
        let row = self.query::<(i64, i64)>(sql, vec![(&key.name).into()])?.pop();
        Ok(row.map(|(next, step)| Counter { next: next.into(), step: Some(step) }))
    }

    fn create_counter(&mut self, key: &CounterKey, new: Counter) -> Result<()> {
        let sql = "INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES (?, ?, ?)";
        self.write(
            Some(LEAF_TABLE),
            sql,
            vec![(&key.name).into(), (new.next as i64).into(), new.step.into()],
        )
        .map(drop)
    }

    /// Leaf's convention: `max_id` is the first number not yet given out. `LAST_INSERT_ID(x)` brings
    /// the new value back in the reply, so no transaction is needed.
    fn advance_counter(&mut self, key: &CounterKey, by: Advance) -> Result<Option<u64>> {
        let sql = "UPDATE leaf_alloc SET max_id = LAST_INSERT_ID(max_id + ?)
                   WHERE biz_tag = ? AND step > 0 AND max_id BETWEEN ? AND ?";
        let changed = self.write(
            None,
            sql,
            vec![by.amount.into(), (&key.name).into(), by.lowest.into(), by.highest.into()],
        )?;
        Ok(self.0.last_insert_id().checked_sub(by.amount.unsigned_abs()).filter(|_| changed == 1))
    }
}
