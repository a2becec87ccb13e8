//! The statuses in Prometheus's text format.

use flakegen::SegmentsStatus;

use super::counters::Counters;
use super::routes::App;

type Figure = fn(&SegmentsStatus) -> u64;

const OF_COUNTERS: [(&str, Figure); 6] = [
    ("ready", |status| status.is_ready().into()),
    ("buffered", SegmentsStatus::buffered),
    ("step", SegmentsStatus::step),
    ("waits_total", SegmentsStatus::waits),
    ("failed_loads_total", SegmentsStatus::failed_loads),
    ("server_changes_total", SegmentsStatus::server_changes),
];

pub fn text(app: &App) -> String {
    let status = app.ids.status();
    let own = [
        ("ready", u8::from(status.is_ready()).into()),
        ("first_worker", status.workers().start as f64),
        ("clock_lead_seconds", status.clock_lead().as_secs_f64()),
        ("server_unknown", u8::from(status.is_server_unknown()).into()),
        ("damaged_records", status.damaged_records() as f64),
        ("waits_total", status.waits() as f64),
        ("renewals_total", status.renewals() as f64),
        ("failed_renewals_total", status.failed_renewals() as f64),
        ("worker_changes_total", status.worker_changes() as f64),
    ];
    let lease =
        status.lease_remaining().map(|time| ("lease_remaining_seconds", time.as_secs_f64()));
    let mut text = String::new();
    for (name, value) in own.into_iter().chain(lease) {
        text += &format!("{}flakegen_{name} {value}\n", type_line(name));
    }

    let counters = app.counters.iter().flat_map(Counters::all);
    // A name has no line end, which is all else that a label must escape.
    let label = |name: String| name.replace('\\', r"\\").replace('"', r#"\""#);
    let counters: Vec<_> =
        counters.map(|(name, segments)| (label(name), segments.status())).collect();
    for (name, figure) in OF_COUNTERS.into_iter().filter(|_| !counters.is_empty()) {
        text += &type_line(&format!("counter_{name}"));
        for (counter, status) in &counters {
            text +=
                &format!("flakegen_counter_{name}{{counter=\"{counter}\"}} {}\n", figure(status));
        }
    }
    text
}

fn type_line(name: &str) -> String {
    format!(
        "# TYPE flakegen_{name} {}\n",
        if name.ends_with("_total") { "counter" } else { "gauge" }
    )
}
