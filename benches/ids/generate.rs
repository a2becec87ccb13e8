//! Each way to a Snowflake ID, on enough worker ids that the format is not the limit.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use flakegen::{Clock, Generator, Id};

use crate::on_threads;

pub fn benches(criterion: &mut Criterion) {
    for (name, clock) in [("precise", Clock::precise()), ("coarse", Clock::coarse())] {
        let builder = Generator::builder().clock(clock).workers(0..1024);
        let mut group = criterion.benchmark_group(name);

        let pool = builder.clone().build_sharded(2).unwrap();
        group
            .bench_function("sharded, 2 threads", |b| on_threads(b, 2, || pool.next_id().unwrap()));
        let mut shard = pool.take_shard().unwrap();
        group.bench_function("owned shard", |b| b.iter(|| shard.next_id().unwrap()));
        group.bench_function("sharded", |b| b.iter(|| pool.next_id().unwrap()));
        drop((shard, pool));

        let ids = builder.build().unwrap();
        group.bench_function("shared", |b| b.iter(|| ids.next_id().unwrap()));
        for threads in [2, 8] {
            let name = format!("shared, {threads} threads");
            group.bench_function(name, |b| on_threads(b, threads, || ids.next_id().unwrap()));
        }

        let mut batch = [Id::MIN; 2_000];
        group.throughput(Throughput::Elements(batch.len() as u64));
        group.bench_function("fill", |b| b.iter(|| ids.fill(black_box(&mut batch)).unwrap()));
    }
}
