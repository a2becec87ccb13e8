//! Exports as people save them.

use std::io::{BufRead, BufReader, Write};

use crate::{Run, command, finish, run};

const A: &str = "1212092628029698048";
const B: &str = "1050118621198921728";

fn backfill(options: &str, input: impl AsRef<[u8]>) -> Run {
    finish(&mut command(&format!("backfill --workers 1000..1002 {options}")), input.as_ref())
}

fn decode(options: &str, input: impl AsRef<[u8]>) -> Run {
    finish(&mut command(&format!("decode --json {options}")), input.as_ref())
}

/// A table with the column `name` and its two values, in many ways, each with its separator.
fn exports(name: &str, [first, second]: [&str; 2]) -> Vec<(Vec<u8>, char)> {
    let clean = format!("n,{name},item\n1,{first},tea\n2,{second},cake\n");
    let quoted = clean.replace(',', "\",\"").replace('\n', "\"\n\"");
    let utf16 = format!("\u{feff}{}", clean.replace(',', "\t"));
    let texts = [
        (clean.clone(), ','),
        (clean.trim_end().to_owned(), ','),
        (clean.replace(name, &format!(" {} ", name.to_uppercase())), ','),
        (clean.replace('_', " "), ','),
        (format!("Orders, December\n\nExported by \"ops\"; 2 rows,,\n{clean}"), ','),
        (clean.replace('\n', "\n\n,,\n \n"), ','),
        (clean.replace("tea", "tea,,"), ','),
        (format!("\u{feff}\"{}", quoted.strip_suffix('"').unwrap()), ','),
        (clean.replace('\n', "\r"), ','),
        (format!("Orders, December\r\n{}", clean.replace(',', ";").replace('\n', "\r\n")), ';'),
        (format!("sep=;\n{}", clean.replace(',', ";")), ';'),
        (clean.replace(',', "|"), '|'),
    ];
    let utf16 = (utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(), '\t');
    texts
        .into_iter()
        .map(|(text, separator)| (text.into_bytes(), separator))
        .chain([utf16])
        .collect()
}

#[test]
fn decode_reads_a_column_of_any_export() {
    let clean = decode("", format!("{A}\n{B}\n")).ok();
    for (export, _) in exports("order_id", [A, B]) {
        assert_eq!(decode("--column Order_ID", &export).ok(), clean, "{}", export.escape_ascii());
    }
}

#[test]
fn backfill_writes_any_export_back_with_the_ids_of_the_bare_times() {
    let times = ["2019-12-31 19:26:16", "31.12.2019 19:26:16"];
    let ids = backfill("", format!("{0}\n{0}\n", times[0])).ok();
    let ids: Vec<_> = ids.lines().collect();
    for (export, separator) in exports("created_at", times) {
        let table = backfill("--column created_at", &export).ok();
        let rows: Vec<Vec<_>> = table.lines().map(|row| row.split(separator).collect()).collect();
        assert_eq!(rows[0][2..], ["item", "new_id"], "{}", export.escape_ascii());
        assert_eq!(rows[1..], [["1", times[0], "tea", ids[0]], ["2", times[1], "cake", ids[1]]]);
    }
}

#[test]
fn backfill_keeps_the_other_cells_as_they_are() {
    let id = backfill("", "2020-01-01").ok();
    let row = b"2020-01-01,\"caf\xe9, \"\"two\"\"\r\nlines\", x ";
    let mut child = command("backfill --workers 1000..1002 --column day").spawn().unwrap();
    child.stdin.take().unwrap().write_all(&[b"day,a,b,c\n", &row[..]].concat()).unwrap();
    let expected = [b"day,a,b,c,new_id\n", &row[..], b",,", id.as_bytes()].concat();
    assert_eq!(child.wait_with_output().unwrap().stdout, expected);
}

