//! URLs and variables that psql reads in its own way.

use flakegen::{ErrorKind, Store};

use crate::command;
use crate::daemons::{Kind::Postgres, free_port, run};
use crate::support::assert_fails;

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_url_that_names_its_server_twice_stays_where_it_worked_and_says_so() {
    let [mut front, option] = [(); 2].map(|()| Postgres.start(""));
    let socket = format!("host={}/data&port={}", option.folder.path().display(), option.port);
    let url = Postgres.url(&[front.port]);
    let advice = format!("?host=127.0.0.1&port={}", front.port);
    let warning = |url: &str| Store::open(url).unwrap().warnings().concat();
    assert!(warning(&format!("{url}?port={}", option.port)).ends_with(&advice));
    assert_eq!(warning(&format!("{url}?port={}", front.port)), "");

    // Cloud SQL's URLs work because nothing listens on the host in front.
    assert!(warning(&format!("{}?{socket}", Postgres.url(&[free_port()]))).ends_with(&socket));

    let late = crate::proxy::Proxy::before(&Postgres.url(&[option.port]));
    late.faults().is_down = true;
    let store = Store::open(&format!("{url}?host=127.0.0.1&port={}", late.address.port())).unwrap();
    assert!(store.warnings()[0].ends_with(&advice));
    late.faults().is_down = false;
    front.kill();
    assert_fails(store.namespaces(), ErrorKind::Store, &["not the server on which"]);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn variables_and_the_password_file_work_as_in_psql_or_get_a_remark() {
    let [url, folder] =
        ["POSTGRES", "DIR"].map(|name| std::env::var(format!("FLAKEGEN_TEST_{name}")).unwrap());
    let port = url.rsplit([':', '/']).nth(1).unwrap();
    let remarks =
        |url: &str, variables: &[(&str, &str)]| command(url, "segment list", variables)[1].clone();
    assert!(remarks(&url, &[("PGSERVICE", "shop")]).contains("PGSERVICE is ignored"));
    for mode in ["", "prefer", "disable"] {
        let variables = [("PGSSLROOTCERT", "system"), ("PGSSLMODE", mode)];
        assert!(remarks(&url, &variables).contains("invalid peer certificate"), "{mode}");
    }

    let user = run("id -un", &[]);
    let role = format!(
        "DO $$ BEGIN CREATE ROLE \"{user}\" LOGIN SUPERUSER PASSWORD 'own'; EXCEPTION WHEN duplicate_object THEN END $$"
    );
    run(&format!("psql -X {url} -c"), &[&role]);
    let file = tempfile::NamedTempFile::new().unwrap();
    let lines = format!(
        "127.0.0.1:*:*:{user}:own\n{folder}/postgres:*:*:flakegen:s3cr@t/pw\n127.0.0.1:*:*:flakegen:s3cr@t/pw\n"
    );
    std::fs::write(&file, lines).unwrap();
    let passfile = ("PGPASSFILE", file.path().to_str().unwrap());
    for url in [
        format!("postgres://127.0.0.1:{port}/postgres"),
        format!("postgres://flakegen:@127.0.0.1:{port}/postgres"),
        format!("postgres://flakegen@/postgres?host={folder}/postgres&port={port}"),
    ] {
        assert_eq!(remarks(&url, &[passfile]), "", "{url}");
    }
    let remark = remarks("postgres://flakegen@127.0.0.1/postgres", &[passfile, ("PGPORT", port)]);
    assert!(remark.starts_with("warning: PGPORT has a say"), "{remark}");
}
