//! What the server counts, and that and the statuses in Prometheus's text format.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use flakegen::{SegmentsStatus, Status, StatusValue};
use hyper::StatusCode;

use super::request::{PATHS, Route};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
/// Every status that a route answers with.
const STATUSES: [u16; 10] = [200, 400, 401, 404, 405, 408, 413, 500, 503, 507];

/// Counts since the start. Relaxed is enough, since nothing depends on them.
#[derive(Default)]
pub struct Totals {
    /// By route, and then by the place of the status in `STATUSES`.
    requests: [[AtomicU64; STATUSES.len()]; PATHS.len() + 1],
    pub ids: AtomicU64,
    pub numbers: AtomicU64,
    pub refused_connections: AtomicU64,
}

impl Totals {
    pub fn add_request(&self, route: Route, status: StatusCode) {
        if let Some(place) = STATUSES.iter().position(|&known| status == known) {
            self.requests[route as usize][place].fetch_add(1, Relaxed);
        }
    }
}

/// The lines of an answer. The samples of one metric must be added one after the other.
#[derive(Default)]
struct Exposition {
    text: String,
    last_name: String,
}

impl Exposition {
    fn add(&mut self, name: &str, labels: &str, value: f64) {
        if name != self.last_name {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            self.text += &format!("# TYPE flakegen_{name} {kind}\n");
            name.clone_into(&mut self.last_name);
        }
        self.text += &format!("flakegen_{name}{labels} {value}\n");
    }
}

pub fn text(
    totals: &Totals,
    status: &Status,
    store_warnings: usize,
    counters: &[(String, SegmentsStatus)],
) -> String {
    let mut lines = Exposition::default();
    for (name, value) in status.fields().into_iter().filter_map(sample) {
        lines.add(&name, "", value);
    }
    lines.add("store_warnings", "", store_warnings as f64);
    lines.add("ids_total", "", totals.ids.load(Relaxed) as f64);
    lines.add("numbers_total", "", totals.numbers.load(Relaxed) as f64);
    lines.add("refused_connections_total", "", totals.refused_connections.load(Relaxed) as f64);
    for (route, path) in PATHS.into_iter().chain([(Route::Unknown, "unknown")]) {
        for (status, count) in STATUSES.iter().zip(&totals.requests[route as usize]) {
            if let count @ 1.. = count.load(Relaxed) {
                let path = path.trim_end_matches('/');
                let labels = format!("{{route=\"{path}\",status=\"{status}\"}}");
                lines.add("requests_total", &labels, count as f64);
            }
        }
    }

    let mut samples = Vec::new();
    for (counter, status) in counters {
        let own = status.fields().into_iter().filter_map(sample);
        samples.extend(own.map(|(name, value)| (name, counter, value)));
    }
    samples.sort_by(|a, b| a.0.cmp(&b.0));
    for (name, counter, value) in samples {
        // A name has no line end, which is all else that a label must escape.
        let counter = counter.replace('\\', r"\\").replace('"', r#"\""#);
        lines.add(&format!("counter_{name}"), &format!("{{counter=\"{counter}\"}}"), value);
    }
    lines.text
}

/// A field of a status as a metric's name and value, by Prometheus's conventions.
fn sample((name, value): (&str, StatusValue<'_>)) -> Option<(String, f64)> {
    Some(match value {
        StatusValue::Flag(is_so) => (name.trim_start_matches("is_").to_owned(), is_so.into()),
        StatusValue::Level(level) => (name.to_owned(), level as f64),
        StatusValue::Total(total) => (format!("{name}_total"), total as f64),
        StatusValue::Time(time) => (format!("{name}_seconds"), time?.as_secs_f64()),
        StatusValue::Workers(workers) => ("first_worker".to_owned(), workers.start as f64),
        StatusValue::Error(error) => (name.to_owned(), error.is_some().into()),
    })
}
