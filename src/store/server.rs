//! Which server a store lives on, so that a fail-over shows.

use std::time::Duration;

use super::backend::Backend;
use super::record;
use crate::error::Result;

const MAX_ID: usize = 256;

/// Which server a store lives on, from [`Backend::server`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    pub(crate) identity: Identity,
    /// How long it has been up, if it has a new id only because it restarted.
    pub(crate) restarted: Option<Duration>,
    /// How long it has been up, if it starts empty.
    pub(crate) started_empty: Option<Duration>,
}

/// A change of either part shows a fail-over.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Identity {
    /// What every release computes alike, or a rollout would look like a fail-over.
    pub id: Option<String>,
    /// What also differs after a fail-over and back, where `id` does not or is hidden. It is empty
    /// if the server recalls no promotion, and to become so is no change.
    pub history: Option<String>,
}

impl Server {
    /// `id` must be new after each fail-over, even one back to an earlier server. It should outlast a
    /// restart, and must be the same for every client.
    pub fn new(id: &str) -> Self {
        Self::of(Some(id), None)
    }

    /// A server that a fail-over can replace, but that does not say which it is. The statuses of
    /// leases and counters then show that they cannot see one.
    pub fn unknown() -> Self {
        Self::of(None, None)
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

    pub(crate) fn of(id: Option<&str>, history: Option<&str>) -> Self {
        let identity = Identity { id: id.map(field), history: history.map(field) };
        Self { identity, restarted: None, started_empty: None }
    }

    pub(crate) fn is_unknown(&self) -> bool {
        self.identity == Identity::default()
    }
}

/// In a record, a space ends a field, `-` stands for no server, and room is limited.
fn field(text: &str) -> String {
    let text = match text {
        "-" => r"\-".to_owned(),
        _ => text.escape_default().to_string().replace(' ', r"\s"),
    };
    match text.len() {
        ..=MAX_ID => text,
        _ => format!("{}~{}", &text[..MAX_ID], record::checksum(&text)),
    }
}

impl Identity {
    pub(crate) fn has_replaced(&self, earlier: &Self) -> bool {
        let differ = |a: &Option<String>, b: &Option<String>| a.is_some() && b.is_some() && a != b;
        differ(&self.id, &earlier.id)
            || (differ(&self.history, &earlier.history) && self.history.as_deref() != Some(""))
    }
}

/// The record of a server's history, in a slot that earlier releases do not read.
///
/// It is written after the record that says what was done about a fail-over, and read in one request
/// with that, which is a snapshot on each store that shows a history. So whoever finds no change here
/// finds what was done there.
#[derive(Default)]
pub(crate) struct History {
    pub has_changed: bool,
    update: Option<(super::backend::Expected, Vec<u8>)>,
}

impl History {
    pub(crate) fn compare(
        slot: i64,
        old: Option<Vec<u8>>,
        server: Option<&Server>,
    ) -> Result<Self> {
        let Some(history) = server.and_then(|server| server.identity.history.as_ref()) else {
            return Ok(Self::default());
        };
        old.as_deref().map(record::check_format).transpose()?;
        let new = record::seal(&[("history", history)]);
        let has_changed = !history.is_empty() && old.as_ref().is_some_and(|old| *old != new);
        Ok(Self { has_changed, update: (old.as_ref() != Some(&new)).then_some(((slot, old), new)) })
    }

    /// False if someone else has written it meanwhile.
    pub(crate) fn write(self, store: &mut dyn Backend, key: &str) -> Result<bool> {
        self.update.map_or(Ok(true), |(old, new)| store.compare_and_swap(key, &[old], &new))
    }
}
