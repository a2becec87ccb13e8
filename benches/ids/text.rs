//! Each text form, written and read.

use std::hint::black_box;

use criterion::Criterion;
use flakegen::{Format, Id};

pub fn benches(criterion: &mut Criterion) {
    let id: Id = "1212092628029698048".parse().unwrap();
    for format in [Format::Decimal, Format::Base32, Format::Base62, Format::Hex] {
        let (mut group, text) =
            (criterion.benchmark_group(format!("{format:?}")), id.encode(format));
        group.bench_function("encode", |b| b.iter(|| black_box(id).encode(format)));
        group.bench_function("parse", |b| b.iter(|| Id::parse(black_box(&text), format).unwrap()));
    }
}
