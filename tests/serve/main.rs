//! `flakegen serve`, as its clients and its operators meet it.
#![cfg(target_os = "linux")]

#[path = "../support/served.rs"]
mod served;
#[path = "../support/checks.rs"]
#[expect(dead_code, reason = "shared with the main suite")]
mod support;

mod http;
mod routes;
mod running;

use flakegen::{Segments, Store};
use served::Served;
use tempfile::TempDir;

/// A new store that has these counters, and the options that serve from it.
fn store_with(counters: &[&str]) -> (TempDir, Store, String) {
    let folder = TempDir::new().unwrap();
    let url = format!("file:{}/store", folder.path().display());
    let store = Store::open(&url).unwrap();
    counters.iter().for_each(|name| create(&store, name));
    (folder, store, format!("--store {url} --namespace orders --create"))
}

/// A server on such a store, with more options.
fn with_store(counters: &[&str], more: &str) -> (TempDir, Store, Served) {
    let (folder, store, options) = store_with(counters);
    (folder, store, Served::start(&(options + more)))
}

fn create(store: &Store, name: &str) {
    Segments::builder(store, name).create(true).prefetch(false).build().unwrap();
}
