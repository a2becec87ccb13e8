//! Each library with its default settings and an explicit machine id.

use std::path::Path;

use clap::ValueEnum;
use ferroid::generator::AtomicSnowflakeGenerator;
use ferroid::id::SnowflakeTwitterId;
use ferroid::time::{CachedClock, TWITTER_EPOCH};
use flakegen::{Generator, Layout, Lease, Store};

pub type Outcome<T> = Result<T, Box<dyn std::error::Error>>;
pub type Next = Box<dyn Fn() -> Outcome<u64>>;

#[derive(Clone, Copy, ValueEnum)]
pub enum Contender {
    Fixed,
    Leased,
    Ferroid,
    Sonyflake,
    Snowflaked,
    SnowflakeMe,
}

impl Contender {
    pub fn title(self) -> &'static str {
        match self {
            Self::Fixed => "flakegen, fixed worker",
            Self::Leased => "flakegen, `file:` lease",
            Self::Ferroid => "ferroid 3.1.1",
            Self::Sonyflake => "sonyflake 0.5.1",
            Self::Snowflaked => "snowflaked 1.0.4",
            Self::SnowflakeMe => "snowflake_me 2.2.0",
        }
    }

    /// The lowest machine id that does not fit, unless the argument's type rules that out.
    pub fn first_bad_machine(self) -> Option<u16> {
        match self {
            Self::Sonyflake => None,
            Self::SnowflakeMe => Some(32),
            _ => Some(1024),
        }
    }

    /// Milliseconds since the library's epoch.
    pub fn millis_of(self, id: u64) -> u64 {
        if let Self::Sonyflake = self { (id >> 24) * 10 } else { id >> 22 }
    }

    /// A lease is pinned to `machine` too, which is the hardest case for it. `layout` is for
    /// the fixed worker id, whose word outlasts the process.
    pub fn build(self, machine: u16, folder: &Path, layout: Layout) -> Outcome<Next> {
        let ours = |ids: Generator| -> Next { Box::new(move || Ok(ids.next_id()?.into())) };
        Ok(match self {
            Self::Fixed => {
                ours(Generator::builder().layout(layout).worker(machine.into()).build()?)
            }
            Self::Leased => {
                let store = Store::open(&format!("file:{}", folder.display()))?;
                store.create_namespace("ids", Layout::DEFAULT)?;
                let lease = Lease::new(&store, "ids").worker(machine.into());
                ours(Generator::builder().lease(lease).build()?)
            }
            Self::Ferroid => {
                let clock: CachedClock = CachedClock::with_epoch(TWITTER_EPOCH);
                let ids =
                    AtomicSnowflakeGenerator::<SnowflakeTwitterId, _>::new(machine.into(), clock);
                Box::new(move || Ok(ids.next_id(|_| std::thread::yield_now()).to_raw()))
            }
            Self::Sonyflake => {
                let ids = sonyflake::Sonyflake::builder().machine_id(&|| Ok(machine)).finalize()?;
                Box::new(move || Ok(ids.next_id()?.to_u64()))
            }
            Self::Snowflaked => {
                let ids = snowflaked::sync::Generator::new(machine);
                Box::new(move || Ok(ids.generate()))
            }
            Self::SnowflakeMe => {
                let builder = snowflake_me::Snowflake::builder();
                let ids =
                    builder.machine_id(&|| Ok(machine)).data_center_id(&|| Ok(0)).finalize()?;
                Box::new(move || Ok(ids.next_id()?.as_u64()))
            }
        })
    }
}
