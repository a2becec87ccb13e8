//! `postgres://`. Each request is one unnamed statement that commits by itself and sets nothing on
//! the session. So it works behind a pooler, and no lock outlasts a paused client.

mod login;
mod parameters;
mod password;
mod tables;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use login::{Login, explain};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSqlOwned, ToSql, Type};
use tokio_postgres::{Client, Row};

use super::network::address::{Address, malformed};
use super::network::reactor::Reactor;
use super::network::{UNKNOWN_SERVER, if_allowed};
use super::sql::{Abandoned, CheckedTables, Table, new_tag};
use crate::error::{Error, Fault, Quoted, Result};
use crate::store::backend::{Backend, Expected, Server};
use crate::store::connection::{COUNTER_LOCK_WAIT, Connection, Target};
use crate::store::counter::{Advance, CounterKey, StoredCounter};

/// The start of each write, which must name `settings` in its condition. `$1` is the time to wait
/// for a lock. Both last until the statement has committed, and no longer.
const WITH_SETTINGS: &str = "WITH settings AS (SELECT set_config('lock_timeout', $1, true),
    set_config('synchronous_commit', CASE WHEN current_setting('synchronous_commit') IN ('off', 'local')
        THEN 'on' ELSE current_setting('synchronous_commit') END, true))";
const SETTINGS_APPLY: &str = "(SELECT count(*) FROM settings) = 1";

/// A warning or NULL for each lossy setting.
const LOSSY_SETTINGS: &str = "SELECT
    CASE WHEN current_setting('fsync', true) = 'off' THEN 'fsync is off, so a power cut can lose writes' END,
    CASE WHEN current_setting('full_page_writes', true) = 'off'
        THEN 'full_page_writes is off, so a power cut can damage records on most file systems' END,
    CASE WHEN current_setting('synchronous_standby_names', true) = '' AND EXISTS (SELECT FROM pg_stat_replication)
        THEN 'synchronous_standby_names is empty, so a fail-over can lose writes; new leases then wait, and counters stop until they are resumed' END,
    (SELECT min(relname::text) || ' is unlogged, so a crash empties it' FROM pg_class
        WHERE relname IN ('flakegen_workers', 'leaf_alloc') AND relpersistence = 'u')";

/// Cancels the statements whose tag is among `$1`. The protocol's own cancel request is no use: it has to stay
/// connected to get through PgBouncer, and can crash version 1.18.
const CANCEL: &str = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity
    WHERE state = 'active' AND split_part(query, E'\\n', 1) = ANY ($1)";

const IS_WRITABLE: &str = "SELECT current_setting('transaction_read_only') = 'off'";

/// The cluster's identifier and its timeline, which leads the name of each WAL file. A promotion starts a new
/// timeline. A standby gives NULL.
const SERVER: &str =
    "(SELECT system_identifier || '/' || left(pg_walfile_name(pg_current_wal_lsn()), 8)
    FROM pg_control_system() WHERE NOT pg_is_in_recovery())";

/// The OIDs of the database and of the table `$1`, which a restore or a copy changes, and which a
/// crash or `VACUUM FULL` does not. Then whether a power cut can lose writes.
const DATA: &str = "(SELECT oid FROM pg_database WHERE datname = current_database())
    || '/' || to_regclass($1)::oid, coalesce(current_setting('fsync', true) = 'off', false)";

/// When the server started. It stands in for `SERVER` where a role may not run that, though a restart
/// changes it too.
const STARTED: &str =
    "SELECT (extract(epoch FROM pg_postmaster_start_time()) * 1000000)::bigint::text";

pub(crate) fn target(rest: &str) -> Result<Target> {
    let mut address = Address::parse(rest)?;
    let prefix = match address.take(&["schema", "currentSchema"]) {
        None => String::new(),
        Some(schema) if schema.is_empty() || schema.contains('\0') => {
            return Err(malformed("a schema's name"));
        }
        Some(schema) => format!("\"{}\".", schema.replace('"', "\"\"")),
    };
    let login = Login::parse(&mut address)?;
    let abandoned = Arc::default();
    let connect =
        move |host, timeout| Postgres::connect(&login, &prefix, &abandoned, host, timeout);
    address.apply_to(Target::new("postgres", connect))
}

struct Postgres {
    client: Client,
    reactor: Reactor,
    /// The comment that leads each statement of this connection.
    tag: String,
    abandoned: Arc<Abandoned>,
    /// The quoted schema and its dot, or nothing if the URL names no schema.
    prefix: String,
    checked: CheckedTables,
    warnings: Vec<String>,
}

