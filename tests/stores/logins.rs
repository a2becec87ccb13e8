//! Passwords, TLS and rights.

use flakegen::ErrorKind::{self, InvalidConfig};
use flakegen::{Error, Lease, Segments, Store};

use crate::servers::{Redis, Sql, fresh_name, variable};
use crate::site::{Site, leased};
use crate::support::assert_fails;

crate::conformance!([postgres mysql redis zookeeper]:
    a_wrong_password_is_refused_and_never_shown,
    tls_works_with_the_right_ca_and_name_only,
);
crate::conformance!([postgres mysql]: a_role_that_cannot_create_tables_works_on_the_documented_ones);

fn generate(url: &str) -> Result<(), Error> {
    leased(Lease::new(&Store::open(url)?, "orders"))?.next_id().map(drop)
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
        _ => format!("{}/{}?tls_ca=", variable("ZOOKEEPER_TLS"), fresh_name()),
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
    if !url.starts_with("zk") {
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
