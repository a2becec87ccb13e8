//! The `--store` option.

use clap::Args;
use flakegen::Store;

use crate::failure::{Failure, warn};
use crate::human::pasted;

const VARIABLE: &str = "FLAKEGEN_STORE";

#[derive(Args)]
pub struct StoreArg {
    /// file:DIR, postgres://, mysql://, redis://, zk:// or etcd://; to keep a password out of `ps`, set
    /// FLAKEGEN_STORE instead
    // Not clap's `env`: a variable that is merely set must not conflict with `--worker`.
    #[arg(long = "store", value_name = "URL", global = true)]
    pub url: Option<String>,
}

impl StoreArg {
    pub fn resolve(&self) -> Option<String> {
        self.url.clone().or_else(|| std::env::var(VARIABLE).ok().filter(|url| !url.is_empty()))
    }

    pub fn is_given(&self) -> bool {
        self.resolve().is_some()
    }

    /// Unless it `may_create`, a folder that is missing is a slip.
    pub fn open(&self, may_create: bool) -> Result<Store, Failure> {
        let missing = || Failure::WrongCall(format!("no store: give --store or set {VARIABLE}"));
        let url = self.resolve().ok_or_else(missing)?;
        let store = if may_create { Store::open(&url) } else { Store::open_existing(&url) }?;
        store.warnings().into_iter().for_each(warn);
        Ok(store)
    }
}

/// The namespace that the option, the environment or the default gives.
pub fn namespace(option: Option<String>) -> String {
    let variable =
        || std::env::var("FLAKEGEN_NAMESPACE").ok().map(|name| pasted::trim(&name).to_owned());
    option
        .or_else(|| variable().filter(|name| !name.is_empty()))
        .unwrap_or_else(|| "default".to_owned())
}

/// Any other place would show the URL in a message, or store it as a name.
pub fn refuse_misplaced_url() -> Result<(), Failure> {
    let arguments: Vec<_> =
        std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    // What `--find` passes over is never shown.
    if arguments.iter().any(|word| word == "--find")
        && arguments.get(1).is_some_and(|word| word == "decode")
    {
        return Ok(());
    }
    let is_misplaced = |pair: &[String]| {
        pair[0] != "--store" && !pair[1].starts_with("--store=") && pasted::holds_password(&pair[1])
    };
    match arguments.windows(2).position(is_misplaced) {
        None => Ok(()),
        Some(index) => Err(Failure::WrongCall(format!(
            "argument {} holds a password; give a store's URL with --store, or in {VARIABLE}",
            index + 1
        ))),
    }
}