type Params<'a> = [(&'a (dyn ToSql + Sync), Type)];
/// What the driver returned. A timeout is an error of the `Result` around it.
type Reply<T> = std::result::Result<T, tokio_postgres::Error>;

impl Postgres {
    fn connect(
        login: &Login,
        prefix: &str,
        abandoned: &Arc<Abandoned>,
        host: usize,
        timeout: Duration,
    ) -> Result<Self> {
        let reactor = Reactor::new(timeout)?;
        let mut postgres = Self {
            client: login.connect(host, &reactor)?,
            reactor,
            tag: new_tag(),
            abandoned: Arc::default(),
            prefix: prefix.to_owned(),
            checked: CheckedTables::default(),
            warnings: Vec::new(),
        };
        postgres.reactor.keep_sockets_from_children();
        let tags = abandoned.tags();
        if !tags.is_empty() {
            if_allowed(postgres.query(CANCEL, &[(&tags, Type::TEXT_ARRAY)]))?;
        }
        if login.must_be_writable && first(&postgres.query(IS_WRITABLE, &[])?)? != Some(true) {
            return Err(Error::store("the server is a standby, or read-only"));
        }
        if let Some(row) = if_allowed(postgres.query(LOSSY_SETTINGS, &[]))?.first() {
            postgres.warnings = (0..row.len()).filter_map(|column| get(row, column).ok()).collect();
        }
        if postgres.server("").is_ok_and(|server| server.is_some_and(|s| s.is_unknown())) {
            postgres.warnings.push(UNKNOWN_SERVER.to_owned());
        }
        // The store's list is used only from here on, so that failed connections do not crowd the tags of real writes out.
        postgres.abandoned = Arc::clone(abandoned);
        Ok(postgres)
    }

    fn tagged(&self, sql: &str) -> String {
        format!("{}\n{sql}", self.tag)
    }

    fn run<T>(&self, request: impl Future<Output = Reply<T>>) -> Result<Reply<T>> {
        self.reactor.run(request).inspect_err(|_| self.abandoned.add(&self.tag))
    }

    /// Runs a statement, and again if it lost a race. `None` if its table does not exist.
    fn try_query(&self, sql: &str, params: &Params<'_>) -> Result<Option<Vec<Row>>> {
        let (started, sql) = (Instant::now(), self.tagged(sql));
        loop {
            let error = match self.run(self.client.query_typed(&sql, params))? {
                Ok(rows) => return Ok(Some(rows)),
                Err(error) => error,
            };
            match error.code() {
                Some(&SqlState::UNDEFINED_TABLE) => return Ok(None),
                // It was undone in favour of another transaction, as a stricter default isolation does in each race.
                Some(&SqlState::T_R_SERIALIZATION_FAILURE | &SqlState::T_R_DEADLOCK_DETECTED) => {
                    if started.elapsed() > self.reactor.timeout / 2 {
                        return Err(explain(error).with_fault(Fault::Busy));
                    }
                }
                _ => return Err(explain(error)),
            }
        }
    }

    /// No rows if the table does not exist.
    fn query(&self, sql: &str, params: &Params<'_>) -> Result<Vec<Row>> {
        self.try_query(sql, params).map(Option::unwrap_or_default)
    }

    /// Runs what follows `WITH_SETTINGS`, whose parameters start at `$2`. `None` if `table` does
    /// not exist.
    fn write(
        &mut self,
        table: &Table,
        lock_wait: Duration,
        sql: &str,
        params: &Params<'_>,
    ) -> Result<Option<Vec<Row>>> {
        self.check_key(table)?;
        let lock_wait = lock_wait.min(self.reactor.timeout * 3 / 4).as_millis().to_string();
        let params = [&[(&lock_wait as _, Type::TEXT)], params].concat();
        self.try_query(&format!("{WITH_SETTINGS} {sql}"), &params)
    }

    /// As `write`, but creates the table if it proves to be missing. A role whose table exists needs no right to do
    /// so.
    fn insert(&mut self, table: &Table, sql: &str, params: &Params<'_>) -> Result<Vec<Row>> {
        if let Some(rows) = self.write(table, Duration::MAX, sql, params)? {
            return Ok(rows);
        }
        let create = self.tagged(&tables::create(table, &self.prefix));
        let created = self.run(self.client.batch_execute(&create))?;
        // A client that takes no lock may have won the race to create it.
        match (self.write(table, Duration::MAX, sql, params)?, created) {
            (Some(rows), _) => Ok(rows),
            (None, Ok(())) => Ok(Vec::new()),
            (None, Err(error)) => Err(match error.as_db_error() {
                Some(error) if error.code().code() == tables::IN_OTHER_SCHEMA => {
                    Error::config(format!(
                        "the schema {} has {} already, and a second one would repeat its IDs; choose a \
                     schema with ?schema=NAME",
                        Quoted(error.message()),
                        table.name
                    ))
                }
                Some(refusal) if *refusal.code() == SqlState::INSUFFICIENT_PRIVILEGE => {
                    Error::store_refused(format!(
                        "the table {} is missing, and this role cannot create it: {}. Run this once as \
                         the database's owner, or create the table as docs/stores.md shows",
                        table.name, refusal.message())).with_fault(Fault::Denied)
                }
                _ => explain(error),
            }),
        }
    }

