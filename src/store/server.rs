//! Is this the store that was last written? Leases and counters both record the identity of the
//! store that they write to, and ask [`Server::loss_since`] whether it is still the same.

use std::fmt;
use std::time::Duration;

use super::record;
use crate::error::Result;

/// A longer part is cut, and ends in a checksum of the whole.
const MAX_PART: usize = 256;
/// Stands in a record for a part that is not known.
pub(crate) const UNKNOWN: &str = "-";

/// Which server a store lives on, from [`Backend::server`](crate::backend::Backend::server).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    pub(crate) identity: Identity,
    /// How long it has been up, if it has a new id only because it restarted.
    pub(crate) restarted: Option<Duration>,
    /// How long it has been up, if it starts empty.
    pub(crate) started_empty: Option<Duration>,
}

/// What changes when a store may have lost writes.
///
/// Each part is a text that is only compared for equality, and is `None` if the store has no such thing or hides it
/// from this client. A change in a part that both sides know is a [`Loss`].
///
/// A new store needs only `id`. One that gives other parts must read all slots of a header at one instant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Identity {
    /// The server, cluster or file that takes the writes. Clients of every format must compute it alike.
    pub id: Option<String>,
    /// Whatever else shows a fail-over, where `id` is hidden or is the same after a fail-over and back. It is empty
    /// if the server recalls no promotion, and to become empty is no change.
    pub history: Option<String>,
    /// What a restore or a copy makes anew, such as a table, where `id` does not show that.
    pub data: Option<String>,
    /// When the server started, if it acknowledges writes that are not on disk yet.
    pub start: Option<String>,
}

/// Why a store may lack writes that it has acknowledged. It displays as what follows "the store".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loss {
    FailOver,
    Restore,
    Restart,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::FailOver => "has failed over or was replaced",
            Self::Restore => "was restored or copied",
            Self::Restart => "has restarted, and does not put each write on disk",
        })
    }
}

impl Server {
    /// `id` must be new after each fail-over, even one back to an earlier server, and if you can tell,
    /// after a restore. It should outlast a restart, and must be the same for every client.
    pub fn new(id: &str) -> Self {
        Self::with_history(Some(id), None)
    }

    /// A server that a fail-over can replace, but that does not say which it is. A counter without a
    /// skip refuses to run on it, and a lease's status shows that it cannot see a fail-over.
    ///
    /// For a server that cannot answer just now, return an error instead.
    pub fn unknown() -> Self {
        Self::with_history(None, None)
    }

    /// Says that its id, if that is new, is so only because it restarted `uptime` ago. Any loss is
    /// that old then, which shortens the wait for it.
    #[must_use]
    pub fn restarted(self, uptime: Duration) -> Self {
        Self { restarted: Some(uptime), ..self }
    }

    /// Says that it keeps nothing over a restart, and started `uptime` ago. Then even a namespace
    /// that looks new may have holders from before that.
    #[must_use]
    pub fn started_empty(self, uptime: Duration) -> Self {
        Self { started_empty: Some(uptime), ..self }
    }

    /// A server with these two parts of its [`Identity`].
    pub(crate) fn with_history(id: Option<&str>, history: Option<&str>) -> Self {
        let identity =
            Identity { id: id.map(part), history: history.map(part), ..Identity::default() };
        Self { identity, restarted: None, started_empty: None }
    }

    /// Adds [`Identity::data`] and [`Identity::start`].
    pub(crate) fn with_data(mut self, data: Option<&str>, start: Option<&str>) -> Self {
        (self.identity.data, self.identity.start) = (data.map(part), start.map(part));
        self
    }

    /// Whether a fail-over would not show.
    pub(crate) fn is_unknown(&self) -> bool {
        self.identity.id.is_none() && self.identity.history.is_none()
    }

    /// `None` if this is the store that had the identity `recorded`, as far as both know.
    pub(crate) fn loss_since(&self, recorded: &Identity) -> Option<Loss> {
        let now = &self.identity;
        let differ = |a: &Option<String>, b: &Option<String>| a.is_some() && b.is_some() && a != b;
        if differ(&now.data, &recorded.data) {
            Some(Loss::Restore)
        } else if differ(&now.history, &recorded.history) && now.history.as_deref() != Some("") {
            Some(Loss::FailOver)
        } else if differ(&now.id, &recorded.id) {
            Some(if self.restarted.is_some() { Loss::Restart } else { Loss::FailOver })
        } else {
            differ(&now.start, &recorded.start).then_some(Loss::Restart)
        }
    }
}

/// Makes `text` fit a field of a record, in which a space ends a field and room is limited.
fn part(text: &str) -> String {
    let text = match text {
        UNKNOWN => r"\-".to_owned(),
        _ => text.escape_default().to_string().replace(' ', r"\s"),
    };
    match text.len() {
        ..=MAX_PART => text,
        _ => format!("{}~{}", &text[..MAX_PART], record::checksum(&text)),
    }
}

impl Identity {
    /// That of `server`, or one with no parts if the store gives none.
    pub(crate) fn of(server: Option<&Server>) -> Self {
        server.map(|server| server.identity.clone()).unwrap_or_default()
    }

    /// What to record: these parts, and those of `recorded` that this client cannot see.
    pub(crate) fn or(&self, recorded: &Self) -> Self {
        let (now, recorded) = (self.clone(), recorded.clone());
        Self {
            id: now.id.or(recorded.id),
            history: now.history.or(recorded.history),
            data: now.data.or(recorded.data),
            start: now.start.or(recorded.start),
        }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let [id, history, data, start] = [&self.id, &self.history, &self.data, &self.start]
            .map(|part| part.as_deref().unwrap_or(UNKNOWN));
        record::seal(&[("server", &id), ("history", &history), ("data", &data), ("start", &start)])
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let [id, history, data, start] =
            record::open(bytes, ["server", "history", "data", "start"])?
                .map(|part| (part != UNKNOWN).then(|| part.to_owned()));
        Ok(Self { id, history, data, start })
    }
}
