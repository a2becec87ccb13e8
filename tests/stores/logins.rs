//! Passwords, TLS and rights.

use flakegen::ErrorKind::{self, InvalidConfig};
use flakegen::{Error, Lease, Segments, Store};

use crate::servers::{Redis, Sql, fresh_name, variable};
use crate::site::{Site, leased};
use crate::support::assert_fails;

crate::conformance!([postgres mysql redis zookeeper etcd]:
    a_wrong_password_is_refused_and_never_shown,
    tls_works_with_the_right_ca_and_name_only,
);
crate::conformance!([postgres mysql]:
    a_role_that_cannot_create_tables_works_on_the_documented_ones,
    each_documented_grant_suffices,
    a_table_without_its_key_is_refused,
);
crate::conformance!([zookeeper]: a_path_that_exists_under_a_read_only_parent_works);

fn generate(url: &str) -> Result<(), Error> {
    leased(Lease::new(&Store::open(url)?, "orders").create(true))?.next_id().map(drop)
}

fn a_wrong_password_is_refused_and_never_shown(site: &Site) {
    generate(&site.url).unwrap();
    assert!(!format!("{:?}", site.lease()).contains("s3cr"));
    let with_password = |password| site.url.replace("s3cr%40t%2Fpw", password);
    let without_host = site.url.split_once('@').unwrap().0.replace("s3cr%40t%2Fpw", "hunter2");
    for (url, kind) in [
        (with_password("hunter2"), ErrorKind::Store),
        (with_password("hunter2/hunter2"), InvalidConfig),
        (with_password("x@hunter2"), InvalidConfig),
        (with_password("x?hunter2"), InvalidConfig),
        (with_password("x#hunter2"), InvalidConfig),
        (format!("{}?hunter2=hunter2", site.url), InvalidConfig),
        (format!("{}?timeout=hunter2", site.url), InvalidConfig),
        (format!("{}&password=hunter2", site.url), InvalidConfig),
        (format!("{}?tls_ca=a?password=hunter2", site.url), InvalidConfig),
        // A wrong password is not waited for, or this would take an hour.
        (format!("{}?connect_wait=1h", with_password("hunter2")), ErrorKind::Store),
        (without_host, InvalidConfig),
    ] {
        let error = assert_fails(generate(&url), kind, &[]);
        assert!(!format!("{error:?}").contains("hunter2"), "{error}");
    }
}

fn tls_works_with_the_right_ca_and_name_only(site: &Site) {
    let url = match &site.url[..2] {
        "po" => format!("{}?sslmode=verify-full&sslrootcert=", site.url),
        "my" => format!("{}?ssl-mode=VERIFY_IDENTITY&ssl-ca=", site.url),
        "re" => format!("{}?ssl_ca_certs=", variable("REDIS_TLS")),
        "et" => format!("{}/{}?tls_ca=", variable("ETCD_TLS"), fresh_name()),
        // Its first handshake is slow, on a cold JVM.
        _ => format!(
            "{}/{}?timeout=20s&connect_wait=0s&tls_ca=",
            variable("ZOOKEEPER_TLS"),
            fresh_name()
        ),
    };
    let with_ca = |name: &str| format!("{url}{}/{name}.pem", variable("DIR"));
    generate(&with_ca("ca")).unwrap();
    let cause = if url.starts_with("zk") { "TLS" } else { "certificate" };
    assert_fails(generate(&with_ca("other-ca")), ErrorKind::Store, &[cause]);
    assert_fails(
        generate(&with_ca("ca").replace("127.0.0.1", "localhost")),
        ErrorKind::Store,
        &[cause],
    );
    assert_fails(generate(&with_ca("missing")), InvalidConfig, &["missing.pem"]);
    assert_fails(generate(&format!("{url}/dev/zero")), InvalidConfig, &["1 MiB"]);
    if !url.starts_with(['z', 'e']) {
        assert_fails(generate(url.rsplit_once(['&', '?']).unwrap().0), ErrorKind::Store, &[cause]);
    }
}

