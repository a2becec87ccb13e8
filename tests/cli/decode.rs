use serde_json::{Value, json};

use crate::{Run, command, finish, run};

const A: &str = "1212092628029698048";
const B: &str = "1050118621198921728";

fn decode(input: impl AsRef<[u8]>) -> Run {
    finish(&mut command("decode --json -"), input.as_ref())
}

#[test]
fn json_has_the_id_as_a_string_and_each_part_by_name() {
    let object: Value =
        serde_json::from_str(&run(&format!("decode --json --layout twitter {A}")).ok()).unwrap();
    let time = "2019-12-31T19:26:16.771Z";
    let expected = json!({"id": A, "unix_ms": 1577820376771_u64, "time": time, "datacenter": 10, "worker": 7, "sequence": 0});
    assert_eq!(object, expected);
}

#[test]
fn the_table_has_a_header_and_aligned_columns() {
    let table = "\
id                   time                      datacenter    worker  sequence
1212092628029698048  2019-12-31T19:26:16.771Z          10         7         0
4097                 2010-11-04T01:42:54.657Z           0         1         1
";
    assert_eq!(run(&format!("decode --layout twitter {A} 4097")).ok(), table);
}

#[test]
fn ids_as_people_save_them_give_the_clean_result() {
    let clean = decode(format!("{A}\n{B}\n")).ok();
    assert_eq!(clean.lines().count(), 2);
    for text in [
        format!("\u{feff}{A}\r\n\r\n{B}"),
        format!("{A}\r{B}\r"),
        format!("  \"{A}\",\n\t'{B}' \n,,\n"),
        format!("=\"{A}\"\n\u{a0}“{B}”;\n"),
    ] {
        assert_eq!(decode(&text).ok(), clean, "{text:?}");
    }
    let utf16 = format!("\u{feff}{A}\r\n{B}\r\n")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>();
    assert_eq!(decode(utf16).ok(), clean);
}

#[test]
fn a_bad_line_is_reported_by_number_and_the_rest_are_decoded() {
    let overlong = "7".repeat(1_000_000);
    let run =
        decode([format!("{A}\r\n\r\nabc\r\n{overlong}\n-5\n{B}\n").as_bytes(), b"\xff"].concat());
    for place in ["line 3: ", "line 4: longer than 1024 bytes", "line 5: ", "line 7: "] {
        run.fails(1, place);
    }
    assert_eq!((run.out.lines().count(), run.err.lines().count()), (2, 4));
    assert!(run.err.len() < 1_000);
}

#[test]
fn a_number_that_a_spreadsheet_has_rounded_is_refused_with_the_reason() {
    decode("1.21209E+18\n").fails(1, "a spreadsheet has lost its digits");
}

#[test]
fn an_id_that_the_layout_cannot_have_made_is_refused() {
    run(&format!("decode --layout js-safe 5 {A}")).fails(1, "argument 2: ");
    run("decode --layout discord 9223372036854775808").fails(1, "63 bits");
}

