use crate::{Run, command, finish, run};

const ID: &str = "1212092628029698048";
const KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";

fn with_key(line: &str, input: &str) -> Run {
    finish(command(line).env("FLAKEGEN_KEY", KEY), input.as_bytes())
}

#[test]
fn convert_writes_and_reads_each_pinned_form() {
    let rows = include_str!("../fixtures/forms.tsv").lines().skip(1).take(6);
    let column = |index| {
        rows.clone()
            .map(|row| row.split('\t').nth(index).unwrap().to_owned() + "\n")
            .collect::<String>()
    };
    let forms = ["decimal", "base32", "base62", "hex", "opaque", "opaque --scope orders", "code"];
    for (index, form) in forms.into_iter().enumerate() {
        assert_eq!(with_key(&format!("convert --to {form}"), &column(0)).ok(), column(index));
        assert_eq!(with_key(&format!("convert --from {form}"), &column(index)).ok(), column(0));
    }
    assert_eq!(run("convert --from base32 11mhqtb098woo").ok().trim(), ID);
    assert_eq!(run("convert --from hex 0x7FFFFFFFFFFFFFFF").ok().trim(), i64::MAX.to_string());
    with_key(&format!("convert --to code {ID}"), "").fails(1, "8-character");
}

#[test]
fn what_generate_prints_in_a_format_decode_reads() {
    for format in ["base32", "base62", "hex", "opaque"] {
        let ids = with_key(&format!("generate --worker 9 -n 3 --format {format}"), "").ok();
        let decoded = with_key(&format!("decode --json --format {format}"), &ids).ok();
        assert_eq!(decoded.matches(r#""worker":9,"#).count(), 3);
    }
}

#[test]
fn a_key_comes_from_a_variable_or_a_file_and_is_never_shown() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\u{feff}{KEY}\r\n")).unwrap();
    let from_file = run(&format!("convert --to opaque --key-file {} {ID}", file.path().display()));
    assert_eq!(from_file.ok(), with_key("convert --to opaque", ID).ok());

    run("generate --worker 1 --scope orders").fails(2, "opaque or code");
    run("convert --to opaque 1").fails(2, "FLAKEGEN_KEY");
    for mistake in [
        run(&format!("convert --to opaque --key-file {KEY}")),
        finish(command("convert --to code").env("FLAKEGEN_KEY", &KEY[1..]), b""),
    ] {
        mistake.fails(2, "key");
        assert!(!mistake.err.contains(&KEY[1..]));
    }
    assert!(!with_key("convert --help", "").ok().contains(KEY));
}

#[test]
fn range_prints_low_and_high() {
    let day = "1211799124177846272 1212161512043446272\n";
    assert_eq!(run("range 2019-12-31 2020-01-01").ok(), day);
    assert_eq!(run("range 2019-12-31T08:00+08:00 2020-01-01T00:00:00Z").ok(), day);
    assert_eq!(run("range 1900-01-01 2100-01-01").ok(), format!("0 {}\n", i64::MAX));
    run("range 03/04/2026 2026-05-01").fails(2, "year-month-day");
    run("range 2026-02-30 2026-05-01").fails(2, "year-month-day");
    run("range 2026-05-02 2026-05-01").fails(2, "is before");
}

#[test]
fn uuid_prints_each_kind() {
    for (kind, version) in [("", "7"), ("v7", "7"), ("v4", "4"), ("v1", "1")] {
        let output = run(&format!("uuid {kind} -n 3")).ok();
        assert_eq!(output.lines().map(|line| &line[14..15]).collect::<Vec<_>>(), [version; 3]);
    }
    assert!(run("uuid v1 --node 02:03:04:05:06:0A").ok().ends_with("-02030405060a\n"));
    assert_eq!(run("uuid v5 dns www.example.com").ok(), "2ed6657d-e927-568b-95e1-2665a8aea6a2\n");
    assert_eq!(run("uuid v3 DNS www.example.com").ok(), "5df41881-3aed-3515-88a7-2f4a814cf09e\n");
    assert_eq!(run("uuid java a").ok(), "0cc175b9-c0f1-36a8-b1c3-99e269772661\n");
    assert_eq!(run("uuid short 0000003d-001a-0024-0000-000000000001").ok(), "aZ0Aaaab\n");
    assert_eq!(run("uuid short -n 2").ok().len(), 18);
}

#[test]
fn completions_name_the_subcommands() {
    assert!(run("completions bash").ok().contains("generate"));
    run("completions nushell").fails(2, "zsh");
}

#[test]
fn public_ids_and_named_keys_are_written_and_read() {
    let keys = format!("b={}\r\na={KEY}\r\n{KEY}", "5a".repeat(32));
    let with = |keys: &str, line: &str, input: &str| {
        finish(command(line).env("FLAKEGEN_KEY", keys), input.as_bytes())
    };
    for (form, to) in [("public", "public --prefix ord"), ("opaque", "opaque")] {
        for writer in [KEY, &format!("a={KEY}"), &keys] {
            let text = with(writer, &format!("convert --to {to}"), ID).ok();
            assert_eq!(with(&keys, &format!("convert --from {form}"), &text).ok().trim(), ID);
        }
    }
    let order = with(&keys, "generate --worker 9 --format public --prefix ord", "").ok();
    assert!(with(&keys, "decode --json --format public", &order).ok().contains(r#""worker":9,"#));
    with(&keys, "decode --format public --prefix usr", &order).fails(1, "prefix");
    with(&keys, "decode", &order).fails(1, "--format public");
    with(&keys, "convert --to public", ID).fails(2, "--prefix");
    with(&keys, "convert --prefix ord", ID).fails(2, "public");
}
