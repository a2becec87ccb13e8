//! `flakegen workers`

use std::ops::Range;

use clap::{Args, Subcommand};
use flakegen::{Store, WorkerRecord};

use crate::failure::{Failure, Outcome, warn};
use crate::flags::{self, Given, parse_run};
use crate::human::date::Date;
use crate::output;
use crate::when::now_millis;

const HEADER: [&str; 5] = ["namespace", "worker", "state", "ceiling", "holder"];

#[derive(Args)]
#[command(args = flags::global_store())]
pub struct Workers {
    #[command(flatten)]
    given: Given,
    /// The namespace [default: all for list, FLAKEGEN_NAMESPACE or "default" otherwise]
    #[arg(long, global = true)]
    namespace: Option<String>,
    /// List one JSON object a line instead of a table
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Show each record (the default)
    List,
    /// Free a worker id whose record is damaged, or whose ceiling a wrong clock left far ahead
    Reset {
        /// The worker id
        worker: u64,
        /// Confirm that its holder has stopped; if it has not, IDs will repeat
        #[arg(long)]
        force: bool,
    },
    /// Keep every lease off some worker ids, for a backfill, fixed ids or an old fleet
    Reserve {
        /// The worker ids, B exclusive
        #[arg(value_name = "A..B", value_parser = parse_run)]
        workers: Range<u64>,
        /// What they are for, which the list shows
        #[arg(long, value_name = "TEXT", default_value = "")]
        note: String,
    },
    /// Free reserved worker ids; stop whatever uses them first
    Unreserve {
        /// The worker ids, B exclusive
        #[arg(value_name = "A..B", value_parser = parse_run)]
        workers: Range<u64>,
        /// Free only those with this note
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
    },
    /// End the wait after a fail-over; IDs repeat if the store has forgotten a holder that still runs
    EndQuarantine,
    /// Close the namespace in this store for good, after a move to another, and list who still holds a lease
    Retire,
}

impl Workers {
    pub fn run(self) -> Outcome {
        let store = Store::open_existing(self.given.url()?)?;
        let namespace = self.namespace.clone().unwrap_or_else(|| self.given.namespace().to_owned());
        match self.action {
            None | Some(Action::List) => list(&store, self.namespace, self.json),
            Some(_) if self.json => Err(Failure::WrongCall("--json goes with list".to_owned())),
            Some(Action::Reset { worker, force }) => reset(&store, &namespace, worker, force),
            Some(Action::Reserve { workers, note }) => {
                Ok(store.reserve_workers(&namespace, workers, &note).map(drop)?)
            }
            Some(Action::Unreserve { workers, note }) => {
                if store.unreserve_workers(&namespace, workers.clone(), note.as_deref())? == 0 {
                    warn(format!("none of the workers {workers:?} of {namespace:?} was reserved"));
                }
                Ok(())
            }
            Some(Action::Retire) => {
                let left = store.retire_namespace(&namespace)?;
                if !left.is_empty() {
                    warn(
                        "those listed still hold a lease; each makes IDs until its ceiling, and then fails",
                    );
                }
                output::table(HEADER, left.iter().map(|record| row(&namespace, record)))
            }
            Some(Action::EndQuarantine) => {
                warn(match store.end_quarantine(&namespace)? {
                    true => format!(
                        "ended the quarantine of {namespace:?}; IDs repeat if a newcomer takes the \
                         worker id of a holder that the store has forgotten"
                    ),
                    false => format!("namespace {namespace:?} is not in quarantine"),
                });
                Ok(())
            }
        }
    }
}

fn list(store: &Store, namespace: Option<String>, json: bool) -> Outcome {
    let (mut rows, mut objects) = (Vec::new(), Vec::new());
    for namespace in namespace.map_or_else(|| store.namespaces(), |name| Ok(vec![name]))? {
        let records = store.workers(&namespace)?;
        // A header that cannot be read must not hide the records.
        let quarantine =
            store.quarantine_end_millis(&namespace).ok().flatten().map(|end| Date(end).to_string());
        if let Some(end) = &quarantine {
            warn(format!(
                "namespace {namespace:?} is in quarantine until {end}, since its store may have lost \
                 writes; no worker id is taken anew before then, unless by `workers end-quarantine`"
            ));
        }
        rows.extend(records.iter().map(|record| row(&namespace, record)));
        objects.extend(records.iter().map(|record| object(&namespace, record, &quarantine)));
    }
    match json {
        true => output::json_lines(objects.into_iter()),
        false => output::table(HEADER, rows.into_iter()),
    }
}

fn ceiling(record: &WorkerRecord) -> Option<u64> {
    record.ceiling_millis().filter(|_| !record.never_issued() && record.reservation().is_none())
}

fn row(namespace: &str, record: &WorkerRecord) -> [String; 5] {
    let holder = match (record.holder_host().zip(record.holder_pid()), record.error()) {
        (Some((host, pid)), _) => format!("pid {pid} on {host}"),
        (_, Some(error)) => error.to_string(),
        _ => record.reservation().filter(|note| !note.is_empty()).unwrap_or("-".to_owned()),
    };
    let ceiling = ceiling(record).map_or("-".to_owned(), |time| Date(time).to_string());
    [namespace.to_owned(), record.worker().to_string(), state(record).to_owned(), ceiling, holder]
}

fn object(
    namespace: &str,
    record: &WorkerRecord,
    quarantine: &Option<String>,
) -> serde_json::Value {
    serde_json::json!({
        "namespace": namespace,
        "worker": record.worker(),
        "state": state(record),
        "ceiling_unix_ms": ceiling(record),
        "ceiling": ceiling(record).map(|time| Date(time).to_string()),
        "host": record.holder_host(),
        "pid": record.holder_pid(),
        "note": record.reservation(),
        "quarantine_until": quarantine,
        "error": record.error().map(ToString::to_string),
    })
}

fn reset(store: &Store, namespace: &str, worker: u64, force: bool) -> Outcome {
    match store.workers(namespace)?.iter().find(|record| record.worker() == worker) {
        None => Err(Failure::WrongCall(format!(
            "namespace {namespace:?} has no record of worker {worker}"
        ))),
        // It is free as it stands, and a write could hit a holder that has only just taken it.
        Some(record) if has_passed(record) => Ok(()),
        Some(record) if record.reservation().is_some() => Err(Failure::Failed(format!(
            "worker {worker} is reserved; `workers unreserve` frees it"
        ))),
        Some(_) if force => Ok(store.reset_worker(namespace, worker)?),
        Some(_) => Err(Failure::Failed(format!(
            "worker {worker} may be in use, and a reset would then repeat IDs; make sure that its \
             holder has stopped, then add --force"
        ))),
    }
}

fn has_passed(record: &WorkerRecord) -> bool {
    record.ceiling_millis().is_some_and(|ceiling| ceiling <= now_millis())
}

fn state(record: &WorkerRecord) -> &'static str {
    match (record.error(), record.holder_pid(), has_passed(record)) {
        (Some(_), ..) => "unreadable",
        (_, None, _) | (_, _, true) if record.is_retired() => "retired",
        _ if record.reservation().is_some() => "reserved",
        (_, None, _) => "released",
        (_, _, true) => "expired",
        (_, _, false) => "held",
    }
}
