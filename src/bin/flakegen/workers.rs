//! `flakegen workers`

use std::time::UNIX_EPOCH;

use clap::{Args, Subcommand};
use flakegen::{Store, WorkerRecord};

use crate::date::Date;
use crate::failure::{Failure, Outcome};
use crate::output;
use crate::store::StoreArg;

#[derive(Args)]
pub struct Workers {
    #[command(flatten)]
    store: StoreArg,
    /// The namespace [default: all for list, FLAKEGEN_NAMESPACE or "default" for reset]
    #[arg(long, global = true)]
    namespace: Option<String>,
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
}

impl Workers {
    pub fn run(self) -> Outcome {
        let store = self.store.open()?;
        match self.action {
            None | Some(Action::List) => list(&store, self.namespace),
            Some(Action::Reset { worker, force }) => {
                reset(&store, &crate::store::namespace(self.namespace), worker, force)
            }
        }
    }
}

fn list(store: &Store, namespace: Option<String>) -> Outcome {
    let mut rows = Vec::new();
    for namespace in namespace.map_or_else(|| store.namespaces(), |name| Ok(vec![name]))? {
        for record in store.workers(&namespace)? {
            let ceiling =
                record.ceiling_millis().map_or("-".to_owned(), |time| Date(time).to_string());
            let holder = match (record.holder_host().zip(record.holder_pid()), record.error()) {
                (Some((host, pid)), _) => format!("pid {pid} on {host}"),
                (_, Some(error)) => error.to_string(),
                _ => "-".to_owned(),
            };
            rows.push([
                namespace.clone(),
                record.worker().to_string(),
                state(&record).to_owned(),
                ceiling,
                holder,
            ]);
        }
    }
    output::table(["namespace", "worker", "state", "ceiling", "holder"], rows.into_iter())
}

fn reset(store: &Store, namespace: &str, worker: u64, force: bool) -> Outcome {
    match store.workers(namespace)?.iter().find(|record| record.worker() == worker) {
        None => Err(Failure::WrongCall(format!(
            "namespace {namespace:?} has no record of worker {worker}"
        ))),
        // It is free as it stands, and a write could hit a holder that has only just taken it.
        Some(record) if has_passed(record) => Ok(()),
        Some(_) if force => Ok(store.reset_worker(namespace, worker)?),
        Some(_) => Err(Failure::Failed(format!(
            "worker {worker} may be in use, and a reset would then repeat IDs; make sure that its \
             holder has stopped, then add --force"
        ))),
    }
}

fn has_passed(record: &WorkerRecord) -> bool {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    record.ceiling_millis().is_some_and(|ceiling| u128::from(ceiling) <= now)
}

fn state(record: &WorkerRecord) -> &'static str {
    match (record.error(), record.holder_pid(), has_passed(record)) {
        (Some(_), ..) => "unreadable",
        (_, None, _) => "released",
        (_, _, true) => "expired",
        (_, _, false) => "held",
    }
}
