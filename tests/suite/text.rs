use flakegen::ErrorKind::InvalidId;
use flakegen::Format::{self, Base32, Base62, Decimal, Hex};
use flakegen::{Id, Layout};

use crate::support::{START, assert_fails};

const FORMATS: [Format; 4] = [Decimal, Base32, Base62, Hex];

/// What the first release wrote, worked out by a separate implementation. It must never change.
pub fn pinned_forms() -> impl Iterator<Item = (Id, Vec<&'static str>)> {
    let rows = include_str!("../fixtures/forms.tsv")
        .lines()
        .skip(1)
        .map(|line| line.split('\t').collect::<Vec<_>>());
    rows.map(|row| (row[0].parse::<i64>().unwrap().try_into().unwrap(), row))
}

pub fn random_id(random: &mut fastrand::Rng) -> Id {
    Id::try_from(random.u64(..) >> random.u32(1..64)).unwrap()
}

#[test]
fn text_forms_and_buckets_are_as_first_released() {
    for (id, row) in pinned_forms() {
        for (format, text) in FORMATS.into_iter().zip(&row) {
            assert_eq!(id.encode(format).as_str(), *text);
            assert_eq!(Id::parse(text, format).unwrap(), id);
        }
        assert_eq!([16, 1000].map(|buckets| id.bucket(buckets).to_string()), row[7..]);
    }
}

#[test]
fn every_form_round_trips_and_the_fixed_ones_sort_as_the_numbers_do() {
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..20_000 {
        let (a, b) = (random_id(&mut random), random_id(&mut random));
        assert_eq!(a.encode(Decimal).to_string(), a.to_string());
        for format in FORMATS {
            assert_eq!(Id::parse(&a.encode(format), format).unwrap(), a);
            if format != Decimal {
                assert_eq!(a.encode(format).as_bytes().cmp(b.encode(format).as_bytes()), a.cmp(&b));
            }
        }
    }
}

#[test]
fn base32_and_hex_read_either_case_and_base32_its_look_alikes() {
    assert_eq!(
        Id::parse("oOoooooooIlLi", Base32).unwrap().encode(Base32).as_str(),
        "0000000001111"
    );
    assert_eq!(Id::parse("7zzzzzzzzzzzz", Base32).unwrap(), Id::MAX);
    assert_eq!(Id::parse("7FFFFFFFFFFFFFFF", Hex).unwrap(), Id::MAX);
}

#[test]
fn what_is_not_exactly_an_id_is_refused_with_the_cause() {
    for format in FORMATS {
        let text = Id::MIN.encode(format);
        assert_fails(Id::parse("", format), InvalidId, &["is empty"]);
        assert_fails(Id::parse(&format!("+{}", &text[1..]), format), InvalidId, &["sign"]);
        assert_fails(Id::parse(&format!("-{text}"), format), InvalidId, &["sign"]);
        assert_fails(Id::parse(&format!("{text} "), format), InvalidId, &["' '"]);
        assert_fails(Id::parse("1.21209E+18", format), InvalidId, &["spreadsheet"]);
        assert_fails(Id::parse("1,21209e+18", format), InvalidId, &["spreadsheet"]);
        assert!(
            assert_fails(Id::parse(&"9".repeat(100_000), format), InvalidId, &["..."])
                .to_string()
                .len()
                < 200
        );
    }
    for (text, format, cause) in [
        ("9223372036854775808", Decimal, "too large"),
        ("18446744073709551617", Decimal, "too large"),
        ("12.0", Decimal, "'.' at byte 2"),
        ("１２", Decimal, "'１' at byte 0"),
        ("8000000000000", Base32, "too large"),
        ("G000000000001", Base32, "too large"),
        ("0000000U00000", Base32, "base32 character 'U' at byte 7"),
        ("000000000001", Base32, "has 12 characters, and base32 takes 13"),
        ("AzL8n0Y58m8", Base62, "too large"),
        ("LygHa16AHYH", Base62, "too large"),
        ("zzzzzzzzzzz", Base62, "too large"),
        ("000000000é", Base62, "'é'"),
        ("8000000000000000", Hex, "too large"),
        ("0x00000000000001", Hex, "'x'"),
    ] {
        assert_fails(Id::parse(text, format), InvalidId, &[cause]);
    }
}

#[test]
fn buckets_are_even_on_every_layout_even_with_one_id_a_second() {
    for (name, layout) in Layout::presets() {
        let start = START.min(layout.end_millis() - 100_000_000);
        for buckets in [2, 3, 16] {
            let mut counts = vec![0_u64; buckets as usize];
            for second in 0..2_000 * buckets {
                counts[layout.compose(start + 1_000 * second, 0, 0).unwrap().bucket(buckets)
                    as usize] += 1;
            }
            assert!(counts.iter().all(|count| count.abs_diff(2_000) < 200), "{name}: {counts:?}");
        }
    }
    assert_eq!((Id::MAX.bucket(0), Id::MAX.bucket(1)), (0, 0));
}
