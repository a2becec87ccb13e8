//! One client's dealings with a counter in the store: opening it, and loading ranges from it.
//!
//! All of this runs on one of the store's I/O threads. `loss.rs` has what follows a fail-over or a restore.

use std::fmt::Display;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use super::builder::{Options, parent_name};
use super::notes::{Note, Notes};
use super::stride::Stride;
use crate::error::{Error, ErrorKind, Fault, Quoted, Result};
use crate::store::connection::Connection;
use crate::store::counter::{Advance, StoredCounter};
use crate::store::server::Identity;

/// The value at which a counter has ended: the largest that the stores' signed 64 bits hold.
pub(super) const END: u64 = i64::MAX as u64;
/// How often a change to a counter is tried. A further try follows a lost race, a skip, or a range that did not
/// fit.
pub(super) const MAX_TRIES: usize = 20;
/// How long a client leaves a counter alone when it sees that someone is retiring it.
const RETIREMENT_PAUSE: Duration = Duration::from_millis(250);

/// What one client knows of a counter in the store, and the requests that it makes for it.
#[derive(Clone)]
pub(super) struct Source {
    pub options: Options,
    /// The stride in force, once the counter is open.
    pub stride: Stride,
    /// No range may start below this: the end of the last one, or the user's start.
    pub floor: u64,
    /// The identity of the store on which this client last found that the counter had lost nothing.
    pub accepted: Identity,
    /// Whether the store may have lost numbers since then.
    pub is_stopped: bool,
    /// How many times this client has found such a loss.
    pub server_changes: u64,
    /// Whether the store hid which server it is when it was last asked.
    pub is_server_unknown: bool,
    /// Whether the store refuses this client the counter's notes. It then goes by its own stride and skip.
    lacks_notes: bool,
    /// The note of a retirement, as last seen.
    retired: Option<u64>,
}

impl Source {
    pub(super) fn new(options: Options) -> Self {
        Self {
            stride: options.stride.unwrap_or(Stride::EVERY_NUMBER),
            options,
            floor: 0,
            accepted: Identity::default(),
            is_stopped: false,
            server_changes: 0,
            is_server_unknown: false,
            lacks_notes: false,
            retired: None,
        }
    }

    /// Finds or creates the counter, and checks that it may be used. Returns its stored step, and its skip.
    pub(super) fn open(
        &mut self,
        store: &mut dyn Connection,
    ) -> Result<(Option<u64>, Option<u64>)> {
        let mut parents_stop = None;
        if let Some(mut parent) = self.parent() {
            let (_, _, mut notes) = parent.find_or_create(store)?;
            (self.options.stride, self.stride) = (Some(parent.stride), parent.stride);
            parents_stop = parent.why_stopped(store, &mut notes)?;
        }
        let (next, step, mut notes) = self.find_or_create(store)?;
        let start = self.options.start.unwrap_or(0);
        if self.options.resume {
            self.resume_at(store, &mut notes, start, next)?;
        }
        let is_resumed = self.options.resume && start > next;
        if !is_resumed
            && parent_name(&self.options.key.name).is_some()
            && notes.identity()?.is_none()
        {
            // A period that was created in format 1.2 or lower has no identity noted, so it stops with its parent.
            parents_stop.map_or(Ok(()), Err)?;
            self.follow_parent(store, &mut notes)?;
        }
        self.check_store(store, &mut notes)?;
        if next < start {
            self.raise_to(store, start)?;
        }
        (self.floor, self.retired) = (start, notes.retired()?);
        Ok((step, self.skip(store, &notes)?))
    }

    /// For a period, the counter that it is a period of.
    pub(super) fn parent(&self) -> Option<Self> {
        Some(Self::new(self.options.for_parent(&self.options.period.as_ref()?.parent)))
    }

    /// Returns the counter's next number, its step and its notes, and settles the stride.
    fn find_or_create(&mut self, store: &mut dyn Connection) -> Result<(u64, Option<u64>, Notes)> {
        let may_create = self.options.create || self.options.period.is_some();
        let (next, step) = match self.inspect(store) {
            Err(error) if may_create && error.kind() == ErrorKind::UnknownCounter => {
                self.create(store)?;
                self.inspect(store)?
            }
            found => found?,
        };
        if next >= END {
            return Err(self.ended());
        }
        let mut notes = self.read_notes(store)?;
        if self.options.fixes_stride && self.options.stride.is_some() && notes.stride()?.is_none() {
            self.write_note(store, &mut notes, &Note::Stride(self.stride))?;
            notes = self.read_notes(store)?;
        }
        self.stride = self.options.stride.or(notes.stride()?).unwrap_or(Stride::EVERY_NUMBER);
        self.check_stride(&notes)?;
        Ok((next, step, notes))
    }

