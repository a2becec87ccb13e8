//! The real protocol under seeded chaos: skewed and stepping clocks, pauses, crashes, and writes
//! that are dropped, unacknowledged or applied late. In a second world the clocks agree within the
//! margin, and the store also fails over to a replica that lags, and back. Holders have different ttls.
//! No (worker, tick) cell may have two owners.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use super::rig::{PlainStore, Rig, Slots};
use crate::error::{Error, Result};
use crate::store::backend::{Backend, Expected, Server};
use crate::store::record::{self, IDENTITY_SLOT, QUARANTINE_SLOT};
use crate::{Generator, Id, Layout, ManualClock};

const START: u64 = 1_800_000_000_000;
const HOSTS: usize = 5;
const POOL: Range<u64> = 2..8;
const TTL: u64 = 12;

/// What the threads of a process can still do while its holder is inside a store call.
struct Process {
    number: u64,
    time: ManualClock,
    ids: Generator,
    last: Id,
}

type Write = (Vec<Expected>, Vec<u8>);

struct World {
    layout: Layout,
    random: RefCell<fastrand::Rng>,
    true_millis: Cell<u64>,
    store: PlainStore,
    forgets: bool,
    /// The store as it was a while ago, and how many fail-overs there have been.
    replica: RefCell<Slots>,
    failovers: Cell<u64>,
    hides_id: bool,
    /// The replica lacks a write that raised the recorded ttl.
    lacks_a_raise: Cell<bool>,
    writes_in_flight: RefCell<Vec<Write>>,
    holders: [RefCell<Option<Rig>>; HOSTS],
    processes: RefCell<[Option<Process>; HOSTS]>,
    started: Cell<u64>,
    owners: RefCell<HashMap<(u64, u64), u64>>,
}

impl World {
    fn new(seed: u64, forgets: bool) -> Self {
        let layout =
            Layout::builder().sequence_bits(1).sequence_above_worker(seed.is_multiple_of(3));
        Self {
            layout: layout.tick(Duration::from_millis(1 + seed % 4)).build().unwrap(),
            random: RefCell::new(fastrand::Rng::with_seed(seed)),
            true_millis: Cell::new(START),
            store: PlainStore::default(),
            forgets,
            replica: RefCell::default(),
            failovers: Cell::new(0),
            hides_id: seed.is_multiple_of(5),
            lacks_a_raise: Cell::new(false),
            writes_in_flight: RefCell::default(),
            holders: Default::default(),
            processes: RefCell::default(),
            started: Cell::new(0),
            owners: RefCell::default(),
        }
    }

    fn roll(&self, sides: u64) -> u64 {
        self.random.borrow_mut().u64(..sides)
    }

    fn skewed_millis(&self) -> u64 {
        match self.forgets {
            true => self.true_millis.get() + self.roll(TTL / 4 + 1),
            false => self.true_millis.get() + self.roll(4 * TTL) - 2 * TTL,
        }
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
            62 if self.forgets => self.replicate_or_fail_over(),
            62..66 => {
                let late = self.writes_in_flight.borrow_mut().pop();
                late.iter().for_each(|write| _ = self.apply(write));
            }
            event => self.run_holder(host, event),
        }
    }

    fn replicate_or_fail_over(&self) {
        let (mut primary, mut replica) = (self.store.0.lock().unwrap(), self.replica.borrow_mut());
        // A first use that is lost whole leaves nothing to go by, be it of the namespace or of a ttl.
        if self.roll(2) == 0 && replica.contains_key(&IDENTITY_SLOT) && !self.lacks_a_raise.get() {
            primary.clone_from(&replica);
            self.failovers.update(|count| count + 1 + self.roll(2));
            self.writes_in_flight.take();
        } else {
            replica.clone_from(&primary);
            self.lacks_a_raise.set(false);
        }
    }

    fn run_holder(&self, host: usize, event: u64) {
        // It is paused in a store call further up the stack.
        let Ok(mut holder) = self.holders[host].try_borrow_mut() else { return };
        match (holder.as_mut(), event) {
            (None, _) => {
                let number = self.started.replace(self.started.get() + 1);
                let time = ManualClock::at_millis(self.skewed_millis());
                let ttl = if self.roll(4) == 0 { 3 * TTL } else { TTL };
                let name = format!("{number}+{ttl}");
                let rig = Rig::new(&name, self.layout, POOL, 1 + self.roll(3), ttl, &time);
                self.processes.borrow_mut()[host] =
                    Some(Process { number, time, ids: rig.ids.clone(), last: Id::MIN });
                *holder = Some(rig);
            }
            (Some(_), 66) => *holder = None,
            (Some(rig), 67..70) => {
                rig.release(self);
                *holder = None;
            }
            (Some(rig), 70..73) => {
                let clock = &rig.ids.anchor.clock;
                rig.holder.watch_server(&mut &*self, &|| clock.now().millis()).ok();
            }
            (Some(rig), _) => _ = rig.extend(self),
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
        let ttl = |bytes: &[u8]| {
            record::open(bytes, ["server", "ttl", "quarantine"])
                .map(|f| f[1].parse::<u64>().ok())
                .ok()
        };
        let is_applied = (&self.store).compare_and_swap("n", expected, new).unwrap();
        if let [(QUARANTINE_SLOT, Some(old))] = &expected[..]
            && is_applied
            && ttl(new) > ttl(old)
        {
            self.lacks_a_raise.set(true);
        }
        is_applied
    }
}

impl Backend for &World {
    fn clock_millis(&mut self) -> Result<Option<u64>> {
        Ok(Some(self.true_millis.get()))
    }

    fn server(&mut self, _: &str) -> Result<Option<Server>> {
        let [id, history] = [self.failovers.get() % 2, self.failovers.get()].map(|n| n.to_string());
        Ok(self.forgets.then(|| Server::of(Some(&*id).filter(|_| !self.hides_id), Some(&history))))
    }

    fn read(&mut self, key: &str, slots: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>> {
        (&self.store).read(key, slots).inspect(|_| self.meanwhile())
    }

    fn compare_and_swap(&mut self, _: &str, expected: &[Expected], new: &[u8]) -> Result<bool> {
        let write = (expected.to_vec(), new.to_vec());
        self.meanwhile();
        match self.roll(12) {
            0 => {}
            1 => _ = self.apply(&write),
            2 => self.writes_in_flight.borrow_mut().push(write),
            _ => return Ok(self.apply(&write)).inspect(|_| self.meanwhile()),
        }
        Err(Error::store("no reply"))
    }

    fn list(&mut self) -> Result<Vec<String>> {
        (&self.store).list()
    }
}

fn run(forgets: bool) -> u64 {
    let seeds = std::env::var("FLAKEGEN_SEEDS").map_or(20, |count| count.parse().unwrap());
    let world = |seed| {
        let world = World::new(seed, forgets);
        (0..1_000).for_each(|_| world.step());
        (world.owners.borrow().len() as u64, world.failovers.get())
    };
    let (cells, failovers): (Vec<_>, Vec<_>) = (0..seeds).map(world).unzip();
    assert!(cells.iter().sum::<u64>() > 50 * seeds, "too little progress to show anything");
    failovers.iter().sum()
}

#[test]
fn no_cell_ever_has_two_owners() {
    run(false);
}

#[test]
fn nor_does_one_when_the_store_fails_over_and_forgets() {
    assert!(run(true) > 50);
}
