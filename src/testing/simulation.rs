//! The real protocol under seeded chaos: skewed and stepping clocks, pauses, crashes, and writes
//! that are lost, unacknowledged or applied late. No (worker, tick) cell may have two owners.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use super::rig::{PlainLedger, Rig};
use crate::error::{Error, ErrorKind, Result};
use crate::lease::ledger::{Ledger, Records};
use crate::lease::record::Record;
use crate::{Generator, Id, Layout, ManualClock};

const START: u64 = 1_800_000_000_000;
const HOSTS: usize = 5;
const POOL: Range<u64> = 2..8;
const TTL: u64 = 12;

/// What the threads of a process can still do while its keeper is inside a store call.
struct Process {
    number: u64,
    time: ManualClock,
    ids: Generator,
    last: Id,
}

type Write = (Vec<(u64, Option<Record>)>, Record);

struct World {
    layout: Layout,
    random: RefCell<fastrand::Rng>,
    true_millis: Cell<u64>,
    store: PlainLedger,
    writes_in_flight: RefCell<Vec<Write>>,
    keepers: [RefCell<Option<Rig>>; HOSTS],
    processes: RefCell<[Option<Process>; HOSTS]>,
    started: Cell<u64>,
    owners: RefCell<HashMap<(u64, u64), u64>>,
}

impl World {
    fn new(seed: u64) -> Self {
        let layout =
            Layout::builder().sequence_bits(1).sequence_above_worker(seed.is_multiple_of(3));
        Self {
            layout: layout.tick(Duration::from_millis(1 + seed % 4)).build().unwrap(),
            random: RefCell::new(fastrand::Rng::with_seed(seed)),
            true_millis: Cell::new(START),
            store: PlainLedger::default(),
            writes_in_flight: RefCell::default(),
            keepers: Default::default(),
            processes: RefCell::default(),
            started: Cell::new(0),
            owners: RefCell::default(),
        }
    }

    fn roll(&self, sides: u64) -> u64 {
        self.random.borrow_mut().u64(..sides)
    }

    fn skewed_millis(&self) -> u64 {
        self.true_millis.get() + self.roll(4 * TTL) - 2 * TTL
    }

    fn step(&self) {
        let host = self.roll(HOSTS as u64) as usize;
        match self.roll(100) {
            0..45 => self.generate(host),
            45..60 => {
                let passed = 1 + self.roll(3);
                self.true_millis.update(|now| now + passed);
                self.processes
                    .borrow()
                    .iter()
                    .flatten()
                    .for_each(|p| p.time.advance(Duration::from_millis(passed)));
            }
            60..62 => self.processes.borrow()[host]
                .iter()
                .for_each(|p| p.time.set_millis(self.skewed_millis())),
            62..66 => {
                let late = self.writes_in_flight.borrow_mut().pop();
                late.iter().for_each(|write| _ = self.apply(write));
            }
            event => self.run_keeper(host, event),
        }
    }

    fn run_keeper(&self, host: usize, event: u64) {
        // It is paused in a store call further up the stack.
        let Ok(mut keeper) = self.keepers[host].try_borrow_mut() else { return };
        match (keeper.as_mut(), event) {
            (None, _) => {
                let number = self.started.replace(self.started.get() + 1);
                let time = ManualClock::at_millis(self.skewed_millis());
                let rig =
                    Rig::new(&number.to_string(), self.layout, POOL, 1 + self.roll(3), TTL, &time);
                self.processes.borrow_mut()[host] =
                    Some(Process { number, time, ids: rig.ids.clone(), last: Id::MIN });
                *keeper = Some(rig);
            }
            (Some(_), 66) => *keeper = None,
            (Some(rig), 67..70) => {
                rig.release(self);
                *keeper = None;
            }
            (Some(rig), _) => rig.extend(self),
        }
    }

    fn generate(&self, host: usize) {
        let Some(process) = &mut self.processes.borrow_mut()[host] else { return };
        for id in (0..1 + self.roll(6)).filter_map(|_| process.ids.try_next_id().ok()) {
            assert!(id > std::mem::replace(&mut process.last, id));
            let parts = self.layout.decode(id);
            assert!(POOL.contains(&parts.worker()));
            let cell = (parts.worker(), parts.unix_millis());
            let owner = *self.owners.borrow_mut().entry(cell).or_insert(process.number);
            assert_eq!(owner, process.number, "the cell {cell:?} has two owners");
        }
    }

    /// Lets the rest of the world run in the middle of a store call.
    fn meanwhile(&self) {
        let steps = if self.roll(20) == 0 { 60 } else { self.roll(3) };
        (0..steps).for_each(|_| self.step());
    }

    fn apply(&self, (expected, new): &Write) -> bool {
        let expected: Vec<_> =
            expected.iter().map(|(worker, old)| (*worker, old.as_ref())).collect();
        self.store.swap(&expected, new).unwrap()
    }
}

impl Ledger for World {
    fn clock_millis(&self) -> Result<Option<u64>> {
        Ok(Some(self.true_millis.get()))
    }

    fn read(&self, workers: Range<u64>) -> Result<Records> {
        self.store.read(workers).inspect(|_| self.meanwhile())
    }

