//! `mysql://`, for MySQL and MariaDB. Each statement commits by itself, so no lock outlasts a
//! paused client.

mod driver;
mod login;
mod tables;
mod variables;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use driver::{Driver, code, explain};
use login::Login;
use mysql_async::Value;
use mysql_async::prelude::FromRow;
use variables::Variables;

use super::network::address::Address;
use super::network::if_allowed;
use super::sql::{Abandoned, CheckedTables, Table, new_tag};
use crate::error::{Error, Fault, Result};
use crate::store::backend::{Backend, Expected, Server};
use crate::store::connection::{Connection, Target};
use crate::store::counter::{Advance, CounterKey, StoredCounter};

const DUPLICATE_KEY: u16 = 1062;
const NO_SUCH_TABLE: u16 = 1146;
const DEADLOCK: u16 = 1213;
/// With this many writes that were given up and still run, no further one is sent.
const MAX_LINGERING: usize = 2;

pub(crate) fn target(rest: &str) -> Result<Target> {
    let mut address = Address::parse(rest)?;
    let login = Login::parse(&mut address)?;
    let abandoned = Arc::default();
    let connect = move |host, timeout| MySql::connect(&login, &abandoned, host, timeout);
    address.apply_to(Target::new("mysql", connect))
}

struct MySql {
    connection: Driver,
    /// The comment that leads each write of this connection.
    tag: String,
    abandoned: Arc<Abandoned>,
    /// Whether this connection has found that few enough abandoned writes still run.
    may_write: bool,
    checked: CheckedTables,
    warnings: Vec<String>,
}

impl MySql {
    fn connect(
        login: &Login,
        abandoned: &Arc<Abandoned>,
        host: usize,
        timeout: Duration,
    ) -> Result<Self> {
        let mut connection = login.connect(host, timeout)?;

        let mut variables = Variables(Default::default());
        for sql in [variables::VARIABLES, variables::STATUS, variables::REPLICAS] {
            variables.0.extend(show::<(String, String)>(&mut connection, sql)?);
        }
        if login.hosts.len() > 1 && variables.is_read_only() {
            return Err(Error::store("the server is read-only"));
        }
        let mut warnings = variables.warnings();
        for table in show::<String>(&mut connection, tables::NOT_DURABLE)? {
            warnings.push(format!("{table} is not an InnoDB table, so a crash can lose writes"));
        }
        let (abandoned, checked) = (Arc::clone(abandoned), CheckedTables::default());
        Ok(Self { connection, tag: new_tag(), abandoned, may_write: false, checked, warnings })
    }

    /// No rows if the table does not exist.
    fn query<T: FromRow>(&mut self, sql: &str, params: Vec<Value>) -> Result<Vec<T>> {
        match self.connection.execute(sql, params)? {
            Err(error) if code(&error) == Some(NO_SUCH_TABLE) => Ok(Vec::new()),
            reply => reply.map_err(explain)?.into_iter().map(read_row).collect(),
        }
    }

    /// Runs a write, and returns how many rows changed, which is none after a lost race. `None` if the table does
    /// not exist.
    fn write(&mut self, table: &Table, sql: &str, params: &[Value]) -> Result<Option<u64>> {
        self.check_key(table)?;
        if !self.may_write {
            kill_writes(&mut self.connection, &self.abandoned.tags())?;
            self.may_write = true;
        }
        let reply = self.connection.execute(&format!("{}\n{sql}", self.tag), params.to_vec());
        let error = match reply {
            Ok(Ok(_)) => return Ok(Some(self.connection.affected_rows())),
            Ok(Err(error)) => match code(&error) {
                Some(NO_SUCH_TABLE) => return Ok(None),
                Some(DUPLICATE_KEY | DEADLOCK) => return Ok(Some(0)),
                Some(_) => return Err(explain(error)),
                None => explain(error),
            },
            Err(late) => late,
        };
        self.abandoned.add(&self.tag);
        Err(error)
    }

