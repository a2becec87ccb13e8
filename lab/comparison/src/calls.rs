//! Single calls at the rates that services have, each timed alone between fenced counter reads.

use std::hint::black_box;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ferroid::id::SnowflakeTwitterId;
use flakegen::{Clock, Generator, Lease, Segments, Store};

use crate::harness::{Table, assert_unique, on_threads};
use crate::peers::{self, spin};

/// Times one call, and returns its counts and its ID.
type Contender<'a> = Box<dyn Fn() -> (u64, u64) + Sync + 'a>;

/// The state is behind a pointer that the optimiser cannot follow, as it is in a service.
fn contender<'a, T: Sync + 'a>(state: T, next: impl Fn(&T) -> u64 + Sync + 'a) -> Contender<'a> {
    Box::new(move || {
        let started = fenced_count();
        let id = black_box(next(black_box(&state)));
        (fenced_count() - started, id)
    })
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn fenced_count() -> u64 {
    use std::arch::x86_64::{_mm_lfence, _rdtsc};
    // SAFETY: every x86-64 CPU has both instructions, and they touch no memory.
    unsafe {
        _mm_lfence();
        let count = _rdtsc();
        _mm_lfence();
        count
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn fenced_count() -> u64 {
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    TIMER.raw()
}

#[inline(always)]
fn bare_count() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    TIMER.raw()
}

static TIMER: LazyLock<quanta::Clock> = LazyLock::new(quanta::Clock::new);

/// What the thread does between two calls.
#[derive(Clone, Copy)]
enum Between {
    Spins,
    Sleeps,
    Works,
}

const WAYS: [(Between, &str); 3] =
    [(Between::Spins, "spinning"), (Between::Sleeps, "asleep"), (Between::Works, "working")];

/// The sorted times of one contender, in counts.
struct Times(Vec<u64>);

impl Times {
    fn nanos_at(&self, per_mille: usize) -> f64 {
        TIMER.delta_as_nanos(0, 1000 * self.0[self.0.len() * per_mille / 1000]) as f64 / 1e3
    }
}

/// The contenders take `turns` turns of `calls` calls on each thread, one call in each `period`.
fn measure<const N: usize>(
    contenders: [&Contender<'_>; N],
    (threads, turns, calls): (usize, usize, usize),
    period: Duration,
    between: Between,
) -> [Times; N] {
    let mut all = [(); N].map(|()| Vec::new());
    for _ in 0..turns {
        for (contender, all) in contenders.iter().zip(&mut all) {
            let turn = || {
                let mut memory = vec![1_u8; if let Between::Works = between { 4 << 20 } else { 0 }];
                let mut results = vec![(1, 1); calls + 1];
                for result in &mut results {
                    // Paced by the counter: a look at the system's clock would warm it for the call.
                    let started = TIMER.raw();
                    memory.iter_mut().step_by(64).for_each(|byte| *byte = black_box(*byte));
                    if let Between::Sleeps = between {
                        std::thread::sleep(period);
                    }
                    while TIMER.delta(started, TIMER.raw()) < period {}
                    *result = contender();
                }
                // The first is the first on its thread.
                results.split_off(1)
            };
            all.extend(on_threads(threads, turn).concat());
        }
    }
    all.map(|results| {
        let (mut counts, ids): (Vec<_>, Vec<_>) = results.into_iter().unzip();
        assert_unique(ids);
        counts.sort_unstable();
        Times(counts)
    })
}

fn ours(ids: Generator) -> Contender<'static> {
    contender(ids, |ids| ids.next_id().unwrap().into())
}

fn ferroid() -> Contender<'static> {
    contender(peers::ferroid::<SnowflakeTwitterId>(1), |ids| ids.next_id(spin).to_raw())
}

fn snowflaked() -> Contender<'static> {
    contender(snowflaked::sync::Generator::new(1), |ids| ids.generate())
}

pub fn rows(table: &mut Table) {
    each_tick(table);
    each_window(table);
    two_threads(table);
    cloned(table);
}

fn each_tick(table: &mut Table) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&format!("file:{}", folder.path().display())).unwrap();
    let builder = Generator::builder;
    let contenders = [
        ours(Generator::new(1).unwrap()),
        contender(builder().workers(2..4).build_sharded(1).unwrap(), |ids| {
            ids.next_id().unwrap().into()
        }),
        ours(builder().worker(4).clock(Clock::coarse()).build().unwrap()),
        ours(builder().lease(Lease::new(&store, "calls").pool(8..9)).build().unwrap()),
        ferroid(),
        contender(snowid::SnowID::new(1).unwrap(), snowid::SnowID::generate),
        contender(AtomicU64::new(0), |word| {
            black_box(bare_count());
            word.fetch_add(1, Relaxed)
        }),
    ];
    for (between, way) in WAYS {
        let work = |what: &str| format!("a call each 1.1 ms, {way}, {what}");
        if !table.wants(&work("")) {
            continue;
        }
        let [plain, sharded, coarse, leased, ferroid, snowid, floor] =
            measure(contenders.each_ref(), (1, 60, 25), Duration::from_micros(1_100), between);
        for (what, ours, name, peer, per_mille) in [
            ("p50", &plain, "ferroid atomic", &ferroid, 500),
            ("p90", &plain, "ferroid atomic", &ferroid, 900),
            ("sharded, p50", &sharded, "ferroid atomic", &ferroid, 500),
            ("coarse clock, p50", &coarse, "ferroid atomic", &ferroid, 500),
            ("leased, p50", &leased, "ferroid atomic", &ferroid, 500),
            ("p50", &plain, "snowid", &snowid, 500),
            ("p50", &plain, "a counter read and an atomic add", &floor, 500),
        ] {
            table.row(&work(what), name, || (ours.nanos_at(per_mille), peer.nanos_at(per_mille)));
        }
    }
}

