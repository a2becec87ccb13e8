//! Text that parses is the ID's own text, up to the documented aliases.

#![no_main]

use std::sync::LazyLock;

use flakegen::{Format, Id, Opaque, OpaqueKeys};

flakegen::typed_id!(OrderId, "ord");

static OPAQUE: LazyLock<Opaque> = LazyLock::new(|| Opaque::new(&[7; 32]));

libfuzzer_sys::fuzz_target!(|text: &str| {
    let base32 = text.to_ascii_uppercase().replace('O', "0").replace(['I', 'L'], "1");
    let decimal = format!("{:0>1}", text.trim_start_matches('0'));
    let hex = text.to_ascii_lowercase();
    let forms = [
        (Format::Decimal, &*decimal),
        (Format::Base32, &base32),
        (Format::Base62, text),
        (Format::Hex, &hex),
    ];
    for (format, canonical) in forms {
        if let Ok(id) = Id::parse(text, format) {
            assert_eq!(id.encode(format).as_str(), canonical);
        }
    }
    if let Ok(id) = OPAQUE.decode(text) {
        assert_eq!(OPAQUE.encode(id).as_str(), text);
    }
    if let Ok(number) = OPAQUE.decode_code(text) {
        assert_eq!(OPAQUE.encode_code(number).unwrap().as_str(), text);
    }
    let keys = OpaqueKeys::new('a', OPAQUE.clone()).unwrap();
    if let Ok(id) = keys.decode(text) {
        assert_eq!(keys.encode(id).as_str(), text);
    }
    if let Ok(id) = text.parse::<OrderId>() {
        assert_eq!(id.to_string()[4..], base32[4..]);
    }
    text.parse::<Format>().ok();
    flakegen::worker_from_pod_name(text).ok();
});
