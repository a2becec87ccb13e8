//! Real threads and a real lease, under a wall clock that jumps.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

#[path = "support/checks.rs"]
#[expect(dead_code, reason = "shared with the main suite")]
mod support;
#[path = "support/wall_clock.rs"]
mod wall_clock;

use std::time::Instant;

use flakegen::{Generator, Lease, Store};
use support::{assert_rising, eventually, millis};

fn glitch_and_recover(url: &str) {
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let lease = Lease::new(&Store::open(url).unwrap(), format!("glitch_{}", std::process::id()))
        .create(true);
    let ids = Generator::builder().lease(lease).build().unwrap();
    let mut issued = vec![ids.next_id().unwrap()];
    for jump in [90_000, 86_400_000] {
        wall_clock::set_offset(jump);
        let started = Instant::now();
        while started.elapsed() < millis(500) {
            issued.extend(ids.try_next_id());
            std::thread::sleep(millis(1));
        }
        wall_clock::set_offset(0);

        let corrected = Instant::now();
        issued.push(eventually(|| ids.try_next_id().ok()));
        assert!(corrected.elapsed() < millis(2_000), "{url}");
        let stamp = ids.layout().decode(issued[issued.len() - 1]).unix_millis();
        assert!((0..1_000).contains(&(wall_clock::now_millis() - stamp as i64)), "{url}");
    }
    assert_rising(&issued);
}

#[test]
fn a_leased_process_gets_over_a_glitch_of_its_wall_clock() {
    let folder = tempfile::tempdir().unwrap();
    glitch_and_recover(&format!("file:{}", folder.path().display()));
}

#[test]
#[cfg(feature = "full")]
#[ignore = "needs scripts/with-stores"]
fn so_does_one_whose_store_has_a_clock() {
    glitch_and_recover(&std::env::var("FLAKEGEN_TEST_POSTGRES").unwrap());
}
