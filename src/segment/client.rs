//! One client's dealings with a counter in the store, and how it loads a range.
//!
//! All of this runs on one of the store's I/O threads. `header.rs` has the records that a client reads and writes,
//! `open.rs` its first use of the counter, and `loss.rs` what follows a fail-over or a restore.

use std::fmt::Display;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use super::loss::Numbers;
use super::options::CounterOptions;
use super::stride::Stride;
use crate::error::{Error, ErrorKind, Fault, Quoted, Result};
use crate::store::connection::Connection;
use crate::store::counter::{Advance, StoredCounter};
use crate::store::header::Header;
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
pub(super) struct CounterClient {
    pub options: CounterOptions,
    /// The counter's header, as this client last read it.
    pub header: Header,
    /// The stride in force, once the counter is open.
    pub stride: Stride,
    /// No range may start below this: the end of the last one, or the user's start.
    pub floor: u64,
    /// The identity of the store on which this client last found that the counter had lost nothing.
    pub accepted_identity: Identity,
    /// Whether the store may have lost numbers since then.
    pub suspects_loss: bool,
    /// How many times this client has found such a loss.
    pub server_changes: u64,
    /// Whether the store hid which server it is when it was last asked.
    pub is_server_unknown: bool,
    /// Whether the store refuses this client the header. The client then goes by its own stride and skip.
    pub lacks_rights: bool,
    /// Where someone was retiring the counter, as of the last load.
    pub retired_at: Option<u64>,
}

impl CounterClient {
    pub(super) fn new(options: CounterOptions) -> Self {
        Self {
            stride: options.stride.unwrap_or(Stride::EVERY_NUMBER),
            options,
            header: Header::default(),
            floor: 0,
            accepted_identity: Identity::default(),
            suspects_loss: false,
            server_changes: 0,
            is_server_unknown: false,
            lacks_rights: false,
            retired_at: None,
        }
    }

    /// Takes `count` [positions](Stride), or fewer at the counter's end.
    ///
    /// The header is read before the advance, and the store is asked who it is afterwards. If the two agree, the
    /// range came from a store that had lost nothing, or on which the loss had been skipped already.
    pub(super) fn load(&mut self, store: &mut dyn Connection, count: u64) -> Result<Range<u64>> {
        let mut amount = count.saturating_mul(self.stride.size).min(END);
        for _ in 0..MAX_TRIES {
            self.read_header(store)?;
            self.check_stride()?;
            self.make_way_for_retirement()?;
            if self.suspects_loss {
                // This fails for as long as the counter stays stopped, so that its tries use up no numbers.
                self.ensure_intact(store)?;
            }
            // A counter below the floor is left as it is. Advancing it past our own numbers would hide the fault,
            // and lead on to those of other clients.
            let start = self.advance(store, amount, self.floor..=END - amount)?;
            if self.ensure_intact(store)? == Numbers::Discard {
                continue;
            }
            if let Some(start) = start {
                self.floor = start + amount;
                let positions = self.stride.position(start)..self.stride.position(self.floor);
                return if positions.is_empty() { Err(self.ended()) } else { Ok(positions) };
            }
            // The advance was refused: the counter has moved back, or has less than `amount` left.
            amount = amount.min(END.saturating_sub(self.next_above_floor(store)?));
            if amount == 0 {
                return Err(self.ended());
            }
        }
        Err(self.contended())
    }

    /// Finds out whether a load would work, with a write that takes no number.
    pub(super) fn probe(&mut self, store: &mut dyn Connection) -> Result<()> {
        self.read_header(store)?;
        self.check_stride()?;
        self.ensure_intact(store)?;
        match self.advance(store, 0, self.floor..=END)? {
            Some(_) => Ok(()),
            None => self.next_above_floor(store).map(drop),
        }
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
    pub(super) fn check_stride(&self) -> Result<()> {
        let other = self.stored_stride()?.filter(|&stored| stored != self.stride);
        let Some(Stride { size, offset }) = other else { return Ok(()) };
        let problem = format!(
            "has the stride {size} and the offset {offset}, and other numbers may be another store's; open it \
             with those or with none"
        );
        Err(self.error(ErrorKind::InvalidConfig, problem))
    }

    /// Pauses when someone has begun to retire the counter. Retiring needs the counter to stand still between two requests,
    /// which a busy one would never do.
    fn make_way_for_retirement(&mut self) -> Result<()> {
        let retired_at = self.stored_retired_at()?;
        if std::mem::replace(&mut self.retired_at, retired_at) != retired_at {
            std::thread::sleep(RETIREMENT_PAUSE);
        }
        Ok(())
    }

    /// The command that puts this counter at a number.
    pub(super) fn start_command(&self) -> String {
        let key = &self.options.key;
        let foreign = key.foreign.as_deref().map(|key| format!(" --redis-key {}", Quoted(key)));
        let (name, foreign) = (shell_word(&key.name), foreign.unwrap_or_default());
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
pub(super) fn shell_word(name: &str) -> String {
    match name.chars().all(|letter| letter.is_alphanumeric() || "-_.@:".contains(letter)) {
        true => name.to_owned(),
        false => format!("'{}'", name.replace('\'', r"'\''")),
    }
}
