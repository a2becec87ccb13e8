//! A leased generator on each clock, at its worker id's full rate, for minutes on end.

use std::time::{Duration, Instant};

use flakegen::{Clock, Generator, Id, Layout, Lease, Store};

use crate::wall_clock::now_millis;

#[derive(Default)]
struct Minute {
    ids: u64,
    most_behind: i64,
    most_ahead: i64,
}

pub fn report(minutes: u64) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&format!("file:{}", folder.path().display())).unwrap();
    store.create_namespace("soak", Layout::DEFAULT).unwrap();
    let lease = Lease::new(&store, "soak");
    let build = |clock| Generator::builder().clock(clock).lease(lease.clone()).build().unwrap();
    let both = [Clock::precise(), Clock::coarse()].map(build);

    println!(
        "| minute | resident KiB | IDs | most behind, ms: precise | coarse | most ahead, ms |"
    );
    println!("| --: | --: | --: | --: | --: | --: |");
    for minute in 1..=minutes {
        let [precise, coarse] = std::thread::scope(|scope| {
            both.each_ref()
                .map(|ids| scope.spawn(|| run_a_minute(ids)))
                .map(|thread| thread.join().unwrap())
        });
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let resident = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:"))
            .unwrap()
            .trim_matches([' ', '\t', 'k', 'B']);
        let (ids, ahead) = (precise.ids + coarse.ids, precise.most_ahead.max(coarse.most_ahead));
        println!(
            "| {minute} | {resident} | {ids} | {} | {} | {ahead} |",
            precise.most_behind, coarse.most_behind
        );
    }
}

/// Checks that every ID rises, and takes every hundredth between two readings of the wall clock.
fn run_a_minute(ids: &Generator) -> Minute {
    let (started, mut minute, mut last) = (Instant::now(), Minute::default(), Id::MIN);
    let mut next =
        || ids.next_id().inspect(|&id| assert!(id > std::mem::replace(&mut last, id))).unwrap();
    while started.elapsed() < Duration::from_secs(60) {
        let (before, id, after) = (now_millis(), next(), now_millis());
        let stamp = ids.layout().decode(id).unix_millis() as i64;
        minute.most_behind = minute.most_behind.max(before - stamp);
        minute.most_ahead = minute.most_ahead.max(stamp - after);
        (1..100).for_each(|_| _ = next());
        minute.ids += 100;
    }
    minute
}
