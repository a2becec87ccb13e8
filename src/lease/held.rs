//! What a holder believes that it has, and how that compares with what the store shows.

use std::ops::Range;

use super::records::{Record, Workers};
use crate::store::server::Identity;

/// A block, and the record that the store last acknowledged for all of it.
#[derive(Clone)]
pub(super) struct Held {
    pub block: Range<u64>,
    pub record: Record,
    /// When that record was written, and the one with which the block was taken.
    pub written_millis: u64,
    pub first: Record,
    /// The server on which it was taken, and whether the store was on another at the latest look.
    pub first_server: Identity,
    pub has_failed_over: bool,
    /// A renewal has found something else in the store.
    pub is_in_doubt: bool,
}

impl Held {
    pub(super) fn new(block: Range<u64>, first: Record, now: u64, server: Identity) -> Self {
        let (record, written_millis, first_server) = (first.clone(), now, server);
        Self {
            block,
            record,
            written_millis,
            first,
            first_server,
            has_failed_over: false,
            is_in_doubt: false,
        }
    }

    /// On a store that keeps its writes, a record never goes, and its version only rises.
    pub(super) fn was_forgotten(&self, workers: &Workers) -> bool {
        self.block.clone().any(|worker| match workers.sound.get(&worker) {
            None => !workers.unreadable.contains_key(&worker),
            Some(found) if found.holder == self.record.holder => {
                found.version < self.record.version
            }
            Some(found) => found.version <= self.record.version,
        })
    }

    /// Whether `found` is from before this holder took the block, and has only come back in a
    /// fail-over. A rival after one would have met the quarantine, or have a later ceiling.
    pub(super) fn has_outlived(&self, found: &Record) -> bool {
        self.has_failed_over
            && found.version < self.first.version
            && found.ceiling <= self.first.ceiling
    }

    /// Whether someone else may issue under `found` from `now` on.
    fn is_claimed(&self, found: &Record, now: u64) -> bool {
        found.holder != self.record.holder && found.ceiling > now && !self.has_outlived(found)
    }

    /// A worker id on which someone else has started below this holder's ceiling. One who saw this
    /// holder's record starts at that ceiling, and is no rival.
    pub(super) fn rival(&self, workers: &Workers, now: u64) -> Option<u64> {
        let is_rival = |found: &Record| {
            self.is_claimed(found, now) && found.floor.max(now) < self.record.ceiling
        };
        workers
            .sound
            .range(self.block.clone())
            .find(|found| is_rival(found.1))
            .map(|found| *found.0)
    }

    pub(super) fn can_be_written_back(&self, workers: &Workers, now: u64) -> bool {
        workers.unreadable.range(self.block.clone()).next().is_none()
            && !workers.sound.range(self.block.clone()).any(|found| self.is_claimed(found.1, now))
    }
}
