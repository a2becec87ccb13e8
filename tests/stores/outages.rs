//! A network that goes down, hangs or loses replies.

use std::time::{Duration, Instant};

use flakegen::ErrorKind::{self, LeaseExpired};
use flakegen::{Counters, Lease, Segments, Store};

use crate::proxy::Proxy;
use crate::site::{Site, leased};
use crate::support::{assert_fails, assert_rising, eventually, millis, take};

crate::conformance!([postgres mysql redis zookeeper etcd]:
    a_short_outage_is_no_error_and_a_long_one_ends_at_the_ceiling,
    a_lease_write_whose_reply_is_lost_repeats_nothing,
    round_trips_to_acquire_do_not_grow_with_the_pool,
    buffered_ranges_outlast_the_store_and_it_recovers,
    a_range_whose_reply_is_lost_is_skipped,
    counters_that_take_turns_share_one_connection,
    counters_that_open_at_once_share_a_few_connections,
    a_connection_that_goes_silent_is_replaced_well_inside_a_short_ttl,
    a_start_waits_for_a_store_that_is_briefly_away,
);
crate::conformance!([redis]:
    a_store_that_is_steadily_slow_is_given_longer_for_good,
    each_of_a_crowd_of_counters_learns_that_the_store_is_silent,
    a_renewal_does_not_wait_while_another_request_searches_the_hosts,
);

fn behind_proxy(site: &Site) -> (Proxy, Store) {
    let proxy = Proxy::before(&site.url);
    let store = Store::open(&format!("{}?timeout=700ms", proxy.url)).unwrap();
    (proxy, store)
}

fn set_outage(proxy: &Proxy, is_out: bool, hangs: bool) {
    let mut faults = proxy.faults();
    (faults.is_down, faults.is_hanging) = (is_out && !hangs, is_out && hangs);
}

fn a_short_outage_is_no_error_and_a_long_one_ends_at_the_ceiling(site: &Site) {
    let (proxy, store) = behind_proxy(site);
    let ids = leased(Lease::new(&store, "orders").create(true).ttl(millis(4_000))).unwrap();
    let mut issued = Vec::new();
    for hangs in [false, true] {
        let mut generate_until = |is_failing: bool| {
            eventually(|| {
                issued.push(ids.try_next_id().unwrap());
                (ids.status().last_store_error().is_some() == is_failing).then_some(())
            });
        };
        for is_out in [true, false, true] {
            set_outage(&proxy, is_out, hangs);
            generate_until(is_out);
        }
        let error = eventually(|| ids.next_id().map(|id| issued.push(id)).err());
        assert_eq!(
            (error.kind(), ids.status().lease_remaining()),
            (LeaseExpired, Some(Duration::ZERO))
        );
        let ceiling = site.open().workers("orders").unwrap()[0].ceiling_millis().unwrap();
        assert!(ids.layout().decode(issued[issued.len() - 1]).unix_millis() < ceiling);

        set_outage(&proxy, false, hangs);
        issued.push(eventually(|| ids.next_id().ok()));
        eventually(|| ids.status().last_store_error().is_none().then_some(()));
    }
    assert_rising(&issued);
}

fn a_lease_write_whose_reply_is_lost_repeats_nothing(site: &Site) {
    let (proxy, store) = behind_proxy(site);
    let lease =
        Lease::new(&store, "orders").create(true).worker(0).ttl(millis(400)).max_wait(millis(50));
    let lose_next_write = || proxy.faults().lose_reply_to = Some("ceiling=");
    let mut issued = take(1, || leased(lease.clone())?.next_id());

    lose_next_write();
    let ids = leased(lease).unwrap();
    assert_eq!(proxy.faults().lost_replies, 1, "the acquisition");
    lose_next_write();
    eventually(|| {
        issued.extend(ids.next_id());
        (proxy.faults().lost_replies == 2).then_some(())
    });
    lose_next_write();
    ids.close().unwrap();
    assert_eq!(proxy.faults().lost_replies, 3, "the release");

    issued.push(leased(site.lease().worker(0)).unwrap().next_id().unwrap());
    assert_rising(&issued);
}