/// Each call finds its anchor expired.
fn each_window(table: &mut Table) {
    let contenders = [ours(Generator::new(1).unwrap()), snowflaked()];
    for (between, way) in WAYS {
        table.row(&format!("a call each 120 ms, {way}, p50"), "snowflaked `sync`", || {
            let times =
                measure(contenders.each_ref(), (1, 8, 8), Duration::from_millis(120), between);
            times.map(|times| times.nanos_at(500)).into()
        });
    }
}

fn two_threads(table: &mut Table) {
    let numbers = Segments::builder(&Store::open("memory:").unwrap(), "calls").create(true);
    let numbers = numbers.step(100_000_000).build().unwrap();
    let peer = ferroid();
    for (what, ours) in [
        ("1 worker", ours(Generator::new(1).unwrap())),
        ("8 workers", ours(Generator::builder().workers(8..16).build().unwrap())),
        ("`Segments`", contender(numbers, |numbers| numbers.next_id().unwrap().into())),
    ] {
        let work = format!("2 threads, each a call a µs, {what}, p99.9");
        table.row(&work, "ferroid atomic", || {
            let period = Duration::from_micros(1);
            let times = measure([&ours, &peer], (2, 21, 50_000), period, Between::Spins);
            times.map(|times| times.nanos_at(999)).into()
        });
    }
}

fn cloned(table: &mut Table) {
    // Two generators, so that nobody ever calls the one that is cloned.
    let through_the_clone = contender(Generator::new(5).unwrap(), |ids| {
        black_box(&ids.clone()).next_id().unwrap().into()
    });
    let beside_the_clone = contender(Generator::new(6).unwrap(), |ids| {
        black_box(&ids.clone());
        ids.next_id().unwrap().into()
    });
    table.row("`clone().next_id()`, p50", "our clone plus a warm call", || {
        let (both, period) = ([&through_the_clone, &beside_the_clone], Duration::from_micros(1));
        measure(both, (1, 21, 20_000), period, Between::Spins).map(|t| t.nanos_at(500)).into()
    });
}
