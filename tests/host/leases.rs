//! Children that inherit a leased generator.

use std::ops::Range;
use std::time::{Duration, Instant};

use flakegen::{Clock, ErrorKind, Generator, GeneratorBuilder, Id, Lease, Store};

use crate::child::{Child, alone, in_child};
use crate::support::{assert_distinct, assert_fails, assert_rising, eventually, millis, take};
use crate::{Cue, thread_count, wall_clock};

const LONG_TTL: Duration = Duration::from_secs(120);
const SHORT_TTL: Duration = millis(1_000);

struct Site {
    folder: tempfile::TempDir,
}

impl Site {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap() }
    }

    fn store(&self) -> Store {
        Store::open(&format!("file:{}", self.folder.path().display())).unwrap()
    }

    fn builder(&self, pool: Range<u64>, ttl: Duration) -> GeneratorBuilder {
        let lease = Lease::new(&self.store(), "orders").create(true).pool(pool).ttl(ttl);
        Generator::builder().lease(lease)
    }

    /// The processes that hold a worker id.
    fn holders(&self) -> Vec<u32> {
        self.store().workers("orders").unwrap().iter().filter_map(|it| it.holder_pid()).collect()
    }
}

/// Draws for `time`, and fails if any call does.
fn draw_for(ids: &Generator, time: Duration) -> Vec<Id> {
    let (started, mut issued) = (Instant::now(), Vec::new());
    while started.elapsed() < time {
        issued.push(ids.next_id().unwrap());
        std::thread::sleep(millis(2));
    }
    issued
}

#[test]
fn three_thousand_children_in_a_row_take_no_worker_id_and_no_thread() {
    alone(|| {
        let site = Site::new();
        let ids = site.builder(0..64, LONG_TTL).clock(Clock::coarse()).build().unwrap();
        let job = || {
            let issued = take(2, || ids.try_next_id());
            assert_eq!(thread_count(), 1);
            issued
        };
        assert_rising(&(0..3_000).flat_map(|_| Child::fork(job).finish()).collect::<Vec<_>>());
        assert_eq!(site.holders(), [std::process::id()]);
    });
}

#[test]
fn a_child_goes_on_through_its_parents_renewals() {
    alone(|| {
        let site = Site::new();
        let ids = site.builder(0..64, SHORT_TTL).build().unwrap();
        let child = Child::fork(|| draw_for(&ids, 2 * SHORT_TTL));
        assert_distinct([draw_for(&ids, SHORT_TTL), child.finish()].concat());
    });
}

#[test]
fn while_the_store_is_down_a_child_uses_the_lease_up_and_starts_no_thread() {
    alone(|| {
        let site = Site::new();
        let ids = site.builder(0..64, 3 * SHORT_TTL).build().unwrap();
        let lock = std::fs::File::open(site.folder.path().join("orders.workers.lock")).unwrap();
        lock.lock().unwrap();
        in_child(|| {
            ids.next_id().unwrap();
            assert_eq!(eventually(|| ids.next_id().err()).kind(), ErrorKind::LeaseExpired);
            assert!(ids.status().last_store_error().is_some());
            assert_eq!(thread_count(), 1);
        });
    });
}

#[test]
fn closing_in_a_child_stops_only_that_child() {
    alone(|| {
        let site = Site::new();
        let mut parents = Some(site.builder(0..64, LONG_TTL).build().unwrap());
        in_child(|| {
            let ids = parents.take().unwrap();
            ids.close().unwrap();
            assert_fails(ids.next_id(), ErrorKind::Closed, &[]);
        });
        assert!(parents.as_ref().unwrap().try_next_id().is_ok());
        assert_eq!(site.holders(), [std::process::id()]);
    });
}

#[test]
fn when_the_parent_closes_one_child_takes_over_for_all() {
    alone(|| {
        let (site, is_closed) = (Site::new(), Cue::new());
        let ids = site.builder(5..6, LONG_TTL).build().unwrap();
        let work = || {
            is_closed.wait();
            draw_for(&ids, millis(300))
        };
        let children = [(); 4].map(|()| Child::fork(work));
        let before = take(100, || ids.next_id());
        ids.close().unwrap();
        children.iter().for_each(|_| is_closed.give());
        let after = children.map(Child::finish).concat();

        assert_fails(ids.next_id(), ErrorKind::Closed, &[]);
        assert!(after.iter().all(|id| *id > before[99]));
        assert_distinct(after);
        assert!(matches!(site.holders()[..], [holder] if holder != std::process::id()));
    });
}

#[test]
fn busy_children_meet_no_failure_while_their_parent_releases_the_only_worker_id() {
    alone(|| {
        let (site, is_busy) = (Site::new(), Cue::new());
        let ids = site.builder(5..6, LONG_TTL).build().unwrap();
        let work = || {
            is_busy.give();
            let (started, mut issued) = (Instant::now(), Vec::new());
            while started.elapsed() < millis(1_000) {
                issued.push(take(100, || ids.next_id())[0]);
            }
            issued
        };
        let children = [(); 4].map(|()| Child::fork(work));
        children.iter().for_each(|_| is_busy.wait());
        // The store is slow to take the release.
        let lock = std::fs::File::open(site.folder.path().join("orders.workers.lock")).unwrap();
        lock.lock().unwrap();
        std::thread::spawn(move || {
            std::thread::sleep(millis(150));
            lock.unlock().unwrap();
        });
        ids.close().unwrap();
        assert_distinct(children.map(Child::finish).concat());
    });
}

