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
