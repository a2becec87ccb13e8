//! What a server's variables say: which server it is, and whether it can lose a write.

use std::collections::HashMap;

use crate::error::Result;
use crate::store::backend::Server;
use crate::store::backends::network::UNKNOWN_SERVER;
use crate::store::backends::sql::Table;

// These statements give rows of a name and a value. MySQL and MariaDB each know only some of the names.
pub(super) const VARIABLES: &str =
    "SHOW GLOBAL VARIABLES WHERE Variable_name LIKE 'rpl_semi_sync_%' OR Variable_name IN (
    'server_id', 'server_uuid', 'gtid_executed', 'gtid_slave_pos', 'wsrep_on', 'wsrep_provider',
    'group_replication_group_name', 'read_only', 'innodb_read_only', 'log_bin', 'sync_binlog',
    'innodb_flush_log_at_trx_commit')";
pub(super) const STATUS: &str = "SHOW GLOBAL STATUS WHERE Variable_name IN (
    'wsrep_cluster_state_uuid', 'Slaves_running', 'Slaves_connected')";

/// MySQL shows its replicas only here, and only to a user with the right `PROCESS`.
pub(super) const REPLICAS: &str =
    "SELECT 'Slaves_connected', count(*) FROM information_schema.PROCESSLIST
    WHERE COMMAND LIKE 'Binlog Dump%' HAVING count(*) > 0";

/// A server that waits for its replica for less than this may go on without it before anyone notices.
const SEMI_SYNC_MILLIS: u64 = 86_400_000;

/// Finds out which server this is, and which `table` it has. `ask` runs a statement that gives
/// names and values.
pub(super) fn identify(
    table: &Table,
    mut ask: impl FnMut(&str) -> Result<Vec<(String, String)>>,
) -> Result<Server> {
    let mut found = Variables(ask(VARIABLES)?.into_iter().collect());
    if found.is_galera() || !found.get("gtid_slave_pos").is_empty() {
        found.0.extend(ask(STATUS)?);
    }
    // SHOW cuts a value at 1,024 characters, which is about 22 sources.
    if !found.get("gtid_executed").is_empty() {
        found.0.extend(ask("SELECT 'gtid_executed', @@GLOBAL.gtid_executed")?);
    }
    // Each member of a cluster made its table at a time of its own, and has its writes on the others.
    if found.cluster().is_some() {
        return Ok(found.server());
    }
    found.0.extend(ask(&format!(
        "SELECT 'created', CAST(UNIX_TIMESTAMP(CREATE_TIME) AS CHAR) FROM information_schema.TABLES
         WHERE TABLE_SCHEMA = DATABASE() AND TABLE_NAME = '{}' AND CREATE_TIME IS NOT NULL",
        table.name
    ))?);
    if found.delays_its_log() || found.delays_its_binary_log() {
        let is_mariadb = found.0.contains_key("gtid_slave_pos");
        let schema = if is_mariadb { "information_schema" } else { "performance_schema" };
        // Both times are those of the statement's start, so their difference never varies.
        found.0.extend(ask(&format!(
            "SELECT 'started', CAST(UNIX_TIMESTAMP() - VARIABLE_VALUE AS CHAR)
             FROM {schema}.global_status WHERE VARIABLE_NAME = 'Uptime'"
        ))?);
    }
    let [data, start] = ["created", "started"].map(|name| found.0.get(name).map(String::as_str));
    Ok(found.server().with_data(data, start))
}

/// A server's variables and status values, by name.
pub(super) struct Variables(pub HashMap<String, String>);

impl Variables {
    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn is_not(&self, name: &str, value: &str) -> bool {
        !["", value].contains(&self.get(name))
    }

    /// Aurora's readers set only `innodb_read_only`.
    pub(super) fn is_read_only(&self) -> bool {
        self.is_not("read_only", "OFF") || self.is_not("innodb_read_only", "OFF")
    }

    fn delays_its_log(&self) -> bool {
        self.is_not("innodb_flush_log_at_trx_commit", "1")
    }

    fn delays_its_binary_log(&self) -> bool {
        self.get("log_bin") == "ON" && self.is_not("sync_binlog", "1")
    }

    /// On Percona XtraDB Cluster, `wsrep_on` belongs to the session and is not among these.
    fn is_galera(&self) -> bool {
        match self.0.get("wsrep_on") {
            Some(value) => value == "ON",
            None => self.is_not("wsrep_provider", "none"),
        }
    }

    /// The name of its Galera cluster or replication group. The members agree on each write, and a client may meet
    /// any of them.
    fn cluster(&self) -> Option<&str> {
        match self.is_galera() {
            true => Some(self.get("wsrep_cluster_state_uuid")),
            false => Some(self.get("group_replication_group_name")).filter(|name| !name.is_empty()),
        }
    }

