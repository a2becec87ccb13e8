//! Settings as arguments. Variables belong to the whole process, so `tests/cli/settings.rs` has those.

use std::time::Duration;

use flakegen::{ErrorKind, Layout, Settings};

fn of(text: &str) -> Settings {
    Settings::default().set_all(text).unwrap()
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(outcome: Result<T, flakegen::Error>) -> String {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidConfig, "{error}");
    error.to_string()
}

#[test]
fn the_manual_shows_the_table() {
    let rows = Settings::ALL
        .iter()
        .map(|setting| format!("| `{}` | {} | {} |", setting.name, setting.default, setting.help));
    let manual = include_str!("../../docs/settings.md");
    let table = manual.lines().skip_while(|line| !line.starts_with("| setting |")).skip(2);
    let table: Vec<_> = table.take_while(|line| line.starts_with('|')).collect();
    assert_eq!(table.join("\n"), rows.collect::<Vec<_>>().join("\n"));
}

#[test]
fn the_defaults_in_the_table_are_those_of_the_builders() {
    let store = flakegen::Store::open("memory:").unwrap();
    let mut written_out = Settings::default();
    for name in ["create", "layout", "namespace", "ttl", "scatter", "quarantine", "max_wait"] {
        let setting = Settings::ALL.iter().find(|setting| setting.name == name).unwrap();
        written_out = written_out.set(name, setting.default).unwrap();
    }
    let folder = tempfile::TempDir::new().unwrap();
    let folder = flakegen::Store::open(&format!("file:{}", folder.path().display())).unwrap();
    let effect = |settings: &Settings| {
        let (lease, counter) = (settings.lease(&folder), settings.segments(&store, "n"));
        format!("{lease:?} {counter:?} {}", settings.layout())
    };
    assert_eq!(effect(&written_out), effect(&Settings::default()));
}

#[test]
fn settings_reach_a_leased_generator() {
    let ids = of("store=memory: layout=twitter pool=5..6 ttl=2m").generator().unwrap();
    assert_eq!((ids.layout(), ids.status().workers()), (Layout::TWITTER, 5..6));
    assert!(ids.status().lease_remaining().unwrap() > Duration::from_secs(100));
}

#[test]
fn settings_reach_a_fixed_generator() {
    let ids = of("workers=4..6 private=true layout=time=41,worker=9,sequence=12,epoch=2021-03-04");
    let status = ids.generator().unwrap().status();
    assert_eq!((status.workers(), status.is_private()), (4..6, true));
}

#[test]
fn settings_reach_a_counter() {
    let settings = of("store=memory: create=yes start=100 stride=10 offset=3");
    let numbers = settings.segments(&settings.store().unwrap(), "n").build().unwrap();
    assert_eq!([(); 2].map(|()| numbers.next_id().unwrap().get()), [103, 113]);
}

#[test]
fn an_unknown_setting_or_a_bad_value_is_refused_by_name() {
    for (text, words) in [
        ("namespce=orders", "unknown setting \"namespce\""),
        ("ttl=10", "ttl: expected a time with its unit"),
        ("worker=-1", "worker: expected a whole number"),
        ("pool=0-5", "pool: expected A..B"),
        ("create=maybe", "create: expected true or false, not \"maybe\""),
        ("layout=twiter", "layout: unknown layout"),
        ("ttl 10s", "NAME=VALUE"),
        ("namespace=\"open", "double quotes"),
    ] {
        let message = refusal(Settings::default().set_all(text));
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn arguments_that_contradict_each_other_are_refused() {
    assert!(refusal(of("worker=1 ttl=5s").generator()).contains("ttl cannot be used with"));
    assert!(refusal(of("worker=1 workers=0..2").generator()).contains("cannot be used with"));
    assert!(refusal(of("").generator()).contains("no worker id"));
}

#[test]
fn a_quoted_value_keeps_its_spaces() {
    let settings = of("\u{feff} namespace=\"big orders\"\r\n ttl=5s\n");
    assert_eq!((settings.namespace(), settings.text("ttl")), ("big orders", Some("5s")));
}

#[test]
fn no_secret_is_shown() {
    let url = "postgres://ids:hunter2@db/shop?sslmode=require";
    assert!(!format!("{:?}", of(&format!("store={url} key=hunter2"))).contains("hunter2"));
    let misplaced = ["ttl", "namespace", "layout", "stroe"].map(|name| format!("{name}={url}"));
    for text in misplaced.iter().map(String::as_str).chain([url, "hunter2"]) {
        assert!(!refusal(Settings::default().set_all(text)).contains("hunter2"), "{text}");
    }
}

/// The vectors that `bindings/python/tests/test_front_ends.py` runs against the command, the server, Python and C.
fn vectors(kind: &str) -> Vec<serde_json::Value> {
    let all: serde_json::Value =
        serde_json::from_str(include_str!("../fixtures/front_ends.json")).unwrap();
    let rows = all[kind].as_array().unwrap().iter().cloned();
    rows.filter(|row| cfg!(feature = "opaque") || row["key"].is_null()).collect()
}

fn form_of(row: &serde_json::Value) -> flakegen::Form {
    let mut settings = Settings::default();
    for name in ["key", "scope"] {
        if let Some(text) = row[name].as_str() {
            settings = settings.set(name, text).unwrap();
        }
    }
    settings.form(row["form"].as_str().unwrap(), row["prefix"].as_str()).unwrap()
}

#[test]
fn each_form_writes_and_reads_the_shared_vectors() {
    for row in vectors("texts") {
        let (id, text) =
            (row["id"].as_str().unwrap().parse().unwrap(), row["text"].as_str().unwrap());
        assert_eq!(form_of(&row).encode(id).unwrap(), text);
        assert_eq!(form_of(&row).parse(text).unwrap(), id);
    }
}

#[test]
fn each_form_refuses_the_shared_bad_texts() {
    for row in vectors("refused") {
        let error = form_of(&row).parse(row["text"].as_str().unwrap()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidId, "{row}");
    }
}

#[test]
fn the_shared_ids_decode_to_their_parts() {
    for row in vectors("parts") {
        let settings = Settings::default().set("layout", row["layout"].as_str().unwrap()).unwrap();
        let parts = settings.decode(row["id"].as_str().unwrap().parse().unwrap()).unwrap();
        let expected =
            ["unix_millis", "worker", "sequence"].map(|name| row[name].as_u64().unwrap());
        assert_eq!([parts.unix_millis(), parts.worker(), parts.sequence()], expected);
    }
}
