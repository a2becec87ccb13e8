//! One conformance suite for every store.
//!
//! `cargo test` runs what needs no server. `scripts/with-stores` starts the servers and runs the
//! rest, which is marked as ignored and fails if its server is missing.

mod file;
mod leases;
mod moving;
mod segments;
mod site;
#[path = "../support/checks.rs"]
#[expect(dead_code, reason = "shared with the main suite")]
mod support;
mod tampering;

#[cfg(feature = "full")]
mod java;
#[cfg(feature = "full")]
mod logins;
#[cfg(feature = "full")]
mod outages;
#[cfg(feature = "full")]
mod processes;
#[cfg(feature = "full")]
#[path = "../support/proxy.rs"]
mod proxy;
#[cfg(feature = "full")]
mod servers;
#[cfg(feature = "full")]
mod sql_functions;

/// Makes each function of a `Site` a test on each of the listed stores.
#[macro_export]
macro_rules! conformance {
    ($stores:tt: $($test:ident),+ $(,)?) => { $($crate::conformance!(@test $test $stores);)+ };
    (@test $test:ident [$($store:ident)+]) => { mod $test { $($crate::conformance!(@on $store $test);)+ } };
    (@on memory $test:ident) => { #[test] fn memory() { super::$test(&$crate::site::Site::memory()) } };
    (@on file $test:ident) => { #[test] fn file() { super::$test(&$crate::site::Site::file()) } };
    (@on $store:ident $test:ident) => {
        #[test]
        #[cfg(feature = "full")]
        #[ignore = "needs scripts/with-stores"]
        fn $store() { super::$test(&$crate::servers::$store()) }
    };
}
