use std::time::Instant;

use flakegen::ErrorKind::{self, StoreData};
use flakegen::{Generator, Layout, Lease, Segments, Store};

use crate::daemons::{Daemon, Kind::Redis, Pair, folder, free_port, hosts, run, wait_until};
use crate::support::{assert_distinct, assert_fails, millis, take};
use crate::{TTL, counter, generate, lease, leased, wait_for_renewals, without_a_stop};

#[test]
#[ignore = "needs scripts/with-stores"]
fn after_flushall_each_holder_keeps_its_own_id_and_the_layout_is_written_back() {
    let server = Redis.start("");
    let url = Redis.url(&[server.port]);
    let holders: Vec<_> = (0..24).map(|_| leased(lease(&url)).unwrap()).collect();
    let all_generate = || holders.iter().try_fold(flakegen::Id::MIN, |_, ids| ids.try_next_id());
    without_a_stop(all_generate, || {
        Redis.ask(server.port, "FLUSHALL");
        wait_for_renewals(&holders[0], 6);
    });
    assert!(holders.iter().map(|ids| ids.status().workers().start).eq(0..24));
    assert_eq!(Store::open(&url).unwrap().workers("orders").unwrap().len(), 24);
    assert_fails(
        Generator::builder().layout(Layout::DISCORD).lease(lease(&url)).build(),
        StoreData,
        &["has the layout"],
    );
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn one_that_does_not_persist_is_in_quarantine_until_it_has_been_up_for_a_ttl() {
    let started = Instant::now();
    let server = Redis.start("--appendonly no");
    let url = format!("{}?allow_volatile=true", Redis.url(&[server.port]));
    assert!(Store::open(&url).unwrap().warnings()[0].contains("appendonly"));
    leased(lease(&url)).unwrap();
    assert!(started.elapsed() > TTL);
    std::thread::sleep(millis(2_000));
    leased(
        Lease::new(&Store::open(&url).unwrap(), "other")
            .create(true)
            .ttl(TTL)
            .max_wait(millis(100)),
    )
    .unwrap();
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn with_wait_replicas_a_counter_hands_out_only_what_a_replica_has() {
    let mut pair = Pair::start(Redis);
    pair.catch_up();
    assert!(Store::open(&pair.front.url).unwrap().warnings()[0].contains("wait_replicas"));
    let url = format!("{}?wait_replicas=1&timeout=400ms", pair.front.url);
    let numbers =
        counter(&url).step(1).skip_after_failover(0).max_wait(millis(1_000)).build().unwrap();
    let mut issued = take(10, || numbers.next_id());
    pair.cut_replication();
    assert_fails(numbers.next_id(), ErrorKind::Store, &["only 0 replicas"]);

    pair.fail_over();
    pair.replace_replica();
    pair.catch_up();
    let newcomer = counter(&url).step(1).prefetch(false).build().unwrap();
    issued.extend(take(10, || newcomer.next_id()));
    assert_distinct(issued);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn sentinel_names_the_primary_and_its_successor() {
    let primary = Redis.start("");
    let replica = Redis.start(&format!("--replicaof 127.0.0.1 {}", primary.port));
    wait_until(|| Redis.ask(replica.port, "INFO replication").contains("master_link_status:up"));
    let (folder, port) = (folder(), free_port());
    let settings = format!(
        "bind 127.0.0.1\nport {port}\nrequirepass watch\nsentinel monitor ids 127.0.0.1 {} 1\n",
        primary.port
    );
    std::fs::write(folder.path().join("settings"), settings).unwrap();
    let _sentinel = Daemon::start(folder, port, "redis-server settings --sentinel".to_owned());

    let bare = format!("redis+sentinel://{}/ids/3", hosts(&[free_port(), port]));
    assert_fails(Store::open(&bare), ErrorKind::Store, &["sentinel_password"]);
    let url = format!("{bare}?sentinel_password=watch");
    assert_fails(
        Store::open(&url.replace("/ids", "/other")),
        ErrorKind::InvalidConfig,
        &["no primary \"other\""],
    );
    let ids = leased(lease(&url)).unwrap();
    without_a_stop(
        || ids.try_next_id(),
        || {
            wait_until(|| Redis.ask(port, "-a watch SENTINEL FAILOVER ids") == "OK");
            wait_until(|| {
                Redis
                    .ask(port, "-a watch SENTINEL get-master-addr-by-name ids")
                    .ends_with(&replica.port.to_string())
            });
            wait_for_renewals(&ids, 2);
        },
    );
    let on_successor = Store::open(&format!("{}/3", Redis.url(&[replica.port]))).unwrap();
    let remaining = on_successor.workers("orders").unwrap()[0].ceiling_millis().unwrap()
        - ids.layout().decode(ids.next_id().unwrap()).unix_millis();
    assert!(remaining > 2_500, "the renewals go to the old primary");
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_cluster_works_from_any_node_listing_included() {
    let nodes = [(); 3]
        .map(|()| Redis.start(&format!("--cluster-enabled yes --cluster-port {}", free_port())));
    let ports = nodes.each_ref().map(|node| node.port);
    run(
        &format!("redis-cli --cluster-yes --cluster create {}", hosts(&ports).replace(',', " ")),
        &[],
    );
    wait_until(|| {
        ports.iter().all(|&port| Redis.ask(port, "CLUSTER INFO").contains("cluster_state:ok"))
    });

    let stores = ports.map(|port| Store::open(&Redis.url(&[port])).unwrap());
    let names: Vec<_> = ('a'..='i').map(String::from).collect();
    for name in &names {
        let holders = stores.each_ref().map(|store| {
            leased(Lease::new(store, name).create(true).scatter(false).max_wait(millis(100)))
                .unwrap()
        });
        assert_eq!(holders.map(|ids| ids.status().workers().start), [0, 1, 2]);
        let draw = |store| {
            Segments::builder(store, name).create(true).step(1).prefetch(false).build()?.next_id()
        };
        assert_eq!(stores.each_ref().map(|store| u64::from(draw(store).unwrap())), [1, 2, 3]);
    }
    assert!(ports.iter().all(|&port| Redis.ask(port, "DBSIZE") != "0"));
    for store in &stores {
        assert_eq!(store.namespaces().unwrap(), names);
        assert!(store.counters().unwrap().iter().map(|counter| counter.name()).eq(&names));
    }
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn the_documented_permissions_suffice() {
    let mut server = Redis.start("");
    let rule = include_str!("../../docs/stores.md")
        .lines()
        .find(|line| line.starts_with("ACL SETUSER"))
        .unwrap();
    let url = format!("redis://ids:PASSWORD@127.0.0.1:{}/2", server.port);
    for _ in 0..2 {
        assert_eq!(Redis.ask(server.port, rule), "OK");
        flakegen::backend::check(|| Store::open(&url)).unwrap();
        leased(lease(&url).max_wait(millis(100))).unwrap();
        counter(&url).skip_after_failover(1_000).build().unwrap();
        assert_eq!(Redis.ask(server.port, "ACL LOG"), "");
        server.restart();
        Redis.wait_for(server.port);
    }
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_value_that_incr_would_refuse_is_named() {
    let server = Redis.start("");
    let url = Redis.url(&[server.port]);
    let running = counter(&url).step(1).prefetch(false).build().unwrap();
    for value in ["007", "+7", "-0"] {
        Redis.ask(server.port, &format!("SET flakegen:counter:invoice {value}"));
        assert_fails(running.next_id(), StoreData, &[value, "leading zero"]);
        assert_fails(counter(&url).build(), StoreData, &[value]);
    }
    assert!(generate(&url.replace("//", "//:@")).is_ok(), "an empty password is none");
}

#[test]
fn a_login_with_a_user_is_repeated_without_it_for_redis_5() {
    use std::io::{Read, Write};
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://default:pw@{}", server.local_addr().unwrap());
    let client = std::thread::spawn(move || Store::open(&url));
    let mut connection = server.accept().unwrap().0;
    for (request, reply) in [
        (
            "*3\r\n$4\r\nAUTH\r\n$7\r\ndefault\r\n$2\r\npw\r\n",
            "wrong number of arguments for 'auth' command",
        ),
        ("*2\r\n$4\r\nAUTH\r\n$2\r\npw\r\n", "invalid password"),
    ] {
        let mut found = vec![0; request.len()];
        connection.read_exact(&mut found).unwrap();
        assert_eq!(found, request.as_bytes());
        connection.write_all(format!("-ERR {reply}\r\n").as_bytes()).unwrap();
    }
    assert_fails(client.join().unwrap(), ErrorKind::Store, &["invalid password"]);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_user_with_rights_to_its_own_keys_only_can_lease() {
    let server = Redis.start("");
    Redis.ask(server.port, "ACL SETUSER narrow on >pw ~flakegen:workers:* +@all");
    generate(&format!("redis://narrow:pw@127.0.0.1:{}", server.port)).unwrap();
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_user_with_nopass_logs_in_and_an_unknown_one_stays_the_default_user() {
    let server = Redis.start("");
    generate(&format!("redis://nobody@127.0.0.1:{}", server.port)).unwrap();
    Redis.ask(server.port, "ACL SETUSER ids on nopass ~* +@all");
    Redis.ask(server.port, "ACL SETUSER default off");
    generate(&format!("redis://ids@127.0.0.1:{}", server.port)).unwrap();
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn namespaces_are_listed_among_more_keys_than_one_request_can_scan() {
    let server = Redis.start("--enable-debug-command yes");
    let url = Redis.url(&[server.port]);
    generate(&url).unwrap();
    Redis.ask(server.port, "DEBUG POPULATE 2000000");
    assert_eq!(
        Store::open(&format!("{url}?timeout=250ms")).unwrap().namespaces().unwrap(),
        ["orders"]
    );
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn with_two_replicas_and_one_awaited_a_counter_outlasts_the_primary_and_repeats_nothing() {
    let mut primary = Redis.start("");
    let replicas =
        [(); 2].map(|()| Redis.start(&format!("--replicaof 127.0.0.1 {}", primary.port)));
    let (folder, port) = (folder(), free_port());
    let settings = format!(
        "bind 127.0.0.1\nport {port}\nsentinel monitor ids 127.0.0.1 {} 1\nsentinel down-after-milliseconds ids 1000\n",
        primary.port
    );
    wait_until(|| Redis.ask(primary.port, "INFO replication").matches("state=online").count() == 2);
    std::fs::write(folder.path().join("settings"), settings).unwrap();
    let _sentinel = Daemon::start(folder, port, "redis-server settings --sentinel".to_owned());
    wait_until(|| {
        Redis.ask(port, "SENTINEL REPLICAS ids").matches("master-link-status\nok").count() == 2
    });

    let url = format!("redis+sentinel://127.0.0.1:{port}/ids?wait_replicas=1");
    let build =
        || counter(&url).step(1).skip_after_failover(0).max_wait(millis(60_000)).build().unwrap();
    let numbers = build();
    // This one is cut off, and so lacks the numbers.
    Redis.ask(replicas[0].port, "CONFIG SET masterauth wrong masteruser nobody");
    Redis.ask(replicas[0].port, "CLIENT KILL TYPE master");
    let mut issued = take(20, || numbers.next_id());
    primary.kill();
    run(
        &format!("redis-cli -p {} CONFIG SET", replicas[0].port),
        &["masterauth", "", "masteruser", ""],
    );
    issued.extend(take(5, || numbers.next_id()));
    let newcomer = build();
    issued.extend(take(20, || newcomer.next_id()));
    assert_distinct(issued);
}
