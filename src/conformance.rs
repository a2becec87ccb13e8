//! Checks that a store does what leases and counters need.

use std::sync::Barrier;
use std::time::{Duration, Instant, UNIX_EPOCH};

use crate::error::{Error, ErrorKind, Result};
use crate::store::backend::Backend;
use crate::store::connection::Connection;
use crate::store::{Lane, QueuedStore};
use crate::{Generator, Id, Lease, Segments, Store};

const RACERS: usize = 6;
/// How long one request of `swaps_flat_out` keeps swapping.
const BURST: Duration = Duration::from_millis(50);
const ATOMIC: &str =
    "a slot's comparison and write are one step, so of swaps that race on it, exactly one is true";

/// Checks a store in a few seconds: its records, its swaps under races, and leases and counters on
/// top of those. Each call of `open` must give a new handle on the same store.
///
/// Use a store for tests: it writes under names that start with `check_`, and removes nothing. It
/// cannot tell whether a write outlasts a power cut or a fail-over. A pass on the races is evidence,
/// not proof: a gap between a swap's comparison and its write may be too short to be hit.
///
/// ```
/// let store = flakegen::Store::open("memory:")?; // or Store::with_backend(..)
/// flakegen::backend::check(|| Ok(store.clone()))?;
/// # Ok::<(), flakegen::Error>(())
/// ```
///
/// # Errors
///
/// The store's own, or [`ErrorKind::StoreData`] with the rule that it broke.
pub fn check(open: impl Fn() -> Result<Store>) -> Result<()> {
    let stores = (0..RACERS).map(|_| open()).collect::<Result<Vec<_>>>()?;
    let name = |part: &str| format!("check_{:016x}_{part}", crate::sys::backoff::random());
    let [mut writer, mut reader] = [0, 1].map(|index| stores[index].in_lane(Lane::Waiting));
    fresh_reads(&mut writer, &mut reader, &name("fresh"))?;
    records(&mut writer, &mut reader, &name("records"))?;
    keys(&mut writer, &name("keys"))?;
    largest_swap(&mut writer, &name("block"))?;
    clock_and_server(&mut writer, &mut reader, &name("server"))?;
    racing_swaps(&stores, &name("race"))?;
    swaps_flat_out(&stores, &name("flat_out"))?;
    leases(&stores, &name("leases"))?;
    counters(&stores, &name("counter"))
}

fn require(holds: bool, rule: &str) -> Result<()> {
    holds
        .then_some(())
        .ok_or_else(|| Error::new(ErrorKind::StoreData, format!("the store breaks a rule: {rule}")))
}

fn text(text: &str) -> Option<Vec<u8>> {
    Some(text.into())
}

/// Checks that reads are never stale. It runs first, since a stale read would pass for a breach of any other rule.
fn fresh_reads(writer: &mut QueuedStore, reader: &mut QueuedStore, key: &str) -> Result<()> {
    for (old, new) in [(None, b"a"), (text("a"), b"b")] {
        let before = [reader.read(key, 0..1)?, writer.read(key, 0..1)?];
        if writer.compare_and_swap(key, &[(0, old)], new)? {
            require(
                reader.read(key, 0..1)? != before[0] && writer.read(key, 0..1)? != before[1],
                "a read shows each write that was acknowledged before it, on any connection",
            )?;
        }
    }
    Ok(())
}

fn records(writer: &mut QueuedStore, reader: &mut QueuedStore, key: &str) -> Result<()> {
    require(reader.read(key, -9..9)?.is_empty(), "an unknown key has no records")?;
    require(
        !writer.compare_and_swap(key, &[(0, text("a"))], b"b")?,
        "an empty slot matches only None",
    )?;
    let slots = [-10, -1, 0, 2, 10, 1 << 60];
    require(
        writer.compare_and_swap(key, &slots.map(|slot| (slot, None)), b"a")?,
        "None matches an empty slot",
    )?;
    for range in [-10..i64::MAX, -1..10, -1..0, 1..2, 2..3, -9..-1] {
        let mut found = reader.read(key, range.clone())?;
        found.sort();
        let expected =
            slots.iter().filter(|slot| range.contains(slot)).map(|&slot| (slot, b"a".to_vec()));
        require(
            found.into_iter().eq(expected),
            "read gives what another connection wrote in start..end, and no more",
        )?;
    }
    for old in [None, text("b"), text("A"), text("a "), text("")] {
        require(
            !writer.compare_and_swap(key, &[(0, old)], b"c")?,
            "a slot matches only its very record",
        )?;
    }
    // The slot that does not match is first, in the middle and last, both empty and not.
    for (place, wrong) in [0, 1, 2].into_iter().flat_map(|n| [(n, (0, text("x"))), (n, (0, None))])
    {
        let mut expected = vec![(-10, text("a")), (10, text("a"))];
        expected.insert(place, wrong);
        let is_whole = writer.compare_and_swap(key, &expected, b"c")?;
        require(!is_whole, "a swap is true only if every slot matched")?;
        for slot in [-10, 10] {
            writer.compare_and_swap(key, &[(slot, text("c"))], b"a")?;
        }
    }
    require(
        reader.read(key, 0..1)? == [(0, b"a".to_vec())],
        "a slot that does not match is left alone",
    )?;
    let longest = "'x\" %_\\=".repeat(128);
    require(
        writer.compare_and_swap(key, &[(0, text("a"))], longest.as_bytes())?,
        "a slot matches its record",
    )?;
    require(
        reader.read(key, 0..1)? == [(0, longest.into())],
        "a record of 1,024 bytes comes back as it was",
    )
}

