//! Certificates as servers really have them.

use flakegen::ErrorKind::{self, InvalidConfig};
use flakegen::Store;

use crate::daemons::{Daemon, Kind, as_postgres, folder, free_port, run};
use crate::generate;
use crate::support::assert_fails;

crate::on_each!([postgres Postgres, mysql MySql, redis Redis]:
    a_self_signed_certificate_is_accepted_when_it_is_the_one_given,
    a_client_certificate_is_presented_and_the_name_check_can_be_left_out,
);

fn shared(name: &str) -> String {
    format!("{}/{name}", std::env::var("FLAKEGEN_TEST_DIR").unwrap())
}

/// A server with a new certificate, made with these arguments to `openssl req`, and its URL.
fn secured(kind: Kind, arguments: &str, wants_client: bool) -> (Daemon, String, tempfile::TempDir) {
    let files = folder();
    let [cert, key, hba] =
        ["cert.pem", "key.pem", "hba"].map(|name| files.path().join(name).display().to_string());
    run(
        &format!(
            "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=db -out {cert} -keyout {key} {arguments}"
        ),
        &[],
    );
    let (ca, tls_port) = (shared("ca.pem"), free_port());
    let options = match kind {
        Kind::Postgres => {
            if !as_postgres().is_empty() {
                run("chown postgres", &[&key]);
            }
            let rule = if wants_client { "clientcert=verify-ca" } else { "" };
            // The tests' own client comes without TLS, as another user would.
            std::fs::write(
                &hba,
                format!("hostssl all secure all trust {rule}\nhostnossl all ids all trust\n"),
            )
            .unwrap();
            format!(
                "-c ssl=on -c ssl_cert_file={cert} -c ssl_key_file={key} -c ssl_ca_file={ca} -c hba_file={hba}"
            )
        }
        Kind::MySql => format!("--ssl-cert={cert} --ssl-key={key} --ssl-ca={ca}"),
        Kind::Redis => format!(
            "--tls-port {tls_port} --tls-cert-file {cert} --tls-key-file {key} --tls-ca-cert-file {ca} --tls-auth-clients {}",
            if wants_client { "yes" } else { "no" }
        ),
    };
    let server = kind.start(&options);
    let url = kind.url(&[server.port]);
    let url = match kind {
        Kind::Postgres => {
            kind.ask(server.port, "CREATE ROLE secure LOGIN SUPERUSER");
            url.replace("ids@", "secure@") + "?sslmode=require"
        }
        Kind::MySql => {
            let rule = if wants_client { "X509" } else { "SSL" };
            kind.ask(
                server.port,
                &format!(
                    "GRANT ALL ON *.* TO secure@'127.0.0.1' IDENTIFIED BY 'pw' REQUIRE {rule}"
                ),
            );
            url.replace("root@", "secure:pw@") + "?ssl-mode=REQUIRED"
        }
        Kind::Redis => format!("rediss://127.0.0.1:{tls_port}?timeout=3s"),
    };
    (server, url, files)
}

fn a_self_signed_certificate_is_accepted_when_it_is_the_one_given(kind: Kind) {
    // MySQL's driver makes its own checks, and takes none that calls itself a CA.
    let arguments = match kind {
        Kind::MySql => "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1",
        Kind::Redis => "-addext subjectAltName=IP:127.0.0.1",
        Kind::Postgres => "",
    };
    let (_server, url, files) = secured(kind, arguments, false);
    let own = format!("{url}&tls_ca={}/cert.pem", files.path().display());
    generate(&own).unwrap();
    assert_fails(generate(&url), ErrorKind::Store, &["certificate", "=FILE"]);
    assert_fails(
        generate(&format!("{url}&tls_ca={}", shared("ca.pem"))),
        ErrorKind::Store,
        &["certificate"],
    );
    if kind != Kind::Postgres {
        assert_fails(
            generate(&own.replace("127.0.0.1", "localhost")),
            ErrorKind::Store,
            &["tls_check_name=false"],
        );
    }
    if kind != Kind::Redis {
        generate(&url.replace("=require", "=prefer").replace("REQUIRED", "PREFERRED")).unwrap();
    }
}

