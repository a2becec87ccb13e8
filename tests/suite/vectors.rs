//! Output of other systems, read from the folder that `FLAKEGEN_VECTORS` names.

use std::collections::HashMap;
use std::path::Path;

use flakegen::ErrorKind::InvalidId;
use flakegen::{Id, Layout, Segments, Store};

use crate::support::assert_fails;

pub fn rows(file: &str) -> Vec<HashMap<String, String>> {
    let folder = std::env::var("FLAKEGEN_VECTORS").expect("FLAKEGEN_VECTORS is not set");
    let text = std::fs::read_to_string(Path::new(&folder).join(format!("{file}.tsv"))).unwrap();
    let mut lines = text.lines().map(|line| line.split('\t').map(str::to_owned));
    let header = lines.next().unwrap();
    let rows: Vec<_> = lines.map(|cells| header.clone().zip(cells).collect()).collect();
    assert!(!rows.is_empty(), "{file} has no rows");
    rows
}

fn layout_of(scheme: &str) -> Layout {
    let text = match scheme {
        "baidu-29-21-13" => "time=29,worker=21,sequence=13,epoch=2016-09-20T00:00+08:00,tick=1s",
        "java-idworker" => {
            "time=41,datacenter=5,worker=5,sequence=12,epoch=1970-01-19T15:31:12.299Z"
        }
        "bwmarrin" => "time=41,node=10,sequence=12,epoch=1288834974657",
        "leaf-snowflake" => "leaf",
        "sonyflake-v1" => "sonyflake",
        preset => preset,
    };
    text.parse().unwrap()
}

#[test]
#[ignore = "needs FLAKEGEN_VECTORS"]
fn every_id_decodes_to_its_fields_and_composes_back() {
    let files = "baidu baidu-29-21-13 bwmarrin discord instagram java-idworker leaf-snowflake \
                 mastodon sonyflake-v1 sonyflake-v2 twitter";
    let mut refused = 0;
    for (file, row) in
        files.split(' ').flat_map(|file| rows(file).into_iter().map(move |row| (file, row)))
    {
        let layout = layout_of(file);
        let number = |column: &str| row[column].parse::<u64>().unwrap();
        if number("id") >= 1 << 63 {
            assert_fails(row["id"].parse::<Id>(), InvalidId, &["63 bits"]);
            assert_fails(
                layout.compose(number("unix_ms"), 0, 0),
                InvalidId,
                &["outside the layout"],
            );
            refused += 1;
            continue;
        }
        let id: Id = row["id"].parse().unwrap();
        let parts = layout.decode(id);
        let expected: Vec<_> = parts.worker_parts().map(|(name, _)| (name, number(name))).collect();
        assert_eq!(parts.worker_parts().collect::<Vec<_>>(), expected, "{file} {id}");
        assert_eq!(
            (parts.unix_millis(), parts.sequence()),
            (number("unix_ms"), number("sequence"))
        );
        let worker = layout.worker_id(&expected).unwrap();
        assert_eq!(layout.compose(number("unix_ms"), worker, number("sequence")).unwrap(), id);
    }
    assert!(refused > 0);
}

#[test]
#[ignore = "needs FLAKEGEN_VECTORS"]
fn published_ids_decode_to_their_times() {
    for row in rows("documented") {
        let parts = layout_of(&row["scheme"]).decode(row["id"].parse().unwrap());
        assert_eq!(parts.unix_millis().to_string(), row["decoded_unix_ms"]);
    }
}

#[test]
#[ignore = "needs FLAKEGEN_VECTORS"]
fn each_update_of_a_counter_grants_what_java_leaf_got() {
    for row in rows("leaf-segment") {
        let number = |column: &str| row[column].parse::<u64>().unwrap();
        let (before, after) = (number("max_id_before"), number("max_id_after"));
        let store = Store::open("memory:").unwrap();
        let builder = Segments::builder(&store, &row["biz_tag"]).create(true).prefetch(false);
        let mut range = vec![Id::MIN; (after - before) as usize];
        builder.start(before).step(after - before).build().unwrap().fill(&mut range).unwrap();
        assert!(range.into_iter().map(u64::from).eq(number("first_id")..=number("last_id")));
        assert_eq!(store.counters().unwrap()[0].next_number(), Some(after));
    }
}