    /// As `write`, but creates the table if it proves to be missing. A user whose table exists needs no right to do
    /// so.
    fn insert(&mut self, table: &Table, sql: &str, params: &[Value]) -> Result<u64> {
        if let Some(changed) = self.write(table, sql, params)? {
            return Ok(changed);
        }
        let create = format!("CREATE TABLE IF NOT EXISTS {} {}", table.name, table.definition);
        self.connection.query(&create)?;
        Ok(self.write(table, sql, params)?.unwrap_or(0))
    }

    fn server_of(&mut self, table: &Table) -> Result<Server> {
        variables::identify(table, |sql| show(&mut self.connection, sql))
    }

    fn check_key(&mut self, table: &Table) -> Result<()> {
        self.checked
            .check(table, |key| Ok(show(&mut self.connection, &tables::has_key(table, key))?.pop()))
    }

    /// The value that the last write left in `LAST_INSERT_ID`. A trigger keeps it out of the reply.
    fn last_insert_id(&mut self) -> Result<u64> {
        match self.connection.last_insert_id() {
            0 => Ok(self.query("SELECT LAST_INSERT_ID()", Vec::new())?.pop().unwrap_or(0)),
            id => Ok(id),
        }
    }
}

/// Kills the writes that have one of `tags`. It fails while the server will not end them, since each further write
/// would hold another of its connections.
fn kill_writes(connection: &mut Driver, tags: &[String]) -> Result<()> {
    if tags.is_empty() {
        return Ok(());
    }
    let sql = format!(
        "SELECT ID FROM information_schema.PROCESSLIST WHERE SUBSTRING_INDEX(INFO, '\\n', 1) IN ('{}')",
        tags.join("', '")
    );
    let lingering: Vec<u64> = show(connection, &sql)?;
    for id in &lingering {
        show::<u8>(connection, &format!("KILL {id}"))?;
    }
    if lingering.len() >= MAX_LINGERING {
        let message = "earlier writes still wait on the server; is a synchronous replica away?";
        return Err(Error::store(message).with_fault(Fault::Busy));
    }
    Ok(())
}

fn read_row<T: FromRow>(row: mysql_async::Row) -> Result<T> {
    T::from_row_opt(row).map_err(Error::store_refused)
}

/// Runs a statement that asks about the server, and has no parameters. It gives no rows if the server refuses it.
fn show<T: FromRow>(connection: &mut Driver, sql: &str) -> Result<Vec<T>> {
    Ok(if_allowed(connection.query(sql))?.into_iter().flat_map(read_row).collect())
}

impl Backend for MySql {
    fn read(&mut self, namespace: &str, slots: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>> {
        self.query(
            "SELECT worker, record FROM flakegen_workers WHERE namespace = ? AND worker >= ? AND worker < ?",
            vec![namespace.into(), slots.start.into(), slots.end.into()],
        )
    }

    fn compare_and_swap(
        &mut self,
        namespace: &str,
        expected: &[Expected],
        new: &[u8],
    ) -> Result<bool> {
        let (mut inserts, mut updates) = (Vec::<Value>::new(), vec![new.into(), namespace.into()]);
        for (slot, old) in expected {
            match old {
                None => inserts.extend([namespace.into(), slot.into(), new.into()]),
                Some(old) => updates.extend::<[Value; 2]>([slot.into(), old.into()]),
            }
        }
        let (mut written, insert_count) = (0, inserts.len() / 3);
        if insert_count > 0 {
            let rows = vec!["(?, ?, ?)"; insert_count].join(", ");
            let sql =
                format!("INSERT INTO flakegen_workers (namespace, worker, record) VALUES {rows}");
            written += self.insert(&tables::WORKERS, &sql, &inserts)?;
        }
        if insert_count < expected.len() {
            let rows =
                vec!["worker = ? AND record = ?"; expected.len() - insert_count].join(" OR ");
            let sql =
                format!("UPDATE flakegen_workers SET record = ? WHERE namespace = ? AND ({rows})");
            written += self.write(&tables::WORKERS, &sql, &updates)?.unwrap_or(0);
        }
        Ok(written == expected.len() as u64)
    }

    fn list(&mut self) -> Result<Vec<String>> {
        self.query("SELECT DISTINCT namespace FROM flakegen_workers", Vec::new())
    }

    fn clock_millis(&mut self) -> Result<Option<u64>> {
        Ok(show(&mut self.connection, "SELECT UNIX_TIMESTAMP() * 1000")?.pop())
    }

    fn server(&mut self, _: &str) -> Result<Option<Server>> {
        self.server_of(&tables::WORKERS).map(Some)
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }

    fn set_timeout(&mut self, timeout: Duration) {
        self.connection.set_timeout(timeout);
    }
}

impl Connection for MySql {
    fn counter_server(&mut self, _: &CounterKey) -> Result<Option<Server>> {
        self.server_of(&tables::COUNTERS).map(Some)
    }

