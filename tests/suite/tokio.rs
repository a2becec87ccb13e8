use std::pin::pin;
use std::task::{Context, Waker};

use flakegen::ErrorKind::Exhausted;
use flakegen::{Generator, Id, Layout, Segments, Store};

use crate::support::{START, assert_fails, assert_rising, eventually, manual, millis};

fn block_on(work: impl Future<Output = ()> + Send) {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(work);
}

/// Polls once and drops. True if the call gave way to the runtime instead of blocking.
fn cancelled_while_waiting(call: impl Future) -> bool {
    pin!(call).poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

#[test]
fn waiting_for_a_tick_yields_and_can_be_cancelled() {
    let layout = Layout::builder().sequence_bits(1).tick(millis(20)).build().unwrap();
    let ids = Generator::builder().layout(layout).worker(1).build().unwrap();
    block_on(async {
        let mut issued = vec![ids.next_id_async().await.unwrap()];
        assert!(cancelled_while_waiting(ids.fill_async(&mut [Id::MIN; 100])));
        for _ in 0..5 {
            issued.push(ids.next_id_async().await.unwrap());
        }
        assert_rising(&issued);

        let impatient =
            Generator::builder().layout(layout).worker(1).max_wait(millis(30)).build().unwrap();
        assert_fails(impatient.fill_async(&mut [Id::MIN; 100]).await, Exhausted, &[]);
    });
}

#[test]
fn shards_wait_on_a_manual_clock_by_advancing_it() {
    let (time, builder) = manual();
    let pool = builder.workers(0..3).quiet_start(false).build_sharded(2).unwrap();
    let mut shard = pool.take_shard().unwrap();
    block_on(async {
        let mut tick = vec![Id::MIN; 4096];
        pool.fill_async(&mut tick).await.unwrap();
        assert!(pool.next_id_async().await.unwrap() > tick[4095]);
        shard.fill_async(&mut tick).await.unwrap();
        assert!(shard.next_id_async().await.unwrap() > tick[4095]);
    });
    assert_eq!(time.now_millis(), START + 2);
}

#[test]
fn waiting_for_a_range_yields_and_can_be_cancelled() {
    for step in [1, 3] {
        let own = crate::own::Own::default();
        let store = own.open();
        let numbers = Segments::builder(&store, "invoice")
            .create(true)
            .step(step)
            .prefetch(false)
            .build()
            .unwrap();
        block_on(async {
            let mut issued = [Id::MIN; 12];
            numbers.fill_async(&mut issued[..10]).await.unwrap();
            // A store that answers at once could fill the slice within the first poll.
            own.stick_on(Some("invoice"));
            assert!(cancelled_while_waiting(numbers.fill_async(&mut [Id::MIN; 50])));
            own.stick_on(None);
            for id in &mut issued[10..] {
                *id = numbers.next_id_async().await.unwrap();
            }
            assert_rising(&issued);
        });
    }
}

/// Any of these would block the test's only thread on a store that hangs.
#[test]
fn starting_and_stopping_never_block_and_a_cancelled_start_releases_its_lease() {
    let own = crate::own::Own::default();
    let store = own.open();
    let builder = Generator::builder().lease(flakegen::Lease::new(&store, "orders").create(true));
    let is_free =
        || store.workers("orders").unwrap().iter().all(|record| record.holder_pid().is_none());
    let wait_until_stuck =
        |count| eventually(|| (own.state().stuck_requests >= count).then_some(()));
    block_on(async {
        assert!(Store::open_async("memory:").await.is_ok());
        let numbers =
            Segments::builder(&store, "invoice").create(true).build_async().await.unwrap();
        assert!(numbers.try_next_id().is_ok());
        let closed = builder.clone().build_sharded_async(1).await.unwrap();
        closed.close_async().await.unwrap();
        assert!(is_free() && closed.next_id().is_err());

        let [dropped, closed] =
            [builder.clone().build_async().await, builder.clone().build_async().await]
                .map(Result::unwrap);
        own.stick_on(Some("orders"));
        let started = std::time::Instant::now();
        drop(dropped);
        assert!(started.elapsed().as_secs() < 5, "it waited until the release timed out");
        assert!(cancelled_while_waiting(closed.close_async()) && closed.next_id().is_err());
        wait_until_stuck(2);
        assert!(!is_free(), "it was waited for");
        own.stick_on(None);
        eventually(|| is_free().then_some(()));

        own.stick_on(Some("orders"));
        let writes = own.state().writes.len();
        assert!(cancelled_while_waiting(builder.build_async()));
        wait_until_stuck(3);
        own.stick_on(None);
        eventually(|| (own.state().writes.len() == writes + 2).then_some(()));
        assert!(is_free());
    });
}

#[test]
fn the_last_drop_of_a_blocking_build_waits_only_briefly_inside_a_runtime() {
    let own = crate::own::Own::default();
    let ids = Generator::builder()
        .lease(flakegen::Lease::new(&own.open(), "orders").create(true))
        .build();
    own.stick_on(Some("orders"));
    let started = std::time::Instant::now();
    block_on(async { drop(ids.unwrap()) });
    assert!(started.elapsed().as_secs() < 5, "it waited until the release timed out");
    own.stick_on(None);
}
