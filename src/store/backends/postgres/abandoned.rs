//! Statements that were given up. One that waits for a standby or a lock outlives its connection.
//!
//! The next connection ends them by SQL. The protocol's cancel request is no use: it has to stay
//! connected to get through PgBouncer, and can crash version 1.18.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::sys::per_process::with_lock;

/// Cancels the statements whose tag is among `$1`.
pub(super) const CANCEL: &str = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity
    WHERE state = 'active' AND split_part(query, E'\\n', 1) = ANY ($1)";

/// How many tags are kept, which is more than a store has connections.
const KEPT: usize = 64;

/// The tags of a store's latest connections that gave up. They stay after a cancel, since that may
/// have reached another host, or overtaken the statement in a pooler.
#[derive(Default)]
pub(super) struct Abandoned(Mutex<VecDeque<String>>);

impl Abandoned {
    pub(super) fn add(&self, tag: &str) {
        with_lock(&self.0, |tags| {
            tags.push_front(tag.to_owned());
            tags.truncate(KEPT);
        });
    }

    pub(super) fn tags(&self) -> Vec<String> {
        with_lock(&self.0, |tags| tags.iter().cloned().collect())
    }
}
