//! What the library has to say while it runs. Every event goes to `tracing`, if that feature is on,
//! and to the hook of [`on_event`].

use std::fmt::{self, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::human::date::Date;

/// How much an [`Event`] matters. A later one is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// One step of a lease or a counter.
    Debug,
    /// A lease was acquired or released.
    Info,
    /// A long wait, a failure that is being retried, or a store that can lose writes.
    Warn,
    /// IDs may have been repeated.
    Error,
}

/// Something that happened to a lease, a counter or a store. It displays as one line for people,
/// which never holds a password.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    level: Level,
    line: fmt::Arguments<'a>,
}

impl Event<'_> {
    /// How much it matters.
    pub fn level(&self) -> Level {
        self.level
    }
}

impl Display for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.line.fmt(f)
    }
}

type Hook = Box<dyn Fn(&Event<'_>) + Send + Sync>;

static HOOK: OnceLock<Hook> = OnceLock::new();

/// Calls `hook` with each [`Event`], for a program that does not use `tracing`. Among them is a
/// warning for any wait of over a second, which says what it is for and until when.
///
/// The hook runs on whichever thread has something to say, often one of flakegen's own. It should
/// return soon, and must not call flakegen.
///
/// ```
/// flakegen::on_event(|event| {
///     if event.level() >= flakegen::Level::Warn {
///         eprintln!("flakegen: {event}");
///     }
/// })?;
/// # Ok::<(), flakegen::Error>(())
/// ```
///
/// # Errors
///
/// [`ErrorKind::InvalidConfig`](crate::ErrorKind::InvalidConfig) if the process has a hook already.
pub fn on_event(hook: impl Fn(&Event<'_>) + Send + Sync + 'static) -> Result<()> {
    HOOK.set(Box::new(hook)).map_err(|_| Error::config("on_event can be called only once"))
}

pub(crate) fn call_hook(level: Level, line: fmt::Arguments<'_>) {
    // The panic has been reported, and must not end a thread that renews a lease.
    HOOK.get().map(|hook| catch_unwind(AssertUnwindSafe(|| hook(&Event { level, line }))));
}

/// Emits an event: `event!(WARN, "cannot renew: {error}")`. Names after the text are local
/// variables, which become fields in `tracing` and `name=value` for the hook.
macro_rules! event {
    (@level DEBUG) => { $crate::Level::Debug };
    (@level INFO) => { $crate::Level::Info };
    (@level WARN) => { $crate::Level::Warn };
    (@level ERROR) => { $crate::Level::Error };
    ($level:ident, $text:literal $(, $field:ident)*) => {{
        #[cfg(feature = "tracing")]
        tracing::event!(tracing::Level::$level, $($field,)* $text);
        $crate::event::call_hook(
            $crate::event::event!(@level $level),
            format_args!(
                concat!("{}" $(, " ", stringify!($field), "={}")*),
                format_args!($text) $(, $field)*
            ),
        );
    }};
}
pub(crate) use event;

/// Says what a wait is for and until when, unless it is over within a second.
pub(crate) struct WaitNotice {
    started: Instant,
    /// When the wait was last said to end.
    announced: Option<Instant>,
}

impl WaitNotice {
    /// A shorter wait is one that nobody would wonder at.
    const QUIET: Duration = Duration::from_secs(1);

    pub(crate) fn new() -> Self {
        Self { started: Instant::now(), announced: None }
    }

    /// For a wait that is known to last for the time `left`. It can be called before each pause:
    /// it speaks again only if the end has moved on.
    pub(crate) fn waiting(&mut self, cause: &dyn Display, left: Duration) {
        // A wait can have no limit, which neither an `Instant` nor a date can show.
        let left = left.min(Duration::from_secs(u32::MAX.into()));
        let end = Instant::now() + left;
        if end > self.announced.unwrap_or(self.started) + Self::QUIET {
            self.announced = Some(end);
            let until = Date(crate::clock::now_millis() + left.as_millis() as u64);
            event!(WARN, "waiting until {until} at most: {cause}");
        }
    }

    /// For a wait that may end at any moment, and is given up after the time `left`.
    pub(crate) fn retrying(&mut self, cause: &dyn Display, left: Duration) {
        if self.started.elapsed() > Self::QUIET {
            self.waiting(cause, left);
        }
    }
}
