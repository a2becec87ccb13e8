use flakegen::ErrorKind::{InvalidConfig, InvalidId};
use flakegen::{Id, OpaqueKeys, Public, TypedId};

use crate::support::assert_fails;

flakegen::typed_id!(OrderId, "ord");
flakegen::typed_id!(UserId, "usr");

const KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";

fn keys(text: &str) -> OpaqueKeys {
    text.replace("KEY", KEY).replace("NEW", &"5a".repeat(32)).parse().unwrap()
}

#[test]
fn the_pinned_strings_never_change() {
    for row in include_str!("../fixtures/public.tsv").lines().skip(1) {
        let [key, scope, prefix, id, text] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!()
        };
        let (keys, id) = (keys(key).scope(scope), id.parse().unwrap());
        assert_eq!(keys.encode_public(prefix, id).unwrap(), text);
        assert_eq!(keys.decode_public(prefix, text).unwrap(), id);
    }
}

#[test]
fn another_types_string_a_typo_and_a_made_up_one_are_refused() {
    let (keys, mut random) = (keys("a=KEY,b=KEY,KEY"), fastrand::Rng::with_seed(1));
    for _ in 0..300 {
        let id = Id::new(random.u64(..1 << 63)).unwrap();
        let [order, user] =
            [OrderId::PREFIX, UserId::PREFIX].map(|p| keys.encode_public(p, id).unwrap());
        let (mut typo, place) = (order.clone().into_bytes(), random.usize(4..order.len()));
        typo[place] = if typo[place] == b'b' { b'a' } else { b'b' };
        let made_up: String = (0..15).map(|_| random.alphanumeric()).collect();
        for wrong in [
            user.replace("usr_", "ord_"),
            user,
            String::from_utf8(typo).unwrap(),
            order.replace("ord_a", "ord_"),
            format!("ord_a{made_up}"),
            OrderId::from(id).to_string(),
            "ord_é23456789012345".to_owned(),
        ] {
            assert_fails(keys.decode_public("ord", &wrong), InvalidId, &[]);
        }
        assert!(order.parse::<OrderId>().is_err());
    }
    assert_fails(keys.encode_public("Ord!", Id::MIN), InvalidConfig, &["prefix"]);
}

#[test]
fn keys_are_read_as_people_save_them_and_never_shown() {
    let clean = keys("b=NEW,a=KEY");
    let old = keys("a=KEY").encode_public("ord", Id::MAX).unwrap();
    for text in ["\u{feff}b=NEW\r\na=KEY\r\n", "\"b = NEW, a = KEY\"", "b='NEW',\na='KEY',"] {
        assert_eq!(keys(text).encode(Id::MAX), clean.encode(Id::MAX));
        assert_eq!(keys(text).decode_public("ord", &old).unwrap(), Id::MAX);
    }
    for text in [String::new(), format!("{KEY}=a"), format!("ab={KEY}"), format!("a={KEY},a={KEY}")]
    {
        assert!(
            !assert_fails(text.parse::<OpaqueKeys>(), InvalidConfig, &[]).to_string().contains(KEY)
        );
    }
}

#[test]
fn a_public_id_needs_the_installed_keys_and_is_text_in_every_format() {
    fn there_and_back<T: TypedId>(id: Id) -> Id {
        Public(T::from(id)).encode().unwrap().parse::<Public<T>>().unwrap().0.into()
    }
    let order = Public(OrderId::from(Id::MAX));
    assert_fails(order.encode(), InvalidConfig, &["install"]);
    keys("a=KEY").install().unwrap();
    assert_fails(keys("a=NEW").install(), InvalidConfig, &["once"]);
    assert_eq!(there_and_back::<UserId>(Id::MAX), Id::MAX);
    #[cfg(feature = "serde")]
    {
        let (json, text) = (serde_json::to_value(order).unwrap(), order.encode().unwrap());
        assert_eq!(json, text);
        assert_eq!(postcard::to_allocvec(&order).unwrap()[1..], *text.as_bytes());
        assert!(serde_json::from_value::<Public<UserId>>(json.clone()).is_err());
        assert_eq!(serde_json::from_value::<Public<OrderId>>(json).unwrap(), order);
    }
    #[cfg(feature = "schemars")]
    assert_eq!(
        schemars::schema_for!(Public<OrderId>).get("pattern").unwrap(),
        "^ord_[0-9A-Za-z]{15,16}$"
    );
}
