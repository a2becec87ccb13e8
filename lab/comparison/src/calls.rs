//! Single calls at the rates that services have, each timed alone between fenced counter reads.

use std::hint::black_box;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ferroid::id::SnowflakeTwitterId;
use flakegen::{Clock, Generator, Lease, Segments, Store};

use crate::harness::{assert_unique, on_threads};
use crate::peers::{self, spin};
use crate::table::Run;

/// Times one call, and returns its counts and its ID.
type Call = Box<dyn Fn() -> (u64, u64) + Sync>;

/// Copies of one generator, whose code and data lie differently on cache lines and pages.
struct Contender([Call; 4]);

/// `build` gets the number of the copy, for its worker id. `next` must be `inline(always)`, or the
/// copies would share its code.
fn contender<T: Sync + 'static>(
    build: impl Fn(u64) -> T,
    next: impl Fn(&T) -> u64 + Sync + Copy + 'static,
) -> Contender {
    let build = |copy| {
        std::mem::forget(black_box(vec![0_u8; fastrand::usize(..4096)]));
        build(copy)
    };
    Contender([
        call::<0, T>(build(0), next),
        call::<16, T>(build(1), next),
        call::<32, T>(build(2), next),
        call::<48, T>(build(3), next),
    ])
}

/// The state is behind a pointer that the optimiser cannot follow, as it is in a service.
fn call<const PADDING: usize, T: Sync + 'static>(
    state: T,
    next: impl Fn(&T) -> u64 + Sync + 'static,
) -> Call {
    Box::new(move || {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: these instructions do nothing.
        unsafe {
            std::arch::asm!(".fill {}, 1, 0x90", const PADDING, options(nomem, nostack));
        }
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
fn measure<'a>(
    contenders: impl IntoIterator<Item = &'a Contender>,
    (threads, turns, calls): (usize, usize, usize),
    period: Duration,
    between: Between,
) -> Vec<Times> {
    let mut all: Vec<_> = contenders.into_iter().map(|contender| (contender, vec![])).collect();
    for turn in 0..turns {
        let mut order: Vec<_> = all.iter_mut().collect();
        fastrand::shuffle(&mut order);
        for (Contender(copies), all) in order {
            let call = &copies[turn % copies.len()];
            let turn = || {
                let mut memory = vec![1_u8; if let Between::Works = between { 4 << 20 } else { 0 }];
                let mut results = vec![(1, 1); calls + 1];
                // The first is the first on its thread, and is left out.
                results[0] = call();
                for result in &mut results[1..] {
                    // Paced by the counter: a look at the system's clock would warm it for the call.
                    let started = TIMER.raw();
                    memory.iter_mut().step_by(64).for_each(|byte| *byte = black_box(*byte));
                    if let Between::Sleeps = between {
                        std::thread::sleep(period);
                    }
                    while TIMER.delta(started, TIMER.raw()) < period {}
                    *result = call();
                }
                results.split_off(1)
            };
            all.extend(on_threads(threads, turn).concat());
        }
    }
    let times = |(_, results): (_, Vec<_>)| {
        let (mut counts, ids): (Vec<_>, Vec<_>) = results.into_iter().unzip();
        assert_unique(ids);
        counts.sort_unstable();
        Times(counts)
    };
    all.into_iter().map(times).collect()
}

fn at<'a>(per_mille: usize, times: impl IntoIterator<Item = &'a Times>) -> Vec<f64> {
    times.into_iter().map(|times| times.nanos_at(per_mille)).collect()
}

/// Each copy has `count` worker ids, from `first` on.
fn plain(first: u64, count: u64) -> Contender {
    let workers = |copy| first + copy * count..first + (copy + 1) * count;
    ours(|copy| Generator::builder().workers(workers(copy)))
}

fn ours(build: impl Fn(u64) -> flakegen::GeneratorBuilder) -> Contender {
    contender(
        |copy| build(copy).build().unwrap(),
        #[inline(always)]
        |ids| ids.next_id().unwrap().into(),
    )
}

fn ferroid() -> Contender {
    contender(
        peers::ferroid::<SnowflakeTwitterId>,
        #[inline(always)]
        |ids| ids.next_id(spin).to_raw(),
    )
}

pub fn rows(run: &Run) {
    each_tick(run);
    each_window(run);
    two_threads(run);
    cloned(run);
}

fn each_tick(run: &Run) {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&format!("file:{}", folder.path().display())).unwrap();
    let sharded = contender(
        |copy| {
            let workers = 8 + 2 * copy..10 + 2 * copy;
            Generator::builder().workers(workers).build_sharded(1).unwrap()
        },
        #[inline(always)]
        |ids| ids.next_id().unwrap().into(),
    );
    let all = [
        plain(0, 1),
        sharded,
        ours(|copy| Generator::builder().worker(4 + copy).clock(Clock::coarse())),
        ferroid(),
        ours(|_| Generator::builder().lease(Lease::new(&store, "calls").create(true).pool(16..20))),
        contender(
            |copy| snowid::SnowID::new(copy as u16).unwrap(),
            #[inline(always)]
            |ids| ids.generate(),
        ),
        contender(
            |copy| AtomicU64::new(copy << 32),
            #[inline(always)]
            |word| {
                black_box(bare_count());
                word.fetch_add(1, Relaxed)
            },
        ),
    ];
    for (between, way) in WAYS {
        let work = |what: &str| format!("a call each 1.1 ms, {way}, {what}");
        if !run.wants(&work("")) {
            continue;
        }
        // What follows ferroid is shown for one way only.
        let all = &all[..if let Between::Works = between { all.len() } else { 4 }];
        let times = measure(all, (1, 32, 12), Duration::from_micros(1_100), between);
        let [plain, sharded, coarse, ferroid, rest @ ..] = &times[..] else { unreachable!() };
        run.row(&work("p50"), "ferroid atomic", || at(500, [plain, ferroid]));
        run.row(&work("p90"), "ferroid atomic", || at(900, [plain, ferroid]));
        run.row(&work("sharded, p50"), "ferroid atomic", || at(500, [sharded, ferroid]));
        run.row(&work("coarse clock, p50"), "ferroid atomic", || at(500, [coarse, ferroid]));
        if let [leased, snowid, floor] = rest {
            run.row(&work("leased, p50"), "ferroid atomic", || at(500, [leased, ferroid]));
            run.row(&work("p50"), "snowid", || at(500, [plain, snowid]));
            run.row(&work("p50"), "a counter read and an atomic add", || at(500, [plain, floor]));
        }
    }
}

