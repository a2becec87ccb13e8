//! Runs an async driver on the store's thread, under a deadline.

use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use super::backend::failure;
use crate::error::{Error, ErrorKind, Result};
use crate::threads::run_hook;

pub(super) struct Reactor {
    /// `None` only while it drops.
    runtime: Option<Runtime>,
    timeout: Duration,
}

impl Reactor {
    pub(super) fn new(builder: &mut Builder, timeout: Duration) -> Result<Self> {
        let runtime = builder.thread_name("flakegen-driver").enable_all();
        let runtime =
            runtime.on_thread_start(|| run_hook("flakegen-driver")).build().map_err(failure)?;
        Ok(Self { runtime: Some(runtime), timeout })
    }

    pub(super) fn run<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let bounded = async { tokio::time::timeout(self.timeout, work).await.ok() };
        let outcome = self.runtime.as_ref().and_then(|runtime| runtime.block_on(bounded));
        outcome.ok_or_else(|| {
            Error::new(ErrorKind::Store, format!("no answer within {:?}", self.timeout))
        })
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