    fn check_key(&self, table: &Table) -> Result<()> {
        self.checked.check(table, |key| {
            let params: &Params<'_> = &[(&self.name(table), Type::TEXT), (&key, Type::TEXT)];
            first(&if_allowed(self.query(tables::HAS_KEY, params))?)
        })
    }

    /// The identity of the server and of `table`. It is asked for each time, since a pooler can change the server
    /// under an open connection.
    fn server_of(&self, table: &Table) -> Result<Server> {
        let params: &Params<'_> = &[(&self.name(table), Type::TEXT)];
        let started = || first::<String>(&if_allowed(self.query(STARTED, &[]))?);
        let (server, rows) = match self.query(&format!("SELECT {DATA}, {SERVER}"), params) {
            Err(error) if error.is_refusal() => {
                let rows = if_allowed(self.query(&format!("SELECT {DATA}"), params))?;
                (Server::with_history(None, started()?.as_deref()), rows)
            }
            rows => {
                let rows = rows?;
                let id: Option<String> = rows.first().map_or(Ok(None), |row| get(row, 2))?;
                (Server::new(&id.ok_or_else(|| Error::store("the server is a standby"))?), rows)
            }
        };
        let Some(row) = rows.first() else { return Ok(server) };
        let (data, is_lossy): (Option<String>, bool) = (get(row, 0)?, get(row, 1)?);
        let start = if is_lossy { started()? } else { None };
        Ok(server.with_data(data.as_deref(), start.as_deref()))
    }

    fn name(&self, table: &Table) -> String {
        format!("{}{}", self.prefix, table.name)
    }
}

fn get<T: FromSqlOwned>(row: &Row, column: usize) -> Result<T> {
    row.try_get(column).map_err(Error::store_refused)
}

fn first<T: FromSqlOwned>(rows: &[Row]) -> Result<Option<T>> {
    rows.first().map(|row| get(row, 0)).transpose()
}

impl Backend for Postgres {
    fn read(&mut self, namespace: &str, slots: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>> {
        let table = self.name(&tables::WORKERS);
        let rows = self.query(
            &format!("SELECT worker, record FROM {table} WHERE namespace = $1 AND worker >= $2 AND worker < $3"),
            &[(&namespace, Type::TEXT), (&slots.start, Type::INT8), (&slots.end, Type::INT8)],
        )?;
        rows.iter().map(|row| Ok((get(row, 0)?, get::<String>(row, 1)?.into_bytes()))).collect()
    }

    fn compare_and_swap(
        &mut self,
        namespace: &str,
        expected: &[Expected],
        new: &[u8],
    ) -> Result<bool> {
        let (text, table) = (String::from_utf8_lossy, self.name(&tables::WORKERS));
        let (slots, olds): (Vec<_>, Vec<_>) =
            expected.iter().map(|(slot, old)| (*slot, old.as_deref().map(text))).unzip();
        let sql = format!(
            ", expected AS (SELECT * FROM unnest($3, $4) AS e (worker, record) WHERE {SETTINGS_APPLY}),
             updated AS (
                UPDATE {table} AS w SET record = $5 FROM expected AS e
                WHERE w.namespace = $2 AND w.worker = e.worker AND w.record = e.record RETURNING 1),
             inserted AS (
                INSERT INTO {table} (namespace, worker, record)
                SELECT $2, worker, $5 FROM expected WHERE record IS NULL
                ON CONFLICT DO NOTHING RETURNING 1)
             SELECT * FROM updated UNION ALL SELECT * FROM inserted"
        );
        let params: &Params<'_> = &[
            (&namespace, Type::TEXT),
            (&slots, Type::INT8_ARRAY),
            (&olds, Type::TEXT_ARRAY),
            (&text(new), Type::TEXT),
        ];
        Ok(self.insert(&tables::WORKERS, &sql, params)?.len() == expected.len())
    }

