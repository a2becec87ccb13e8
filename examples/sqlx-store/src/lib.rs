//! A flakegen store on the application's own sqlx pool, so that no second driver is linked.
//!
//! ```no_run
//! # async fn start(pool: sqlx::PgPool) -> Result<(), flakegen::Error> {
//! use flakegen::{Generator, Lease};
//!
//! let store = sqlx_store::open(pool).await?;
//! store.create_namespace("orders", flakegen::Layout::DEFAULT)?; // once, as `flakegen init` does
//! let ids = Generator::builder().lease(Lease::new(&store, "orders")).build_async().await?;
//! # Ok(()) }
//! ```
//!
//! It needs the table [`TABLE`], durable commits, and a multi-threaded runtime. Renewals wait for
//! the pool like any other query, so leave a connection to spare.

use std::ops::Range;
use std::time::Duration;

use flakegen::backend::{Backend, Server};
use flakegen::{Error, Store};
use sqlx::PgPool;
use tokio::runtime::Handle;

pub const TABLE: &str = "CREATE TABLE IF NOT EXISTS id_records (
    key TEXT, slot BIGINT, record BYTEA NOT NULL, PRIMARY KEY (key, slot))";

pub async fn open(pool: PgPool) -> Result<Store, Error> {
    let records = Records { pool, runtime: Handle::current(), timeout: Duration::from_secs(3) };
    Store::with_backend_async("sqlx", move || Ok(records.clone())).await
}

#[derive(Clone)]
struct Records {
    pool: PgPool,
    runtime: Handle,
    timeout: Duration,
}

impl Records {
    /// flakegen calls a backend on a thread of its own, which may block.
    fn run<T>(&self, query: impl Future<Output = sqlx::Result<T>>) -> Result<T, Error> {
        let outcome =
            self.runtime.block_on(async { tokio::time::timeout(self.timeout, query).await });
        outcome.map_err(Error::store)?.map_err(|error| {
            // A wrong login, a missing right or a missing table will not pass by itself.
            let code = error.as_database_error().and_then(|error| error.code());
            match code.is_some_and(|code| code.starts_with("28") || code.starts_with("42")) {
                true => Error::store_refused(error),
                false => Error::store(error),
            }
        })
    }
}

impl Backend for Records {
    fn read(&mut self, key: &str, slots: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>, Error> {
        let sql = "SELECT slot, record FROM id_records WHERE key = $1 AND slot >= $2 AND slot < $3";
        self.run(
            sqlx::query_as(sql).bind(key).bind(slots.start).bind(slots.end).fetch_all(&self.pool),
        )
    }

    fn compare_and_swap(
        &mut self,
        key: &str,
        expected: &[(i64, Option<Vec<u8>>)],
        new: &[u8],
    ) -> Result<bool, Error> {
        // One statement, since a commit for each of 1,024 slots can outlast the timeout.
        let sql = "WITH expected AS (SELECT * FROM unnest($2, $3) AS e (slot, record)),
            updated AS (
                UPDATE id_records AS r SET record = $4 FROM expected AS e
                WHERE r.key = $1 AND r.slot = e.slot AND r.record = e.record RETURNING 1),
            inserted AS (
                INSERT INTO id_records SELECT $1, slot, $4 FROM expected WHERE record IS NULL
                ON CONFLICT DO NOTHING RETURNING 1)
            SELECT * FROM updated UNION ALL SELECT * FROM inserted";
        let (slots, olds): (Vec<i64>, Vec<Option<Vec<u8>>>) = expected.iter().cloned().unzip();
        let query = sqlx::query(sql).bind(key).bind(slots).bind(olds).bind(new);
        Ok(self.run(query.fetch_all(&self.pool))?.len() == expected.len())
    }

    fn list(&mut self) -> Result<Vec<String>, Error> {
        self.run(sqlx::query_scalar("SELECT DISTINCT key FROM id_records").fetch_all(&self.pool))
    }

    // The rest is optional.

    fn clock_millis(&mut self) -> Result<Option<u64>, Error> {
        let sql = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint";
        self.run(sqlx::query_scalar(sql).fetch_one(&self.pool))
            .map(|millis: i64| millis.try_into().ok())
    }

    /// The timeline, which changes when a standby is promoted.
    fn server(&mut self, _: &str) -> Result<Option<Server>, Error> {
        let sql = "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)";
        self.run(sqlx::query_scalar(sql).fetch_one(&self.pool))
            .map(|id: String| Some(Server::new(&id)))
    }

    fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }
}
