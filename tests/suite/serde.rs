use std::collections::BTreeMap;

use flakegen::Id;
use serde::{Deserialize, Serialize};
use serde_json::{from_str, to_string};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Forms {
    plain: Id,
    #[serde(with = "flakegen::serde::number")]
    number: Id,
    #[serde(with = "flakegen::serde::base32")]
    base32: Id,
    #[serde(with = "flakegen::serde::base62")]
    base62: Id,
    #[serde(with = "flakegen::serde::hex::option")]
    hex: Option<Id>,
    #[serde(with = "flakegen::serde::number::option")]
    none: Option<Id>,
}

#[test]
fn each_form_is_as_first_released_and_round_trips() {
    for (id, row) in crate::text::pinned_forms() {
        let forms =
            Forms { plain: id, number: id, base32: id, base62: id, hex: Some(id), none: None };
        let [_, base32, base62, hex, ..] = row[..] else { panic!("a short row") };
        let json = format!(
            r#"{{"plain":"{id}","number":{id},"base32":"{base32}","base62":"{base62}","hex":"{hex}","none":null}}"#
        );
        assert_eq!(to_string(&forms).unwrap(), json);
        assert_eq!(from_str::<Forms>(&json).unwrap(), forms);

        assert_eq!(
            postcard::to_allocvec(&id).unwrap(),
            postcard::to_allocvec(&u64::from(id)).unwrap()
        );
        assert_eq!(
            postcard::from_bytes::<Forms>(&postcard::to_allocvec(&forms).unwrap()).unwrap(),
            forms
        );
    }
}

#[test]
fn strings_and_integers_are_read_and_the_rest_is_refused() {
    assert_eq!(
        from_str::<[Id; 2]>(r#"["9223372036854775807", 9223372036854775807]"#).unwrap(),
        [Id::MAX; 2]
    );
    for (json, cause) in [
        ("7.0", "floating point"),
        ("1.21209e18", "floating point"),
        ("-1", "negative"),
        ("9223372036854775808", "too large"),
        (r#""+7""#, "sign"),
        ("null", "an ID as a decimal string or an integer"),
    ] {
        let error = from_str::<Id>(json).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(postcard::from_bytes::<Id>(&postcard::to_allocvec(&u64::MAX).unwrap()).is_err());
}

#[test]
fn an_id_is_a_map_key() {
    let map = BTreeMap::from([(Id::MAX, 1)]);
    assert_eq!(to_string(&map).unwrap(), r#"{"9223372036854775807":1}"#);
    assert_eq!(from_str::<BTreeMap<Id, u8>>(&to_string(&map).unwrap()).unwrap(), map);
}

#[test]
fn a_status_is_a_flat_map() {
    let ids = crate::support::manual().1.build().unwrap();
    let expected = r#"{"is_ready":true,"is_private":true,"workers":{"start":1,"end":2},"lease_remaining_millis":null,"clock_lead_millis":0,
        "last_store_error":null,"renewals":0,"failed_renewals":0,"waits":0,"worker_changes":0,"damaged_records":0,
        "is_server_unknown":false}"#;
    assert_eq!(
        serde_json::to_string(&ids.status()).unwrap(),
        expected.replace(char::is_whitespace, "")
    );
    let numbers =
        flakegen::Segments::builder(&flakegen::Store::open("memory:").unwrap(), "n").create(true);
    assert_eq!(serde_json::to_value(numbers.build().unwrap().status()).unwrap()["buffered"], 1000);
}