    fn add_worker_row(&mut self, host: &str, port: &str, create: bool) -> Result<Option<u64>> {
        let sql = "INSERT INTO WORKER_NODE (HOST_NAME, PORT, TYPE, LAUNCH_DATE, MODIFIED, CREATED)
                   VALUES (?, ?, 1, CURDATE(), NOW(), NOW())";
        let params = [host.into(), port.into()];
        let changed = match create {
            true => Some(self.insert(&tables::BAIDU, sql, &params)?),
            false => self.write(&tables::BAIDU, sql, &params)?,
        };
        match changed {
            None => Ok(None),
            Some(1) => Ok(Some(self.connection.last_insert_id())),
            _ => Err(Error::config("WORKER_NODE took no new row; is its ID auto-incremented?")),
        }
    }

    fn counter_names(&mut self) -> Result<Vec<String>> {
        self.query("SELECT biz_tag FROM leaf_alloc", Vec::new())
    }

    fn counter(&mut self, CounterKey { name, .. }: &CounterKey) -> Result<Option<StoredCounter>> {
        self.check_key(&tables::COUNTERS)?;
        let sql = "SELECT max_id, step FROM leaf_alloc WHERE biz_tag = ?";
        let row = self.query::<(i64, i64)>(sql, vec![name.into()])?.pop();
        Ok(row.map(|(next, step)| StoredCounter { next: next.into(), step: Some(step) }))
    }

    fn create_counter(
        &mut self,
        CounterKey { name, .. }: &CounterKey,
        new: StoredCounter,
    ) -> Result<()> {
        let sql = "INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES (?, ?, ?)";
        let params = [name.into(), (new.next as i64).into(), new.step.into()];
        self.insert(&tables::COUNTERS, sql, &params).map(drop)
    }

    fn grant(&mut self) -> Result<Option<String>> {
        let user = show::<String>(&mut self.connection, "SELECT CURRENT_USER()")?.pop();
        Ok(user.as_deref().and_then(|user| user.rsplit_once('@')).map(|(user, host)| {
            format!("GRANT SELECT, INSERT, UPDATE ON flakegen_workers TO '{user}'@'{host}'")
        }))
    }

    /// Leaf's convention: `max_id` is the first number not yet given out. `LAST_INSERT_ID(x)` brings
    /// the new value back, so no transaction is needed.
    fn advance_counter(
        &mut self,
        CounterKey { name, .. }: &CounterKey,
        by: Advance,
    ) -> Result<Option<u64>> {
        let sql = "UPDATE leaf_alloc SET max_id = LAST_INSERT_ID(max_id + ?)
                   WHERE biz_tag = ? AND step > 0 AND max_id BETWEEN ? AND ?";
        let params = [by.amount.into(), name.into(), by.lowest.into(), by.highest.into()];
        if self.write(&tables::COUNTERS, sql, &params)? != Some(1) {
            return Ok(None);
        }
        Ok(self.last_insert_id()?.checked_sub(by.amount.unsigned_abs()))
    }
}
