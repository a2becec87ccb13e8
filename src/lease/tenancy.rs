//! A holder joined to a real store and clock, from acquisition to release.

use std::sync::Arc;
use std::time::Duration;

use super::holder::{Holder, Step, check_clock};
use super::java::LeafNode;
use super::ledger::{Ledger, Namespace};
use crate::clock::RunningClock;
use crate::date::Date;
use crate::error::{Error, ErrorKind, Result};
use crate::generator::word::Word;
use crate::layout::Layout;

/// How often a full pool is read again, in case a worker id is released early.
const POLL: Duration = Duration::from_millis(200);
/// Shorter than a call waits for a renewal.
const LEAP_PATIENCE: Duration = Duration::from_millis(750);
/// Each conflict means that a rival got a block, so a real crowd needs far fewer than this.
const MAX_CONFLICTS: u32 = 300;

pub(super) struct Tenancy {
    pub holder: Holder,
    pub namespace: Namespace,
    pub layout: Layout,
    pub clock: RunningClock,
    pub ttl: Duration,
    pub leaf_node: Option<LeafNode>,
}

impl Tenancy {
    /// Takes a block, waiting for one only if it will expire within `max_wait`.
    pub(super) fn acquire(&mut self, max_wait: Duration) -> Result<()> {
        let mut waited = Duration::ZERO;
        while let Some(time) = self.extend()? {
            let wait = Duration::from_micros(self.clock.now().micros_until(time));
            if waited.saturating_add(wait) > max_wait {
                return Err(self.busy(time));
            }
            self.clock.sleep(wait.min(POLL));
            waited += wait.min(POLL);
        }
        Ok(())
    }

    /// Extends the lease. If no block is free, returns the Unix millisecond at which one expires.
    pub(super) fn extend(&mut self) -> Result<Option<u64>> {
        for _ in 0..MAX_CONFLICTS {
            match self.step()? {
                Step::Extended => return Ok(None),
                Step::BusyUntil(time) => return Ok(Some(time)),
                Step::Conflict => {}
            }
        }
        let message =
            format!("lost {MAX_CONFLICTS} races in a row for a worker id in {}", self.namespace);
        Err(Error::new(ErrorKind::WorkerInUse, message))
    }

    fn step(&mut self) -> Result<Step> {
        let now = self.clock.now();
        let now_millis = now.millis();
        let step = self.holder.extend(&self.namespace, now_millis)?;
        if step == Step::Extended {
            self.clock.accept(now);
            // From here on, ID time stays at or above what the permit starts from.
            self.clock.now();
            self.holder.publish(now_millis);
            if let Some(node) = &self.leaf_node {
                // Only a courtesy to Java Leaf: our own ceiling is what fences the worker id.
                node.touch(&self.namespace.store, now_millis).ok();
            }
        }
        #[cfg(feature = "tracing")]
        {
            let (first_worker, ticks) = self.holder.permit.get();
            let ceiling = Date(self.layout.tick_start(ticks.end));
            tracing::debug!(namespace = self.namespace.name, ?step, first_worker, %ceiling, "lease step");
        }
        Ok(step)
    }

    /// Follows a leap of the wall clock if the store's clock agrees. Without a word from that, it
    /// waits to see whether the leap lasts. Until then no ID is issued, so a glitch leaves no trace.
    pub(super) fn confirm_leap(&self) -> Result<()> {
        let store_millis = self.namespace.clock_millis().ok().flatten();
        let mut first = self.clock.now();
        while let now = self.clock.now()
            && now.is_leap
        {
            let lasted = now.steady_since(first).unwrap_or_else(|| {
                first = now;
                Duration::ZERO
            });
            if store_millis.is_some() || lasted >= LEAP_PATIENCE {
                check_clock(now.millis(), store_millis)?;
                self.clock.accept(now);
            } else {
                std::thread::sleep(LEAP_PATIENCE / 30);
            }
        }
        Ok(())
    }

    pub(super) fn release(&mut self, words: &Arc<[Word]>) -> Result<()> {
        let first_unused_tick = Word::close_all(words, &self.layout);
        let outcome = self.holder.release(&self.namespace, first_unused_tick);
        #[cfg(feature = "tracing")]
        match &outcome {
            Ok(()) => tracing::info!(namespace = self.namespace.name, "released the lease"),
            Err(error) => {
                tracing::warn!(namespace = self.namespace.name, %error, "left the lease to expire")
            }
        }
        outcome
    }

    pub(super) fn busy(&self, until_millis: u64) -> Error {
        let blocks = &self.holder.blocks;
        let message = format!(
            "no block of {} among the worker ids {:?} of {} is free before {}, and the clock here reads {}: \
             they have live holders, or were used at a later time than this clock shows",
            blocks.count,
            blocks.pool,
            self.namespace,
            Date(until_millis),
            Date(self.clock.now().millis())
        );
        Error::new(ErrorKind::WorkerInUse, message)
    }
}
