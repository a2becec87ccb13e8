use flakegen::ErrorKind::{self, InvalidConfig};
use flakegen::{Segments, Store};

use crate::daemons::Kind::MySql;
use crate::support::{assert_fails, eventually, millis, take};
use crate::{counter, generate, leased};

#[test]
#[ignore = "needs scripts/with-stores"]
fn leafs_table_works_with_triggers_and_says_what_its_character_set_cannot_hold() {
    let server = MySql.start("--sql-mode=");
    let (ask, url) =
        (|sql: &str| MySql.ask(server.port, &format!("USE ids; {sql}")), MySql.url(&[server.port]));
    ask("CREATE TABLE leaf_alloc (biz_tag VARCHAR(128) PRIMARY KEY, max_id BIGINT, step INT) CHARSET utf8mb3;
         CREATE TABLE audit (id INT AUTO_INCREMENT PRIMARY KEY) AUTO_INCREMENT = 5000");
    let numbers = counter(&url).step(1).prefetch(false).build().unwrap();
    let mut issued = Vec::new();
    for trigger in [
        "a BEFORE UPDATE ON leaf_alloc FOR EACH ROW SET @x = 1",
        "b AFTER UPDATE ON leaf_alloc FOR EACH ROW INSERT INTO audit VALUES ()",
    ] {
        ask(&format!("CREATE TRIGGER {trigger}"));
        issued.extend(take(3, || numbers.next_id()));
    }
    assert!(issued.into_iter().map(u64::from).eq(1..=6));

    let named = |name| {
        Segments::builder(&Store::open(&url).unwrap(), name).create(true).prefetch(false).build()
    };
    assert_eq!(
        u64::from(named("Invoice").unwrap().next_id().unwrap()),
        7,
        "one row, as the docs say"
    );
    assert_fails(named("🙂"), InvalidConfig, &["character set"]);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn lossy_settings_are_warned_of() {
    let server = MySql.start("--sync-binlog=0 --innodb-flush-log-at-trx-commit=2");
    let url = MySql.url(&[server.port]);
    generate(&url).unwrap();
    MySql.ask(server.port, "ALTER TABLE ids.flakegen_workers ENGINE = MyISAM");
    let warnings = Store::open(&url).unwrap().warnings().concat();
    assert!(
        ["sync_binlog", "innodb_flush_log_at_trx_commit", "InnoDB table"]
            .iter()
            .all(|word| warnings.contains(word))
    );
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn common_options_are_taken_and_others_are_refused_by_name() {
    let url = std::env::var("FLAKEGEN_TEST_MYSQL").unwrap();
    Store::open(&format!("{url}?charset=utf8&ssl-mode=PREFERRED&pool_min=1&pool_max=5")).unwrap();
    assert_fails(Store::open(&format!("{url}?useSSL=true")), InvalidConfig, &["useSSL"]);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_server_without_tls_is_refused_by_a_url_that_asks_for_it() {
    let server = MySql.start("");
    let url = MySql.url(&[server.port]);
    let ca = format!("{}/ca.pem", std::env::var("FLAKEGEN_TEST_DIR").unwrap());
    Store::open(&format!("{url}?ssl-mode=DISABLED&ssl-ca={ca}")).unwrap();
    for options in [
        format!("ssl-mode=PREFERRED&ssl-ca={ca}"),
        format!("root_cert_path={ca}"),
        "danger_accept_invalid_certs=true".to_owned(),
    ] {
        assert_fails(Store::open(&format!("{url}?{options}")), ErrorKind::Store, &["not offer"]);
    }
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn writes_that_wait_for_an_absent_replica_do_not_pile_up() {
    let server = MySql.start("");
    let ask = |sql| MySql.ask(server.port, sql);
    let store = Store::open(&format!("{}?timeout=200ms", MySql.url(&[server.port]))).unwrap();
    let ids =
        leased(flakegen::Lease::new(&store, "orders").create(true).ttl(millis(1_000))).unwrap();
    ask(
        "SET GLOBAL rpl_semi_sync_master_timeout = 3600000, GLOBAL rpl_semi_sync_master_enabled = 1",
    );
    eventually(|| (ids.status().failed_renewals() > 20).then_some(()));
    let connections = ask("SELECT count(*) FROM information_schema.PROCESSLIST WHERE DB = 'ids'");
    assert!(connections.parse::<u32>().unwrap() <= 4, "{connections}");
    ask("SET GLOBAL rpl_semi_sync_master_enabled = 0");
    eventually(|| ids.status().is_ready().then_some(()));
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn reads_go_on_while_writes_wait_for_an_absent_replica() {
    let server = MySql.start("");
    let store = Store::open(&format!("{}?timeout=500ms", MySql.url(&[server.port]))).unwrap();
    store.create_namespace("orders", flakegen::Layout::DEFAULT).unwrap();
    let wait_for_replica = "SET GLOBAL rpl_semi_sync_master_timeout = 3600000, GLOBAL rpl_semi_sync_master_enabled = 1";
    MySql.ask(server.port, wait_for_replica);
    let write =
        |name: &str| assert!(store.create_namespace(name, flakegen::Layout::DEFAULT).is_err());
    std::thread::scope(|scope| {
        for name in ["a", "b", "c"] {
            scope.spawn(|| write(name));
        }
    });
    assert_eq!(store.layout("orders").unwrap(), Some(flakegen::Layout::DEFAULT));
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn replication_that_is_or_can_become_asynchronous_is_warned_of() {
    let pair = crate::daemons::Pair::start(MySql);
    pair.catch_up();
    let warnings_after = |sql| {
        MySql.ask(pair.primary.port, sql);
        Store::open(&pair.front.url).unwrap().warnings().concat()
    };
    assert!(warnings_after("DO 1").contains("has replicas"));
    let warning = warnings_after("SET GLOBAL rpl_semi_sync_master_enabled = 1");
    assert!(warning.starts_with("rpl_semi_sync_master_timeout is 10000 ms"), "{warning}");
    assert_eq!(warnings_after("SET GLOBAL rpl_semi_sync_master_timeout = 4294967295"), "");
    assert!(
        warnings_after("SET GLOBAL rpl_semi_sync_master_wait_no_slave = 0")
            .contains("wait_no_slave")
    );
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_reader_that_has_only_innodb_read_only_is_passed_over() {
    let [reader, writer] = ["--innodb-read-only", ""].map(|options| MySql.start(options));
    generate(&MySql.url(&[reader.port, writer.port])).unwrap();
    assert_eq!(MySql.ask(writer.port, "SHOW TABLES IN ids"), "flakegen_workers");
}
