//! Where the state lies in memory. A cold call costs its cache misses, so the usual one has a single
//! line to fetch.

use std::ops::Range;
use std::sync::Arc;

use crossbeam_utils::CachePadded;

use super::word::{CLOSED, Word};
use crate::clock::RunningClock;
use crate::clock::anchor::{Anchor, Calibration};
use crate::clock::ticker::Listener;
use crate::layout::Layout;
use crate::sys::fork::StopInChild;

/// A word and an anchor, so placed that all which a call reads of them to start a tick, and all
/// that it writes, is one cache line.
///
/// A generator usually takes both from one `Line`. It takes its anchor from a second one if it has
/// shards, which must not feel the races on its word, or if the word is another live generator's,
/// which has its own clock and can be closed alone.
#[repr(C, align(64))]
pub(crate) struct Line {
    pub anchor: Anchor,
    pub word: Word,
    pub calibration: Calibration,
}

const _: () = assert!(cfg!(flakegen_loom) || std::mem::offset_of!(Line, word.grid) == 64);

impl Line {
    pub(crate) fn new(layout: &Layout, slice: &Range<u64>, clock: &RunningClock) -> Arc<Self> {
        let word = Word::new(layout, slice, clock.now().millis());
        Arc::new(Self {
            anchor: Anchor::new(clock),
            word,
            calibration: Calibration::new(layout, clock),
        })
    }

    pub(crate) fn expire(&self, clock: &RunningClock) {
        self.anchor.expire(clock, &self.calibration.scale);
    }
}

impl Listener for Line {
    fn publish(&self, micros: Option<u64>) {
        self.anchor.publish(micros, &self.calibration.scale);
    }
}

impl StopInChild for Line {
    fn stop(&self) {
        self.anchor.close();
    }
}

pub(crate) type ShardWords = Arc<[CachePadded<Word>]>;

/// All words of one run of worker ids: the generator's own, and one for each shard.
#[derive(Clone)]
pub(crate) struct Words {
    pub line: Arc<Line>,
    pub shards: ShardWords,
}

impl Words {
    pub(crate) fn new(
        layout: &Layout,
        own: &Range<u64>,
        shards: &[Range<u64>],
        clock: &RunningClock,
    ) -> Self {
        let seed = clock.now().millis();
        let shards = shards.iter().map(|slice| Word::new(layout, slice, seed).into()).collect();
        Self { line: Line::new(layout, own, clock), shards }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Word> {
        std::iter::once(&self.line.word).chain(self.shards.iter().map(|word| &**word))
    }

    /// The first tick that none of the words has touched so far.
    pub(super) fn first_unused_tick(&self, layout: &Layout) -> u64 {
        tick_after(self.iter().map(Word::last), layout)
    }

    /// Closes every word, and returns the first tick that none of them has touched.
    pub(crate) fn close(&self, layout: &Layout) -> u64 {
        tick_after(self.iter().map(Word::close), layout)
    }

    /// Closes `old`, and lets these words, which nobody has used yet, go on where those stopped.
    ///
    /// A call that still runs on an old word is counted by its `close` or fails. Other threads
    /// reach the new words only through the generator that is being built.
    /// Model: `a_rebuilt_generator_continues_above_a_call_that_races_with_the_close`.
    pub(crate) fn continue_from(&self, old: &Self) {
        self.iter().zip(old.iter()).for_each(|(new, old)| _ = new.advance(0, old.close()));
    }
}

fn tick_after(lasts: impl Iterator<Item = u64>, layout: &Layout) -> u64 {
    let used = lasts.filter(|last| (1..CLOSED).contains(last));
    used.max().map_or(0, |last| layout.tick_of(last) + 1)
}
