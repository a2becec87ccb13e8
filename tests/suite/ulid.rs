use std::sync::Mutex;
use std::time::{SystemTime, UNIX_EPOCH};

use flakegen::ErrorKind::InvalidId;
use flakegen::ulid;

use crate::support::{assert_fails, millis};

#[test]
fn ulids_rise_across_threads_and_carry_the_time() {
    let all = Mutex::new(Vec::new());
    let push = || all.lock().map(|mut all| all.push(ulid::new().unwrap())).unwrap();
    std::thread::scope(|scope| {
        (0..3).for_each(|_| _ = scope.spawn(|| (0..5_000).for_each(|_| push())))
    });
    let all = all.into_inner().unwrap();
    assert!(all.is_sorted_by(|a, b| a < b));
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64;
    assert!(now.abs_diff(all[all.len() - 1].timestamp_ms()) < 60_000);
    assert_eq!(
        all.iter().fold(0, |bits, ulid| bits | ulid.0) as u64 & ((1 << 60) - 1),
        (1 << 60) - 1
    );
}

#[test]
fn one_for_a_given_time_has_that_time_and_is_otherwise_random() {
    let time = UNIX_EPOCH + millis(1_500_000_000_123);
    let [a, b] = [(); 2].map(|()| ulid::at(time).unwrap());
    assert!(a != b && a.timestamp_ms() == 1_500_000_000_123);
    assert_fails(ulid::at(UNIX_EPOCH - millis(1)), InvalidId, &["1970"]);
    assert_fails(ulid::at(UNIX_EPOCH + millis(1 << 48)), InvalidId, &["10889"]);
    #[cfg(feature = "uuid")]
    {
        let [a, b] = [(); 2].map(|()| flakegen::uuid::v7_at(time).unwrap());
        assert!(a != b && a.get_version_num() == 7);
        assert_eq!(a.get_timestamp().unwrap().to_unix(), (1_500_000_000, 123_000_000));
    }
}
