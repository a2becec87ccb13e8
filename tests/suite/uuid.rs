use std::collections::HashSet;
use std::sync::Mutex;
use std::time::UNIX_EPOCH;

use ::uuid::{Builder, Variant};
use flakegen::uuid::{self, Uuid};

use crate::vectors::rows;

fn unix_millis(uuid: Uuid) -> u64 {
    let (seconds, nanos) = uuid.get_timestamp().unwrap().to_unix();
    seconds * 1000 + u64::from(nanos / 1_000_000)
}

fn on_four_threads(make: impl Fn() -> Uuid + Sync) -> HashSet<Uuid> {
    let all = Mutex::new(HashSet::new());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let made: Vec<_> = (0..10_000).map(|_| make()).collect();
                all.lock().unwrap().extend(made);
            });
        }
    });
    all.into_inner().unwrap()
}

#[test]
fn generated_uuids_are_distinct_well_formed_and_of_the_present() {
    let now = || UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    for (version, make) in [(1, uuid::v1 as fn() -> _), (4, uuid::v4), (7, uuid::v7)] {
        let before = now();
        let all = on_four_threads(|| make().unwrap());
        let during = before..=now();
        assert_eq!(all.len(), 40_000);
        assert!(all.iter().all(
            |made| made.get_version_num() == version && made.get_variant() == Variant::RFC4122
        ));
        assert!(version == 4 || all.iter().all(|&made| during.contains(&unix_millis(made))));
    }
}

#[test]
fn v7_rises_across_threads_and_ends_in_54_random_bits() {
    let last = Mutex::new(Uuid::nil());
    let all = on_four_threads(|| {
        let mut last = last.lock().unwrap();
        let next = uuid::v7().unwrap();
        assert!(next > std::mem::replace(&mut *last, next));
        next
    });
    for bit in 0..54 {
        assert!(
            all.iter().filter(|made| made.as_u128() >> bit & 1 == 1).count().abs_diff(20_000)
                < 1_000
        );
    }
}

#[test]
fn v1_has_a_random_multicast_node_unless_one_is_given() {
    assert_eq!(uuid::v1().unwrap().get_node_id().unwrap()[0] & 1, 1);
    assert_eq!(
        uuid::v1_with_node([2, 3, 4, 5, 6, 7]).unwrap().get_node_id(),
        Some([2, 3, 4, 5, 6, 7])
    );
}

fn bytes(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

#[test]
#[ignore = "needs FLAKEGEN_VECTORS"]
fn uuids_from_names_agree_with_java_python_and_the_rfc() {
    for row in rows("java-name-uuid") {
        assert_eq!(uuid::java_name(&bytes(&row["input_hex"])).to_string(), row["uuid"]);
    }
    for row in rows("short-uuid") {
        assert_eq!(uuid::short(&row["uuid"].parse().unwrap()).as_str(), row["short"]);
    }
    for row in rows("uuid-v3-v5") {
        let (namespace, name) = (row["namespace"].parse().unwrap(), bytes(&row["name_hex"]));
        assert_eq!(uuid::v3(&namespace, &name).to_string(), row["v3"]);
        assert_eq!(uuid::v5(&namespace, &name).to_string(), row["v5"]);
    }
    let example =
        |make: fn(&Uuid, &[u8]) -> Uuid| make(&Uuid::NAMESPACE_DNS, b"www.example.com").to_string();
    let rfc = rows("rfc9562");
    assert_eq!([example(uuid::v3), example(uuid::v5)], [&*rfc[1]["uuid"], &*rfc[3]["uuid"]]);
}

/// The decoder that our own UUIDs are checked with above, and the encoder that `v1` calls.
#[test]
#[ignore = "needs FLAKEGEN_VECTORS"]
fn timed_uuids_agree_with_npm_and_the_rfc() {
    let timed = [rows("uuid-v1"), rows("uuid-v7"), rows("rfc9562")].concat();
    for row in timed.iter().filter(|row| row["unix_ms"] != "-") {
        assert_eq!(unix_millis(row["uuid"].parse().unwrap()).to_string(), row["unix_ms"]);
    }
    for row in rows("uuid-v1") {
        let number = |column: &str| row[column].parse::<u64>().unwrap();
        let ticks = 122_192_928_000_000_000 + number("unix_ms") * 10_000 + number("extra_100ns");
        let built = Builder::from_gregorian_timestamp(
            ticks,
            number("clock_seq") as u16,
            &bytes(&row["node"]).try_into().unwrap(),
        );
        assert_eq!(built.into_uuid().to_string(), row["uuid"]);
    }
}
