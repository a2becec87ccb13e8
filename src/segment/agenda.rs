//! The counters that one of a loader's threads has work for, in the order in which they are due.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use super::refill::Due;

#[derive(Default)]
pub(super) struct Agenda {
    times: HashMap<usize, Instant>,
    urgent: BTreeSet<(Instant, usize)>,
    others: BTreeSet<(Instant, usize)>,
}

impl Agenda {
    pub(super) fn set(&mut self, counter: usize, due: Option<Due>) {
        let old = self.times.remove(&counter);
        if let Some(old) = old {
            self.urgent.remove(&(old, counter));
            self.others.remove(&(old, counter));
        }
        let Some(Due { delay, is_urgent }) = due else { return };
        // A counter that asks again keeps its place.
        let time = old.into_iter().fold(Instant::now() + delay, Instant::min);
        self.times.insert(counter, time);
        if is_urgent { &mut self.urgent } else { &mut self.others }.insert((time, counter));
    }

    /// Removes the urgent counters that are due, and one of the others, so that those are not starved.
    pub(super) fn take_due(&mut self) -> Vec<usize> {
        let now = ..=(Instant::now(), usize::MAX);
        let due = self.urgent.range(now).chain(self.others.range(now).next());
        let due: Vec<_> = due.map(|due| due.1).collect();
        due.iter().for_each(|&counter| self.set(counter, None));
        due
    }

    pub(super) fn time_to_next(&self) -> Option<Duration> {
        let next = self.urgent.first().into_iter().chain(self.others.first()).min()?;
        Some(next.0.saturating_duration_since(Instant::now()))
    }
}
