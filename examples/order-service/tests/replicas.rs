//! Two replicas on one PostgreSQL, one of which is killed. Run under `scripts/with-stores`.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use sqlx::Connection;

struct Replica {
    process: Child,
    address: String,
}

impl Replica {
    fn start(database: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_order-service"));
        command
            .env("DATABASE_URL", database)
            .env("ORDERS_KEYS", format!("a={}", "5a".repeat(32)))
            .env("PORT", "0");
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let address =
            BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, address }
    }

    fn get(&self, path: &str) -> Result<Value, ureq::Error> {
        agent().get(format!("{}{path}", self.address)).call()?.body_mut().read_json()
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().unwrap();
    }
}

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).build().into()
}

/// Orders until `count` are placed or the replica is gone. A repeated key would fail the insert.
fn place(address: &str, count: usize) -> Vec<Value> {
    let agent = agent();
    let order = |_| match agent.post(format!("{address}/orders")).send_json(json!({"item": "tea"}))
    {
        Err(ureq::Error::StatusCode(status)) => panic!("an order failed with status {status}"),
        reply => reply.ok()?.body_mut().read_json().ok(),
    };
    (0..count).map_while(order).collect()
}

#[tokio::main]
async fn new_database(stem: &str) -> String {
    let server =
        std::env::var("FLAKEGEN_TEST_POSTGRES").expect("run this under scripts/with-stores");
    let name = format!("{stem}_{}", std::process::id());
    let mut admin = sqlx::PgConnection::connect(&server).await.unwrap();
    sqlx::raw_sql(sqlx::AssertSqlSafe(format!("CREATE DATABASE {name}")))
        .execute(&mut admin)
        .await
        .unwrap();
    let url = format!("{}/{name}", server.rsplit_once('/').unwrap().0);
    let store = flakegen::Store::open(&url).unwrap();
    store.create_namespace("orders", flakegen::Layout::DEFAULT).unwrap();
    url
}

#[test]
fn two_replicas_repeat_no_key_when_one_is_killed_and_replaced() {
    let database = new_database("shop");
    let (steady, doomed) = (Replica::start(&database), Replica::start(&database));
    assert_ne!(
        steady.get("/health").unwrap()["workers"],
        doomed.get("/health").unwrap()["workers"]
    );

    let today = || jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date();
    let first_day = today();
    let doomed_address = doomed.address.clone();
    let orders = std::thread::scope(|scope| {
        let all_along = scope.spawn(|| place(&steady.address, 1_000));
        let until_killed = scope.spawn(|| place(&doomed_address, 100_000));
        let before = place(&doomed.address, 200);
        drop(doomed);
        let after = place(&Replica::start(&database).address, 200);
        [before, after, all_along.join().unwrap(), until_killed.join().unwrap()].concat()
    });
    let id = |order: &Value| order["id"].as_str().unwrap().to_owned();
    let placed: BTreeSet<_> = orders.iter().map(id).collect();
    assert!(placed.len() == orders.len() && orders.len() >= 1_400);

    let first = id(&orders[0]);
    assert_eq!(
        steady.get(&format!("/orders/{first}")).unwrap(),
        json!({"id": first, "item": "tea"})
    );
    for wrong in [first.replace("ord_", "usr_"), first.replace("ord_a", "ord_a0")[..20].to_owned()]
    {
        let answer = steady.get(&format!("/orders/{wrong}"));
        assert!(matches!(answer, Err(ureq::Error::StatusCode(400))));
    }

    let mut listed = BTreeSet::new();
    for day in [first_day, today()] {
        let mut after = String::new();
        while let Value::Array(found) = steady.get(&format!("/orders?day={day}{after}")).unwrap()
            && let Some(last) = found.last()
        {
            after = format!("&after={}", id(last));
            listed.extend(found.iter().map(id));
        }
    }
    assert!(listed.is_superset(&placed));
    assert_eq!(steady.get("/orders?day=2020-01-01").unwrap(), json!([]));
}

#[test]
fn it_shows_its_schema_and_metrics_and_releases_its_lease_on_sigterm() {
    let database = new_database("stop");
    let mut replica = Replica::start(&database);
    let pattern = &replica.get("/openapi.json").unwrap()["components"]["schemas"]["Public_OrderId"]
        ["pattern"];
    assert!(pattern.as_str().unwrap().starts_with("^ord_"));
    let metrics = agent()
        .get(format!("{}/metrics", replica.address))
        .call()
        .unwrap()
        .body_mut()
        .read_to_string();
    assert!(metrics.unwrap().contains("flakegen_failed_renewals_total 0\n"));

    let holder =
        || flakegen::Store::open(&database).unwrap().workers("orders").unwrap()[0].holder_pid();
    assert_eq!(holder(), Some(replica.process.id()));
    // SAFETY: a plain system call, on a child that has not been waited for.
    unsafe { libc::kill(replica.process.id() as i32, libc::SIGTERM) };
    assert!(replica.process.wait().unwrap().success() && holder().is_none());
}