fn round_trips_to_acquire_do_not_grow_with_the_pool(site: &Site) {
    let trips = [10, 1_000].map(|taken| {
        let lease = |store| {
            Lease::new(&store, format!("pool of {taken}"))
                .create(true)
                .scatter(false)
                .ttl(millis(600_000))
        };
        let _others = leased(lease(site.open()).worker_count(taken)).unwrap();
        let proxy = Proxy::before(&site.url);
        let store = Store::open(&proxy.url).unwrap();
        proxy.faults().round_trips = 0;
        let ids = leased(lease(store)).unwrap();
        assert_eq!(ids.status().workers().start, taken);
        proxy.faults().round_trips
    });
    // A heartbeat may fall into either count, and HTTP/2 acknowledges the parts of a long reply.
    let slack = if site.url.starts_with("etcd") { 10 } else { 1 };
    assert!(trips[1] <= trips[0] + slack && trips[0] <= 14, "{trips:?}");
}

fn buffered_ranges_outlast_the_store_and_it_recovers(site: &Site) {
    let (proxy, store) = behind_proxy(site);
    let builder = Segments::builder(&store, "invoice").create(true).step(100).max_step(100);
    let numbers = builder.max_wait(millis(1_000)).build().unwrap();
    let mut issued = Vec::new();
    for hangs in [false, true] {
        issued.extend((0..20).map(|_| eventually(|| numbers.next_id().ok())));
        let in_hand = eventually(|| Some(numbers.status().buffered()).filter(|&count| count > 100));
        set_outage(&proxy, true, hangs);
        issued.extend(take(in_hand as usize, || numbers.try_next_id()));

        let started = Instant::now();
        assert!(
            assert_fails(numbers.next_id(), ErrorKind::Store, &["store"]).retry_after().is_some()
        );
        assert!(started.elapsed() >= millis(1_000));
        eventually(|| (!numbers.status().is_ready()).then_some(()));
        set_outage(&proxy, false, hangs);
    }
    assert_rising(&issued);
}

fn a_range_whose_reply_is_lost_is_skipped(site: &Site) {
    let (proxy, store) = behind_proxy(site);
    let numbers =
        Segments::builder(&store, "invoice").create(true).step(10).prefetch(false).build().unwrap();
    take(10, || numbers.next_id());
    proxy.faults().lose_reply_to = Some(match site.url.split(':').next().unwrap() {
        "postgres" => "UPDATE",
        // A prepared statement is sent as its parameters, of which the first two are the amount and the name.
        "mysql" => "\x0a\0\0\0\0\0\0\0\x07invoice",
        "redis" => "INCRBY",
        _ => "next=",
    });
    // On HTTP/2, what the proxy takes for the reply may come before the write, and call it off.
    let number = u64::from(numbers.next_id().unwrap());
    assert!(number == 21 || (number == 11 && site.url.starts_with("etcd")), "{number}");
    assert_eq!(proxy.faults().lost_replies, 1);
}

fn counters_that_take_turns_share_one_connection(site: &Site) {
    let proxy = Proxy::before(&site.url);
    let store = Store::open(&proxy.url).unwrap();
    let before = proxy.faults().connections;
    let build = |number| {
        Segments::builder(&store, format!("c{number}")).create(true).step(1).build().unwrap()
    };
    let counters: Vec<_> = (0..50).map(build).collect();
    assert!(
        counters
            .iter()
            .all(|counter| take(2, || counter.next_id()).into_iter().map(u64::from).eq([1, 2]))
    );
    let connections = proxy.faults().connections;
    assert_eq!(connections, before);
}

fn counters_that_open_at_once_share_a_few_connections(site: &Site) {
    let proxy = Proxy::before(&site.url);
    let store = Store::open(&proxy.url).unwrap();
    let counters = Counters::with(&store, |each| each.create(true).max_wait(millis(120_000)));
    proxy.faults().delay = millis(2);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let first_of = |name: u32| {
        let counters = counters.clone();
        runtime.spawn(
            async move { counters.get_async(&name.to_string()).await?.next_id_async().await },
        )
    };
    for task in (0..100).map(first_of).collect::<Vec<_>>() {
        assert_eq!(runtime.block_on(task).unwrap().unwrap().get(), 1);
    }
    let connections = proxy.faults().connections;
    assert!((2..=8).contains(&connections), "{connections}");
}

