//! `postgres://`. Each request is one unnamed statement, so no lock outlasts a paused client.

use std::ops::Range;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSqlOwned, ToSql, Type};
use tokio_postgres::{Client, Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::{Address, malformed, prepare_tls, read_ca};
use super::backend::{Backend, Expected, Slot, failure};
use super::counter::{Advance, Counter, CounterKey};
use super::reactor::Reactor;
use super::url::Target;
use crate::error::{Error, Result};

const WORKERS_TABLE: &str = "CREATE TABLE IF NOT EXISTS flakegen_workers (
    namespace VARCHAR(128) NOT NULL,
    worker BIGINT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (namespace, worker))";

const LEAF_TABLE: &str = "CREATE TABLE IF NOT EXISTS leaf_alloc (
    biz_tag VARCHAR(128) NOT NULL DEFAULT '' PRIMARY KEY,
    max_id BIGINT NOT NULL DEFAULT 1,
    step INT NOT NULL,
    description VARCHAR(256),
    update_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP)";

const BAIDU_TABLE: &str = "CREATE TABLE IF NOT EXISTS worker_node (
    id BIGSERIAL PRIMARY KEY,
    host_name VARCHAR(64) NOT NULL,
    port VARCHAR(64) NOT NULL,
    type INT NOT NULL,
    launch_date DATE NOT NULL,
    modified TIMESTAMP NOT NULL,
    created TIMESTAMP NOT NULL)";

/// An acknowledged write must be durable, and racing updates must queue instead of failing.
const SESSION: &str = "
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed'";

pub(super) fn target(rest: &str) -> Result<Target> {
    let mut address = Address::parse(rest)?;
    let ca = address.take(&["sslrootcert"]);
    let mode = match address.take(&["sslmode"]).as_deref() {
        None if ca.is_some() => SslMode::Require,
        None | Some("disable" | "allow") => SslMode::Disable,
        Some("prefer") => SslMode::Prefer,
        Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
        Some(_) => {
            return Err(malformed("sslmode=disable, prefer, require, verify-ca or verify-full"));
        }
    };
    let form = "postgres://user:password@host:port/database, with options that libpq knows";
    let mut config: Config = address.for_driver("postgres").parse().map_err(|_| malformed(form))?;
    config.ssl_mode(mode);
    let ca = ca.filter(|path| path != "system").as_deref().map(read_ca).transpose()?;
    let timeout = address.timeout;
    Ok(Target::new("postgres", timeout, move || Postgres::connect(&config, ca.as_deref(), timeout)))
}

fn tls(ca: Option<&str>) -> Result<MakeRustlsConnect> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(match ca {
        Some(pem) => CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect(),
        None => rustls_native_certs::load_native_certs().certs,
    });
    if roots.is_empty() {
        return Err(Error::config("found no certificate to trust; give a PEM file as sslrootcert"));
    }
    let builder = rustls::ClientConfig::builder_with_provider(prepare_tls());
    let builder = builder.with_safe_default_protocol_versions().map_err(failure)?;
    Ok(MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

struct Postgres {
    client: Client,
    reactor: Reactor,
}

type Params<'a> = [(&'a (dyn ToSql + Sync), Type)];

impl Postgres {
    fn connect(config: &Config, ca: Option<&str>, timeout: Duration) -> Result<Self> {
        let tls = (config.get_ssl_mode() != SslMode::Disable).then(|| tls(ca)).transpose()?;
        let reactor = Reactor::new(&mut tokio::runtime::Builder::new_current_thread(), timeout)?;
        let login = async {
            let client = match tls {
                Some(tls) => config.connect(tls).await.map(drive)?,
                None => config.connect(tokio_postgres::NoTls).await.map(drive)?,
            };
            client.batch_execute(SESSION).await.map(|()| client)
        };
        Ok(Self { client: reactor.run(login)?.map_err(failure)?, reactor })
    }

    /// No rows if the table does not exist, or if the statement lost a deadlock and was undone.
    fn query(&self, sql: &str, params: &Params<'_>) -> Result<Vec<Row>> {
        self.try_query(sql, params).map(Option::unwrap_or_default)
    }

    /// Creates the table only if it proves to be missing, so a role may lack the right to.
    fn insert(&self, table: &str, sql: &str, params: &Params<'_>) -> Result<Vec<Row>> {
        if let Some(rows) = self.try_query(sql, params)? {
            return Ok(rows);
        }
        // When several clients create it at once, all but one fail in spite of IF NOT EXISTS.
        let created = self.reactor.run(self.client.batch_execute(table))?;
        let rows = self.try_query(sql, params)?;
        rows.map_or_else(|| created.map(|()| Vec::new()).map_err(failure), Ok)
    }

    /// `None` if the table does not exist.
    fn try_query(&self, sql: &str, params: &Params<'_>) -> Result<Option<Vec<Row>>> {
        match self.reactor.run(self.client.query_typed(sql, params))? {
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => Ok(None),
            Err(error) if error.code() == Some(&SqlState::T_R_DEADLOCK_DETECTED) => {
                Ok(Some(Vec::new()))
            }
            outcome => outcome.map(Some).map_err(failure),
        }
    }
}

