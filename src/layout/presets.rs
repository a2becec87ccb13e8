//! The layouts of well-known systems.

use std::time::Duration;

use super::{Layout, LayoutBuilder};

const fn preset(time: u32, worker: &[(&str, u32)], sequence: u32, epoch: u64) -> LayoutBuilder {
    Layout::builder()
        .time_bits(time)
        .worker_parts(worker)
        .sequence_bits(sequence)
        .epoch_millis(epoch)
}

const fn sonyflake(epoch: u64) -> Layout {
    let fields = preset(39, &[("machine", 16)], 8, epoch).sequence_above_worker(true);
    fields.tick(Duration::from_millis(10)).build_const().unwrap()
}

impl Layout {
    /// Time 41, worker 10, sequence 12, on Twitter's epoch. Its IDs have 19 digits until it ends
    /// in 2080.
    pub const DEFAULT: Self = Self::builder().build_const().unwrap();

    /// [`DEFAULT`](Self::DEFAULT) with the worker field split into `datacenter` 5 and `worker` 5.
    pub const TWITTER: Self =
        Self::builder().worker_parts(&[("datacenter", 5), ("worker", 5)]).build_const().unwrap();

    /// Meituan Leaf's snowflake mode, which is the same as [`DEFAULT`](Self::DEFAULT).
    pub const LEAF: Self = Self::DEFAULT;

    /// Baidu uid-generator's class defaults: time 28 in seconds, worker 22, sequence 13. It ended
    /// in 2024, so it only decodes.
    pub const BAIDU: Self = preset(28, &[("worker", 22)], 13, 1_463_673_600_000)
        .tick(Duration::from_secs(1))
        .build_const()
        .unwrap();

    /// Sonyflake v1: time 39 in units of 10 ms from 2014, sequence 8, `machine` 16.
    pub const SONYFLAKE: Self = sonyflake(1_409_529_600_000);

    /// Sonyflake v2: the same fields as v1, from 2025.
    pub const SONYFLAKE_V2: Self = sonyflake(1_735_689_600_000);

    /// Discord, less its top time bit: time 41, `worker` 5, `process` 5, sequence 12.
    pub const DISCORD: Self =
        preset(41, &[("worker", 5), ("process", 5)], 12, 1_420_070_400_000).build_const().unwrap();

    /// Instagram, less its top time bit: time 40, `shard` 13, sequence 10.
    pub const INSTAGRAM: Self =
        preset(40, &[("shard", 13)], 10, 1_314_220_021_721).build_const().unwrap();

    /// Mastodon, less its top time bit: time 47 from 1970, sequence 16. Its only worker id is 0.
    pub const MASTODON: Self = preset(47, &[], 16, 0).build_const().unwrap();

    /// 53 bits, which a JavaScript number holds exactly: time 41, worker 3, sequence 9, on
    /// CosId's epoch.
    pub const JS_SAFE: Self =
        preset(41, &[("worker", 3)], 9, 1_577_203_200_000).build_const().unwrap();

    /// Time 41 from 1970, worker 10, sequence 12. It ends in 2039.
    pub const UNIX: Self = preset(41, &[("worker", 10)], 12, 0).build_const().unwrap();

    /// TSID with its default of 1,024 nodes, less its top time bit: time 41 from 2020, worker 10,
    /// sequence 12.
    pub const TSID: Self =
        preset(41, &[("worker", 10)], 12, 1_577_836_800_000).build_const().unwrap();

    /// Apache ShardingSphere: time 41 from November 2016 in UTC, worker 10, sequence 12.
    pub const SHARDINGSPHERE: Self =
        preset(41, &[("worker", 10)], 12, 1_477_958_400_000).build_const().unwrap();

    /// Yitter's IdGenerator with its defaults, except in C#: time 41, worker 6, sequence 6, which is 53 bits.
    pub const YITTER: Self =
        preset(41, &[("worker", 6)], 6, 1_582_136_402_000).build_const().unwrap();

    /// Yitter's IdGenerator for C#, whose epoch is eight hours later.
    pub const YITTER_DOTNET: Self =
        preset(41, &[("worker", 6)], 6, 1_582_165_202_020).build_const().unwrap();

    /// The same as [`presets`](Self::presets).
    pub fn all_presets() -> impl Iterator<Item = (&'static str, Self)> {
        Self::presets()
    }

    /// Every preset, with the name that parses to it. Later releases may add more.
    pub fn presets() -> impl Iterator<Item = (&'static str, Self)> {
        [
            ("default", Self::DEFAULT),
            ("twitter", Self::TWITTER),
            ("leaf", Self::LEAF),
            ("baidu", Self::BAIDU),
            ("sonyflake", Self::SONYFLAKE),
            ("sonyflake-v2", Self::SONYFLAKE_V2),
            ("discord", Self::DISCORD),
            ("instagram", Self::INSTAGRAM),
            ("mastodon", Self::MASTODON),
            ("js-safe", Self::JS_SAFE),
            ("unix", Self::UNIX),
            ("tsid", Self::TSID),
            ("shardingsphere", Self::SHARDINGSPHERE),
            ("yitter", Self::YITTER),
            ("yitter-dotnet", Self::YITTER_DOTNET),
        ]
        .into_iter()
    }
}
