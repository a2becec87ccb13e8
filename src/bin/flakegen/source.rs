//! The options that say where worker ids come from, and the generator that they give.

use std::ops::Range;
use std::sync::mpsc;
use std::time::Duration;

use clap::Args;
use flakegen::{Generator, GeneratorBuilder, Settings, Store};

use crate::failure::{Failure, warn};
use crate::flags::{self, Given};
use crate::human::date::Date;
use crate::store;
use crate::when::now_millis;

const FLAGS: &[&str] =
    &["store", "create", "layout", "namespace", "worker", "workers", "ttl", "pool", "scatter"];

#[derive(Args, Clone)]
#[command(args = flags::of(FLAGS))]
pub struct SourceArgs {
    #[command(flatten)]
    given: Given,
}

impl SourceArgs {
    /// The variables, with all of the subcommand's flags from the table laid over them.
    pub fn settings(&self) -> &Settings {
        &self.given
    }

    /// Also gives the store, if the worker ids are leased.
    pub fn build(&self) -> Result<(Generator, Option<Store>), Failure> {
        let (settings, layout) = (self.settings(), self.settings().layout());
        let wrong = |why: &str| Err(Failure::WrongCall(why.to_owned()));
        match settings.fixed_workers()? {
            Some(_) if settings.is_argument("store") => {
                wrong("--store leases a worker id, so it cannot go with a fixed one")
            }
            Some(_) => {
                let tick = layout.tick().as_millis() as u64;
                let left = tick - now_millis().saturating_sub(layout.epoch_millis()) % tick;
                let what = "the next tick, since an earlier run may have used this one";
                announce_wait(what, Duration::from_millis(left));
                Ok((settings.generator_builder(None)?.build()?, None))
            }
            None if settings.text("store").is_some() => {
                let store = store::open(settings, true)?;
                Ok((self.lease(settings.generator_builder(Some(&store))?, &store)?, Some(store)))
            }
            None => wrong("no worker id: give --worker, --workers or --store"),
        }
    }

    fn lease(&self, builder: GeneratorBuilder, store: &Store) -> Result<Generator, Failure> {
        let (namespace, lease) = (self.given.namespace().to_owned(), self.given.lease(store));
        let others = others_beside_new(store, &namespace);
        let generator = builder.lease(lease).build()?;
        if let Some(others) = others {
            warn(format!(
                "started a new series of IDs in the namespace {namespace:?}, which can repeat those of the \
                 existing {others}; --create=false refuses instead"
            ));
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
