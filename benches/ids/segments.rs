//! Numbers from a counter in memory, so that no server is needed.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use flakegen::{Id, Segments, Store};

use crate::on_threads;

pub fn benches(criterion: &mut Criterion) {
    let store = Store::open("memory:").unwrap();
    let numbers = Segments::builder(&store, "bench").step(1 << 30).create(true).build().unwrap();
    let mut group = criterion.benchmark_group("segments");
    group.bench_function("1 thread", |b| b.iter(|| numbers.next_id().unwrap()));
    group.bench_function("2 threads", |b| on_threads(b, 2, || numbers.next_id().unwrap()));

    let mut batch = [Id::MIN; 2_000];
    group.throughput(Throughput::Elements(batch.len() as u64));
    group.bench_function("fill", |b| b.iter(|| numbers.fill(black_box(&mut batch)).unwrap()));
}
