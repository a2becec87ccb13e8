//! The `--store` option.

use clap::Args;
use flakegen::Store;

use crate::failure::Failure;

const VARIABLE: &str = "FLAKEGEN_STORE";

#[derive(Args)]
pub struct StoreArg {
    /// file:DIR, postgres://, mysql://, redis:// or zk://; to keep a password out of `ps`, set
    /// FLAKEGEN_STORE instead
    // Not clap's `env`: a variable that is merely set must not conflict with `--worker`.
    #[arg(long = "store", value_name = "URL", global = true)]
    pub url: Option<String>,
}

impl StoreArg {
    fn resolve(&self) -> Option<String> {
        self.url.clone().or_else(|| std::env::var(VARIABLE).ok().filter(|url| !url.is_empty()))
    }

    pub fn is_given(&self) -> bool {
        self.resolve().is_some()
    }

    pub fn open(&self) -> Result<Store, Failure> {
        let missing = || Failure::WrongCall(format!("no store: give --store or set {VARIABLE}"));
        Ok(Store::open(&self.resolve().ok_or_else(missing)?)?)
    }
}
