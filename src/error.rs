//! The one error type.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::human::date::Date;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
///
/// [`kind`](Self::kind) is for programs and the message is for people; its wording may change.
/// No message holds a password or a key.
#[derive(Clone, thiserror::Error)]
#[error(transparent)]
pub struct Error(Reason);

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A layout, worker id, name, URL, key or option cannot be used.
    InvalidConfig,
    /// A number or a text is not an ID, or a field does not fit its layout.
    InvalidId,
    /// No ID is ready just now. [`Error::retry_after`] says when to come back.
    Exhausted,
    /// The layout's time field is full. Retrying will not help.
    LayoutEnded,
    /// ID time is too far ahead of the wall clock, or of the store's clock.
    ClockSkew,
    /// The worker ids asked for are held by someone else, or may be after a fail-over.
    WorkerInUse,
    /// Every shard has an owner.
    NoFreeShard,
    /// A `memory:` store was inherited through `fork`. The child's copy would be a second series.
    Forked,
    /// The handle was closed.
    Closed,
    /// The lease has run out. The generator resumes by itself once it is renewed.
    LeaseExpired,
    /// The store could not be reached, did not answer in time or refused the request.
    Store,
    /// The store holds a damaged record, a newer format or another layout, or the namespace is retired.
    StoreData,
    /// The store has no counter of that name.
    UnknownCounter,
    /// The counter was retired, or has no numbers left below 2^63.
    CounterEnded,
    /// The store's counter is below numbers that were already handed out.
    CounterMovedBack,
    /// The store may have lost numbers of the counter, which goes on once it has been resumed.
    CounterStopped,
    /// The operating system refused a thread, memory or random bytes.
    System,
}

/// Its name in `snake_case`, such as `lease_expired`, for a log or a metric's label. These never change.
impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::InvalidConfig => "invalid_config",
            Self::InvalidId => "invalid_id",
            Self::Exhausted => "exhausted",
            Self::LayoutEnded => "layout_ended",
            Self::ClockSkew => "clock_skew",
            Self::WorkerInUse => "worker_in_use",
            Self::NoFreeShard => "no_free_shard",
            Self::Forked => "forked",
            Self::Closed => "closed",
            Self::LeaseExpired => "lease_expired",
            Self::Store => "store",
            Self::StoreData => "store_data",
            Self::UnknownCounter => "unknown_counter",
            Self::CounterEnded => "counter_ended",
            Self::CounterMovedBack => "counter_moved_back",
            Self::CounterStopped => "counter_stopped",
            Self::System => "system",
        })
    }
}

/// What a generating call can meet is stored inline, so that failing allocates nothing.
#[derive(Clone, thiserror::Error)]
pub(crate) enum Reason {
    #[error("no ID is left in this tick; the next one starts in {wait_micros} µs")]
    TickUsedUp { wait_micros: u64 },
    #[error("the layout ended on {}; move to one with more time bits", Date(*end_millis))]
    LayoutEnded { end_millis: u64 },
    #[error(
        "ID time is {lead_millis} ms ahead of the wall clock (max_skew is {limit_millis} ms); \
         retry once the wall clock has caught up"
    )]
    Skew { lead_millis: u64, limit_millis: u32 },
    #[error(
        "this host has issued IDs of {} with these worker ids, which is over a minute ahead of the clock; \
         set the clock right, or use other worker ids. If none of those IDs was kept, stop all processes \
         on these worker ids and delete their file in /dev/shm",
        Date(*word_millis)
    )]
    WordAhead { word_millis: u64 },
    #[error(
        "a generator with overlapping worker ids has replaced this one on the host; build it again"
    )]
    Displaced,
    #[error("this handle was closed")]
    Closed,
    #[error("the lease on the worker id has run out and is not renewed yet; `status()` says why")]
    LeaseExpired { renewal_is_near: bool },
    #[error("no number is in hand; the next range is loading")]
    RangeUsedUp,
    #[error("{}", .0.message)]
    Described(Arc<Described>),
}

pub(crate) struct Described {
    kind: ErrorKind,
    /// Set for `ErrorKind::Store`.
    fault: Option<Fault>,
    message: String,
}

/// How a store failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// It may pass, on a new connection.
    Unreachable,
    /// It may pass, on the same connection.
    Busy,
    /// It lasts until someone mends it, as a wrong password does.
    Refused,
    /// As `Refused`, where the server says that this user lacks a right.
    Denied,
}

