//! Each twin builds its generator after the fork, so that they have nothing in common but the host.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use flakegen::{Clock, ErrorKind, Generator, GeneratorBuilder, Id, Layout};

use crate::child::{Child, alone, in_child};
use crate::support::{assert_distinct, assert_fails, assert_rising, take};
use crate::{Cue, wall_clock};

/// Runs `test` on a layout that has no files, and removes those that it makes.
fn on_new_layout(test: impl FnOnce(GeneratorBuilder)) {
    alone(|| {
        let remove = || files().into_iter().for_each(|file| std::fs::remove_file(file).unwrap());
        remove();
        let layout = Layout::builder().epoch_millis(epoch()).build().unwrap();
        test(Generator::builder().layout(layout).worker(7));
        remove();
    });
}

fn epoch() -> u64 {
    thread_local!(static TEST: u32 = std::process::id());
    1_500_000_000_000 + u64::from(TEST.with(|id| *id))
}

fn files() -> Vec<PathBuf> {
    let paths = std::fs::read_dir("/dev/shm").unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_string_lossy().contains(&epoch().to_string())).collect()
}

fn draw(builder: &GeneratorBuilder, count: usize) -> Vec<Id> {
    let ids = builder.clone().build().unwrap();
    take(count, || ids.next_id())
}

/// A twin that has built its generator, and draws until it is killed.
fn busy_twin(builder: &GeneratorBuilder) -> Child {
    let is_built = Cue::new();
    let twin = Child::fork(|| {
        let ids = builder.clone().build().unwrap();
        is_built.give();
        loop {
            ids.next_id().unwrap();
        }
    });
    is_built.wait();
    twin
}

/// Starts the twins together, and checks that their IDs rise in each and never repeat.
fn race(twins: usize, work: impl Fn(usize) -> Vec<Id>) {
    let start = Cue::new();
    let twin = |number| {
        Child::fork(|| {
            start.wait();
            work(number)
        })
    };
    let twins: Vec<_> = (0..twins).map(twin).collect();
    twins.iter().for_each(|_| start.give());
    let lists: Vec<_> = twins.into_iter().map(Child::finish).collect();
    lists.iter().for_each(|list| assert_rising(list));
    assert_distinct(lists.concat());
}

#[test]
fn twins_get_distinct_ids_on_either_clock() {
    on_new_layout(|builder| {
        let clocks = [Clock::precise(), Clock::coarse()];
        race(4, |twin| draw(&builder.clone().clock(clocks[twin % 2].clone()), 100_000));
    });
}

#[test]
fn twins_that_start_at_once_with_different_shards_get_distinct_ids() {
    on_new_layout(|builder| {
        race(6, |twin| match (builder.clone().workers(0..4), twin % 3) {
            (builder, 0) => draw(&builder, 100_000),
            (builder, shards) => {
                let ids = builder.build_sharded(shards).unwrap();
                take(100_000, || ids.next_id())
            }
        });
    });
}

#[test]
fn a_twin_that_is_paused_or_killed_harms_no_other() {
    on_new_layout(|builder| {
        let (paused, killed) = (busy_twin(&builder), busy_twin(&builder));
        paused.signal(libc::SIGSTOP);
        drop(killed);
        race(2, |_| draw(&builder, 20_000));
    });
}

#[test]
fn overlapping_worker_ids_are_refused_while_the_other_process_lives() {
    on_new_layout(|builder| {
        let _wide = busy_twin(&builder.clone().workers(16..20));
        assert_fails(builder.clone().worker(16).build(), ErrorKind::WorkerInUse, &["16..20"]);
        assert!(builder.worker(20).build().is_ok());
    });
}

#[test]
fn a_restart_with_the_clock_set_back_goes_on_above_the_last_id() {
    on_new_layout(|builder| {
        let mut issued = Child::fork(|| draw(&builder, 10_000)).finish();
        for workers in [7..8, 4..9, 7..8] {
            let restart = || {
                wall_clock::set_offset(-2_000);
                draw(&builder.clone().workers(workers), 10_000)
            };
            issued.extend(Child::fork(restart).finish());
        }
        assert_rising(&issued);
    });
}

#[test]
fn a_word_that_a_wrong_clock_left_ahead_is_refused_until_its_file_is_deleted() {
    on_new_layout(|builder| {
        in_child(|| {
            wall_clock::set_offset(86_400_000);
            draw(&builder, 1);
        });
        let file = files().remove(0);
        for workers in [7..8, 0..8] {
            let cure = format!("rm {}", file.display());
            assert_fails(builder.clone().workers(workers).build(), ErrorKind::ClockSkew, &[&cure]);
        }
        std::fs::remove_file(file).unwrap();
        let ids = builder.build().unwrap();
        let stamp = ids.layout().decode(ids.next_id().unwrap()).unix_millis();
        assert!(stamp as i64 <= wall_clock::now_millis());
    });
}

#[test]
fn the_file_is_for_its_user_alone() {
    on_new_layout(|builder| {
        assert!(!builder.build().unwrap().status().is_private());
        assert_eq!(files()[0].metadata().unwrap().mode() & 0o777, 0o600);
    });
}

#[test]
fn a_file_that_others_can_reach_is_left_alone_and_the_status_says_so() {
    on_new_layout(|builder| {
        in_child(|| _ = draw(&builder, 1));
        let file = files().remove(0);
        // Only root can give a file away.
        if std::os::unix::fs::chown(&file, Some(65_534), None).is_err() {
            std::fs::set_permissions(&file, PermissionsExt::from_mode(0o666)).unwrap();
        }
        let before = std::fs::read(&file).unwrap();
        let ids = builder.build().unwrap();
        assert!(ids.next_id().is_ok() && ids.status().is_private());
        assert_eq!(std::fs::read(&file).unwrap(), before);
    });
}

#[test]
fn memory_that_cannot_be_allocated_makes_the_word_private() {
    on_new_layout(|builder| {
        in_child(|| {
            // SAFETY: plain system calls with valid arguments.
            unsafe {
                libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
                libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            }
            let ids = builder.build().unwrap();
            assert!(ids.next_id().is_ok() && ids.status().is_private());
        });
    });
}

#[test]
fn a_private_word_makes_no_file() {
    on_new_layout(|builder| {
        assert!(builder.private(true).build().unwrap().status().is_private());
        assert_eq!(files(), [] as [PathBuf; 0]);
    });
}
