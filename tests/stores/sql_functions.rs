//! What `flakegen sql` prints, run by the databases' own clients.

use std::process::{Command, Stdio};
use std::time::{Duration, UNIX_EPOCH};

use flakegen::{Id, Layout};

use crate::servers::Sql;
use crate::site::Site;

crate::conformance!([postgres mysql]: the_functions_agree_with_the_library);

fn install(site: &Site, layout: &str) {
    let (dialect, rest) = site.url.split_once("://").unwrap();
    let mut script = Command::new(env!("CARGO_BIN_EXE_flakegen"));
    let mut script =
        script.args(["sql", dialect, "--layout", layout]).stdout(Stdio::piped()).spawn().unwrap();
    let (port, database) = rest.rsplit_once(':').unwrap().1.split_once('/').unwrap();
    let client = match dialect {
        "postgres" => format!("psql -Xq -v ON_ERROR_STOP=1 {}", site.url),
        _ => format!(
            "mariadb --no-defaults -h 127.0.0.1 -P {port} -u flakegen -ps3cr@t/pw {database}"
        ),
    };
    let words: Vec<_> = client.split(' ').collect();
    assert!(
        Command::new(words[0])
            .args(&words[1..])
            .stdin(script.stdout.take().unwrap())
            .status()
            .unwrap()
            .success()
    );
    assert!(script.wait().unwrap().success());
}

fn the_functions_agree_with_the_library(site: &Site) {
    let (db, mut random) = (Sql::connect(&site.url), fastrand::Rng::with_seed(9));
    let (zone, time_as_text, utc) = match db {
        Sql::Postgres(_) => (
            "SET TIME ZONE 'America/New_York'",
            "to_char(timezone('UTC', flakegen_time(ID)), 'YYYY-MM-DD HH24:MI:SS.MS')",
            "Z",
        ),
        Sql::MySql(_) => ("SET time_zone = '-05:00'", "flakegen_time(ID)", ""),
    };
    db.run(zone);
    for (name, layout) in Layout::presets() {
        install(site, name);
        let last = Id::MAX.get()
            >> (63 - layout.time_bits() - layout.worker_bits() - layout.sequence_bits());
        for value in
            [0, 1, last].into_iter().chain((0..60).map(|_| random.u64(..=last))).collect::<Vec<_>>()
        {
            let (id, buckets) =
                (Id::new(value).unwrap(), [0, 1, 16, 1_000, i64::MAX as u64][random.usize(..5)]);
            let parts = layout.decode(id);
            // Around the ID's tick, and at times outside the layout.
            let shift =
                [0, 1, -1, 999, -1_000, 10_001, -3_000_000_000_000_000, 3_000_000_000_000_000]
                    [random.usize(..8)];
            let micros = (parts.unix_millis() * 1_000).saturating_add_signed(shift);
            let text = |micros: u64, digits| {
                format!("{:.digits$}", jiff::Timestamp::from_microsecond(micros as i64).unwrap())
                    .replace('T', " ")
                    .replace('Z', "")
            };
            let moment = UNIX_EPOCH + Duration::from_micros(micros);
            let sql = format!(
                "SELECT concat({}, ' ', flakegen_worker({id}), ' ', flakegen_bucket({id}, {buckets}), ' ', flakegen_first_id('{}{utc}'))",
                time_as_text.replace("ID", &id.to_string()),
                text(micros, 6)
            );
            let first = layout.id_range(moment..moment).start;
            let expected = format!(
                "{} {} {} {first}",
                text(parts.unix_millis() * 1_000, 3),
                parts.worker(),
                id.bucket(buckets)
            );
            assert_eq!(db.run(&sql), [expected], "{name}: {sql}");
        }
    }
}