    fn server(&self) -> Server {
        match (self.cluster(), self.get("server_id")) {
            (Some(""), _) | (None, "") => Server::unknown(),
            (Some(cluster), _) => Server::with_history(None, Some(cluster)),
            (None, id) => {
                Server::with_history(Some(id), Some(&format!("{id}/{}", self.followed())))
            }
        }
    }

    /// The trace of the servers that this one has been a replica of. It differs after a fail-over and back.
    fn followed(&self) -> String {
        if let Some(position) = self.0.get("gtid_slave_pos") {
            // While it still follows one, the position moves with no fail-over, so three dots stand in for it.
            return if self.is_not("Slaves_running", "0") { "..." } else { position }.to_owned();
        }
        // MySQL does not show every user whether it follows a server, so the sources of its writes count.
        let sets = self.get("gtid_executed").split(',');
        let sources = sets.filter_map(|set| Some(set.split_once(':')?.0.trim()));
        let own = self.get("server_uuid");
        [own]
            .into_iter()
            .chain(sources.filter(|&source| source != own))
            .collect::<Vec<_>>()
            .join(",")
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let mut warn = |is_so: bool, text: &str| warnings.extend(is_so.then(|| text.to_owned()));
        warn(
            self.delays_its_log(),
            "innodb_flush_log_at_trx_commit is not 1, so a crash can lose writes",
        );
        warn(
            self.delays_its_binary_log(),
            "the binary log is on and sync_binlog is not 1, so a power cut can lose writes",
        );
        warn(self.server().is_unknown(), UNKNOWN_SERVER);
        let semi_sync = ["rpl_semi_sync_master", "rpl_semi_sync_source"]
            .into_iter()
            .find(|stem| self.get(&format!("{stem}_enabled")) == "ON");
        let Some(stem) = semi_sync else {
            warn(
                self.is_not("Slaves_connected", "0") && self.server().identity.id.is_some(),
                "the server has replicas and semi-synchronous replication is off, so a fail-over can lose \
                 writes; new leases then wait, and counters stop until they are resumed",
            );
            return warnings;
        };
        let then = "the server then goes on without its replicas, and a fail-over can lose writes; \
                    new leases then wait, and counters stop until they are resumed";
        let timeout = self.get(&format!("{stem}_timeout"));
        warn(
            timeout.parse().is_ok_and(|millis: u64| millis < SEMI_SYNC_MILLIS),
            &format!("{stem}_timeout is {timeout} ms; {then}"),
        );
        for name in ["slave", "replica"].map(|word| format!("{stem}_wait_no_{word}")) {
            warn(
                self.get(&name) == "OFF",
                &format!("{name} is off, for when none is connected; {then}"),
            );
        }
        warnings
    }
}

#[test]
fn servers_that_no_test_can_start_are_told_apart_by_their_variables() {
    let variables = |text: &str| {
        let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
        Variables(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    };
    let galera = "wsrep_on=ON wsrep_cluster_state_uuid=g";
    let percona = "wsrep_provider=libgalera_smm.so wsrep_cluster_state_uuid=g";
    let mysql = "server_id=1 server_uuid=a gtid_executed=a:1-5";
    for (before, after, is_fail_over) in [
        (&*format!("{galera} server_id=1"), &*format!("{galera} server_id=2"), false),
        (&*format!("{percona} server_id=1"), &*format!("{percona} server_id=2"), false),
        ("wsrep_provider=none server_id=1", "wsrep_provider=none server_id=2", true),
        (galera, "server_id=2 gtid_slave_pos=", true),
        ("group_replication_group_name=g server_id=1", "server_id=1", true),
        ("server_id=1 server_uuid=a gtid_executed=", mysql, false),
        (mysql, "server_id=1 server_uuid=a gtid_executed=a:1-4,\nb:1", true),
        (mysql, "server_id=1 server_uuid=rebuilt gtid_executed=a:1-4", true),
    ] {
        let [before, after] = [before, after].map(|text| variables(text).server());
        assert_eq!(after.loss_since(&before.identity).is_some(), is_fail_over, "{after:?}");
    }
    assert_eq!(variables("").warnings(), [UNKNOWN_SERVER]);
}

#[test]
fn a_new_source_shows_though_the_list_of_variables_cuts_it_off() {
    let with_sources = |count: u32| {
        let all: String = (0..count).map(|source| format!("{source:036}:1-100000,\n")).collect();
        let ask = |sql: &str| {
            let rows = match sql {
                VARIABLES => vec![("server_id", "1"), ("gtid_executed", &all[..1024])],
                _ if sql.contains("@@GLOBAL.gtid_executed") => vec![("gtid_executed", &*all)],
                _ => Vec::new(),
            };
            Ok(rows.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
        };
        identify(&super::tables::WORKERS, ask).unwrap()
    };
    assert!(with_sources(31).loss_since(&with_sources(30).identity).is_some());
}
