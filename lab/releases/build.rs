//! Unpacks the source of the commit that the package is named after.

use std::process::Command;

fn main() {
    let commit = env!("CARGO_PKG_NAME").trim_start_matches("flakegen-");
    // An included file cannot have inner attributes, as the crate's documentation is, nor export
    // macros by path, as `typed_id!` needs.
    let script = r#"git -C ../../.. archive "$0" src | tar -x -C "$OUT_DIR" && cd "$OUT_DIR/src" &&
        sed -i '/^\/\/!/d; /pub use crate::__/d' lib.rs integrations/mod.rs"#;
    let status = Command::new("sh").args(["-c", script, commit]).status().unwrap();
    assert!(status.success(), "the comparison needs a clone with its history, for {commit}");
    println!("cargo::rerun-if-changed=../build.rs");
}