/// Each call finds its anchor expired.
fn each_window(run: &Run) {
    for (between, way) in &WAYS[..2] {
        run.row(&format!("a call each 120 ms, {way}, p50"), "snowflaked `sync`", || {
            let build = |copy| snowflaked::sync::Generator::new(copy as u16);
            let (ours, peer) = (
                plain(20, 1),
                contender(
                    build,
                    #[inline(always)]
                    |ids| ids.generate(),
                ),
            );
            let period = Duration::from_millis(120);
            at(500, &measure([&ours, &peer], (1, 4, 5), period, *between))
        });
    }
}

fn two_threads(run: &Run) {
    let numbers = contender(
        |copy| {
            let store = Store::open("memory:").unwrap();
            let numbers = Segments::builder(&store, "calls").step(100_000_000);
            (numbers.create(true).build().unwrap(), copy << 32)
        },
        #[inline(always)]
        |(numbers, copy)| u64::from(numbers.next_id().unwrap()) + copy,
    );
    let peer = ferroid();
    for (what, ours) in
        [("1 worker id", plain(24, 1)), ("8 worker ids", plain(32, 8)), ("`Segments`", numbers)]
    {
        run.row(&format!("2 threads, each a call a µs, {what}, p99.9"), "ferroid atomic", || {
            let (all, period) = ([&ours, &peer], Duration::from_micros(1));
            at(999, &measure(all, (2, 24, 10_000), period, Between::Spins))
        });
    }
}

fn cloned(run: &Run) {
    run.row("`clone().next_id()`, p50", "our clone plus a warm call", || {
        // Two generators, so that nobody ever calls the one that is cloned.
        let through_the_clone = contender(
            |copy| Generator::new(64 + copy).unwrap(),
            #[inline(always)]
            |ids| black_box(&ids.clone()).next_id().unwrap().into(),
        );
        let beside_the_clone = contender(
            |copy| Generator::new(68 + copy).unwrap(),
            #[inline(always)]
            |ids| {
                black_box(&ids.clone());
                ids.next_id().unwrap().into()
            },
        );
        let (both, period) = ([&through_the_clone, &beside_the_clone], Duration::from_micros(1));
        at(500, &measure(both, (1, 12, 5_000), period, Between::Spins))
    });
}
