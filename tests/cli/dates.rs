use flakegen::{Id, Layout};

use crate::{Run, command, finish, run};

fn backfill(options: &str, input: &str) -> Run {
    finish(&mut command(&format!("backfill --workers 1000..1002 {options}")), input.as_bytes())
}

#[test]
fn range_and_backfill_read_dates_as_people_write_them() {
    // 2025-12-22T09:00:00Z.
    const NINE: u64 = 1_766_394_000_000;
    const HOUR: u64 = 3_600_000;
    for (options, text, unix_millis) in [
        ("", "2025-12", NINE - 21 * 24 * HOUR - 9 * HOUR),
        ("", "2025/12/22", NINE - 9 * HOUR),
        ("", "20251222", NINE - 9 * HOUR),
        ("", "2025/12/22 9:00", NINE),
        ("--tz Asia/Tokyo", "2025-12-22 09:00 UTC", NINE),
        ("", "2025-12-22 09:00:00 +0100", NINE - HOUR),
        ("", "2025-12-22 09:00:00.123456+00", NINE + 123),
        ("", "2025-12-22T09:00[Europe/Berlin]", NINE - HOUR),
        ("--tz Europe/Berlin", "2025-12-22 09:00", NINE - HOUR),
        ("--tz -05:00", "2025-12-22", NINE - 4 * HOUR),
        ("--tz Asia/Tokyo", "1766394000", NINE),
        ("", "Mon, 22 Dec 2025 09:00:00 GMT", NINE),
        ("", "2025-12-22 09:00:00 +0100 CET", NINE - HOUR),
        ("--tz Asia/Tokyo", "2025-12-22 UTC", NINE - 9 * HOUR),
        // That day began at 01:00.
        ("", "2018-11-04 America/Sao_Paulo", 1_541_300_400_000),
        ("", "22 Dec 2025 09:00:00", NINE),
        ("--tz Europe/Berlin", "22 December 2025 9:00", NINE - HOUR),
        ("", "22-DEC-2025 09:00 +01:00", NINE - HOUR),
        ("", "22.12.2025 09:00:00", NINE),
        ("", "2025.12.22 9:00", NINE),
        ("", "22/12/2025 09:00 +01:00", NINE - HOUR),
        ("", "12/22/2025, 9:00:00 PM", NINE + 12 * HOUR),
        ("", "12/12/2025 9:00", NINE - 10 * 24 * HOUR),
        ("", "Dec 22, 2025 12:00 am", NINE - 9 * HOUR),
        ("", "December 2, 2025", NINE - 20 * 24 * HOUR - 9 * HOUR),
        ("", "1766394000.5", NINE + 500),
        ("", "1766394000007", NINE + 7),
    ] {
        let id: Id = backfill(options, text).ok().trim().parse().unwrap();
        assert_eq!(Layout::DEFAULT.decode(id).unix_millis(), unix_millis, "{text}");
        let range =
            finish(command(&format!("range {options}")).args([text, "9999-12-31"]), b"").ok();
        let (low, high) = range.trim().split_once(' ').unwrap();
        assert!(
            Layout::DEFAULT.decode(low.parse().unwrap()).unix_millis() - unix_millis <= 1
                && high == Id::MAX.to_string()
        );
    }
    assert!(run("range 2025-12 now").ok().starts_with('1'));
    for (text, cause) in [
        ("03/04/2026", "either way round"),
        ("03.04.2026 09:00", "2026-04-03 or 2026-03-04"),
        ("18.11.22", "four digits"),
        ("31/02/2022", "check the day"),
        ("Orders of 2025\n2025-12-22", "--column"),
        ("Export by date\n\n2025-12-22", "line 2: blank"),
        ("2025-12-22 tea", "--column"),
        ("2025-12-22 13:00 PM", "year-month-day"),
        ("43830.8099", "spreadsheet"),
        ("2025.5", "9 or 10 digits"),
        ("2026", "9 or 10 digits"),
        ("202512220900", "9 or 10 digits"),
        ("2025-12-22 09:00 CET", "an offset like"),
        ("2025-12-22 09:00 UTC+1", "an offset like"),
        ("7,2025-12-22", "one column"),
        ("2025-02-30", "check the day"),
    ] {
        backfill("", text).fails(1, cause);
    }
    backfill("--tz Europe/Berlin", "2025-10-26 02:30").fails(1, "add its offset");
    for outside in ["2005-01 2006-01", "--layout baidu 2026-01 2026-02"] {
        assert!(run(&format!("range {outside}")).err.contains("this layout runs from"));
    }
    run("range --tz Mars/Base now now").fails(2, "time zone");
    assert!(
        run("decode --tz Asia/Tokyo 1212092628029698048")
            .ok()
            .contains("2020-01-01T04:26:16.771+09:00")
    );
}

#[test]
fn backfill_prints_one_id_for_each_time_and_stops_at_a_bad_one() {
    let clean = backfill("", "1600000000000\n1500000000000\n1600000000000\n").ok();
    assert_eq!(clean.lines().collect::<std::collections::HashSet<_>>().len(), 3);
    assert_eq!(
        backfill(
            "",
            "\u{feff}created_at\r\n\"1600000000000\"\r\n1500000000\r\n1600000000000\r\n\r\n"
        )
        .ok(),
        clean
    );
    for missing in ["", "None", "NaT", "NULL", "Invalid Date", "today"] {
        backfill("", &format!("{missing}\n1600000000000\n")).fails(1, "line 1");
    }
    backfill("", "1600000000000\n\"\"\n").fails(1, "line 2: blank");
    for (bad, cause) in [
        ("", "blank"),
        ("NULL", "year-month-day"),
        ("2001-01-01", "before the epoch"),
        ("2070-01-01", "future"),
    ] {
        let run = backfill("", &format!("1600000000000\n{bad}\n1500000000000\n"));
        run.fails(1, cause);
        assert!(run.err.contains("line 2") && run.out.lines().count() == 1);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn backfill_past_its_memory_says_so() {
    let script = "ulimit -d 8000; seq 1500000000000 1500001000000 | \"$0\" backfill --workers 0..1 >/dev/null";
    let mut shell = std::process::Command::new("sh");
    let output = shell.args(["-c", script, env!("CARGO_BIN_EXE_flakegen")]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("memory has run out"), "{output:?}");
}
