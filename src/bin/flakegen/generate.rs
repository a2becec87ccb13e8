//! `flakegen generate`

use std::ops::Range;
use std::time::Duration;

use clap::Args;
use flakegen::{Generator, Lease, Store};

use crate::failure::{Failure, Outcome, warn};
use crate::form::FormatArgs;
use crate::store::{self, StoreArg};
use crate::{LayoutArg, output};

#[derive(Args)]
pub struct Generate {
    /// How many IDs to print
    #[arg(short = 'n', long, default_value_t = 1)]
    count: u64,
    /// How many threads generate; with more than one, the output is not in order
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: u16,
    #[command(flatten)]
    layout: LayoutArg,
    #[command(flatten)]
    format: FormatArgs,
    /// A worker id that no other process is using
    #[arg(long, conflicts_with = "workers")]
    worker: Option<u64>,
    /// A run of such worker ids, B exclusive
    #[arg(long, value_name = "A..B", value_parser = parse_run)]
    workers: Option<Range<u64>>,
    #[command(flatten)]
    store: StoreArg,
    /// The namespace to lease a worker id in [default: FLAKEGEN_NAMESPACE, or "default"]
    #[arg(long, conflicts_with_all = ["worker", "workers"])]
    namespace: Option<String>,
    /// Fail if the namespace does not exist, instead of starting a new series of IDs
    #[arg(long, conflicts_with_all = ["worker", "workers"])]
    no_create: bool,
    /// The worker ids to lease from, B exclusive [default: all]
    #[arg(long, value_name = "A..B", value_parser = parse_run, conflicts_with_all = ["worker", "workers"])]
    pool: Option<Range<u64>>,
    /// How far ahead the lease reserves [default: 10s]
    #[arg(long, value_parser = parse_ttl, conflicts_with_all = ["worker", "workers"])]
    ttl: Option<Duration>,
}

impl Generate {
    pub fn run(self) -> Outcome {
        if self.store.url.is_some() && (self.worker.is_some() || self.workers.is_some()) {
            return Err(Failure::WrongCall(
                "--store leases a worker id, so it cannot go with a fixed one".to_owned(),
            ));
        }
        let form = self.format.form()?;
        let builder = Generator::builder().layout(self.layout.layout);
        let mut new_series = None;
        let builder = match (self.worker, self.workers) {
            (Some(worker), _) => builder.worker(worker),
            (_, Some(workers)) => builder.workers(workers),
            _ if self.store.is_given() => {
                let (store, namespace) = (self.store.open()?, store::namespace(self.namespace));
                new_series = new_series_warning(&store, &namespace);
                let lease = Lease::new(&store, namespace).create(!self.no_create);
                let lease = self.pool.into_iter().fold(lease, Lease::pool);
                builder.lease(self.ttl.into_iter().fold(lease, Lease::ttl))
            }
            _ => {
                return Err(Failure::WrongCall(
                    "no worker id: give --worker, --workers or --store".to_owned(),
                ));
            }
        };
        let generator = builder.build()?;
        new_series.into_iter().for_each(warn);
        if let count @ 1.. = generator.status().damaged_records() {
            warn(format!("{count} damaged records count as taken; `flakegen workers` lists them"));
        }
        let explain = |error: flakegen::Error| match generator.status().last_store_error() {
            Some(cause) => Failure::Failed(format!("the lease has run out: {cause}")),
            None => error.into(),
        };
        output::stream_ids(self.count, self.threads, &form, |ids| {
            generator.fill(ids).map_err(explain)
        })
    }
}

/// Beside other namespaces, a new one may be a slip. Its IDs can be equal to theirs.
fn new_series_warning(store: &Store, namespace: &str) -> Option<String> {
    const SHOWN: usize = 20;
    store.workers(namespace).ok().filter(Vec::is_empty)?;
    let others = store
        .namespaces()
        .ok()
        .filter(|all| !all.is_empty() && all.iter().all(|name| name != namespace))?;
    let more = if others.len() > SHOWN { " and more" } else { "" };
    let others = &others[..others.len().min(SHOWN)];
    Some(format!(
        "started a new series of IDs in the namespace {namespace:?}, which can repeat those of the \
         existing {others:?}{more}; --no-create refuses instead"
    ))
}

pub fn parse_run(text: &str) -> Result<Range<u64>, &'static str> {
    let run = text
        .split_once("..")
        .and_then(|(a, b)| Some(a.trim().parse().ok()?..b.trim().parse().ok()?));
    run.ok_or("expected A..B with B exclusive, as in 0..256")
}

fn parse_ttl(text: &str) -> Result<Duration, &'static str> {
    crate::human::date::parse_duration(text)
        .ok_or("expected a length with its unit, as in 500ms or 10s")
}