#[test]
fn find_picks_ids_out_of_any_text_and_without_it_the_error_names_it() {
    let clean = decode(A).ok();
    let find = |text: &str| finish(&mut command("decode --json --find"), text.as_bytes()).out;
    for text in [
        format!("{A},tea"),
        format!(r#"{{"id":"{A}"}}"#),
        format!("order_id={A} created"),
        format!("https://shop.example/orders/{A}?page=2"),
        format!("Id({A})"),
        format!("id: {A}n"),
        format!("saved order_{A}.json."),
        "paid ord_11MHQTB098W00, at 1700000000000".to_owned(),
        format!("{} {A}", "x".repeat(200_000)),
    ] {
        assert_eq!(find(&text), clean, "{text}");
        decode(&text).fails(1, if text.len() > 1024 { "longer than" } else { "--find" });
    }
    assert_eq!(
        find(&format!("12345678901234 {A}0 0.{A} {A}.5 f{A} 9999999999999999999 at_1700000000000")),
        ""
    );
    assert_eq!(
        find(&format!("{A} ").repeat(10_000)),
        clean.repeat(10_000),
        "across the ends of reads"
    );
    assert_eq!(run(&format!("decode --json --find id={A}")).ok(), clean);
}

#[test]
fn a_header_a_prefix_and_missing_zeros_are_read_or_the_error_names_the_flag() {
    let clean = decode(A).ok();
    for header in ["id", "ORDER_ID", "\u{feff}\"orderId\"\r", "\nOrder ID", "ids", "id_str"] {
        assert_eq!(decode(format!("{header}\n{A}\n")).ok(), clean);
    }
    decode(format!("{A}\nid\n")).fails(1, "line 2");
    assert_eq!(decode("ord_11MHQTB098W00").ok(), clean);
    decode("11MHQTB098W00").fails(1, "--format base32");
    run("convert 1RXOcR2DqUK").fails(1, "--from base62");

    assert_eq!(run("convert --from base62 --pad iK0OT5MJRg").ok(), "600000000000000000\n");
    assert!(run("decode --format base62 --pad iK0OT5MJRg").ok().contains("600000000000000000"));
    run("decode --format base62 iK0OT5MJRg").fails(1, "--pad");
    run("decode iK0OT5MJRg").fails(1, "--format base62 --pad");
}

#[test]
fn an_unlikely_time_gets_a_remark() {
    let future = run("decode 7340032000000036867 7340032000000036868");
    assert!(future.code == 0 && future.out.contains("2066-") && future.err.lines().count() == 1);
    assert!(
        future.err.contains("in the future")
            && future.err.contains("unix (2025-06-15T15:06:40.000Z)"),
        "{}",
        future.err
    );
    assert!(
        run("decode --layout unix 7340032000000036867").ok().contains("2025-06-15T15:06:40.000Z")
    );
    let small = run("decode 12345");
    assert!(small.code == 0 && small.err.contains("too small to carry a real time"));
    let narrow = run("generate --layout js-safe --worker 1").ok();
    assert!(decode(narrow).err.contains("js-safe ("));
    run(&format!("decode --layout js-safe {A}")).fails(1, "twitter (2019-12-31");
    assert!(run("layouts").ok().lines().last().unwrap().starts_with("yitter"));
}

#[test]
fn uuids_and_ulids_give_their_time() {
    for (text, time) in [
        ("0194251d-9800-7000-8000-000000000001", "2025-01-02T03:44:44.032Z"),
        ("C232AB00-9414-11EC-B3C8-9F6BDECED846", "2022-02-22T19:22:22.000Z"),
        ("01ARZ3NDEKTSV4RRFFQ69G5FAV", "2016-07-30T23:54:10.259Z"),
        ("ord_01ARZ3NDEKTSV4RRFFQ69G5FAV", "2016-07-30T23:54:10.259Z"),
        ("70000000000000000000000000", "9774-08-21T16:50:21.824Z"),
        ("inv_01jgjhv600e008000000000001", "2025-01-02T03:44:44.032Z"),
    ] {
        assert!(run(&format!("decode {text}")).ok().contains(time));
        assert_eq!(serde_json::from_str::<Value>(&decode(text).ok()).unwrap()["time"], time);
    }
    decode("inv_01jgjhv6008008000000000001").fails(1, "version 4 UUID");
    decode("919108f7-52d1-4320-9bac-f847db4148a8").fails(1, "carries no time");
}

#[test]
fn find_sees_through_escapes_and_leaves_other_systems_tokens_alone() {
    let find = |text: &str| finish(&mut command("decode --json --find"), text.as_bytes()).out;
    for lead in ["\x1b[2m=\x1b[0m", "\x1b[1;32m", "/o%2F", "a%20", "5%", r"a\n", r"id\u003d"] {
        assert_eq!(find(&format!("{lead}{A}")), decode(A).ok(), "{lead}");
    }
    assert_eq!(find("cus_4QFJOjw2pOmAG build_5f3a9c2e1b7d4"), "");
    assert!(run("decode --find ord_0000000000017").out.contains("39 "));
    assert!(run("decode --find ids.csv").err.contains("standard input"));
    assert!(run(&format!("decode --find --layout js-safe {A}")).err.contains("more bits"));

    let padded = finish(&mut command("convert --from base62 --pad"), b"orderId\niK0OT5MJRg\n");
    assert_eq!(padded.ok(), "600000000000000000\n");
    let id_like_a_header = finish(&mut command("convert --from base62"), b"Aaaaaaaaaid\n");
    assert_eq!(id_like_a_header.ok().lines().count(), 1);
    run("decode Cargo.toml").fails(1, "standard input");
    decode("00000000-0000-1000-8000-000000000000").fails(1, "since 1970");
}

#[test]
fn other_systems_ids_give_their_own_fields() {
    let port = "time=39,machine=16,sequence=8,epoch=2014-09-01,tick=10ms";
    for (layout, id, fields) in [
        (
            "shardingsphere",
            "1141025171046436867",
            r#""2025-06-15T15:06:40.000Z","worker":9,"sequence":3"#,
        ),
        ("yitter-dotnet", "687451332526149", r#""2025-06-15T15:06:40.000Z""#),
        (port, "571214544241899266", r#""machine":4919,"sequence":2"#),
    ] {
        let decoded = run(&format!("decode --json --layout {layout} {id}")).ok();
        assert!(decoded.contains(fields), "{decoded}");
    }
    assert!(
        run("decode 7340032000000036867").err.contains("--layout unix"),
        "the likeliest is first"
    );
}

#[test]
fn find_says_when_it_found_none_or_passed_over_what_may_be_rounded() {
    let find = |text: &str| finish(&mut command("decode --find"), text.as_bytes());
    find("nothing here\n").fails(0, "found no ID");
    find(&format!("{A},1593572310593806338.0,tea")).fails(0, "spreadsheet may have rounded");
    decode("1593572310593806338.0").fails(1, "spreadsheet may have rounded");
    find(&format!("{A} 1.0")).ok();
}
