//! The peers, each with an explicit machine id.

use std::time::Duration;

use ferroid::generator::AtomicSnowflakeGenerator;
use ferroid::id::SnowflakeId;
use ferroid::time::{CachedClock, TWITTER_EPOCH};

ferroid::define_snowflake_id!(
    /// Two million IDs a millisecond, so that the format is not ferroid's limit.
    WideId, u64, reserved: 1, timestamp: 41, machine_id: 1, sequence: 21
);

pub fn ferroid_clock() -> CachedClock {
    CachedClock::with_epoch(TWITTER_EPOCH)
}

pub fn ferroid<I: SnowflakeId<Ty = u64>>(machine: u64) -> AtomicSnowflakeGenerator<I, CachedClock> {
    AtomicSnowflakeGenerator::new(machine, ferroid_clock())
}

/// ferroid's fastest way to retry when threads run flat out.
pub fn yield_now(_wait: Duration) {
    std::thread::yield_now();
}

pub fn snowflake_me(machine: u16) -> Result<snowflake_me::Snowflake, snowflake_me::Error> {
    snowflake_me::Snowflake::builder()
        .machine_id(&|| Ok(machine))
        .data_center_id(&|| Ok(0))
        .finalize()
}

/// Its fastest at ordinary rates.
pub fn spin(_wait: Duration) {
    std::hint::spin_loop();
}
