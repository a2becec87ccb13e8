//! The events that operators go by. A single test, since the subscriber is the process's.

#[path = "support/checks.rs"]
#[expect(dead_code, reason = "shared with the main suite")]
mod support;

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use flakegen::{Clock, Generator, Id, Layout, Lease, ManualClock, Store};
use support::{START, eventually};
use tracing::span::{self, Attributes, Record};
use tracing::{Event, Metadata, Subscriber};

type Fields = HashMap<&'static str, String>;

static EVENTS: Mutex<Vec<Fields>> = Mutex::new(Vec::new());

struct Recorder;

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() <= tracing::Level::INFO
    }

    fn event(&self, event: &Event<'_>) {
        let mut fields = Fields::new();
        event.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            fields.insert(field.name(), format!("{value:?}").trim_matches('"').to_owned());
        });
        EVENTS.lock().unwrap().push(fields);
    }

    fn new_span(&self, _: &Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

fn events(words: &str) -> Vec<Fields> {
    let events = EVENTS.lock().unwrap();
    events.iter().filter(|event| event["message"].contains(words)).cloned().collect()
}

/// The procedure of `docs/deploying.md`.
fn holder_of(id: Id) -> String {
    let (parts, number) =
        (Layout::DEFAULT.decode(id), |event: &Fields, name| event[name].parse::<u64>().unwrap());
    let covers = |event: &Fields| {
        let first = number(event, "first_worker");
        (first..first + number(event, "count")).contains(&parts.worker())
            && number(event, "from_millis") <= parts.unix_millis()
    };
    let latest = events("acquired a lease")
        .into_iter()
        .filter(covers)
        .max_by_key(|event| number(event, "from_millis"));
    latest.unwrap()["holder"].clone()
}

#[test]
fn build_says_what_it_waits_for_and_an_id_leads_to_the_process_that_issued_it() {
    tracing::subscriber::set_global_default(Recorder).unwrap();
    let lease = Lease::new(&Store::open("memory:").unwrap(), "orders");
    let start = |lease: Lease| {
        let time = ManualClock::at_millis(START);
        let ids = Generator::builder().clock(Clock::manual(&time)).lease(lease).build().unwrap();
        (time, ids, events("acquired a lease").pop().unwrap()["holder"].clone())
    };
    let (time, paused, first) = start(lease.clone().pool(0..2));
    let mut issued = vec![(paused.next_id().unwrap(), &first)];
    assert!(events("waiting until").is_empty());

    let (_, successor, second) = start(lease.worker(0));
    issued.push((successor.next_id().unwrap(), &second));
    let waits = events("waiting until");
    assert!(waits.len() == 1 && waits[0]["message"].contains("live holders"), "{waits:?}");

    time.advance(Duration::from_secs(31));
    issued.push((paused.next_id().unwrap(), &first));
    paused.close().unwrap();
    assert_eq!(paused.status().worker_changes(), 1);
    assert!(first != second && first.contains(&format!("/{}/", std::process::id())));
    issued.into_iter().for_each(|(id, holder)| assert_eq!(holder_of(id), *holder));
    assert_eq!(events("acquired a lease")[0]["from_millis"], START.to_string());

    const QUARANTINE: &str = "may have lost writes";
    assert!(events(QUARANTINE).is_empty());
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&format!("file:{}", folder.path().display())).unwrap();
    let lease = Lease::new(&store, "orders").create(true).ttl(Duration::from_millis(400));
    let ids = Generator::builder().lease(lease).build().unwrap();
    std::fs::remove_file(folder.path().join("orders.workers")).unwrap();
    eventually(|| (ids.status().renewals() > 5).then_some(()));
    assert_eq!(events(QUARANTINE).len(), 1);
}
