//! What each route answers.

use std::io::Write;

use flakegen::{Format, Id, Layout};

use crate::served::Served;
use crate::{create, with_store};

#[test]
fn ids_come_as_rising_strings() {
    let server = Served::start("--worker 1");
    let ids = [server.get("/ids").list("ids"), server.get("/ids?n=10000").list("ids")].concat();
    assert!(ids.len() == 10_001 && ids.is_sorted_by(|a, b| a < b));
}

#[test]
fn ids_come_in_the_form_that_is_asked_for() {
    let server = Served::start("--worker 2");
    let text = |query| server.get(query).json()["ids"][0].as_str().unwrap().to_owned();
    let worker =
        |text: &str| Layout::DEFAULT.decode(Id::parse(text, Format::Base32).unwrap()).worker();
    assert_eq!(worker(&text("/ids?format=base32")), 2);
    assert_eq!(worker(text("/ids?format=typed&prefix=ord").strip_prefix("ord_").unwrap()), 2);
}

#[test]
fn convert_gives_what_the_command_gives_and_reverses_it() {
    let mut key = tempfile::NamedTempFile::new().unwrap();
    writeln!(key, "a={}", "07".repeat(32)).unwrap();
    let key = format!("--key-file {}", key.path().display());
    let server = Served::start(&format!("--worker 3 {key}"));
    let line = format!("convert --to public --prefix ord {key} 17 18");
    let printed =
        String::from_utf8(crate::served::flakegen(&line).output().unwrap().stdout).unwrap();
    let public: Vec<_> = printed.lines().collect();

    let answer = server.get("/convert?from=decimal&to=public&prefix=ord&id=17&id=18");
    assert_eq!(answer.json()["ids"], serde_json::json!(public));
    let back = format!("/convert?from=public&to=decimal&prefix=ord&id={}", public[1]);
    assert_eq!(server.get(&back).list("ids"), [18]);
    assert_eq!(server.get(&back.replace("prefix=ord", "prefix=usr")).status, 400);
}