/// As stock MySQL's own certificate, this one names no host.
fn a_client_certificate_is_presented_and_the_name_check_can_be_left_out(kind: Kind) {
    let signed = format!(
        "-CA {} -CAkey {} -addext basicConstraints=CA:FALSE",
        shared("ca.pem"),
        shared("ca.key")
    );
    let (_server, url, _files) = secured(kind, &signed, true);
    let client = format!("&tls_cert={}&tls_key={}", shared("client.pem"), shared("client.key"));
    let with_ca = |name| format!("{url}&tls_ca={}", shared(name));
    generate(&format!("{}{client}&tls_check_name=false", with_ca("ca.pem"))).unwrap();
    assert_fails(
        Store::open(&format!("{}{client}", with_ca("ca.pem"))),
        ErrorKind::Store,
        &["tls_check_name=false"],
    );
    assert_fails(
        Store::open(&format!("{}{client}&tls_check_name=false", with_ca("other-ca.pem"))),
        ErrorKind::Store,
        &["certificate"],
    );
    assert_fails(
        Store::open(&format!("{}&tls_check_name=false", with_ca("ca.pem"))),
        ErrorKind::Store,
        &[],
    );
    assert_fails(
        Store::open(&format!("{url}&tls_cert={}", shared("client.pem"))),
        InvalidConfig,
        &["tls_key"],
    );
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn with_no_mode_postgres_uses_tls_where_it_is_offered_and_allowed() {
    let (_server, url, _files) = secured(Kind::Postgres, "", false);
    let bare = url.split_once('?').unwrap().0;
    for (url, mode) in [(bare, ""), (bare, "require"), (&bare.replace("secure@", "ids@"), "")] {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_flakegen"));
        let output =
            command.args(["workers", "--store", url]).env("PGSSLMODE", mode).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert_fails(
        Store::open(&format!("{bare}?sslmode=disable")),
        ErrorKind::Store,
        &["pg_hba.conf"],
    );
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn with_no_mode_mysql_uses_tls_where_it_is_offered() {
    let (server, url, _files) = secured(Kind::MySql, "", false);
    Kind::MySql.ask(server.port, "SET GLOBAL require_secure_transport = 1");
    let bare = url.split_once('?').unwrap().0;
    generate(bare).unwrap();
    assert_fails(Store::open(&format!("{bare}?ssl-mode=DISABLED")), ErrorKind::Store, &["ERROR"]);
}

/// The system's roots trust the servers here, so only the CA file can be what refuses them.
#[test]
#[ignore = "needs scripts/with-stores"]
fn a_ca_file_means_that_ca_alone() {
    for server in ["POSTGRES", "MYSQL", "REDIS_TLS", "ETCD_TLS", "ZOOKEEPER_TLS"] {
        let url = std::env::var(format!("FLAKEGEN_TEST_{server}")).unwrap();
        let said_with = |ca: &str| {
            let url = format!("{url}?timeout=20s&connect_wait=0s&tls_check_name=false&tls_ca={ca}");
            crate::command(&url, "segment list", &[("SSL_CERT_FILE", &shared("ca.pem"))])[1].clone()
        };
        assert!(server == "ZOOKEEPER_TLS" || !said_with("system").contains("error"), "{server}");
        let said = said_with(&shared("other-ca.pem"));
        assert!(
            said.contains("invalid peer certificate") || said.contains("failed TLS"),
            "{server}: {said}"
        );
    }
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn etcd_and_zookeeper_take_the_same_options() {
    let client = format!("tls_cert={}&tls_key={}", shared("client.pem"), shared("client.key"));
    for server in ["ETCD_TLS", "ZOOKEEPER_TLS"] {
        let url = std::env::var(format!("FLAKEGEN_TEST_{server}"))
            .unwrap()
            .replace("127.0.0.1", "localhost");
        let with_ca = |name| {
            Store::open(&format!(
                "{url}/tls?timeout=20s&connect_wait=0s&{client}&tls_check_name=false&tls_ca={}",
                shared(name)
            ))
        };
        with_ca("ca.pem").unwrap();
        assert_fails(with_ca("other-ca.pem"), ErrorKind::Store, &["tls_ca"]);
    }
}
