//! The servers that `scripts/with-stores` started, through clients of their own.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};

use mysql_async::prelude::Queryable;
use tokio_postgres::SimpleQueryMessage;

use crate::site::{BackDoor, Site, sealed};

pub fn variable(name: &str) -> String {
    std::env::var(format!("FLAKEGEN_TEST_{name}")).expect("run this under scripts/with-stores")
}

fn next_number() -> u32 {
    static COUNT: AtomicU32 = AtomicU32::new(1);
    COUNT.fetch_add(1, Relaxed)
}

pub fn fresh_name() -> String {
    format!("test_{}_{}", std::process::id(), next_number())
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> =
        LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    RUNTIME.block_on(work)
}

pub enum Sql {
    Postgres(tokio_postgres::Client),
    MySql(Mutex<mysql_async::Conn>),
}

impl Sql {
    pub fn connect(url: &str) -> Self {
        if url.starts_with("mysql") {
            return Self::MySql(Mutex::new(
                block_on(mysql_async::Conn::from_url(format!("{url}?prefer_socket=false")))
                    .unwrap(),
            ));
        }
        block_on(async {
            let (client, connection) =
                tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
            tokio::spawn(connection);
            Self::Postgres(client)
        })
    }

    /// The first column of each row.
    pub fn run(&self, sql: &str) -> Vec<String> {
        match self {
            Self::MySql(connection) => block_on(connection.lock().unwrap().query(sql)).unwrap(),
            Self::Postgres(client) => {
                let first = |message| match message {
                    SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
                    _ => None,
                };
                block_on(client.simple_query(sql)).unwrap().into_iter().filter_map(first).collect()
            }
        }
    }
}

fn sql_site(server: &str) -> Site {
    let (admin, database) = (variable(server), fresh_name());
    Sql::connect(&admin).run(&format!("CREATE DATABASE {database}"));
    let url = format!("{}/{database}", admin.rsplit_once('/').unwrap().0);
    Site::new(url.clone(), Sql::connect(&url))
}

pub fn postgres() -> Site {
    sql_site("POSTGRES")
}

pub fn mysql() -> Site {
    sql_site("MYSQL")
}

impl BackDoor for Sql {
    fn wipe(&self, namespace: &str) {
        self.run(&format!("DELETE FROM flakegen_workers WHERE namespace = '{namespace}'"));
    }

    fn record(&self, namespace: &str, slot: i64) -> String {
        self.run(&format!("SELECT record FROM flakegen_workers WHERE namespace = '{namespace}' AND worker = {slot}")).remove(0)
    }

    fn set_record(&self, namespace: &str, slot: i64, text: &str) {
        self.run(&format!("UPDATE flakegen_workers SET record = '{text}' WHERE namespace = '{namespace}' AND worker = {slot}"));
    }

    fn set_counter(&self, name: &str, next: i64) {
        self.run(&format!("UPDATE leaf_alloc SET max_id = {next} WHERE biz_tag = '{name}'"));
    }
}

pub struct Redis(Mutex<redis::Connection>);

impl Redis {
    pub fn connect(url: &str) -> Self {
        Self(Mutex::new(redis::Client::open(url).unwrap().get_connection().unwrap()))
    }

    pub fn run<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        redis::cmd(words[0]).arg(&words[1..]).query(&mut self.0.lock().unwrap()).unwrap()
    }
}

pub fn redis() -> Site {
    let url = format!("{}/{}", variable("REDIS"), next_number());
    let redis = Redis::connect(&url);
    redis.run::<()>(&["FLUSHDB"]);
    Site::new(url, redis)
}

impl BackDoor for Redis {
    fn wipe(&self, namespace: &str) {
        self.run(&["DEL", &format!("flakegen:workers:{namespace}")])
    }

    fn record(&self, namespace: &str, slot: i64) -> String {
        self.run(&["HGET", &format!("flakegen:workers:{namespace}"), &slot.to_string()])
    }

    fn set_record(&self, namespace: &str, slot: i64, text: &str) {
        self.run(&["HSET", &format!("flakegen:workers:{namespace}"), &slot.to_string(), text])
    }

    fn set_counter(&self, name: &str, next: i64) {
        self.run(&["SET", &format!("flakegen:counter:{name}"), &(next - 1).to_string()])
    }
}

/// A client that is rooted at the URL's path, with its login or with none.
pub fn zookeeper_client(url: &str, logs_in: bool) -> zookeeper_client::Client {
    let (login, place) = url["zk://".len()..].split_once('@').unwrap();
    let client = block_on(zookeeper_client::Client::connect(place)).unwrap();
    if logs_in {
        block_on(
            client.auth("digest", &percent_encoding::percent_decode_str(login).collect::<Vec<_>>()),
        )
        .unwrap();
    }
    client
}

pub fn zookeeper() -> Site {
    let url = format!("{}/{}", variable("ZOOKEEPER"), fresh_name());
    Site::new(url.clone(), zookeeper_client(&url, true))
}

impl BackDoor for zookeeper_client::Client {
    fn wipe(&self, namespace: &str) {
        let (folder, mut writer) =
            (format!("/flakegen/workers/{namespace}"), self.new_multi_writer());
        for slot in block_on(self.list_children(&folder)).unwrap() {
            writer.add_delete(&format!("{folder}/{slot}"), None).unwrap();
        }
        block_on(writer.commit()).unwrap();
    }

    fn record(&self, namespace: &str, slot: i64) -> String {
        String::from_utf8(
            block_on(self.get_data(&format!("/flakegen/workers/{namespace}/{slot}"))).unwrap().0,
        )
        .unwrap()
    }

    fn set_record(&self, namespace: &str, slot: i64, text: &str) {
        block_on(self.set_data(
            &format!("/flakegen/workers/{namespace}/{slot}"),
            text.as_bytes(),
            None,
        ))
        .unwrap();
    }

    fn set_counter(&self, name: &str, next: i64) {
        let record = sealed(&format!("next={next} step=10"));
        block_on(self.set_data(&format!("/flakegen/counters/{name}"), record.as_bytes(), None))
            .unwrap();
    }
}

/// The file store, for tests that are slow or need libfaketime.
pub fn file_with_tools() -> Site {
    variable("DIR");
    Site::file()
}

/// The URL's path, through `etcdctl`.
struct Etcd(String);

impl Etcd {
    fn run(&self, verb: &str, key: &str, rest: &[&str]) -> String {
        let endpoint = variable("ETCD").rsplit_once('@').unwrap().1.to_owned();
        let mut command = std::process::Command::new("etcdctl");
        command.args([
            "--endpoints",
            &endpoint,
            "--user",
            "root:s3cr@t/pw",
            verb,
            &format!("/{}/flakegen/{key}", self.0),
        ]);
        let output = command.args(rest).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    }
}

pub fn etcd() -> Site {
    let name = fresh_name();
    Site::new(format!("{}/{name}", variable("ETCD")), Etcd(name))
}

impl BackDoor for Etcd {
    fn record(&self, namespace: &str, slot: i64) -> String {
        self.run("get", &format!("workers/{namespace}/{slot}"), &["--print-value-only"])
    }

    fn set_record(&self, namespace: &str, slot: i64, text: &str) {
        self.run("put", &format!("workers/{namespace}/{slot}"), &[text]);
    }

    fn set_counter(&self, name: &str, next: i64) {
        self.run("put", &format!("counters/{name}/0"), &[&sealed(&format!("next={next} step=10"))]);
    }

    fn wipe(&self, namespace: &str) {
        self.run("del", &format!("workers/{namespace}/"), &["--prefix"]);
    }
}