    fn swap(&self, expected: &[(u64, Option<&Record>)], new: &Record) -> Result<bool> {
        let write =
            (expected.iter().map(|(worker, old)| (*worker, old.cloned())).collect(), new.clone());
        self.meanwhile();
        match self.roll(12) {
            0 => {}
            1 => _ = self.apply(&write),
            2 => self.writes_in_flight.borrow_mut().push(write),
            _ => return Ok(self.apply(&write)).inspect(|_| self.meanwhile()),
        }
        Err(Error::new(ErrorKind::Store, "no reply"))
    }
}

#[test]
fn no_cell_ever_has_two_owners() {
    for seed in 0..60 {
        let world = World::new(seed);
        (0..1_000).for_each(|_| world.step());
        assert!(
            world.owners.borrow().len() > 50,
            "seed {seed} made too little progress to show anything"
        );
    }
}

/// A holder of `count` of the workers 0..4 with a ttl of 100 ms, on a clock that reads `START`.
fn rig(name: &str, count: u64) -> (ManualClock, Rig) {
    let time = ManualClock::at_millis(START);
    let rig = Rig::new(name, Layout::DEFAULT, 0..4, count, 100, &time);
    (time, rig)
}

fn worker_of_next_id(rig: &Rig) -> Result<u64> {
    rig.ids.try_next_id().map(|id| Layout::DEFAULT.decode(id).worker())
}

#[test]
fn a_holder_that_is_robbed_early_uses_its_old_permit_up_and_then_moves_over() {
    let store = PlainLedger::default();
    let (time, mut a) = rig("a", 2);
    a.extend(&store);
    assert_eq!(a.holder.due_millis(), START + 25);
    let robber =
        Record { version: 9, floor: START + 100, ceiling: START + 900, holder: Some("b".into()) };
    store.0.lock().unwrap().insert(1, robber);

    time.advance(Duration::from_millis(50));
    (0..2).for_each(|_| a.extend(&store));
    assert_eq!(a.holder.publish(START + 50), Some(START + 100));
    assert_eq!(worker_of_next_id(&a).unwrap(), 0);
    assert_eq!(
        store.read(0..1).unwrap()[&0],
        Record::free(3, START + 100),
        "the half that was left"
    );

    time.advance(Duration::from_millis(50));
    assert_eq!(worker_of_next_id(&a).unwrap_err().kind(), ErrorKind::LeaseExpired);
    assert_eq!(a.holder.publish(START + 100), None);
    assert_eq!(worker_of_next_id(&a).unwrap(), 2);
}

#[test]
fn a_worker_that_has_just_expired_is_taken_last() {
    let store = PlainLedger::default();
    let worker_at = |name: &str, millis| {
        let (time, mut rig) = rig(name, 1);
        time.advance(Duration::from_millis(millis));
        rig.extend(&store);
        worker_of_next_id(&rig).ok()
    };
    let workers = [
        ("a", 0),
        ("b", 60_099),
        ("c", 60_100),
        ("d", 60_100),
        ("e", 60_100),
        ("f", 60_198),
        ("g", 60_199),
    ];
    assert_eq!(
        workers.map(|(name, at)| worker_at(name, at)),
        [Some(0), Some(1), Some(0), Some(2), Some(3), None, Some(1)]
    );
}

/// A store whose clock stands at `START`.
#[derive(Default)]
struct Stopped {
    store: PlainLedger,
    loses_next_reply: Cell<bool>,
}

impl Ledger for Stopped {
    fn clock_millis(&self) -> Result<Option<u64>> {
        Ok(Some(START))
    }

    fn read(&self, workers: Range<u64>) -> Result<Records> {
        self.store.read(workers)
    }

    fn swap(&self, expected: &[(u64, Option<&Record>)], new: &Record) -> Result<bool> {
        let outcome = self.store.swap(expected, new);
        if self.loses_next_reply.take() {
            Err(Error::new(ErrorKind::Store, "no reply"))
        } else {
            outcome
        }
    }
}

#[test]
fn a_host_over_a_minute_ahead_of_the_store_may_renew_in_time_but_not_acquire() {
    let (store, mut holder) = (Stopped::default(), rig("a", 1).1.holder);
    let error = holder.extend(&store, START + 60_001).unwrap_err();
    assert!(error.kind() == ErrorKind::ClockSkew && error.to_string().contains("over 60 s"));
    assert!(store.read(0..4).unwrap().is_empty());

    assert!(holder.extend(&store, START + 60_000).is_ok());
    assert!(holder.extend(&store, START + 60_099).is_ok());
    assert!(holder.extend(&store, START + 60_199).is_err(), "the ceiling has passed");
}

#[test]
fn an_acquisition_whose_reply_was_lost_grants_nothing_but_is_found_again() {
    for gives_up in [false, true] {
        let (store, (_, mut a)) = (Stopped::default(), rig("a", 1));
        store.loses_next_reply.set(true);
        a.extend(&store);
        assert!(worker_of_next_id(&a).is_err());
        if gives_up {
            a.release(&store)
        } else {
            a.extend(&store)
        }
        let holders: Vec<_> =
            store.read(0..4).unwrap().into_values().map(|record| record.holder).collect();
        assert_eq!(holders, [(!gives_up).then(|| "a".to_owned())]);
    }
}