#[test]
fn a_counters_name_can_be_any_text() {
    let (_folder, _, server) = with_store(&["a \"b\" 订"], "");
    let answer = server.ask("POST /counters/a%20%22b%22%20%E8%AE%A2?n=3", "").unwrap();
    assert_eq!(answer.list("numbers"), [1, 2, 3]);
    let metrics = server.get("/metrics").body;
    assert!(metrics.contains(r#"flakegen_counter_ready{counter="a \"b\" 订"} 1"#), "{metrics}");
}

#[test]
fn dated_numbers_have_the_day_of_their_zone() {
    let (_folder, _, server) = with_store(&["invoice"], "");
    // These zones are 26 hours apart, so they never have the same day.
    let [east, west] = ["+14:00", "-12:00"].map(|zone| {
        let answer = server.get(&format!("/counters/invoice?per=day&tz={zone}&n=2"));
        serde_json::from_value::<[String; 2]>(answer.json()["numbers"].clone()).unwrap()
    });
    assert!(east[0] > west[0], "{east:?} {west:?}");
    for [first, second] in [east, west] {
        assert_eq!((&first[8..], &second[8..]), ("-0001", "-0002"));
    }
}

#[test]
fn a_request_never_creates_a_counter_and_finds_one_that_is_new() {
    let (_folder, store, server) = with_store(&[], "");
    for path in ["/counters/new", "/counters/new?per=day"] {
        assert_eq!(server.get(path).status, 404, "{path}");
    }
    assert!(store.counter_names().unwrap().is_empty());
    create(&store, "new");
    assert_eq!(server.get("/counters/new").list("numbers"), [1]);
}

#[test]
fn a_parameter_that_is_unknown_or_wrong_gets_400_and_uses_no_number() {
    let (_folder, _, server) = with_store(&["x"], "");
    let long = format!("/counters/{}", "x".repeat(129));
    for (path, word) in [
        ("/ids?count=5", "count"),
        ("/ids?namespace=users", "namespace"),
        ("/ids?n=1&n=2", "more than once"),
        ("/ids?n=0", "10000"),
        ("/ids?n=10001", "10000"),
        ("/ids?n=", "10000"),
        ("/ids?format=roman", "base32"),
        ("/ids?format=public&prefix=ord", "FLAKEGEN_KEY"),
        ("/counters/x?period=day", "period"),
        ("/counters/x?per=week", "month"),
        ("/counters/x?tz=UTC", "per="),
        ("/counters/x?per=day&tz=Nowhere", "Nowhere"),
        ("/counters/%ff", "UTF-8"),
        ("/counters/..%2Fx", "path"),
        (&long, "128"),
        ("/convert?to=hex", "id="),
        ("/convert?to=hex&id=x", "x"),
        ("/convert?to=hex&prefix=ord&id=1", "prefix"),
        ("/health?verbose=1", "verbose"),
    ] {
        let answer = server.get(path);
        assert!(answer.status == 400 && answer.body.contains(word), "{path}: {}", answer.body);
    }
    assert_eq!(server.get("/counters/x").list("numbers"), [1]);
}

#[test]
fn metrics_count_the_requests_and_what_was_given_out() {
    let (_folder, _, server) = with_store(&["x"], "");
    let paths = ["/ids?n=5", "/ids", "/ids?n=0", "/counters/x?n=3", "/api/segment/get/x", "/none"];
    assert_eq!(paths.map(|path| server.get(path).status), [200, 200, 400, 200, 200, 404]);
    let metrics = server.get("/metrics").body;
    for line in [
        r#"flakegen_requests_total{route="/ids",status="200"} 2"#,
        r#"flakegen_requests_total{route="/ids",status="400"} 1"#,
        r#"flakegen_requests_total{route="/counters",status="200"} 1"#,
        r#"flakegen_requests_total{route="unknown",status="404"} 1"#,
        "flakegen_ids_total 6",
        "flakegen_numbers_total 4",
        "flakegen_ready 1",
        "flakegen_store_warnings 0",
        "# TYPE flakegen_lease_remaining_seconds gauge",
        "# TYPE flakegen_failed_renewals_total counter",
    ] {
        assert!(metrics.lines().any(|own| own == line), "{line} is not in {metrics}");
    }
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn health_shows_the_stores_warnings() {
    let url = std::env::var("FLAKEGEN_TEST_REDIS_VOLATILE").unwrap();
    let options = format!("--namespace warned_{} --create --ttl 1s", std::process::id());
    let server = Served::start(&format!("--store {url}?allow_volatile=true {options}"));
    let health = server.get("/health").json();
    assert!(health["is_ready"] == true && health["warnings"][0].is_string(), "{health}");
}

#[test]
fn leafs_routes_give_bare_numbers() {
    let (_folder, _, server) = with_store(&["order"], " --pool 7..8");
    for (method, end, number) in [("GET", "", "1"), ("POST", "?any=1", "2"), ("GET", "/", "3")] {
        let ask = |path| server.ask(&format!("{method} {path}{end}"), "").unwrap();
        let id: Id = ask("/api/snowflake/get/any").body.parse().unwrap();
        assert_eq!(Layout::LEAF.decode(id).worker(), 7);
        assert_eq!(ask("/api/segment/get/order").body, number);
        assert_eq!(ask("/api/segment/get/unknown").status, 500);
    }
}

#[test]
fn leafs_decoder_takes_a_query_or_a_form() {
    let server = Served::start("--worker 4 --tz +08:00");
    let parts = serde_json::json!(
        {"timestamp": "1577820376771(2020-01-01 03:26:16.771)", "workerId": "327", "sequenceId": "0"}
    );
    assert_eq!(server.get("/decodeSnowflakeId?snowflakeId=1212092628029698048").json(), parts);
    let form = "snowflakeId=1212092628029698048";
    assert_eq!(
        server.post("/decodeSnowflakeId", "application/x-www-form-urlencoded", form).json(),
        parts
    );
    let bad = server.get("/decodeSnowflakeId?snowflakeId=x");
    assert!(bad.status == 200 && bad.json()["errorMsg"].is_string());
}

#[test]
fn without_a_store_there_are_no_counters() {
    let server = Served::start("--worker 5");
    let paths = ["/api/segment/get/order", "/counters/order"];
    assert_eq!(paths.map(|path| server.get(path).status), [500, 404]);
}

#[test]
fn each_request_but_a_probe_must_give_the_token() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all("\u{feff}s3cret\r\n".as_bytes()).unwrap();
    let server = Served::start(&format!("--worker 6 --token-file {}", file.path().display()));
    for (given, status) in
        [("", 401), ("Bearer s3cre", 401), ("Basic s3cret", 401), ("bearer s3cret", 200)]
    {
        for path in ["/ids", "/metrics", "/convert?id=1", "/api/snowflake/get/a"] {
            let answer =
                server.ask(&format!("GET {path}"), &format!("authorization: {given}\r\n")).unwrap();
            assert_eq!(answer.status, status, "{given} {path}");
        }
    }
    assert_eq!(server.get("/health").body, r#"{"is_ready":true}"#);
    assert_eq!(server.get("/live").status, 200);
}