    /// Creates the counter. Its notes are written first, so that no client finds the counter without them.
    pub(super) fn create(&mut self, store: &mut dyn Connection) -> Result<()> {
        let server = store.counter_server(&self.options.key)?;
        let lost = match self.options.resume {
            true => 0,
            false => self.numbers_lost_by_period(store, "it is missing")?,
        };
        let mut notes = self.read_notes(store)?;
        if self.stride != Stride::EVERY_NUMBER && notes.stride()?.is_none() {
            self.write_note(store, &mut notes, &Note::Stride(self.stride))?;
        }
        if let Some(skip) = self.options.skip.filter(|_| self.options.period.is_none()) {
            self.write_note(store, &mut notes, &Note::Skip(skip))?;
        }
        let is_whole = lost > 0 || notes.identity()?.is_none();
        if let Some(server) = server.as_ref().filter(|_| is_whole) {
            self.accept(store, &mut notes, server)?;
        }
        let next = self.options.start.unwrap_or(1).saturating_add(lost).min(END);
        let step = Some(self.options.least_step(None) as i64);
        store.create_counter(&self.options.key, StoredCounter { next: next.into(), step })?;
        // In a folder, a counter has an identity only once it exists.
        if is_whole
            && server.is_none()
            && let Some(server) = store.counter_server(&self.options.key)?
        {
            self.accept(store, &mut notes, &server)?;
        }
        Ok(())
    }

    /// The counter's next number and its step, if it is fit for use.
    pub(super) fn inspect(&self, store: &mut dyn Connection) -> Result<(u64, Option<u64>)> {
        let Some(StoredCounter { next, step }) = store.counter(&self.options.key)? else {
            let problem = "does not exist; `flakegen segment create` makes one";
            return Err(self.error(ErrorKind::UnknownCounter, problem));
        };
        if let Some(step @ ..=0) = step {
            let problem = format!("has the step {step}, which must be 1 or more");
            return Err(self.error(ErrorKind::StoreData, problem));
        }
        let next = u64::try_from(next)
            .map_err(|_| self.error(ErrorKind::StoreData, format!("is negative: {next}")))?;
        Ok((next, step.map(i64::unsigned_abs)))
    }

    /// Takes `count` positions, or fewer at the counter's end.
    ///
    /// The notes are read before the advance, and the store is asked who it is afterwards. If the two agree, the
    /// range came from a store that had lost nothing, or on which the loss had been skipped already.
    pub(super) fn load(&mut self, store: &mut dyn Connection, count: u64) -> Result<Range<u64>> {
        let mut amount = count.saturating_mul(self.stride.size).min(END);
        for _ in 0..MAX_TRIES {
            let mut notes = self.read_notes(store)?;
            self.check_stride(&notes)?;
            self.make_way_for_retirement(&notes)?;
            if self.is_stopped {
                self.check_store(store, &mut notes)?;
            }
            // A counter below the floor is left as it is. Advancing it past our own numbers would hide the fault,
            // and lead on to those of other clients.
            let start = self.advance(store, amount, self.floor..=END - amount)?;
            if !self.check_store(store, &mut notes)? {
                continue;
            }
            if let Some(start) = start {
                self.floor = start + amount;
                let positions = self.stride.position(start)..self.stride.position(self.floor);
                return if positions.is_empty() { Err(self.ended()) } else { Ok(positions) };
            }
            amount = amount.min(END.saturating_sub(self.next_above_floor(store)?));
            if amount == 0 {
                return Err(self.ended());
            }
        }
        Err(self.contended())
    }

    /// Finds out whether a load would work, with a write that takes no number.
    pub(super) fn probe(&mut self, store: &mut dyn Connection) -> Result<()> {
        let mut notes = self.read_notes(store)?;
        self.check_stride(&notes)?;
        self.check_store(store, &mut notes)?;
        match self.advance(store, 0, self.floor..=END)? {
            Some(_) => Ok(()),
            None => self.next_above_floor(store).map(drop),
        }
    }

    /// Makes sure that the counter is at `start` or above.
    pub(super) fn raise_to(&self, store: &mut dyn Connection, start: u64) -> Result<()> {
        for _ in 0..MAX_TRIES {
            let (next, _) = self.inspect(store)?;
            // Only from where it was seen, so that clients who do this together do not add up.
            if next >= start || self.advance(store, start - next, next..=next)?.is_some() {
                return Ok(());
            }
        }
        Err(self.contended())
    }

