//! The peers, each with an explicit machine id.

use ferroid::generator::AtomicSnowflakeGenerator;
use ferroid::id::SnowflakeId;
use ferroid::time::{MonotonicClock, TWITTER_EPOCH};

pub const RELEASES: [&str; 2] = ["94b7033", "01795f1"];

/// An array of `$body` on today's source and on each of `RELEASES`, with that crate as `release`.
macro_rules! each_release {
    ($body:expr) => {
        [
            {
                use flakegen as release;
                $body
            },
            {
                use flakegen_94b7033 as release;
                $body
            },
            {
                use flakegen_01795f1 as release;
                $body
            },
        ]
    };
}
pub(crate) use each_release;

ferroid::define_snowflake_id!(
    /// Two million IDs a millisecond, so that the format is not ferroid's limit.
    WideId, u64, reserved: 1, timestamp: 41, machine_id: 1, sequence: 21
);

pub fn ferroid_clock() -> MonotonicClock {
    MonotonicClock::with_epoch(TWITTER_EPOCH)
}

pub fn ferroid<I: SnowflakeId<Ty = u64>>(
    machine: u64,
) -> AtomicSnowflakeGenerator<I, MonotonicClock> {
    AtomicSnowflakeGenerator::new(machine, ferroid_clock())
}

/// ferroid's fastest way to retry when threads run flat out.
pub fn yield_now(_millis: u64) {
    std::thread::yield_now();
}

pub fn snowflake_me(machine: u16) -> Result<snowflake_me::Snowflake, snowflake_me::Error> {
    snowflake_me::Snowflake::builder()
        .machine_id(&|| Ok(machine))
        .data_center_id(&|| Ok(0))
        .finalize()
}

/// Its fastest at ordinary rates.
pub fn spin(_millis: u64) {
    std::hint::spin_loop();
}