fn a_connection_that_goes_silent_is_replaced_well_inside_a_short_ttl(site: &Site) {
    let proxy = Proxy::before(&site.url);
    let store = Store::open(&proxy.url).unwrap();
    let ids = leased(Lease::new(&store, "orders").create(true).ttl(millis(2_000))).unwrap();
    let mut faults = proxy.faults();
    faults.silent_connections = faults.connections;
    drop(faults);
    eventually(|| ids.try_next_id().map(|_| (ids.status().renewals() > 4).then_some(())).unwrap());
    assert!(proxy.faults().connections > 1);
}

fn a_start_waits_for_a_store_that_is_briefly_away(site: &Site) {
    let (proxy, store) = behind_proxy(site);
    let starts: [&(dyn Fn() -> Result<(), flakegen::Error> + Sync); 3] = [
        &|| Store::open(&proxy.url).map(drop),
        &|| leased(Lease::new(&store, "orders").create(true)).map(drop),
        &|| Segments::builder(&store, "invoice").create(true).build().map(drop),
    ];
    for start in starts {
        set_outage(&proxy, true, false);
        assert_fails(Store::open(&format!("{}?connect_wait=0s", proxy.url)), ErrorKind::Store, &[]);
        let before = proxy.faults().connections;
        std::thread::scope(|scope| {
            let starting = scope.spawn(start);
            eventually(|| {
                (proxy.faults().connections > before + 3 || starting.is_finished()).then_some(())
            });
            set_outage(&proxy, false, false);
            starting.join().unwrap().unwrap();
        });
    }
}

fn a_store_that_is_steadily_slow_is_given_longer_for_good(site: &Site) {
    let proxy = Proxy::before(&site.url);
    let ids = leased(
        Lease::new(&Store::open(&proxy.url).unwrap(), "orders").create(true).ttl(millis(2_000)),
    )
    .unwrap();
    proxy.faults().delay = millis(450);
    let failures_after = |renewals| {
        eventually(|| Some(ids.status()).filter(|status| status.renewals() >= renewals))
            .failed_renewals()
    };
    assert_eq!(failures_after(3), failures_after(7));
}

fn each_of_a_crowd_of_counters_learns_that_the_store_is_silent(site: &Site) {
    let (proxy, store) = behind_proxy(site);
    let build = |name: u32| {
        Segments::builder(&store, name.to_string()).create(true).step(1).build().unwrap()
    };
    let crowd: Vec<_> = (0..600).map(build).collect();
    proxy.faults().is_hanging = true;
    crowd.iter().for_each(|numbers| assert!(numbers.try_next_id().is_err()));
    // That would take 70 s if each had to wait for a timeout of its own.
    eventually(|| crowd.iter().all(|numbers| !numbers.status().is_ready()).then_some(()));
}

fn a_renewal_does_not_wait_while_another_request_searches_the_hosts(site: &Site) {
    let proxies = [(); 2].map(|()| Proxy::before(&site.url));
    let [first, second] = proxies.each_ref().map(|proxy| proxy.address.to_string());
    let url = proxies[0].url.replace(&first, &format!("{first},{second}"));
    let store = Store::open(&format!("{url}?timeout=1m")).unwrap();
    let ids = leased(Lease::new(&store, "orders").create(true).ttl(millis(1_000))).unwrap();

    proxies.iter().for_each(|proxy| proxy.faults().is_hanging = true);
    eventually(|| ids.status().last_store_error().map(drop));
    // This search hangs for longer than the test waits.
    let searcher = store.clone();
    std::thread::spawn(move || searcher.layout("orders"));
    let failures = ids.status().failed_renewals();
    eventually(|| (ids.status().failed_renewals() > failures + 1).then_some(()));

    proxies.iter().for_each(|proxy| proxy.faults().is_hanging = false);
    eventually(|| ids.status().last_store_error().is_none().then_some(()));
}
