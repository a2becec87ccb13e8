use flakegen::ErrorKind::{InvalidConfig, InvalidId, LeaseExpired};
use flakegen::{Format, Id};

use crate::support::assert_fails;

flakegen::typed_id!(pub OrderId, "ord");
flakegen::typed_id!(LineId, "order_line");

const ID: Id = Id::new(1212092628029698048).unwrap();

#[test]
fn a_typed_id_is_eight_bytes_that_show_as_prefix_and_base32() {
    let order = OrderId::from(ID);
    assert_eq!((size_of::<OrderId>(), Id::from(order), OrderId::new(ID).id()), (8, ID, ID));
    assert_eq!(
        format!("{order} {order:?} {order:>18}"),
        "ord_11MHQTB098W00 ord_11MHQTB098W00  ord_11MHQTB098W00"
    );
    assert_eq!("ord_11mhqtb098woo".parse::<OrderId>().unwrap(), order);
    assert_eq!(LineId::from(Id::MAX).to_string().parse::<LineId>().unwrap().id(), Id::MAX);
}

#[test]
fn another_prefix_is_refused_by_name() {
    assert_fails("usr_11MHQTB098W00".parse::<OrderId>(), InvalidId, &["prefix \"usr\"", "\"ord\""]);
    assert_fails(
        "line_11MHQTB098W00".parse::<LineId>(),
        InvalidId,
        &["\"line\"", "\"order_line\""],
    );
    assert_fails("1212092628029698048".parse::<OrderId>(), InvalidId, &["no prefix"]);
    assert_fails("ord_11MH".parse::<OrderId>(), InvalidId, &["takes 13"]);
}

#[test]
#[cfg(feature = "serde")]
fn in_serde_it_is_its_text_or_a_number_and_settings_are_their_text() {
    let order = OrderId::from(ID);
    assert_eq!(serde_json::to_string(&order).unwrap(), r#""ord_11MHQTB098W00""#);
    assert_eq!(serde_json::from_str::<OrderId>(r#""ord_11MHQTB098W00""#).unwrap(), order);
    assert!(
        serde_json::from_str::<LineId>(r#""ord_11MHQTB098W00""#).is_err()
            && serde_json::from_str::<OrderId>("7").is_err()
    );
    let bytes = postcard::to_allocvec(&order).unwrap();
    assert!(
        bytes == postcard::to_allocvec(&ID).unwrap() && postcard::from_bytes(&bytes) == Ok(order)
    );

    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    struct Row(
        #[serde(with = "flakegen::serde::typed_number")] OrderId,
        #[serde(with = "flakegen::serde::typed_number::option")] Option<OrderId>,
    );
    let text = serde_json::to_string(&Row(order, Some(order))).unwrap();
    assert!(
        text == format!("[{ID},{ID}]")
            && serde_json::from_str::<Row>(&text).unwrap() == Row(order, Some(order))
    );

    let settings: (flakegen::Layout, Format) =
        serde_json::from_str(r#"["twitter", "Base32"]"#).unwrap();
    assert_eq!(settings, (flakegen::Layout::TWITTER, Format::Base32));
    assert_eq!(
        serde_json::from_value::<(_, _)>(serde_json::to_value(settings).unwrap()).unwrap(),
        settings
    );
    assert!(serde_json::from_str::<Id>(r#"{"$gt": "5"}"#).is_err());
}

#[test]
fn ids_have_a_const_form_and_bytes_that_sort_and_settings_have_names() {
    assert_eq!((Id::new(1 << 63), ID.get()), (None, 1212092628029698048));
    let ids = [0, 255, 256, 1 << 40, i64::MAX as u64].map(|value| Id::new(value).unwrap());
    assert!(ids.map(Id::to_be_bytes).is_sorted());
    assert_eq!(ids.map(|id| Id::from_be_bytes(id.to_be_bytes()).unwrap()), ids);
    assert_fails(Id::from_be_bytes([0x80; 8]), InvalidId, &["too large"]);

    for format in [Format::Decimal, Format::Base32, Format::Base62, Format::Hex] {
        assert_eq!(format!(" \"{format}\"\n").to_uppercase().parse::<Format>().unwrap(), format);
    }
    assert_fails("base64".parse::<Format>(), InvalidConfig, &["base64", "base62"]);
    assert_eq!(LeaseExpired.to_string(), "lease_expired");
}
