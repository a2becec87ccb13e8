//! The shards that the current thread holds, one for each sharded generator it has called.

use std::cell::{Cell, RefCell};
use std::mem::MaybeUninit;
use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;

use super::ShardedGenerator;
use super::shard::{Batch, Claim};
use crate::generator::anchor::Anchor;
use crate::generator::word::Word;
use crate::id::Id;
use crate::sys::sync::unlikely;

/// The shard that this thread used last. It has no destructor, so reaching it needs no check.
// What starts a tick comes first, to lie in one cache line.
#[repr(C, align(64))]
struct Current {
    /// The address of its generator's anchor, or 0.
    generator: Cell<usize>,
    batch: Batch,
    /// A bitwise copy of the shard's word, or of the overflow generator's if the thread has no shard.
    /// A pointer to it would cost a cold call another cache miss.
    word: Cell<MaybeUninit<Word>>,
}

struct HeldShard {
    /// Also keeps the address, which identifies the generator, from being reused.
    generator: Weak<CachePadded<Anchor>>,
    /// `None` if no shard was free. The thread then overflows for life, so that its IDs keep rising.
    claim: Option<Claim>,
}

/// The first is inline, so a thread that uses one generator never allocates.
struct AllHeld(Option<HeldShard>, Vec<HeldShard>);

impl Current {
    const fn new() -> Self {
        Self {
            generator: Cell::new(0),
            batch: Batch::new(),
            word: Cell::new(MaybeUninit::uninit()),
        }
    }
}

#[cfg(not(flakegen_loom))]
thread_local! {
    static CURRENT: Current = const { Current::new() };
    static HELD: RefCell<AllHeld> = const { RefCell::new(AllHeld(None, Vec::new())) };
}
#[cfg(flakegen_loom)]
loom::thread_local! {
    static CURRENT: Current = Current::new();
    static HELD: RefCell<AllHeld> = RefCell::new(AllHeld(None, Vec::new()));
}

/// The fast path of this thread's shard, if that is the one which it used last.
#[inline(always)]
pub(super) fn next(pool: &ShardedGenerator) -> Option<Id> {
    // The closure is kept tiny, or the compiler does not inline it.
    let current = CURRENT.try_with(std::ptr::from_ref).ok()?;
    // SAFETY: the reference ends with this call, and the thread's own storage outlasts that.
    let current = unsafe { &*current };
    if current.generator.get() != Arc::as_ptr(&pool.overflow.anchor).addr() {
        unlikely();
        return None;
    }
    // SAFETY: `CURRENT` is for this generator, whose address `HELD` keeps from being reused until it
    // has reset `CURRENT`. So the word is a copy of one that `pool` keeps alive.
    // Model: `a_thread_that_switches_generators_uses_the_word_of_each`.
    current
        .batch
        .next_if_fast(&pool.overflow, || unsafe { (*current.word.as_ptr()).assume_init_ref() })
}

/// Runs `work` on this thread's batch and its shard's word, if it has one. The first use takes one.
/// `None` if the thread is so far into its exit that it has given them back.
pub(super) fn with_shard<T>(
    pool: &ShardedGenerator,
    work: impl FnOnce(&Batch, Option<&Word>) -> T,
) -> Option<T> {
    let anchor = &pool.overflow.anchor;
    let generator = Arc::as_ptr(anchor).addr();
    let borrowed = |all: &RefCell<AllHeld>, current: &Current| {
        let mut all = all.try_borrow_mut().ok()?;
        if current.generator.get() != generator {
            all.give_back(current);
            if all.find(generator).is_none() {
                all.0.take_if(|held| held.generator.strong_count() == 0);
                all.1.retain(|held| held.generator.strong_count() > 0);
                let claim = Claim::take(&pool.shards);
                let older = all.0.replace(HeldShard { generator: Arc::downgrade(anchor), claim });
                all.1.extend(older);
            }
        }
        let word = all.find(generator)?.claim.as_ref().map(Claim::word);
        // SAFETY: the copy is never dropped.
        let copy = unsafe { std::ptr::read(word.unwrap_or(&pool.overflow.word)) };
        current.word.set(MaybeUninit::new(copy));
        current.generator.set(generator);
        Some(work(&current.batch, word))
    };
    HELD.try_with(|all| CURRENT.with(|current| borrowed(all, current))).ok().flatten()
}

impl AllHeld {
    fn find(&self, generator: usize) -> Option<&HeldShard> {
        self.0.iter().chain(&self.1).find(|held| held.generator.as_ptr().addr() == generator)
    }

    fn give_back(&self, current: &Current) {
        if let Some(HeldShard { claim: Some(claim), .. }) = self.find(current.generator.replace(0))
        {
            current.batch.give_back(claim.word());
        }
    }
}

impl Drop for AllHeld {
    fn drop(&mut self) {
        CURRENT.try_with(|current| self.give_back(current)).ok();
    }
}
