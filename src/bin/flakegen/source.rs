//! The options that say where worker ids come from, and the generator that they give.

use std::ops::Range;
use std::sync::mpsc;
use std::time::Duration;

use clap::Args;
use flakegen::{ErrorKind, Generator, GeneratorBuilder, Lease, Store};

use crate::LayoutArg;
use crate::failure::{Failure, warn};
use crate::human::date::Date;
use crate::store::{self, StoreArg};
use crate::when::now_millis;

#[derive(Args)]
pub struct SourceArgs {
    #[command(flatten)]
    layout: LayoutArg,
    /// A worker id that no other process is using
    #[arg(long, conflicts_with = "workers")]
    worker: Option<u64>,
    /// A run of such worker ids, B exclusive
    #[arg(long, value_name = "A..B", value_parser = parse_run)]
    workers: Option<Range<u64>>,
    #[command(flatten)]
    pub store: StoreArg,
    /// The namespace to lease a worker id in [default: FLAKEGEN_NAMESPACE, or "default"]
    #[arg(long, conflicts_with_all = ["worker", "workers"])]
    namespace: Option<String>,
    /// Fail if the namespace does not exist, instead of starting a new series of IDs
    #[arg(long, conflicts_with_all = ["worker", "workers"])]
    no_create: bool,
    /// The worker ids to lease from, B exclusive [default: all]
    #[arg(long, value_name = "A..B", value_parser = parse_run, conflicts_with_all = ["worker", "workers"])]
    pool: Option<Range<u64>>,
    /// Lease a free worker id at random, instead of the lowest
    #[arg(long, conflicts_with_all = ["worker", "workers"])]
    scatter: bool,
    /// How far ahead the lease reserves [default: 10s]
    #[arg(long, value_parser = parse_duration, conflicts_with_all = ["worker", "workers"])]
    ttl: Option<Duration>,
}

impl SourceArgs {
    /// Also gives the store, if the worker ids are leased.
    pub fn build(&self) -> Result<(Generator, Option<Store>), Failure> {
        let layout = self.layout.layout;
        let builder = Generator::builder().layout(layout);
        let fixed = self.worker.map(|worker| worker..worker.saturating_add(1));
        let wrong = |why: &str| Err(Failure::WrongCall(why.to_owned()));
        match fixed.or(self.workers.clone()) {
            Some(_) if self.store.url.is_some() => {
                wrong("--store leases a worker id, so it cannot go with a fixed one")
            }
            Some(workers) => {
                let tick = layout.tick().as_millis() as u64;
                let left = tick - now_millis().saturating_sub(layout.epoch_millis()) % tick;
                let what = "the next tick, since an earlier run may have used this one";
                announce_wait(what, Duration::from_millis(left));
                Ok((builder.workers(workers).build()?, None))
            }
            None if self.store.is_given() => {
                let store = self.store.open(true)?;
                Ok((self.lease(builder, &store)?, Some(store)))
            }
            None => wrong("no worker id: give --worker, --workers or --store"),
        }
    }

    fn lease(&self, builder: GeneratorBuilder, store: &Store) -> Result<Generator, Failure> {
        let namespace = store::namespace(self.namespace.clone());
        let others = others_beside_new(store, &namespace);
        let lease = Lease::new(store, &namespace).create(!self.no_create).scatter(self.scatter);
        let lease = self.pool.clone().into_iter().fold(lease, Lease::pool);
        let lease = self.ttl.into_iter().fold(lease, Lease::ttl);
        // The first try does not wait, so that the second can say what it waits for.
        let generator = match builder.clone().lease(lease.clone().max_wait(Duration::ZERO)).build()
        {
            Err(error) if matches!(error.kind(), ErrorKind::WorkerInUse | ErrorKind::Store) => {
                if let Ok(Some(end)) = store.quarantine_end_millis(&namespace) {
                    let what = format!(
                        "the quarantine of {namespace:?}, whose store may have lost writes"
                    );
                    announce_wait(&what, Duration::from_millis(end.saturating_sub(now_millis())));
                }
                builder.lease(lease).build()
            }
            outcome => outcome,
        }?;
        if let Some(others) = others {
            warn(format!(
                "started a new series of IDs in the namespace {namespace:?}, which can repeat those of the \
                 existing {others}; --no-create refuses instead"
            ));
        }
        if let count @ 1.. = generator.status().damaged_records() {
            warn(format!("{count} damaged records count as taken; `flakegen workers` lists them"));
        }
        Ok(generator)
    }
}

/// Keeps quiet about a wait that nobody would wonder at.
pub fn announce_wait(what: &str, time: Duration) {
    if time > Duration::from_secs(1) {
        warn(format!("waiting until {} for {what}", Date(now_millis() + time.as_millis() as u64)));
    }
}

/// The store's namespaces, if it has some and `namespace` is new, which may be a slip.
pub fn others_beside_new(store: &Store, namespace: &str) -> Option<String> {
    const SHOWN: usize = 20;
    store.workers(namespace).ok().filter(Vec::is_empty)?;
    // Redis has to look at each key that it has, which a mere warning is not worth.
    let ((sender, listed), store) = (mpsc::channel(), store.clone());
    std::thread::Builder::new().spawn(move || sender.send(store.namespaces())).ok()?;
    let others = listed.recv_timeout(Duration::from_millis(500)).ok()?.ok();
    let others =
        others.filter(|all| !all.is_empty() && all.iter().all(|name| name != namespace))?;
    let more = if others.len() > SHOWN { " and more" } else { "" };
    let others = &others[..others.len().min(SHOWN)];
    Some(format!("{others:?}{more}"))
}

pub fn parse_run(text: &str) -> Result<Range<u64>, &'static str> {
    let run = text
        .split_once("..")
        .and_then(|(a, b)| Some(a.trim().parse().ok()?..b.trim().parse().ok()?));
    run.ok_or("expected A..B with B exclusive, as in 0..256")
}

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    crate::human::date::parse_duration(text)
        .ok_or("expected a length with its unit, as in 500ms or 10s")
}
