//! A PostgreSQL URL and its environment lead where psql's would, or are refused.

use std::process::Command;

use crate::command;
use crate::daemons::{Daemon, Kind::Postgres, run};

type Variables<'a> = &'a [(&'a str, &'a str)];

/// A server with two databases. Each has one counter, whose name says where it is.
fn labelled(label: &str) -> Daemon {
    let server = Postgres.start("");
    Postgres.ask(server.port, "CREATE DATABASE ids");
    for database in ["postgres", "ids"] {
        let url = format!("postgres://ids@127.0.0.1:{}/{database}", server.port);
        let [_, said] = command(&url, &format!("segment create {label}_{database}"), &[]);
        assert!(!said.contains("error"), "{said}");
    }
    server
}

/// The counter that psql finds, or `None` if it cannot connect.
fn found_by_psql(url: &str, variables: Variables<'_>) -> Option<String> {
    let mut psql = Command::new("psql");
    psql.args(["-XAtw", url, "-c", "SELECT biz_tag FROM leaf_alloc"]);
    let output = psql.envs(variables.iter().copied()).output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap().trim().to_owned())
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_url_and_its_variables_lead_where_psql_goes() {
    let servers = ["first", "second"].map(labelled);
    let down = crate::proxy::Proxy::before(&Postgres.url(&[servers[0].port]));
    down.faults().is_down = true;
    let [a, b, closed] =
        [servers[0].port, servers[1].port, down.address.port()].map(|n| n.to_string());
    let socket = format!("{}/data", servers[1].folder.path().display());
    let cases: &[(String, Variables<'_>)] = &[
        (format!("ids@127.0.0.1:{a}/postgres?port={b}"), &[]),
        (format!("ids@127.0.0.1:{a}/postgres?dbname=ids"), &[]),
        (format!("ids@127.0.0.1:{a}/ids?host={socket}&port={b}"), &[]),
        (format!("ids@127.0.0.1:{a}/ids?port={closed}"), &[]),
        (format!("ids@127.0.0.1:{a}/ids?port={a},{b}"), &[]),
        (format!("ids@127.0.0.1:{b},127.0.0.1:{a}/ids"), &[]),
        (format!("nobody@127.0.0.1:{a}/ids?user=ids"), &[]),
        (format!("ids@127.0.0.1:{a}/ids"), &[("PGPORT", &b), ("PGDATABASE", "postgres")]),
        (format!("ids:pw@127.0.0.1:{a}"), &[("PGDATABASE", "postgres")]),
        (format!("ids:pw@127.0.0.1:{a}?dbname="), &[("PGDATABASE", "postgres")]),
        ("ids:pw@127.0.0.1/ids".to_owned(), &[("PGPORT", &b)]),
        (format!("ids@{}/ids", socket.replace('/', "%2F")), &[("PGPORT", &b)]),
        (format!("ids@:{b}/ids"), &[("PGHOST", &socket)]),
        (format!("ids@localhost:{a}/ids"), &[("PGHOSTADDR", "127.0.0.1")]),
        (format!("ids@/ids?host={socket}&port={a}"), &[("PGHOSTADDR", "127.0.0.1")]),
        (format!("ids@127.0.0.1:{a}/ids"), &[("PGHOSTADDR", "127.0.0.1,127.0.0.1")]),
        (format!("127.0.0.1:{a}"), &[("PGUSER", "ids")]),
        (format!("ids@127.0.0.1:{a}"), &[("PGOPTIONS", "-c search_path=information_schema")]),
        (format!("ids@127.0.0.1:{a}"), &[("PGSSLMODE", "require")]),
        (format!("ids@127.0.0.1:{a}"), &[("PGCHANNELBINDING", "require")]),
        (format!("ids@127.0.0.1:{a}"), &[("PGTARGETSESSIONATTRS", "read-only")]),
        (format!("ids@127.0.0.1:{a}"), &[("PGSSLROOTCERT", "/none"), ("PGSSLCERT", "/none")]),
        (format!("ids@/ids?host={socket}&port={b}&sslmode=require"), &[]),
        (String::new(), &[("PGHOST", "127.0.0.1"), ("PGPORT", &b), ("PGUSER", "ids")]),
    ];
    let mut connected = 0;
    for (rest, variables) in cases {
        let url = format!("postgres://{rest}");
        let impatient =
            format!("{url}{}connect_wait=0s", if url.contains('?') { '&' } else { '?' });
        let [listed, said] = command(&impatient, "segment list", variables);
        let ours = listed
            .split_whitespace()
            .find(|word| word.ends_with("_ids") || word.ends_with("_postgres"));
        assert_eq!(ours, found_by_psql(&url, variables).as_deref(), "{url} {variables:?}: {said}");
        assert!(!said.contains("PG") || said.starts_with("error"), "{said}");
        connected += usize::from(ours.is_some());
    }
    assert_eq!(connected, 17);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_variable_that_cannot_be_honoured_is_refused_by_name() {
    let url = std::env::var("FLAKEGEN_TEST_POSTGRES").unwrap();
    for (name, value) in [
        ("PGSERVICE", "shop"),
        ("PGREQUIREAUTH", "scram-sha-256"),
        ("PGREQUIREPEER", "postgres"),
        ("PGGSSENCMODE", "require"),
        ("PGSSLCRL", "revoked.pem"),
        ("PGSSLMINPROTOCOLVERSION", "TLSv1.3"),
        ("PGTARGETSESSIONATTRS", "prefer-standby"),
    ] {
        let [_, said] = command(&url, "segment list", &[(name, value)]);
        assert!(said.starts_with("error") && said.contains(name), "{said}");
    }
    assert_eq!(command(&format!("{url}?service="), "segment list", &[("PGSERVICE", "a")])[1], "");
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn the_systems_roots_in_the_variable_demand_verified_tls() {
    let url = std::env::var("FLAKEGEN_TEST_POSTGRES").unwrap();
    for mode in ["", "prefer", "disable"] {
        let variables = [("PGSSLROOTCERT", "system"), ("PGSSLMODE", mode)];
        let [_, said] = command(&url, "segment list", &variables);
        assert!(said.contains("invalid peer certificate"), "{mode}: {said}");
    }
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn the_ca_in_the_home_folder_verifies_the_server() {
    let [url, folder] =
        ["POSTGRES", "DIR"].map(|name| std::env::var(format!("FLAKEGEN_TEST_{name}")).unwrap());
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join(".postgresql")).unwrap();
    let said_with = |ca: &str| {
        std::fs::copy(format!("{folder}/{ca}"), home.path().join(".postgresql/root.crt")).unwrap();
        let variables = [("HOME", home.path().to_str().unwrap()), ("PGSSLMODE", "require")];
        command(&url, "segment list", &variables)[1].clone()
    };
    assert_eq!(said_with("ca.pem"), "");
    assert!(said_with("other-ca.pem").contains("invalid peer certificate"));
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn the_password_file_works_as_in_psql() {
    let [url, folder] =
        ["POSTGRES", "DIR"].map(|name| std::env::var(format!("FLAKEGEN_TEST_{name}")).unwrap());
    let port = url.rsplit([':', '/']).nth(1).unwrap();
    let user = run("id -un", &[]);
    let role = format!(
        "DO $$ BEGIN CREATE ROLE \"{user}\" LOGIN SUPERUSER PASSWORD 'own'; EXCEPTION WHEN duplicate_object THEN END $$"
    );
    run(&format!("psql -X {url} -c"), &[&role]);
    let file = tempfile::NamedTempFile::new().unwrap();
    let lines = format!(
        "# ids\r\nother:*:*:*:no\r\n127.0.0.1:*:*:{user}:own\r\n\
         {folder}/postgres:*:*:flakegen:s3cr@t/pw\r\n127.0.0.1:{port}:*:flakegen:s3cr@t/pw\r\n"
    );
    std::fs::write(&file, lines).unwrap();
    let passfile = ("PGPASSFILE", file.path().to_str().unwrap());
    for url in [
        format!("postgres://127.0.0.1:{port}/postgres"),
        format!("postgres://flakegen:@127.0.0.1:{port}/postgres"),
        format!("postgres://flakegen@/postgres?host={folder}/postgres&port={port}"),
    ] {
        assert!(command(&url, "segment list", &[])[1].starts_with("error"), "{url}");
        assert_eq!(command(&url, "segment list", &[passfile])[1], "", "{url}");
    }
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_password_in_the_url_wins_over_the_variable() {
    let url = std::env::var("FLAKEGEN_TEST_POSTGRES").unwrap();
    let said = |url: &str, password| command(url, "segment list", &[("PGPASSWORD", password)]);
    assert_eq!(said(&url, "wrong")[1], "");
    assert_eq!(said(&url.replace(":s3cr%40t%2Fpw", ""), "s3cr@t/pw")[1], "");
}