fn drive((client, connection): (Client, impl Future<Output: Send> + Send + 'static)) -> Client {
    tokio::spawn(connection);
    client
}

fn get<T: FromSqlOwned>(row: &Row, column: usize) -> Result<T> {
    row.try_get(column).map_err(failure)
}

fn first<T: FromSqlOwned>(rows: &[Row]) -> Result<Option<T>> {
    rows.first().map(|row| get(row, 0)).transpose()
}

impl Backend for Postgres {
    fn clock_millis(&mut self) -> Result<Option<u64>> {
        let rows =
            self.query("SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint", &[])?;
        Ok(first(&rows)?.map(i64::unsigned_abs))
    }

    fn namespaces(&mut self) -> Result<Vec<String>> {
        let rows = self.query("SELECT DISTINCT namespace FROM flakegen_workers", &[])?;
        rows.iter().map(|row| get(row, 0)).collect()
    }

    fn read(&mut self, namespace: &str, slots: Range<Slot>) -> Result<Vec<(Slot, Vec<u8>)>> {
        let rows = self.query(
            "SELECT worker, record FROM flakegen_workers WHERE namespace = $1 AND worker >= $2 AND worker < $3",
            &[(&namespace, Type::TEXT), (&slots.start, Type::INT8), (&slots.end, Type::INT8)],
        )?;
        rows.iter().map(|row| Ok((get(row, 0)?, get::<String>(row, 1)?.into_bytes()))).collect()
    }

    fn swap(&mut self, namespace: &str, expected: &[Expected], new: &[u8]) -> Result<bool> {
        let text = String::from_utf8_lossy;
        let (slots, olds): (Vec<_>, Vec<_>) =
            expected.iter().map(|(slot, old)| (*slot, old.as_deref().map(text))).unzip();
        let written = self.insert(
            WORKERS_TABLE,
            "WITH expected AS (SELECT * FROM unnest($2, $3) AS e (worker, record)),
             updated AS (
                UPDATE flakegen_workers AS w SET record = $4 FROM expected AS e
                WHERE w.namespace = $1 AND w.worker = e.worker AND w.record = e.record RETURNING 1),
             inserted AS (
                INSERT INTO flakegen_workers (namespace, worker, record)
                SELECT $1, worker, $4 FROM expected WHERE record IS NULL
                ON CONFLICT DO NOTHING RETURNING 1)
             SELECT * FROM updated UNION ALL SELECT * FROM inserted",
            &[
                (&namespace, Type::TEXT),
                (&slots, Type::INT8_ARRAY),
                (&olds, Type::TEXT_ARRAY),
                (&text(new), Type::TEXT),
            ],
        )?;
        Ok(written.len() == expected.len())
    }

    fn add_worker_node(&mut self, host: &str, port: &str) -> Result<u64> {
        let rows = self.insert(
            BAIDU_TABLE,
            "INSERT INTO worker_node (host_name, port, type, launch_date, modified, created)
             VALUES ($1, $2, 1, current_date, now(), now()) RETURNING id::bigint",
            &[(&host, Type::TEXT), (&port, Type::TEXT)],
        )?;
        let id = first::<i64>(&rows)?.and_then(|id| id.try_into().ok());
        id.ok_or_else(|| Error::config("worker_node gave the new row no usable id"))
    }

    fn counter_names(&mut self) -> Result<Vec<String>> {
        self.query("SELECT biz_tag FROM leaf_alloc", &[])?.iter().map(|row| get(row, 0)).collect()
    }

    fn counter(&mut self, key: &CounterKey) -> Result<Option<Counter>> {
        let sql = "SELECT max_id::bigint, step::bigint FROM leaf_alloc WHERE biz_tag = $1";
        let counter =
            |row: &Row| Ok(Counter { next: get::<i64>(row, 0)?.into(), step: Some(get(row, 1)?) });
        self.query(sql, &[(&key.name, Type::TEXT)])?.first().map(counter).transpose()
    }

    fn create_counter(&mut self, key: &CounterKey, new: Counter) -> Result<()> {
        let sql = "INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        let next = new.next as i64;
        self.insert(
            LEAF_TABLE,
            sql,
            &[(&key.name, Type::TEXT), (&next, Type::INT8), (&new.step, Type::INT8)],
        )
        .map(drop)
    }

    /// Leaf's convention: `max_id` is the first number not yet given out.
    fn advance_counter(&mut self, key: &CounterKey, by: Advance) -> Result<Option<u64>> {
        let rows = self.query(
            "UPDATE leaf_alloc SET max_id = max_id + $2, update_time = now()
             WHERE biz_tag = $1 AND step > 0 AND max_id BETWEEN $3 AND $4 RETURNING max_id - $2",
            &[
                (&key.name, Type::TEXT),
                (&by.amount, Type::INT8),
                (&by.lowest, Type::INT8),
                (&by.highest, Type::INT8),
            ],
        )?;
        Ok(first(&rows)?.map(i64::unsigned_abs))
    }
}
