//! The header in the repository is the one that the source gives.

#[test]
fn the_header_is_current() {
    let config = cbindgen::Config::from_file("cbindgen.toml").unwrap();
    let made = cbindgen::Builder::new().with_config(config).with_src("src/lib.rs").generate();
    let mut text = Vec::new();
    made.unwrap().write(&mut text);
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write("include/flakegen.h", &text).unwrap();
    }
    assert!(std::fs::read("include/flakegen.h").unwrap() == text, "run this with UPDATE_HEADER=1");
}