    fn list(&mut self) -> Result<Vec<String>> {
        let sql = format!("SELECT DISTINCT namespace FROM {}", self.name(&tables::WORKERS));
        self.query(&sql, &[])?.iter().map(|row| get(row, 0)).collect()
    }

    fn clock_millis(&mut self) -> Result<Option<u64>> {
        let rows =
            self.query("SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint", &[])?;
        Ok(first(&rows)?.map(i64::unsigned_abs))
    }

    fn server(&mut self, _: &str) -> Result<Option<Server>> {
        self.server_of(&tables::WORKERS).map(Some)
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }

    fn set_timeout(&mut self, timeout: Duration) {
        self.reactor.timeout = timeout;
    }
}

impl Connection for Postgres {
    fn counter_server(&mut self, _: &CounterKey) -> Result<Option<Server>> {
        self.server_of(&tables::COUNTERS).map(Some)
    }

    fn add_worker_row(&mut self, host: &str, port: &str, create: bool) -> Result<Option<u64>> {
        let sql = format!(
            "INSERT INTO {} (host_name, port, type, launch_date, modified, created)
             SELECT $2, $3, 1, current_date, now(), now() WHERE {SETTINGS_APPLY} RETURNING id::bigint",
            self.name(&tables::BAIDU)
        );
        let params: &Params<'_> = &[(&host, Type::TEXT), (&port, Type::TEXT)];
        let rows = match create {
            true => Some(self.insert(&tables::BAIDU, &sql, params)?),
            false => self.write(&tables::BAIDU, Duration::MAX, &sql, params)?,
        };
        let Some(rows) = rows else { return Ok(None) };
        let id = first::<i64>(&rows)?.and_then(|id| id.try_into().ok());
        id.map(Some).ok_or_else(|| Error::config("worker_node gave the new row no usable id"))
    }

    fn counter_names(&mut self) -> Result<Vec<String>> {
        let sql = format!("SELECT biz_tag FROM {}", self.name(&tables::COUNTERS));
        self.query(&sql, &[])?.iter().map(|row| get(row, 0)).collect()
    }

    fn counter(&mut self, CounterKey { name, .. }: &CounterKey) -> Result<Option<StoredCounter>> {
        self.check_key(&tables::COUNTERS)?;
        let table = self.name(&tables::COUNTERS);
        let sql = format!("SELECT max_id::bigint, step::bigint FROM {table} WHERE biz_tag = $1");
        let counter = |row: &Row| {
            Ok(StoredCounter { next: get::<i64>(row, 0)?.into(), step: Some(get(row, 1)?) })
        };
        self.query(&sql, &[(&name, Type::TEXT)])?.first().map(counter).transpose()
    }

    fn create_counter(
        &mut self,
        CounterKey { name, .. }: &CounterKey,
        new: StoredCounter,
    ) -> Result<()> {
        let sql = format!(
            "INSERT INTO {} (biz_tag, max_id, step) SELECT $2, $3, $4 WHERE {SETTINGS_APPLY}
             ON CONFLICT DO NOTHING",
            self.name(&tables::COUNTERS)
        );
        let next = new.next as i64;
        let params: &Params<'_> =
            &[(&name, Type::TEXT), (&next, Type::INT8), (&new.step, Type::INT8)];
        self.insert(&tables::COUNTERS, &sql, params).map(drop)
    }

    fn grant(&mut self) -> Result<Option<String>> {
        let role: Option<String> = first(&self.query("SELECT quote_ident(current_user)", &[])?)?;
        let table = self.name(&tables::WORKERS);
        Ok(role.map(|role| format!("GRANT SELECT, INSERT, UPDATE ON {table} TO {role}")))
    }

    /// Leaf's convention: `max_id` is the first number not yet given out.
    fn advance_counter(
        &mut self,
        CounterKey { name, .. }: &CounterKey,
        by: Advance,
    ) -> Result<Option<u64>> {
        let sql = format!(
            "UPDATE {} SET max_id = max_id + $3, update_time = now()
             WHERE {SETTINGS_APPLY} AND biz_tag = $2 AND step > 0 AND max_id BETWEEN $4 AND $5
             RETURNING max_id - $3",
            self.name(&tables::COUNTERS)
        );
        let params: &Params<'_> = &[
            (&name, Type::TEXT),
            (&by.amount, Type::INT8),
            (&by.lowest, Type::INT8),
            (&by.highest, Type::INT8),
        ];
        let rows = self.write(&tables::COUNTERS, COUNTER_LOCK_WAIT, &sql, params)?;
        Ok(first(&rows.unwrap_or_default())?.map(i64::unsigned_abs))
    }
}
