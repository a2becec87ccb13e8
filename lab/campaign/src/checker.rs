//! Remembers every ID of one series, as runs of consecutive ones.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct Checker {
    /// From start to end, disjoint.
    runs: BTreeMap<u64, u64>,
    pub ids: u64,
    pub repeats: u64,
}

impl Checker {
    pub fn add(&mut self, first: u64, count: u64) {
        let (mut start, mut end) = (first, first + count);
        self.ids += count;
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
