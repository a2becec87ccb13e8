//! A call that has to wait for the store.

use std::ops::Range;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use super::Segments;
use super::refill::Order;
use crate::error::{Error, ErrorKind, Result};
use crate::id::Id;
use crate::sys::sync::lock;

/// Fills a slice in steps that never block, so that the caller can wait in its own way.
pub(crate) struct Filling<'a> {
    segments: &'a Segments,
    rest: &'a mut [Id],
    /// When the call first had to wait, and how many attempts had begun by then.
    waiting_since: Option<(Instant, u64)>,
    order: Option<(Receiver<Range<u64>>, Arc<()>)>,
}

impl<'a> Filling<'a> {
    pub(crate) fn new(segments: &'a Segments, ids: &'a mut [Id]) -> Self {
        Self { segments, rest: ids, waiting_since: None, order: None }
    }

    /// Takes what is there. Returns how much longer the call may wait, or `None` once it is done.
    pub(crate) fn advance(&mut self) -> Result<Option<Duration>> {
        let Segments { refill, process, max_wait, .. } = self.segments;
        process.check()?;
        self.take_ready();
        if self.rest.is_empty() {
            return Ok(None);
        }
        let mut state = lock(&refill.state);
        let (since, earlier_attempts) = *self.waiting_since.get_or_insert_with(|| {
            state.counts.waits += 1;
            (Instant::now(), state.attempts)
        });
        let (left, failure) = (max_wait.saturating_sub(since.elapsed()), state.failure.clone());
        drop(state);
        // An outage may pass while the call waits. The other faults need someone to mend them, who
        // may have done so since an earlier attempt.
        if let Some((error, attempt)) = failure.clone()
            && error.kind() != ErrorKind::Store
            && attempt > earlier_attempts
        {
            return Err(error);
        }
        self.ask();
        if !left.is_zero() {
            return Ok(Some(left));
        }
        let late =
            || Error::store(format!("the store did not supply the numbers within {max_wait:?}"));
        Err(failure.map_or_else(late, |failure| failure.0))
    }

    pub(super) fn block(mut self) -> Result<()> {
        let refill = &self.segments.refill;
        while let Some(left) = self.advance()? {
            // The loader takes this lock between adding numbers and notifying, so either they are
            // seen here or the notice is heard. Others may have taken what this call asked for.
            let state = lock(&refill.state);
            if self.take_ready() == 0 {
                if !self.segments.is_ordered {
                    self.segments.ask_for_range();
                }
                drop(
                    refill
                        .attempted
                        .wait_timeout(state, left)
                        .unwrap_or_else(PoisonError::into_inner),
                );
            }
        }
        Ok(())
    }

    fn take_ready(&mut self) -> usize {
        let filled = if self.segments.is_ordered {
            let range = self.order.as_ref().and_then(|order| order.0.try_recv().ok());
            self.order.take_if(|_| range.is_some());
            range.map_or(0, |range| self.segments.series.write(range, self.rest))
        } else {
            self.segments.drain_into(self.rest)
        };
        self.rest = &mut std::mem::take(&mut self.rest)[filled..];
        filled
    }

    fn ask(&mut self) {
        let Segments { refill, loader, is_ordered, .. } = self.segments;
        if !is_ordered {
            self.segments.ask_for_range();
        } else if self.order.is_none() {
            let ((reply, order), caller) = (mpsc::sync_channel(1), Arc::new(()));
            lock(&refill.state).orders.push(Order {
                count: self.rest.len() as u64,
                caller: Arc::downgrade(&caller),
                reply,
            });
            self.order = Some((order, caller));
            loader.wake();
        }
    }
}
