//! Real threads and a real lease, under a wall clock that jumps.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

#[path = "support/checks.rs"]
#[expect(dead_code, reason = "shared with the main suite")]
mod support;
#[path = "support/wall_clock.rs"]
mod wall_clock;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use flakegen::backend::Backend;
use flakegen::{Error, Generator, Lease, Store};
use support::{assert_rising, eventually, millis};

/// The wall clock is the whole process's.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

fn glitch_and_recover(url: &str) {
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

/// A store of one namespace, which can be made to fail when it is asked for the time.
#[derive(Clone, Default)]
struct Flaky {
    records: Arc<Mutex<BTreeMap<i64, Vec<u8>>>>,
    is_away: Arc<AtomicBool>,
}

impl Backend for Flaky {
    fn read(&mut self, _: &str, slots: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>, Error> {
        let records = self.records.lock().unwrap();
        Ok(records.range(slots).map(|(slot, record)| (*slot, record.clone())).collect())
    }

    fn compare_and_swap(
        &mut self,
        _: &str,
        expected: &[(i64, Option<Vec<u8>>)],
        new: &[u8],
    ) -> Result<bool, Error> {
        self.records.lock().unwrap().extend(expected.iter().map(|(slot, _)| (*slot, new.to_vec())));
        Ok(true)
    }

    fn list(&mut self) -> Result<Vec<String>, Error> {
        Ok(Vec::new())
    }

    fn clock_millis(&mut self) -> Result<Option<u64>, Error> {
        if self.is_away.load(Relaxed) { Err(Error::store("away")) } else { Ok(None) }
    }
}

#[test]
fn a_leap_is_not_believed_while_the_store_is_away() {
    let (_turn, backend) = (ONE_AT_A_TIME.lock(), Flaky::default());
    let is_away = Arc::clone(&backend.is_away);
    let store = Store::with_backend("flaky", move || Ok(backend.clone())).unwrap();
    let ids =
        Generator::builder().lease(Lease::new(&store, "orders").create(true)).build().unwrap();
    is_away.store(true, Relaxed);
    wall_clock::set_offset(86_400_000);
    eventually(|| (ids.try_next_id().is_ok() || ids.status().failed_renewals() > 1).then_some(()));
    wall_clock::set_offset(0);
    is_away.store(false, Relaxed);

    let stamp = ids.layout().decode(eventually(|| ids.try_next_id().ok())).unix_millis();
    assert!(stamp as i64 <= wall_clock::now_millis());
}
