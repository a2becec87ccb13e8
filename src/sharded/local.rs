//! The shards that the current thread holds, one for each sharded generator it has called.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Weak};

use super::pool::Seat;
use super::row::{Bounds, Row};
use super::{Owner, Shared};
use crate::generator::lane::Lane;
use crate::id::Id;

/// The row of the generator that this thread used last. It has no destructor, so reaching it is a
/// plain load with no check that it is still there.
struct Hot {
    owner: Cell<Owner>,
    last: Cell<u64>,
    bounds: Cell<Bounds>,
}

/// This thread's place with one generator.
struct Binding {
    /// Also keeps the address, which identifies the generator, from being reused.
    generator: Weak<Shared>,
    /// `None` if no shard was free. The thread then overflows for life, so that its IDs keep rising.
    seat: Option<Seat>,
    /// Empty while the row is in `Hot`.
    row: Row,
}

/// The first binding is inline, so a thread that uses one generator never allocates.
struct Bindings {
    first: Option<Binding>,
    more: Vec<Binding>,
}

#[cfg(not(flakegen_loom))]
thread_local! {
    static HOT: Hot = const { Hot::new() };
    static BINDINGS: RefCell<Bindings> = const { Bindings::new() };
}
#[cfg(flakegen_loom)]
loom::thread_local! {
    static HOT: Hot = Hot::new();
    static BINDINGS: RefCell<Bindings> = Bindings::new();
}

#[inline(always)]
pub(super) fn next_in_row(owner: Owner) -> Option<Id> {
    let next = |hot: &Hot| {
        if hot.owner.get() != owner {
            return None;
        }
        let next = hot.bounds.get().after(hot.last.get())?;
        hot.last.set(next);
        Some(Id::from_bits(next))
    };
    HOT.try_with(next).ok().flatten()
}

/// Runs `work` on this thread's shard, claiming one on first use. `None` if the thread has none,
/// or is so far into its exit that it has given its shards back.
pub(super) fn with_shard<T>(
    generator: &Arc<Shared>,
    work: impl FnOnce(&mut Row, &Lane) -> T,
) -> Option<T> {
    let borrowed = |bindings: &RefCell<Bindings>| {
        let mut bindings = bindings.try_borrow_mut().ok()?;
        bindings.recall_hot_row();
        let binding = bindings.find_or_bind(generator)?;
        let result = work(&mut binding.row, binding.seat.as_ref()?.lane());
        HOT.with(|hot| {
            let row = std::mem::replace(&mut binding.row, Row::EMPTY);
            hot.owner.set(binding.generator.as_ptr().addr());
            hot.last.set(row.last);
            hot.bounds.set(row.bounds);
        });
        Some(result)
    };
    BINDINGS.try_with(borrowed).ok().flatten()
}

impl Hot {
    const fn new() -> Self {
        Self { owner: Cell::new(0), last: Cell::new(0), bounds: Cell::new(Row::EMPTY.bounds) }
    }
}

impl Bindings {
    const fn new() -> RefCell<Self> {
        RefCell::new(Self { first: None, more: Vec::new() })
    }

    fn find(&mut self, owner: Owner) -> Option<&mut Binding> {
        let mut all = self.first.iter_mut().chain(&mut self.more);
        all.find(|binding| binding.generator.as_ptr().addr() == owner)
    }

    fn find_or_bind(&mut self, generator: &Arc<Shared>) -> Option<&mut Binding> {
        let owner = Arc::as_ptr(generator).addr();
        if self.find(owner).is_none() {
            self.drop_orphans();
            let seat = generator.pool.take_seat();
            let binding = Binding { generator: Arc::downgrade(generator), seat, row: Row::EMPTY };
            self.more.extend(self.first.replace(binding));
        }
        self.find(owner)
    }

    /// Gives back the shards of generators that are gone.
    fn drop_orphans(&mut self) {
        self.first.take_if(|binding| binding.generator.strong_count() == 0);
        self.more.retain(|binding| binding.generator.strong_count() > 0);
    }

    fn recall_hot_row(&mut self) {
        let recall = |hot: &Hot| {
            if let Some(binding) = self.find(hot.owner.replace(0)) {
                binding.row = Row { last: hot.last.get(), bounds: hot.bounds.get() };
            }
        };
        HOT.try_with(recall).ok();
    }
}

impl Drop for Bindings {
    fn drop(&mut self) {
        self.recall_hot_row();
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        if let Some(seat) = &self.seat {
            self.row.give_back(seat.lane());
        }
    }
}

#[cfg(test)]
#[cfg(not(flakegen_loom))]
mod tests {
    use super::*;
    use crate::{Clock, Generator, ManualClock};

    #[test]
    fn the_call_after_a_cold_one_takes_the_fast_path() {
        let clock = Clock::manual(&ManualClock::at_millis(1_800_000_000_000));
        let ids = Generator::builder().clock(clock).workers(0..2).build_sharded(1).unwrap();
        // Another test's beat can make a row stale, but not every time.
        let after_a_call = |check: &dyn Fn() -> Option<Id>| {
            (0..100).any(|_| ids.next_id().is_ok() && check().is_some())
        };
        assert!(after_a_call(&|| next_in_row(Arc::as_ptr(&ids.0).addr())));
        assert!(after_a_call(&|| with_shard(&ids.0, |row, _| row.next())?));
    }
}
