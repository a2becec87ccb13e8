use std::sync::Mutex;

use flakegen::{Generator, Lease, Store};
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

static EVENTS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Recorder;

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() <= tracing::Level::INFO
    }

    fn event(&self, event: &Event<'_>) {
        EVENTS.lock().unwrap().push(format!("{event:?}"));
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn a_lease_reports_its_start_and_end_and_generating_reports_nothing() {
    tracing::subscriber::set_global_default(Recorder).unwrap();
    let lease = Lease::new(&Store::open("memory:").unwrap(), "traced");
    let ids = Generator::builder().lease(lease).build().unwrap();
    crate::support::take(10_000, || ids.next_id());
    drop(ids);

    let events: Vec<_> =
        EVENTS.lock().unwrap().extract_if(.., |event| event.contains("traced")).collect();
    assert!(
        events.len() == 2 && events[0].contains("acquired") && events[1].contains("released"),
        "{events:?}"
    );
}