/// Forks a parent that leases from `pool` and forks a child in turn, which does `work`. Returns the
/// parent once both run.
fn family(site: &Site, pool: Range<u64>, ttl: Duration, work: impl FnOnce(&Generator)) -> Child {
    let is_forked = Cue::new();
    let parent = Child::fork(|| {
        let ids = site.builder(pool, ttl).build().unwrap();
        let child = Child::fork(|| {
            is_forked.give();
            work(&ids);
            Vec::new()
        });
        child.finish()
    });
    is_forked.wait();
    parent
}

#[test]
fn when_the_parent_is_killed_the_childs_calls_do_not_fail() {
    alone(|| {
        for pool in [0..64, 5..6] {
            let site = Site::new();
            let passed = site.folder.path().join("passed");
            let parent = family(&site, pool, SHORT_TTL, |ids| {
                assert_rising(&draw_for(ids, 3 * SHORT_TTL));
                assert!(site.holders().contains(&std::process::id()));
                std::fs::write(&passed, "").unwrap();
            });
            drop(parent);
            eventually(|| passed.metadata().ok());
        }
    });
}

#[test]
fn children_that_exit_after_one_call_take_over_from_a_parent_that_was_killed() {
    alone(|| {
        let (site, is_killed) = (Site::new(), Cue::new());
        let passed = site.folder.path().join("passed");
        let parent = family(&site, 0..64, Duration::from_secs(30), |ids| {
            is_killed.wait();
            // Three seconds of the lease are left, and the jobs go on for five.
            wall_clock::set_offset(27_000);
            let (started, mut issued) = (Instant::now(), Vec::new());
            while started.elapsed() < millis(5_000) {
                issued.extend(Child::fork(|| take(1, || ids.next_id())).finish());
                std::thread::sleep(millis(20));
            }
            assert_rising(&issued);
            std::fs::write(&passed, "").unwrap();
        });
        drop(parent);
        is_killed.give();
        eventually(|| passed.metadata().ok());
    });
}

#[test]
fn a_child_stands_in_for_a_paused_parent_and_steps_back_when_that_resumes() {
    alone(|| {
        let (site, has_taken_over) = (Site::new(), Cue::new());
        let parent = family(&site, 0..64, SHORT_TTL, |ids| {
            let mut issued = Vec::new();
            for is_holder in [true, false] {
                eventually(|| {
                    issued.push(ids.next_id().unwrap());
                    (site.holders().contains(&std::process::id()) == is_holder).then_some(())
                });
                has_taken_over.give();
            }
            issued.extend(draw_for(ids, SHORT_TTL));
            assert_rising(&issued);
        });
        parent.signal(libc::SIGSTOP);
        has_taken_over.wait();
        parent.signal(libc::SIGCONT);
        parent.finish();
    });
}

#[test]
fn a_child_follows_a_leap_of_the_clock_that_its_parent_has_confirmed() {
    alone(|| {
        let (site, is_confirmed) = (Site::new(), Cue::new());
        let ids = site.builder(0..64, 10 * LONG_TTL).build().unwrap();
        let child = Child::fork(|| {
            is_confirmed.wait();
            wall_clock::set_offset(90_000);
            let id = ids.next_id().unwrap();
            assert_eq!(thread_count(), 1);
            vec![id]
        });
        wall_clock::set_offset(90_000);
        let before = eventually(|| ids.try_next_id().ok());
        is_confirmed.give();
        assert!(child.finish()[0] > before);
    });
}

#[test]
#[cfg(feature = "zookeeper")]
#[ignore = "needs scripts/with-stores"]
fn a_child_is_told_that_it_cannot_reach_its_parents_zookeeper() {
    alone(|| {
        let store = Store::open(&std::env::var("FLAKEGEN_TEST_ZOOKEEPER").unwrap()).unwrap();
        in_child(|| _ = assert_fails(store.namespaces(), ErrorKind::Store, &["forked child"]));
    });
}

#[test]
fn a_parent_that_closes_while_the_store_is_down_leaves_its_children_the_lease() {
    alone(|| {
        let (site, is_closed) = (Site::new(), Cue::new());
        let ids = site.builder(0..64, LONG_TTL).build().unwrap();
        let child = Child::fork(|| {
            is_closed.wait();
            take(10, || ids.try_next_id())
        });
        let records = site.folder.path().join("orders.workers");
        std::fs::remove_file(&records).and_then(|()| std::fs::create_dir(&records)).unwrap();
        assert!(ids.close().is_err());
        is_closed.give();
        child.finish();
    });
}