impl fmt::Debug for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

/// How soon to look again for what a background thread is fetching.
const BACKGROUND_POLL: Duration = Duration::from_micros(500);
/// The same, when its last attempt failed.
const OUTAGE_POLL: Duration = Duration::from_millis(100);

impl Error {
    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        match &self.0 {
            Reason::TickUsedUp { .. } | Reason::RangeUsedUp => ErrorKind::Exhausted,
            Reason::LayoutEnded { .. } => ErrorKind::LayoutEnded,
            Reason::Skew { .. } | Reason::WordAhead { .. } => ErrorKind::ClockSkew,
            Reason::Displaced => ErrorKind::WorkerInUse,
            Reason::Closed => ErrorKind::Closed,
            Reason::LeaseExpired { .. } => ErrorKind::LeaseExpired,
            Reason::Described(described) => described.kind,
        }
    }

    /// How long to wait before trying again, or `None` if waiting alone will not help.
    pub fn retry_after(&self) -> Option<Duration> {
        match self.0 {
            Reason::TickUsedUp { wait_micros } => Some(Duration::from_micros(wait_micros)),
            // ID time runs at half speed, so the lead shrinks by half of the time that passes.
            Reason::Skew { lead_millis, limit_millis } => {
                Some(Duration::from_millis(lead_millis - u64::from(limit_millis)) * 2)
            }
            Reason::LeaseExpired { renewal_is_near: true } | Reason::RangeUsedUp => {
                Some(BACKGROUND_POLL)
            }
            Reason::LeaseExpired { renewal_is_near: false } => Some(OUTAGE_POLL),
            _ => (self.kind() == ErrorKind::Store).then_some(OUTAGE_POLL),
        }
    }

    /// The failure of a [`Backend`](crate::backend::Backend), from its driver's error or a text. Its
    /// kind is [`ErrorKind::Store`], and it is taken to be one that may pass.
    ///
    /// The message, and those of its sources, reach logs: they must hold no password.
    pub fn store(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        let cause = cause.into();
        let mut message = cause.to_string();
        // Most drivers keep the useful part in the sources.
        for source in std::iter::successors(cause.source(), |source| source.source()) {
            let source = source.to_string();
            if !message.contains(&source) {
                message = format!("{message}: {source}");
            }
        }
        Self::described(ErrorKind::Store, Some(Fault::Unreachable), message)
    }

    /// As [`store`](Self::store), for a failure that lasts until someone mends it, such as a wrong
    /// password or a missing right. A start then fails at once, instead of waiting for the store.
    pub fn store_refused(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::store(cause).with_fault(Fault::Refused)
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::described(
            kind,
            (kind == ErrorKind::Store).then_some(Fault::Unreachable),
            message.into(),
        )
    }

    #[cold]
    fn described(kind: ErrorKind, fault: Option<Fault>, message: String) -> Self {
        Self(Reason::Described(Arc::new(Described { kind, fault, message })))
    }

    pub(crate) fn fault(&self) -> Option<Fault> {
        if let Reason::Described(described) = &self.0 { described.fault } else { None }
    }

    pub(crate) fn with_fault(self, fault: Fault) -> Self {
        Self::described(ErrorKind::Store, Some(fault), self.to_string())
    }

    /// Whether the store may work again with nobody's help.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.fault(), Some(Fault::Unreachable | Fault::Busy))
    }

    /// Whether the store will refuse again, until someone mends the cause.
    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self.fault(), Some(Fault::Refused | Fault::Denied))
    }

    pub(crate) fn reworded(&self, message: &str) -> Self {
        Self::described(self.kind(), self.fault(), message.to_owned())
    }

    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidConfig, message)
    }

    pub(crate) fn invalid_id(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidId, message)
    }

    /// The same error, with where it happened put first.
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        self.reworded(&format!("{place}: {self}"))
    }

    pub(crate) fn reason(&self) -> &Reason {
        &self.0
    }
}

impl Reason {
    pub(crate) fn error(self) -> Error {
        Error(self)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Error").field(&self.kind()).field(&self.0).finish()
    }
}

/// Shows a user's text in a message: quoted, escaped and cut short.
pub(crate) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if crate::human::pasted::holds_password(self.0) {
            return f.write_str("(a URL with a password)");
        }
        let shown = &self.0[..self.0.floor_char_boundary(64)];
        write!(f, "{shown:?}{}", if shown.len() < self.0.len() { "..." } else { "" })
    }
}
