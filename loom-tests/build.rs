//! Switches `src/sys/sync.rs` to loom. The cfg is private, so a user's own `--cfg loom` breaks nothing.

fn main() {
    println!("cargo::rustc-cfg=flakegen_loom");
    // The source names the library's features, none of which is on here.
    println!("cargo::rustc-check-cfg=cfg(feature, values(any()))");
}
