//! Runs an async driver on the store's thread, under a deadline.

use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, Result};
use crate::sys::threads::run_hook;

/// A Tokio runtime that belongs to one connection.
pub(crate) struct Reactor {
    /// `None` only while it drops.
    runtime: Option<Runtime>,
    pub timeout: Duration,
}

impl Reactor {
    pub(crate) fn new(builder: &mut Builder, timeout: Duration) -> Result<Self> {
        let runtime = builder.thread_name("flakegen-driver").enable_all();
        let runtime = runtime.on_thread_start(|| run_hook("flakegen-driver")).build();
        Ok(Self { runtime: Some(runtime.map_err(Error::store)?), timeout })
    }

    pub(crate) fn run<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let time = self.timeout;
        let bounded = async { tokio::time::timeout(time, work).await.ok() };
        let outcome = self.runtime.as_ref().and_then(|runtime| runtime.block_on(bounded));
        outcome.ok_or_else(|| Error::store(format!("no answer within {time:?}")))
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        // A plain drop would wait for a hanging DNS look-up.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
