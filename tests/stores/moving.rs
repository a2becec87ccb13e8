//! Closing a store for good, and the manual's move to another.

#[cfg(feature = "full")]
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use flakegen::ErrorKind::{CounterEnded, InvalidConfig, LeaseExpired, StoreData, UnknownCounter};
use flakegen::{Id, SegmentsBuilder};

use crate::site::{Site, leased};
use crate::support::{assert_fails, eventually, millis, race, take};

crate::conformance!([memory file postgres mysql redis zookeeper etcd]:
    a_retired_namespace_names_its_holders_and_stops_them,
    a_counter_that_is_retired_under_load_says_exactly_where,
    a_counter_keeps_its_stride,
);
crate::conformance!([postgres]: one_rollout_to_redis_repeats_nothing_and_fails_no_call);

fn a_retired_namespace_names_its_holders_and_stops_them(site: &Site) {
    let store = site.open();
    assert_fails(store.retire_namespace("orders"), InvalidConfig, &["does not exist"]);
    let forgotten = leased(site.lease().ttl(millis(3_000))).unwrap();
    leased(site.lease()).unwrap().close().unwrap();
    let left = store.retire_namespace("orders").unwrap();
    assert!(left.iter().map(|r| (r.worker(), r.holder_pid())).eq([(0, Some(std::process::id()))]));
    assert_fails(leased(site.lease()), StoreData, &["retired"]);
    assert_fails(store.reserve_workers("orders", 5..6, ""), StoreData, &["retired"]);

    let error = eventually(|| {
        let id = forgotten.next_id();
        let time = id.as_ref().ok().map(|&id| forgotten.layout().decode(id).unix_millis());
        assert!(time < left[0].ceiling_millis());
        id.err()
    });
    assert_eq!(error.kind(), LeaseExpired);
    assert!(forgotten.status().last_store_error().unwrap().to_string().contains("retired"));
    forgotten.close().unwrap();
    assert!(store.retire_namespace("orders").unwrap().is_empty());
}

fn a_counter_that_is_retired_under_load_says_exactly_where(site: &Site) {
    let store = site.open();
    assert_fails(store.retire_counter("invoice"), UnknownCounter, &[]);
    let builder = || site.counter().step(1).prefetch(false).max_wait(millis(30_000));
    builder().build().unwrap();
    let drawn = race(3, |thread| {
        if thread == 0 {
            eventually(|| store.counters().unwrap()[0].next_number().filter(|&next| next > 20));
            return vec![store.retire_counter("invoice").unwrap().try_into().unwrap()];
        }
        let numbers = builder().build().unwrap();
        let next = || {
            std::thread::sleep(millis(1));
            numbers.next_id().inspect_err(|error| assert_eq!(error.kind(), CounterEnded)).ok()
        };
        std::iter::from_fn(next).collect()
    });
    // With the first number that was not given out, they are all there.
    assert_eq!((drawn[0].get(), drawn.iter().max()), (drawn.len() as u64, Some(&drawn[0])));
    assert_eq!(store.retire_counter("invoice").unwrap(), drawn[0].get());
    assert_fails(site.counter().build(), CounterEnded, &["retired"]);
    assert!(store.namespaces().unwrap().is_empty());
}

fn a_counter_keeps_its_stride(site: &Site) {
    let counter = || site.counter().step(1).prefetch(false);
    let draw = |builder: SegmentsBuilder| builder.build().and_then(|n| n.next_id()).map(Id::get);
    let odd = counter().start(200_003).stride(2).offset(1).build().unwrap();
    assert!(take(3, || odd.next_id()).into_iter().map(Id::get).eq([200_003, 200_005, 200_007]));
    assert_eq!(draw(counter()).unwrap(), 200_009);
    assert_fails(draw(counter().stride(2)), InvalidConfig, &["offset 1"]);
}

/// The steps of `docs/migrating.md`, while three replicas draw and are replaced in turn.
#[cfg(feature = "full")]
fn one_rollout_to_redis_repeats_nothing_and_fails_no_call(old: &Site) {
    let new = &crate::servers::redis();
    let flakegen = |site: &Site, line: &str| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_flakegen"));
        let output =
            command.args(line.split(' ')).env("FLAKEGEN_STORE", &site.url).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let replica = |site: &Site, is_replaced: &AtomicBool| {
        let ids = leased(site.lease()).unwrap();
        let numbers = site.counter().create(false).build().unwrap();
        let mut drawn = Vec::new();
        while drawn.is_empty() || !is_replaced.load(Relaxed) {
            drawn.extend(
                take(50, || ids.next_id()).into_iter().chain(take(50, || numbers.next_id())),
            );
            std::thread::sleep(millis(1));
        }
        drawn
    };
    let holders = |site: &Site| {
        site.open().workers("orders").unwrap().iter().filter_map(|r| r.holder_pid()).count()
    };
    let flags: [AtomicBool; 4] = Default::default();
    flakegen(old, "segment create invoice");
    flakegen(new, "init --namespace orders");

    let drawn = std::thread::scope(|scope| {
        let steps = || {
            let olds = [0, 1, 2].map(|index| {
                let (replica, flag) = (&replica, &flags[index]);
                scope.spawn(move || replica(old, flag))
            });
            eventually(|| (holders(old) == 3).then_some(()));
            flakegen(old, "workers reserve 512..1024 --note move --namespace orders");
            flakegen(new, "workers reserve 0..512 --note move --namespace orders");
            flakegen(new, "segment create invoice --start 1000000000");
            let (mut news, mut drawn) = (Vec::new(), Vec::new());
            for (flag, old) in flags.iter().zip(olds) {
                news.push(scope.spawn(|| replica(new, &flags[3])));
                eventually(|| (holders(new) == news.len()).then_some(()));
                std::thread::sleep(millis(200));
                flag.store(true, Relaxed);
                drawn.extend(old.join().unwrap());
            }
            assert_eq!(flakegen(old, "workers retire --namespace orders").lines().count(), 1);
            assert!(
                flakegen(old, "segment retire invoice").trim().parse::<u64>().unwrap()
                    <= 1_000_000_000
            );
            flakegen(new, "workers unreserve 0..1024 --note move --namespace orders");
            news.push(scope.spawn(|| replica(new, &flags[3])));
            (news, drawn)
        };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(steps));
        flags.iter().for_each(|flag| flag.store(true, Relaxed));
        let (news, drawn) = outcome.unwrap();
        news.into_iter().flat_map(|new| new.join().unwrap()).chain(drawn).collect::<Vec<_>>()
    });
    assert!(drawn.len() > 10_000);
    crate::support::assert_distinct(drawn);
}
