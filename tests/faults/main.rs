//! Fail-overs, poolers, ensembles and TLS set-ups, each on servers of its own.
//!
//! Run it under `scripts/with-stores`, which installs them. A test fails if its server is missing.

#[path = "../support/daemons.rs"]
mod daemons;
#[path = "../support/proxy.rs"]
mod proxy;
#[path = "../support/served.rs"]
#[expect(dead_code, reason = "shared with the server's tests")]
mod served;
#[path = "../support/checks.rs"]
#[expect(dead_code, reason = "shared with the main suite")]
mod support;

mod counters;
mod ensembles;
mod failover;
mod identity;
mod mysql;
mod next_id;
mod postgres;
mod psql;
mod redis;
mod restores;
mod tls;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use flakegen::{Error, Generator, Id, Lease, Segments, SegmentsBuilder, Store};

/// Makes each function of a `Kind` a test on each of the listed servers.
#[macro_export]
macro_rules! on_each {
    ($kinds:tt: $($test:ident),+ $(,)?) => { $($crate::on_each!(@test $test $kinds);)+ };
    (@test $test:ident [$($name:ident $kind:ident),+]) => {
        mod $test {$(
            #[test]
            #[ignore = "needs scripts/with-stores"]
            fn $name() { super::$test($crate::daemons::Kind::$kind) }
        )+}
    };
}

const TTL: Duration = Duration::from_secs(4);

fn lease(url: &str) -> Lease {
    Lease::new(&Store::open(url).unwrap(), "orders").create(true).scatter(false).ttl(TTL)
}

fn leased(lease: Lease) -> Result<Generator, Error> {
    Generator::builder().lease(lease).build()
}

fn generate(url: &str) -> Result<Id, Error> {
    leased(Lease::new(&Store::open(url)?, "orders").create(true))?.next_id()
}

fn counter(url: &str) -> SegmentsBuilder {
    Segments::builder(&Store::open(url).unwrap(), "invoice").create(true)
}

/// Calls `next` each millisecond while `work` runs, and fails if any call does.
fn without_a_stop<T>(next: impl Fn() -> Result<Id, Error> + Sync, work: impl FnOnce() -> T) -> T {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                next().unwrap();
                std::thread::sleep(support::millis(1));
            }
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_done.store(true, Relaxed);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// What the command prints and says, with `line` split at spaces.
fn command(url: &str, line: &str, variables: &[(&str, &str)]) -> [String; 2] {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_flakegen"));
    command.args(line.split(' ')).env("FLAKEGEN_STORE", url).env("PGPASSFILE", "/none");
    let output = command.envs(variables.iter().copied()).output().unwrap();
    [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
}

fn wait_for_renewals(ids: &Generator, count: u64) {
    let before = ids.status().renewals();
    support::eventually(|| (ids.status().renewals() >= before + count).then_some(()));
}