#[test]
fn a_row_that_cannot_have_an_id_stops_a_backfill_with_its_line() {
    for (row, cause) in [
        ("2,,cake", "line 6: the column is empty"),
        ("2", "line 6: the column is empty"),
        ("2,03/04/2026,cake", "line 6: the date is ambiguous"),
        ("2,2020-01-01,cake, large", "line 6: more cells than the header's 3"),
        ("2,2020-01-01,\"cake", "a quote after line 4 is never closed"),
    ] {
        for end in ["\n", "\r\n", "\r"] {
            let table =
                format!("Orders\nn,day,item\n1,2020-01-01,\"t\na\"\n\n{row}\n3,2020-01-01,x");
            let run = backfill("--column day", table.replace('\n', end));
            run.fails(1, cause);
            assert!(run.out.contains("\n1,") && !run.out.contains("\n3,"));
        }
    }
}

#[test]
fn decode_reports_a_row_without_an_id_and_goes_on() {
    let run = decode("--column id", format!("id,item\n,tea\n{A},cake\n"));
    run.fails(1, "line 2: the column is empty");
    assert_eq!(run.out.lines().count(), 1);
}

#[test]
fn a_column_that_is_missing_or_there_twice_is_refused() {
    decode("--column id", "order_id,item\n1,tea\n").fails(1, "no column is called \"id\"");
    decode("--column id", "").fails(1, "the input is empty");
    decode("--column id", "id,ID\n1,2\n").fails(1, "several columns");
    run("decode --column id orders.csv").fails(2, "standard input");
    decode("", format!("id,item\n{A},tea\n")).fails(1, "--column");
    backfill("", "n,day\n1,2020-01-01\n").fails(1, "--column");
}

#[test]
fn a_single_column_with_a_title_needs_no_option() {
    let title = "Orders, December\n\nExported on 2025-01-02\n";
    assert_eq!(decode("", format!("{title}order_id\n{A}\n")).ok(), decode("", A).ok());
    let time = "2020-01-01";
    assert_eq!(backfill("", format!("{title}Created at\n{time}\n")).ok(), backfill("", time).ok());
    // Without a name below it, a bad first line may be a row.
    decode("", format!("1.21209E+18\n{A}\n")).fails(1, "line 1");
}

#[test]
fn a_row_without_an_end_is_refused() {
    decode("--column id", format!("id\n\"{}", "1\n".repeat(9 << 20))).fails(1, "over 16 MiB");
}

#[test]
fn each_line_is_answered_before_the_next_is_read() {
    let mut child = command("convert --to hex").spawn().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for (line, answer) in [("10\r\n", "000000000000000a"), ("11\n\n", "000000000000000b")] {
        child.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
        assert_eq!(answers.next().unwrap().unwrap(), answer);
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn beside_a_store_a_backfill_reserves_its_worker_ids_and_refuses_those_that_a_lease_has_used() {
    let folder = tempfile::tempdir().unwrap();
    let store = format!("--store file:{} --namespace orders", folder.path().display());
    backfill(&store, "2020-01-01").fails(2, "flakegen init");
    run(&format!("init {store}")).ok();
    for _ in 0..2 {
        assert_eq!(backfill(&store, "2020-01-01").ok(), backfill("", "2020-01-01").ok());
    }
    run(&format!("generate {store} --pool 1000..1002")).fails(1, "reserved");
    run(&format!("generate {store} --pool 5..6")).ok();
    run(&format!("backfill {store} --workers 5..6")).fails(1, "could repeat");
}

#[test]
#[cfg(unix)]
fn the_manuals_examples_print_what_it_shows() {
    let blocks = include_str!("../../docs/command.md").split("```console\n").skip(1);
    let lines = blocks.flat_map(|block| block.split_once("```").unwrap().0.lines());
    let (commands, shown): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with("$ "));
    let script = commands.join("\n").replace("$ flakegen", "$ \"$0\"").replace("$ ", "");
    let (folder, mut shell) = (tempfile::tempdir().unwrap(), std::process::Command::new("sh"));
    shell.args(["-ec", &script, env!("CARGO_BIN_EXE_flakegen")]).env_remove("FLAKEGEN_STORE");
    let output = shell.current_dir(&folder).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>(), shown);
}
