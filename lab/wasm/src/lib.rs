//! What `check.mjs` calls.

use flakegen::{ErrorKind, Generator, Id, Store};

flakegen::typed_id!(OrderId, "ord");

/// Prints `value` as a plain and as a typed ID, and parses both again. -1 if any step fails.
// SAFETY: no other symbol has this name.
#[unsafe(no_mangle)]
pub extern "C" fn round_trip(value: i64) -> i64 {
    let steps = || {
        let id: Id = Id::try_from(value).ok()?.to_string().parse().ok()?;
        OrderId::from(id).to_string().parse::<OrderId>().ok()
    };
    steps().map_or(-1, |order| order.id().into())
}

/// Whether what needs a clock or a thread gives an error, and not a panic.
// SAFETY: no other symbol has this name.
#[unsafe(no_mangle)]
pub extern "C" fn refuses_to_generate() -> bool {
    let errors = [Generator::new(1).err(), Store::open("memory:").err()];
    errors.map(|error| error.map(|error| error.kind())) == [Some(ErrorKind::System); 2]
}
