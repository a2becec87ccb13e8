use std::collections::HashSet;
use std::time::{Duration, UNIX_EPOCH};

use flakegen::ErrorKind::{InvalidConfig, InvalidId};
use flakegen::{Id, Layout, worker_from_pod_name};

use crate::support::{START, assert_fails, millis};

#[test]
fn presets_end_on_their_known_dates() {
    let ends: Vec<_> = Layout::presets()
        .map(|(name, layout)| {
            let end = jiff::Timestamp::from_millisecond(layout.end_millis() as i64).unwrap();
            format!("{name} {}", &end.to_string()[..10])
        })
        .collect();
    let known = [
        "default 2080-07-10",
        "twitter 2080-07-10",
        "leaf 2080-07-10",
        "baidu 2024-11-20",
        "sonyflake 2188-11-16",
        "sonyflake-v2 2199-03-19",
        "discord 2084-09-06",
        "instagram 2046-06-27",
        "mastodon 6429-10-17",
        "js-safe 2089-08-30",
        "unix 2039-09-07",
        "tsid 2089-09-06",
        "shardingsphere 2086-07-08",
        "yitter 2089-10-26",
        "yitter-dotnet 2089-10-26",
    ];
    assert_eq!(ends, known);
}

#[test]
fn js_safe_ids_stay_below_2_to_the_53() {
    let layout = Layout::JS_SAFE;
    let last = layout.compose(layout.end_millis() - 1, 7, 511).unwrap();
    assert_eq!(u64::from(last), (1 << 53) - 1);
    assert!(layout.fits(last));
    assert!(!layout.fits(Id::try_from(1_u64 << 53).unwrap()));
}

#[test]
fn random_layouts_round_trip_as_text_and_their_ids_as_fields() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2_000 {
        let (time, high, low) = (random.u32(1..=40), random.u32(0..=6), random.u32(0..=6));
        let layout = Layout::builder()
            .time_bits(time)
            .worker_parts(&[("rack", high), ("host", low)])
            .sequence_bits(random.u32(1..=11))
            .sequence_above_worker(random.bool())
            .epoch(UNIX_EPOCH + millis(random.u64(..START)))
            .tick(millis([1, 10, 250, 1_000, 60_000][random.usize(..5)]))
            .build()
            .unwrap();
        let again: Layout = layout.to_string().parse().unwrap();
        assert_eq!((again, again.to_string()), (layout, layout.to_string()));

        let unix_millis =
            layout.epoch_millis() + random.u64(..1 << time) * layout.tick().as_millis() as u64;
        let worker = random.u64(..1 << layout.worker_bits());
        let sequence = random.u64(..1 << layout.sequence_bits());
        let parts = layout.decode(layout.compose(unix_millis, worker, sequence).unwrap());
        assert_eq!(
            (parts.unix_millis(), parts.worker(), parts.sequence()),
            (unix_millis, worker, sequence)
        );
        assert_eq!(layout.worker_id(&parts.worker_parts().collect::<Vec<_>>()).unwrap(), worker);
    }
}

#[test]
fn layouts_are_equal_by_bit_positions_epoch_and_tick_not_by_names() {
    assert_eq!(HashSet::from([Layout::DEFAULT, Layout::TWITTER, Layout::default()]).len(), 1);
    let builder = Layout::builder();
    for other in
        [builder.time_bits(40), builder.sequence_above_worker(true), builder.tick(millis(2))]
    {
        assert_ne!(other.build().unwrap(), Layout::DEFAULT);
    }
    assert_ne!(Layout::SONYFLAKE, Layout::SONYFLAKE_V2);
}

#[test]
fn pasted_layouts_read_as_clean_ones() {
    for text in [
        " Twitter\r\n",
        "\u{feff}\"twitter\"",
        "time=41, worker=10, sequence=12, epoch=1288834974657,",
        "TIME = 41,Worker=10,sequence=12,tick=1 ms,epoch=2010-11-04 01:42:54.657",
        "time=41,worker=10,sequence=12,epoch=2010-11-04T09:42:54.657+08:00",
    ] {
        assert_eq!(text.parse::<Layout>().unwrap(), Layout::DEFAULT, "{text:?}");
    }
}

#[test]
fn a_malformed_layout_is_refused_with_the_cause() {
    for (text, cause) in [
        ("", "unknown layout"),
        ("snowflake", "sonyflake-v2"),
        ("time=42,worker=10,sequence=12,epoch=0", "64 bits"),
        ("time=4294967295,a=4294967295,b=2,sequence=12,epoch=0", "an ID has 63"),
        ("time=0,worker=10,sequence=12,epoch=0", "at least 1 bit"),
        ("time=41,worker=10,sequence=12", "epoch is missing"),
        ("worker=10,time=41,sequence=12,epoch=0", "time must come first"),
        ("time=41,a=5,sequence=12,b=5,epoch=0", "sequence right after it or last"),
        ("time=41,a=5,a=5,sequence=12,epoch=0", "given twice"),
        ("time=41,id=5,sequence=12,epoch=0", "distinct names"),
        ("time=41,a=1,b=1,c=1,d=1,e=1,sequence=12,epoch=0", "up to 4 parts"),
        ("time=41,worker,sequence=12,epoch=0", "has no value"),
        ("time=41,worker=-1,sequence=12,epoch=0", "not a number of bits"),
        ("time=41,sequence=12,epoch=03/04/2026", "year-month-day"),
        ("time=41,sequence=12,epoch=2020-01-01T00:00[Asia/Shanghai]", "needs its offset"),
        ("time=41,sequence=12,epoch=1969-12-31", "1970 to 9998"),
        ("time=41,sequence=12,epoch=1704067200000000", "Unix milliseconds"),
        ("time=41,sequence=12,epoch=0,tick=500us", "whole number of milliseconds"),
        ("time=41,sequence=12,epoch=0,tick=10", "like 1ms"),
        ("time=62,sequence=1,epoch=0,tick=1s", "fewer bits"),
        (&"x".repeat(2_000), "at most 1024 bytes"),
    ] {
        assert_fails(text.parse::<Layout>(), InvalidConfig, &[cause]);
    }
    assert!(Layout::builder().tick(Duration::ZERO).build_const().is_none());
    assert!(Layout::builder().worker_parts(&[("a", 1), ("a", 1)]).build_const().is_none());
}

