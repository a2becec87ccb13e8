//! The tables: how they are created, and how one that was made by hand is checked.

use crate::store::backends::sql::Table;

pub(super) const WORKERS: Table = Table {
    name: "flakegen_workers",
    definition: "(namespace VARCHAR(128) NOT NULL,
        worker BIGINT NOT NULL,
        record TEXT NOT NULL,
        PRIMARY KEY (namespace, worker))",
    key: Some("namespace, worker"),
};

pub(super) const COUNTERS: Table = Table {
    name: "leaf_alloc",
    definition: "(biz_tag VARCHAR(128) NOT NULL DEFAULT '' PRIMARY KEY,
        max_id BIGINT NOT NULL DEFAULT 1,
        step INT NOT NULL,
        description VARCHAR(256),
        update_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP)",
    key: Some("biz_tag"),
};

pub(super) const BAIDU: Table = Table {
    name: "worker_node",
    definition: "(id BIGSERIAL PRIMARY KEY,
        host_name VARCHAR(64) NOT NULL,
        port VARCHAR(64) NOT NULL,
        type INT NOT NULL,
        launch_date DATE NOT NULL,
        modified TIMESTAMP NOT NULL,
        created TIMESTAMP NOT NULL)",
    key: None,
};

/// No row if `$1` is not a table. Otherwise, whether it has a unique index on the columns `$2`.
pub(super) const HAS_KEY: &str = "
    SELECT EXISTS (
        SELECT FROM pg_index AS i
        WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND $2 = (
            SELECT string_agg(a.attname::text, ', ' ORDER BY a.attname) FROM pg_attribute AS a
            WHERE a.attrelid = c.oid AND a.attnum = ANY ((i.indkey::int2[])[0:i.indnkeyatts - 1])))
    FROM pg_class AS c WHERE c.oid = to_regclass($1) AND c.relkind IN ('r', 'p')";

/// The code of the error that `create` raises, with the other schema as its message.
pub(super) const IN_OTHER_SCHEMA: &str = "FG001";

/// `prefix` is empty, or a quoted schema with its dot.
///
/// On the default `search_path`, each role that has a schema would get a table of its own, and
/// with it the same IDs. So that is refused, under a lock that makes clients take turns. It is
/// all one message and one transaction.
pub(super) fn create(table: &Table, prefix: &str) -> String {
    let Table { name, definition, .. } = table;
    let is_unqualified = prefix.is_empty();
    format!(
        r#"SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        SELECT pg_advisory_xact_lock(hashtext('flakegen'));
        DO $$ DECLARE other text := (
            SELECT min(n.nspname::text) FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
            WHERE {is_unqualified} AND current_setting('search_path') = '"$user", public'
                AND c.relname = '{name}' AND c.relkind IN ('r', 'p') AND c.relpersistence <> 't'
                AND n.nspname <> current_schema());
        BEGIN
            IF other IS NOT NULL THEN RAISE USING ERRCODE = '{IN_OTHER_SCHEMA}', MESSAGE = other; END IF;
        END $$;
        CREATE TABLE IF NOT EXISTS {prefix}{name} {definition}"#
    )
}
