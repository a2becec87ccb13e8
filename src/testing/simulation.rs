//! The real renewer and protocol under seeded chaos: skewed and stepping clocks, pauses, crashes, forks,
//! and writes that are dropped, unacknowledged or applied late. In a second world the clocks agree within
//! the margin, and the store also fails over to a replica that lags, and back. Holders have different
//! ttls. No ID may repeat, and no (worker, tick) cell may be counted through two words.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use super::rig::{PlainStore, Slots, generator_on};
use crate::error::{Error, Result};
use crate::generator::word::Words;
use crate::lease::mailbox::Mailbox;
use crate::lease::renewer::Renewer;
use crate::store::backend::{Backend, Expected, Server};
use crate::store::header::{IDENTITY_SLOT, QUARANTINE_SLOT};
use crate::store::record;
use crate::{Generator, Id, Layout, Lease, ManualClock, Store};

const START: u64 = 1_800_000_000_000;
const HOSTS: usize = 5;
const POOL: Range<u64> = 2..8;
const TTL: u64 = 12;
/// For each seed, with those that happen in the middle of a store call.
const STEPS: u64 = 8_000;

/// What the threads of a process can still do while its renewer is inside a store call.
struct Process {
    /// The same for a process and those that it has forked, which share their words.
    family: u64,
    ttl: u64,
    time: ManualClock,
    ids: Generator,
    last: Id,
}

type Write = (Vec<Expected>, Vec<u8>);

struct World {
    layout: Layout,
    random: RefCell<fastrand::Rng>,
    true_millis: Cell<u64>,
    steps: Cell<u64>,
    store: PlainStore,
    forgets: bool,
    /// The store as it was a while ago, and how many fail-overs there have been.
    replica: RefCell<Slots>,
    failovers: Cell<u64>,
    hides_id: bool,
    /// The replica lacks a write that raised the recorded ttl.
    lacks_a_raise: Cell<bool>,
    writes_in_flight: RefCell<Vec<Write>>,
    /// The leases name this store, but every request goes to the world.
    unused_store: Store,
    renewers: [RefCell<Option<Renewer>>; HOSTS],
    processes: RefCell<[Option<Process>; HOSTS]>,
    started: Cell<u64>,
    owners: RefCell<HashMap<(u64, u64), u64>>,
    issued: RefCell<HashSet<Id>>,
}

impl World {
    fn new(seed: u64, forgets: bool) -> Self {
        let layout =
            Layout::builder().sequence_bits(1).sequence_above_worker(seed.is_multiple_of(3));
        Self {
            layout: layout.tick(Duration::from_millis(1 + seed % 4)).build().unwrap(),
            random: RefCell::new(fastrand::Rng::with_seed(seed)),
            true_millis: Cell::new(START),
            steps: Cell::new(0),
            store: PlainStore::default(),
            forgets,
            replica: RefCell::default(),
            failovers: Cell::new(0),
            hides_id: seed.is_multiple_of(5),
            lacks_a_raise: Cell::new(false),
            writes_in_flight: RefCell::default(),
            unused_store: Store::open("memory:").unwrap(),
            renewers: Default::default(),
            processes: RefCell::default(),
            started: Cell::new(0),
            owners: RefCell::default(),
            issued: RefCell::default(),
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
        if self.steps.replace(self.steps.get() + 1) >= STEPS {
            return;
        }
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
            event => self.run_renewer(host, event),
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

    fn run_renewer(&self, host: usize, event: u64) {
        // It is paused in a store call further up the stack.
        let Ok(mut slot) = self.renewers[host].try_borrow_mut() else { return };
        let store = &mut &*self;
        let goes_on = match (slot.as_mut(), event) {
            (None, _) => {
                let renewer = slot.insert(self.start_process(host));
                renewer.is_stand_in || renewer.wait_for_first_block(store, &|| false).is_ok()
            }
            // It crashes, and releases nothing.
            (Some(_), 66) => return *slot = None,
            (Some(_), 67..70) => false,
            (Some(renewer), _) => renewer.renew_if_due(store).is_some(),
        };
        if let Some(mut renewer) = slot.take_if(|_| !goes_on) {
            renewer.release(store).ok();
        }
    }

    /// Replaces the process on `host` with a new one, or with a child of another that needs a stand-in.
    fn start_process(&self, host: usize) -> Renewer {
        let number = self.started.replace(self.started.get() + 1);
        let mut processes = self.processes.borrow_mut();
        let parent = processes.get(self.roll(4 * HOSTS as u64) as usize).and_then(Option::as_ref);
        let (family, ttl, words) = match parent {
            Some(parent) => (parent.family, parent.ttl, parent.ids.shared.words.clone()),
            None => {
                let ttl = if self.roll(4) == 0 { 3 * TTL } else { TTL };
                (number, ttl, Words::anonymous(self.layout, 1 + self.roll(3), 0).unwrap())
            }
        };
        let time = ManualClock::at_millis(self.skewed_millis());
        let ids = generator_on(&words, &time);
        let clock = ids.anchor.clock.clone();
        processes[host] = Some(Process { family, ttl, time, ids, last: Id::MIN });

        // A start must not wait, since that would move its own clock alone.
        let lease = Lease::new(&self.unused_store, "n").max_wait(Duration::ZERO);
        let lease = lease.ttl(Duration::from_millis(ttl));
        let mut renewer =
            Renewer::new(lease, POOL, clock, words, &Mailbox::new().unwrap()).unwrap();
        (renewer.holder.name, renewer.is_stand_in) = (format!("{number}+{ttl}"), family != number);
        if self.roll(2) == 0 {
            renewer.holder.blocks.scatter(self.roll(u64::MAX));
        }
        renewer
    }

    fn generate(&self, host: usize) {
        let Some(process) = &mut self.processes.borrow_mut()[host] else { return };
        for id in (0..1 + self.roll(6)).filter_map(|_| process.ids.try_next_id().ok()) {
            assert!(id > std::mem::replace(&mut process.last, id));
            assert!(self.issued.borrow_mut().insert(id), "{id} was repeated");
            let parts = self.layout.decode(id);
            assert!(POOL.contains(&parts.worker()));
            let cell = (parts.worker(), parts.unix_millis());
            let owner = *self.owners.borrow_mut().entry(cell).or_insert(process.family);
            assert_eq!(owner, process.family, "the cell {cell:?} has two owners");
        }
    }

    /// Lets the rest of the world run in the middle of a store call.
    fn meanwhile(&self) {
        let steps = if self.roll(50) == 0 { 60 } else { self.roll(2) };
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
        Ok(self
            .forgets
            .then(|| Server::with_history(Some(&*id).filter(|_| !self.hides_id), Some(&history))))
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
        while world.steps.get() < STEPS {
            world.step();
        }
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
