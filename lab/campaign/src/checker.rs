//! Remembers every ID of one series, as runs of consecutive ones.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// A shorter gap is only the scheduler's.
const GAP: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Checker {
    /// From start to end, disjoint.
    runs: BTreeMap<u64, u64>,
    pub ids: u64,
    pub repeats: u64,
    /// When the first and the latest IDs came.
    times: Option<(Instant, Instant)>,
    in_gaps: Duration,
    longest_gap: Duration,
}

impl Checker {
    /// The share of the time in which no process had an ID, and the longest such stretch.
    pub fn time_without_ids(&self) -> String {
        let whole = self.times.map_or(Duration::MAX, |(first, latest)| latest - first);
        format!(
            "{:.0}%, {:.1} s",
            100.0 * self.in_gaps.div_duration_f64(whole),
            self.longest_gap.as_secs_f64()
        )
    }

    pub fn highest(&self) -> u64 {
        self.runs.last_key_value().map_or(0, |(_, end)| end - 1)
    }

    pub fn add(&mut self, first: u64, count: u64) {
        let (mut start, mut end) = (first, first + count);
        self.ids += count;
        let now = Instant::now();
        let (_, latest) = self.times.get_or_insert((now, now));
        let gap = now - std::mem::replace(latest, now);
        if gap > GAP {
            (self.in_gaps, self.longest_gap) = (self.in_gaps + gap, self.longest_gap.max(gap));
        }
        while let Some((&old_start, &old_end)) =
            self.runs.range(..=end).next_back().filter(|old| *old.1 >= start)
        {
            self.repeats += old_end.min(first + count).saturating_sub(old_start.max(first));
            self.runs.remove(&old_start);
            (start, end) = (start.min(old_start), end.max(old_end));
        }
        self.runs.insert(start, end);
    }
}

#[test]
fn it_counts_the_same_repeats_as_a_set_of_every_id() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut checker, mut set) = (Checker::default(), std::collections::HashSet::new());
    for _ in 0..2_000 {
        let (first, count) = (random.u64(..20_000), random.u64(1..20));
        checker.add(first, count);
        set.extend(first..first + count);
        assert_eq!(checker.ids - checker.repeats, set.len() as u64);
    }
}
