use std::pin::pin;
use std::task::{Context, Waker};

use flakegen::ErrorKind::Exhausted;
use flakegen::{Generator, Id, Layout, Segments, Store};

use crate::support::{START, assert_fails, assert_rising, manual, millis};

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
        let store = Store::open("memory:").unwrap();
        let numbers = Segments::builder(&store, "invoice")
            .create(true)
            .step(step)
            .prefetch(false)
            .build()
            .unwrap();
        block_on(async {
            let mut issued = [Id::MIN; 12];
            numbers.fill_async(&mut issued[..10]).await.unwrap();
            assert!(cancelled_while_waiting(numbers.fill_async(&mut [Id::MIN; 50])));
            for id in &mut issued[10..] {
                *id = numbers.next_id_async().await.unwrap();
            }
            assert_rising(&issued);
        });
    }
}