fn keys(store: &mut QueuedStore, stem: &str) -> Result<()> {
    let longest = "n".repeat(128 - stem.len());
    let keys = ["", "a", "A", "a'b", "%", "_", "订单", &longest].map(|end| format!("{stem}{end}"));
    for key in &keys {
        require(
            store.compare_and_swap(key, &[(0, None)], key.as_bytes())?,
            "keys that differ in any byte are distinct",
        )?;
    }
    // Only now does each key that starts another have that other beside it.
    for key in &keys {
        let rule = "read gives the records of that very key, and not of those that start with it";
        require(store.read(key, 0..9)? == [(0, key.clone().into())], rule)?;
    }
    let listed = store.list()?;
    require(keys.iter().all(|key| listed.contains(key)), "list gives every key")
}

fn largest_swap(store: &mut QueuedStore, key: &str) -> Result<()> {
    for (old, new) in [(None, b"a"), (text("a"), b"b")] {
        let expected: Vec<_> = (0..1024).map(|slot| (slot, old.clone())).collect();
        require(store.compare_and_swap(key, &expected, new)?, "a swap takes 1,024 slots")?;
        let found = store.read(key, 0..1024)?;
        require(
            found.len() == 1024 && found.iter().all(|found| found.1 == new),
            "a swap writes every slot",
        )?;
    }
    Ok(())
}

fn clock_and_server(one: &mut QueuedStore, other: &mut QueuedStore, key: &str) -> Result<()> {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    let is_near = one.clock_millis()?.is_none_or(|clock| clock.abs_diff(now) < 60_000);
    require(is_near, "clock_millis is in Unix milliseconds, and within a minute of this host")?;
    let ids =
        [one.server(key)?, other.server(key)?].map(|server| server.map(|server| server.identity));
    require(ids[0] == ids[1], "every connection names the same server")
}

/// Runs `work` on each store at the same time.
fn race<T: Send>(stores: &[Store], work: impl Fn(&Store) -> Result<T> + Sync) -> Result<Vec<T>> {
    let start = Barrier::new(stores.len());
    let run = |store| {
        start.wait();
        work(store)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = stores.iter().map(|store| scope.spawn(|| run(store))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

fn racing_swaps(stores: &[Store], key: &str) -> Result<()> {
    for slot in 0..20 {
        for (old, new) in [(None, b"a"), (text("a"), b"b")] {
            let won = race(stores, |store| {
                store.in_lane(Lane::Waiting).compare_and_swap(key, &[(slot, old.clone())], new)
            })?;
            require(won.iter().filter(|&&won| won).count() == 1, ATOMIC)?;
        }
    }
    Ok(())
}

/// Swaps that start together seldom meet in a short gap, so these run in a loop on the stores' own
/// threads. Each counts a record up, or fills the slots one by one, and says which swaps it won.
fn swaps_flat_out(stores: &[Store], key: &str) -> Result<()> {
    fn count_up(store: &mut dyn Connection, key: &str, _: i64) -> Result<Option<i64>> {
        let old = store.read(key, -1..0)?.pop().map(|found| found.1);
        let count = old.as_deref().and_then(|old| str::from_utf8(old).ok()?.parse().ok());
        let count = count.unwrap_or(0_i64) + 1;
        Ok(store
            .compare_and_swap(key, &[(-1, old)], count.to_string().as_bytes())?
            .then_some(count))
    }
    fn fill(store: &mut dyn Connection, key: &str, slot: i64) -> Result<Option<i64>> {
        Ok(store.compare_and_swap(key, &[(slot, None)], b"a")?.then_some(slot))
    }
    for (swap, most) in
        [(count_up as fn(&mut dyn Connection, &str, i64) -> _, 1 << 20), (fill, 2_000)]
    {
        let mut won = Vec::new();
        for round in 0..10 {
            let lists = race(stores, |store| {
                let (key, started) = (key.to_owned(), Instant::now());
                store.in_lane(Lane::Waiting).call(move |store| {
                    let turns = (round * most..(round + 1) * most)
                        .take_while(|_| started.elapsed() < BURST);
                    turns
                        .filter_map(|n| swap(store, &key, n).transpose())
                        .collect::<Result<Vec<_>>>()
                })
            })?;
            won.extend(lists.concat());
        }
        won.sort_unstable();
        require(won.is_sorted_by(|a, b| a < b), ATOMIC)?;
    }
    Ok(())
}

fn leases(stores: &[Store], namespace: &str) -> Result<()> {
    let build = |store: &Store| {
        let lease =
            Lease::new(store, namespace).create(true).worker_count(2).ttl(Duration::from_secs(60));
        Generator::builder().lease(lease).build()
    };
    let holders = race(stores, build)?;
    let mut workers: Vec<_> = holders.iter().flat_map(|ids| ids.status().workers()).collect();
    workers.sort_unstable();
    require(workers.is_sorted_by(|a, b| a < b), "holders get distinct worker ids")?;
    holders.iter().try_for_each(|ids| ids.next_id().and_then(|_| ids.close()))?;
    let records = stores[0].workers(namespace)?;
    let is_free = |worker: &u64| {
        records.iter().any(|record| record.worker() == *worker && record.holder_pid().is_none())
    };
    require(workers.iter().all(is_free), "a release is stored")
}

fn counters(stores: &[Store], name: &str) -> Result<()> {
    let draw = |store: &Store| {
        let numbers =
            Segments::builder(store, name).create(true).step(3).prefetch(false).build()?;
        (0..30).map(|_| numbers.next_id()).collect::<Result<Vec<Id>>>()
    };
    let mut numbers = race(stores, draw)?.concat();
    numbers.sort_unstable();
    require(
        numbers.into_iter().map(u64::from).eq(1..=30 * RACERS as u64),
        "clients share a counter exactly",
    )?;
    require(
        stores[0].counters()?.iter().any(|counter| counter.name() == name),
        "list gives every key",
    )
}