#[test]
fn an_epoch_in_seconds_is_refused_with_both_readings_but_a_1970_date_is_taken() {
    let dates = ["1970-01-20", "2024-01-01"];
    assert_fails(Layout::builder().epoch_millis(1_704_067_200).build(), InvalidConfig, &dates);
    assert_fails("time=41,sequence=12,epoch=1704067200".parse::<Layout>(), InvalidConfig, &dates);

    let layout: Layout = "time=41,sequence=12,epoch=1970-01-19T15:31:12.299Z".parse().unwrap();
    assert_eq!(layout.epoch_millis(), 1_611_072_299);
}

#[test]
fn a_field_out_of_range_is_refused_with_value_and_limit() {
    let layout = Layout::TWITTER;
    let join =
        |datacenter, worker| layout.worker_id(&[("worker", worker), ("datacenter", datacenter)]);
    assert_eq!(join(31, 30).unwrap(), 1022);
    assert_fails(join(32, 0), InvalidConfig, &["datacenter 32", "0..=31"]);
    assert_fails(join(0, 32), InvalidConfig, &["worker 32", "0..=31"]);
    assert_fails(layout.worker_id(&[("worker", 1)]), InvalidConfig, &["datacenter"]);
    assert_fails(layout.worker_id(&[("worker", 1), ("dc", 1)]), InvalidConfig, &["dc"]);

    assert_fails(layout.compose(START, 1024, 0), InvalidId, &["1024", "0..=1023"]);
    assert_fails(layout.compose(START, 0, 4096), InvalidId, &["4096", "0..=4095"]);
    assert_fails(layout.compose(layout.epoch_millis() - 1, 0, 0), InvalidId, &["2010-11-04"]);
    assert_fails(layout.compose(layout.end_millis(), 0, 0), InvalidId, &["2080-07-10"]);
    assert_fails(layout.compose(u64::MAX, 0, 0), InvalidId, &["after the year 9999"]);
}

#[test]
fn an_id_is_never_negative() {
    assert_fails(Id::try_from(-1_i64), InvalidId, &["negative"]);
    assert_fails(Id::try_from(1_u64 << 63), InvalidId, &["63 bits"]);
    assert_eq!(Id::try_from(i64::MAX).unwrap(), Id::MAX);
    assert_eq!(Id::try_from(0_i64).unwrap(), Id::MIN);
}

#[test]
fn only_a_stateful_set_pod_name_gives_a_worker_id() {
    for (name, worker) in [("orders-7", 7), ("a-b-0\n", 0), ("orders-12.orders.prod.svc", 12)] {
        assert_eq!(worker_from_pod_name(name).unwrap(), worker);
    }
    for name in ["orders-5d9c7b-24567", "orders-5d9c7b-x2k4q", "agent-24567"] {
        assert_fails(worker_from_pod_name(name), InvalidConfig, &[name, "Deployment"]);
    }
    for name in ["", "orders", "orders-", "7", "-7", "orders-07", "orders-+7", "job-29123456"] {
        assert_fails(worker_from_pod_name(name), InvalidConfig, &["does not end in an ordinal"]);
    }
}

#[test]
fn a_name_that_only_looks_like_a_stateful_sets_is_refused() {
    for name in [
        "orders-1.4.2-7d9f8b6c54-x2k4q",
        "orders-1.beta-7d9f8b6c54-x2k4q",
        "orders-1.4.2-0",
        "ip-10-0-1-23.ec2.internal",
        "ip-10-0-2-23",
        "ec2-54-12-3-4.compute.amazonaws.com",
        "10-0-1-23.default.pod.cluster.local",
        "node-192-168-1-7",
    ] {
        assert_fails(worker_from_pod_name(name), InvalidConfig, &[name]);
    }
    for name in
        ["orders-7.orders", "orders-7.orders-https.shop.svc.cluster.local", "orders-1-4-2-7"]
    {
        assert_eq!(worker_from_pod_name(name).unwrap(), 7);
    }
}

#[test]
fn the_manual_has_the_epoch_of_every_preset() {
    let page = include_str!("../../docs/layouts.md");
    for (name, layout) in Layout::presets() {
        let row = page
            .lines()
            .find(|line| line.starts_with("| `") && line.contains(&format!("`{name}`")))
            .unwrap();
        assert!(row.contains(&format!("| {} |", layout.epoch_millis())), "{row}");
        assert_eq!(name.parse::<Layout>().unwrap(), layout);
    }
}