fn a_role_that_cannot_create_tables_works_on_the_documented_ones(site: &Site) {
    let (admin, user) = (Sql::connect(&site.url), fresh_name());
    let (dialect, account, create) = match admin {
        Sql::Postgres(_) => ("-- PostgreSQL", user.clone(), "PASSWORD"),
        Sql::MySql(_) => ("-- MySQL", format!("{user}@'127.0.0.1'"), "IDENTIFIED BY"),
    };
    admin.run(&format!("CREATE USER {account} {create} 's3cr@t/pw'"));
    if let Sql::MySql(_) = admin {
        admin.run(&format!("GRANT SELECT, INSERT, UPDATE ON * TO {account}"));
    }
    let url = site.url.replacen("flakegen", &user, 1);
    assert_fails(generate(&url), ErrorKind::Store, &["denied"]);

    let tables = include_str!("../../docs/stores.md")
        .split_once(dialect)
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0;
    for statement in tables.split(';').filter(|statement| !statement.trim().is_empty()) {
        admin.run(statement);
    }
    admin.run(&format!("GRANT SELECT, INSERT, UPDATE ON flakegen_workers TO {account}"));
    admin.run(&format!("GRANT SELECT, INSERT, UPDATE ON leaf_alloc TO {account}"));
    generate(&url).unwrap();
    assert!(Segments::builder(&Store::open(&url).unwrap(), "invoice").create(true).build().is_ok());
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_redis_that_can_forget_is_refused_unless_the_user_opts_in() {
    let url = variable("REDIS_VOLATILE");
    let redis = Redis::connect(&url);
    let configure = |settings: &str| {
        redis.run::<()>(&format!("CONFIG SET {settings}").split(' ').collect::<Vec<_>>())
    };
    configure("appendonly yes maxmemory 1gb maxmemory-policy allkeys-lru");
    assert_fails(generate(&url), InvalidConfig, &["evicts"]);
    configure("appendonly no maxmemory 0");
    assert_fails(generate(&url), InvalidConfig, &["appendonly", "allow_volatile=true"]);
    generate(&format!("{url}?allow_volatile=true")).unwrap();
}

fn each_documented_grant_suffices(site: &Site) {
    let (admin, user) = (Sql::connect(&site.url), fresh_name());
    leased(site.lease().baidu_worker_node("host", 1)).unwrap();
    site.counter().build().unwrap();
    let (dialect, account, create) = match admin {
        Sql::Postgres(_) => ("-- Grants, PostgreSQL", user.clone(), "PASSWORD"),
        Sql::MySql(_) => ("-- Grants, MySQL", format!("{user}@'127.0.0.1'"), "IDENTIFIED BY"),
    };
    admin.run(&format!("CREATE USER {account} {create} 's3cr@t/pw'"));
    let grants =
        include_str!("../../docs/stores.md").split_once(dialect).unwrap().1.lines().skip(1);
    for grant in grants.take_while(|line| line.starts_with("GRANT")) {
        admin.run(&grant.replace("TO ids", &format!("TO {account}")));
    }
    let url = site.url.replacen("flakegen", &user, 1);
    flakegen::backend::check(|| Store::open(&url)).unwrap();
    let store = Store::open(&url).unwrap();
    leased(Lease::new(&store, "orders").baidu_worker_node("host", 1).create(false)).unwrap();
    Segments::builder(&store, "invoice").skip_after_failover(1_000).build().unwrap();
    assert!(
        site.back_door.record("orders", -2).contains(" server=")
            && site.back_door.record("invoice", -10).contains(" server=")
    );
}

fn a_table_without_its_key_is_refused(site: &Site) {
    let admin = Sql::connect(&site.url);
    admin.run("CREATE TABLE flakegen_workers (namespace VARCHAR(128), worker BIGINT, record VARCHAR(300), UNIQUE (namespace, worker, record))");
    admin.run("CREATE TABLE leaf_alloc (id INT, biz_tag VARCHAR(128), max_id BIGINT, step INT, update_time TIMESTAMP)");
    admin.run("CREATE INDEX not_unique ON leaf_alloc (biz_tag)");
    assert_fails(
        generate(&site.url),
        ErrorKind::StoreData,
        &["flakegen_workers", "PRIMARY KEY (namespace, worker)"],
    );
    assert_fails(
        site.counter().build(),
        ErrorKind::StoreData,
        &["leaf_alloc", "PRIMARY KEY (biz_tag)"],
    );
    admin.run("CREATE UNIQUE INDEX a ON flakegen_workers (worker, namespace)");
    admin.run("CREATE UNIQUE INDEX b ON leaf_alloc (biz_tag)");
    assert!(generate(&site.url).is_ok() && site.counter().build().is_ok());
}

fn a_path_that_exists_under_a_read_only_parent_works(site: &Site) {
    use zookeeper_client::{Acls, CreateMode};
    let (server, name) = site.url.rsplit_once('/').unwrap();
    let admin = crate::servers::zookeeper_client(server, false);
    let open = CreateMode::Persistent.with_acls(Acls::anyone_all());
    crate::servers::block_on(async {
        admin.mkdir(&format!("/{name}/ours"), &open).await.unwrap();
        admin.set_acl(&format!("/{name}"), &Acls::anyone_read(), None).await.unwrap();
    });
    generate(&format!("{}/ours", site.url)).unwrap();
    assert_fails(
        generate(&format!("{}/other", site.url)),
        ErrorKind::Store,
        &["cannot create", "/other"],
    );
}

/// Each URL ends in an unknown option, so none gets as far as a connection.
#[test]
fn no_mangled_url_panics_or_shows_its_password() {
    let mut random = fastrand::Rng::with_seed(4);
    let pieces = [
        ",", ":", "/", "?", "&", "=", "@", "%", "%00", "%ff", "[", "]", "é", " ", "host=", "port=",
        "schema=", "tls_key=",
    ];
    for scheme in ["postgres", "mysql", "redis", "rediss+sentinel", "zk", "etcd"] {
        for _ in 0..2_000 {
            let mut parts =
                vec!["//", "user", ":hunter2", "@", "127.0.0.1", ":1", "/0", "?timeout=1s"];
            for _ in 0..random.usize(1..4) {
                // Not inside the login, where the result would be another password or none.
                let place = random.usize(4..=parts.len());
                parts.splice(
                    place..(place + random.usize(..2)).min(parts.len()),
                    random.choice(pieces),
                );
            }
            let url = format!("{scheme}:{}?a&unknown=option", parts.concat());
            assert!(
                !assert_fails(Store::open(&url), InvalidConfig, &[])
                    .to_string()
                    .contains("hunter2"),
                "{url}"
            );
        }
    }
}