    /// Takes `amount` numbers if the first of them is in `from`, and returns that one.
    pub(super) fn advance(
        &self,
        store: &mut dyn Connection,
        amount: u64,
        from: RangeInclusive<u64>,
    ) -> Result<Option<u64>> {
        let (lowest, highest) = (*from.start() as i64, *from.end() as i64);
        store.advance_counter(&self.options.key, Advance { amount: amount as i64, lowest, highest })
    }

    /// The counter's next number, or an error if it has moved back below the floor.
    fn next_above_floor(&self, store: &mut dyn Connection) -> Result<u64> {
        let (next, floor) = (self.inspect(store)?.0, self.floor);
        if next >= floor {
            return Ok(next);
        }
        let problem = format!(
            "has moved back to {next}, though numbers below {floor} were given out; was the store restored? \
             Raise it above every number that is in use or in a client's ranges: {}",
            self.start_command()
        );
        Err(self.error(ErrorKind::CounterMovedBack, problem))
    }

    /// Fails if the store has another stride than the one in force.
    fn check_stride(&self, notes: &Notes) -> Result<()> {
        let Some(Stride { size, offset }) = notes.stride()?.filter(|&stored| stored != self.stride)
        else {
            return Ok(());
        };
        let problem = format!(
            "has the stride {size} and the offset {offset}, and other numbers may be another store's; open it \
             with those or with none"
        );
        Err(self.error(ErrorKind::InvalidConfig, problem))
    }

    /// Pauses when a new note of retirement appears. Retiring needs the counter to stand still between two
    /// requests, which a busy one would never do.
    fn make_way_for_retirement(&mut self, notes: &Notes) -> Result<()> {
        let retired = notes.retired()?;
        if std::mem::replace(&mut self.retired, retired) != retired {
            std::thread::sleep(RETIREMENT_PAUSE);
        }
        Ok(())
    }

    pub(super) fn read_notes(&mut self, store: &mut dyn Connection) -> Result<Notes> {
        let name = self.options.key.name.clone();
        self.with_rights(store, |store| Notes::read(store, &name))
    }

    /// Writes a note, and returns whether it did: one that someone else has changed meanwhile is left as it is.
    pub(super) fn write_note(
        &mut self,
        store: &mut dyn Connection,
        notes: &mut Notes,
        note: &Note<'_>,
    ) -> Result<bool> {
        self.with_rights(store, |store| notes.write(store, note))
    }

    /// Runs a request for notes. If the store refuses it, only a client that has its own stride and skip goes on.
    pub(super) fn with_rights<T: Default>(
        &mut self,
        store: &mut dyn Connection,
        request: impl FnOnce(&mut dyn Connection) -> Result<T>,
    ) -> Result<T> {
        if self.lacks_notes {
            return Ok(T::default());
        }
        let refusal = match request(store) {
            Err(error) if error.fault() == Some(Fault::Refused) => error,
            outcome => return outcome,
        };
        if self.options.stride.is_some() && self.options.skip.is_some() {
            self.lacks_notes = true;
            return Ok(T::default());
        }
        let Some(grant) = store.grant()? else { return Err(refusal) };
        Err(refusal.reworded(&format!(
            "counter {} keeps its stride and its server beside the leases: {refusal}. Run `{grant}`, or give \
             this client its own stride and skip_after_failover",
            Quoted(&self.options.key.name)
        )))
    }

    /// The command that puts this counter at a number.
    pub(super) fn start_command(&self) -> String {
        let key = &self.options.key;
        let foreign = key.foreign.as_deref().map(|key| format!(" --redis-key {}", Quoted(key)));
        let (name, foreign) = (argument(&key.name), foreign.unwrap_or_default());
        format!("`flakegen segment create {name}{foreign} --start N`")
    }

    pub(super) fn contended(&self) -> Error {
        let problem = format!("changed under each of {MAX_TRIES} attempts to advance it");
        self.error(ErrorKind::Store, problem).with_fault(Fault::Busy)
    }

    pub(super) fn ended(&self) -> Error {
        self.error(ErrorKind::CounterEnded, "was retired, or has no numbers left below 2^63")
    }

    pub(super) fn error(&self, kind: ErrorKind, problem: impl Display) -> Error {
        let key = &self.options.key;
        let name = Quoted(key.foreign.as_ref().unwrap_or(&key.name));
        Error::new(kind, format!("counter {name} {problem}"))
    }
}

/// A name as one word of a shell's command.
pub(super) fn argument(name: &str) -> String {
    match name.chars().all(|letter| letter.is_alphanumeric() || "-_.@:".contains(letter)) {
        true => name.to_owned(),
        false => format!("'{}'", name.replace('\'', r"'\''")),
    }
}
