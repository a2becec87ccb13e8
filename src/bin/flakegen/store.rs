//! The `--store` option.

use clap::Args;
use flakegen::Store;

use crate::failure::Failure;
use crate::flags::{self, Given};
use crate::human::pasted;

/// `--store`, before or after the name of a subcommand's action.
#[derive(Args)]
#[command(args = flags::of(&["store"]).into_iter().map(|flag| flag.global(true)))]
pub struct StoreArg {
    #[command(flatten)]
    pub settings: Given,
}

impl StoreArg {
    /// Unless it `may_create`, a folder that is missing is a slip.
    pub fn open(&self, may_create: bool) -> Result<Store, Failure> {
        let url = self.settings.url()?;
        Ok(if may_create { Store::open(url) } else { Store::open_existing(url) }?)
    }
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
            "argument {} holds a password; give a store's URL with --store, or in FLAKEGEN_STORE",
            index + 1
        ))),
    }
}
