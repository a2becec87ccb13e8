//! What a server's variables say: which server it is, and whether it can lose a write.

use std::collections::HashMap;

use crate::store::backend::Server;
use crate::store::backends::network::UNKNOWN_SERVER;

// Each gives names and values. MySQL and MariaDB have some of these each.
pub(super) const VARIABLES: &str =
    "SHOW GLOBAL VARIABLES WHERE Variable_name LIKE 'rpl_semi_sync_%' OR Variable_name IN (
    'server_id', 'server_uuid', 'gtid_executed', 'gtid_slave_pos', 'wsrep_on',
    'group_replication_group_name', 'read_only', 'innodb_read_only', 'log_bin', 'sync_binlog',
    'innodb_flush_log_at_trx_commit')";
pub(super) const STATUS: &str = "SHOW GLOBAL STATUS WHERE Variable_name IN (
    'wsrep_cluster_state_uuid', 'Slaves_running', 'Slaves_connected')";

/// MySQL shows its replicas only here, and only to a user with the right `PROCESS`.
pub(super) const REPLICAS: &str =
    "SELECT 'Slaves_connected', count(*) FROM information_schema.PROCESSLIST
    WHERE COMMAND LIKE 'Binlog Dump%' HAVING count(*) > 0";

/// A shorter wait for a replica ends in an outage that nobody may be awake for.
const SEMI_SYNC_MILLIS: u64 = 86_400_000;

pub(super) struct Survey(pub HashMap<String, String>);

impl Survey {
    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn is_not(&self, name: &str, value: &str) -> bool {
        !["", value].contains(&self.get(name))
    }

    /// Aurora's readers have only the second.
    pub(super) fn is_read_only(&self) -> bool {
        self.is_not("read_only", "OFF") || self.is_not("innodb_read_only", "OFF")
    }

    /// Whether `server` needs more than the variables.
    pub(super) fn needs_status(&self) -> bool {
        self.get("wsrep_on") == "ON" || !self.get("gtid_slave_pos").is_empty()
    }

    pub(super) fn server(&self) -> Server {
        // A cluster's members agree on each write, and a client may meet any of them.
        let cluster = match self.get("wsrep_on") {
            "ON" => Some(self.get("wsrep_cluster_state_uuid")),
            _ => Some(self.get("group_replication_group_name")).filter(|name| !name.is_empty()),
        };
        match (cluster, self.get("server_id")) {
            (Some(""), _) | (None, "") => Server::unknown(),
            (Some(cluster), _) => Server::of(None, Some(cluster)),
            (None, id) => Server::of(Some(id), Some(&format!("{id}/{}", self.followed()))),
        }
    }

    /// A server that is primary again has followed another in between, which leaves a trace.
    fn followed(&self) -> String {
        if let Some(position) = self.0.get("gtid_slave_pos") {
            // While it still follows one, the position moves with no fail-over.
            return if self.is_not("Slaves_running", "0") { "..." } else { position }.to_owned();
        }
        // MySQL does not show every user whether it does, so only whose writes it has counts.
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
            self.is_not("innodb_flush_log_at_trx_commit", "1"),
            "innodb_flush_log_at_trx_commit is not 1, so a crash can lose writes",
        );
        warn(
            self.get("log_bin") == "ON" && self.is_not("sync_binlog", "1"),
            "the binary log is on and sync_binlog is not 1, so a power cut can lose writes",
        );
        warn(self.server().is_unknown(), UNKNOWN_SERVER);
        let semi_sync = ["rpl_semi_sync_master", "rpl_semi_sync_source"]
            .into_iter()
            .find(|stem| self.get(&format!("{stem}_enabled")) == "ON");
        let Some(stem) = semi_sync else {
            warn(
                self.is_not("Slaves_connected", "0") && self.server().identity.id.is_some(),
                "the server has replicas and semi-synchronous replication is off, so a fail-over can lose writes",
            );
            return warnings;
        };
        let then = "the server then goes on without its replicas, and a fail-over can lose writes";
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
    let survey = |text: &str| {
        let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
        Survey(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    };
    let galera = "wsrep_on=ON wsrep_cluster_state_uuid=g";
    let mysql = "server_id=1 server_uuid=a gtid_executed=a:1-5";
    for (before, after, is_fail_over) in [
        (&*format!("{galera} server_id=1"), &*format!("{galera} server_id=2"), false),
        (galera, "server_id=2 gtid_slave_pos=", true),
        ("group_replication_group_name=g server_id=1", "server_id=1", true),
        ("server_id=1 server_uuid=a gtid_executed=", mysql, false),
        (mysql, "server_id=1 server_uuid=a gtid_executed=a:1-4,\nb:1", true),
        (mysql, "server_id=1 server_uuid=rebuilt gtid_executed=a:1-4", true),
    ] {
        let [before, after] = [before, after].map(|text| survey(text).server().identity);
        assert_eq!(after.has_replaced(&before), is_fail_over, "{before:?} {after:?}");
    }
    assert_eq!(survey("").warnings(), [UNKNOWN_SERVER]);
}
