//! Text forms, UUIDs and ULIDs. Inputs are random 19-digit IDs, hidden from the optimiser.

use std::hint::black_box;

use ferroid::base32::Base32Ext;
use ferroid::generator::LockMonoUlidGenerator;
use ferroid::id::{SnowflakeTwitterId, ULID};
use ferroid::time::CachedClock;
use flakegen::{Format, Id};

use crate::harness::{BURST, BURST_ROUNDS, Measurement, interleave, time_burst, unique_burst};
use crate::table::Run;

/// A measurement of `work` on each of `inputs`.
fn each<'a, I, O>(inputs: &'a [I], work: impl Fn(&I) -> O + 'a) -> Measurement<'a> {
    Box::new(move || {
        time_burst(|| inputs.iter().for_each(|input| _ = black_box(work(black_box(input)))))
    })
}

pub fn rows(run: &Run) {
    let mut random = fastrand::Rng::with_seed(1);
    let ids: Vec<_> = (0..BURST).map(|_| Id::try_from(random.i64(1 << 60..)).unwrap()).collect();
    let texts = |format| ids.iter().map(|id| id.encode(format).to_string()).collect::<Vec<_>>();
    let (base32, base62) = (texts(Format::Base32), texts(Format::Base62));
    let ferroid_id = |id: &Id| SnowflakeTwitterId::from_raw((*id).into());
    for (id, text) in ids.iter().zip(base32.iter().zip(&base62)) {
        assert_eq!(
            (text.0, text.1),
            (&ferroid_id(id).encode().as_string(), &base62::encode(u64::from(*id)))
        );
    }

    run.row("base32 encode", "ferroid", || {
        let ours = |id: &Id| black_box(id.encode(Format::Base32).as_str()).len();
        let theirs = |id: &Id| black_box(ferroid_id(id).encode().as_str()).len();
        interleave(BURST_ROUNDS, [each(&ids, ours)], each(&ids, theirs))
    });
    run.row("base32 decode", "ferroid", || {
        let ours = |text: &String| Id::parse(text, Format::Base32).unwrap();
        let theirs = |text: &String| SnowflakeTwitterId::decode(text).unwrap();
        interleave(BURST_ROUNDS, [each(&base32, ours)], each(&base32, theirs))
    });
    run.row("base62 encode", "base62", || {
        let ours = |id: &Id| black_box(id.encode(Format::Base62).as_str()).len();
        let theirs = |id: &Id| {
            let mut digits = [0; 22];
            let length = base62::encode_bytes(u64::from(*id), &mut digits).unwrap();
            black_box(&digits[..length]).len()
        };
        interleave(BURST_ROUNDS, [each(&ids, ours)], each(&ids, theirs))
    });
    run.row("base62 decode", "base62", || {
        let ours = |text: &String| Id::parse(text, Format::Base62).unwrap();
        interleave(
            BURST_ROUNDS,
            [each(&base62, ours)],
            each(&base62, |text| base62::decode(text).unwrap()),
        )
    });

    let v7 = || unique_burst(|| flakegen::uuid::v7().unwrap());
    run.row("UUID v7", "uuid `now_v7`", || {
        interleave(BURST_ROUNDS, [v7()], unique_burst(uuid::Uuid::now_v7))
    });
    run.row("UUID v7", "fast-uuid-v7", || {
        interleave(BURST_ROUNDS, [v7()], unique_burst(fast_uuid_v7::gen_id_u128))
    });

    let ours = || unique_burst(|| flakegen::ulid::new().unwrap());
    run.row("ULID", "ulid behind a mutex", || {
        let peer = std::sync::Mutex::new(ulid::Generator::new());
        interleave(
            BURST_ROUNDS,
            [ours()],
            unique_burst(|| peer.lock().unwrap().generate().unwrap()),
        )
    });
    run.row("ULID", "ferroid, which locks", || {
        let clock = CachedClock::<1>::with_epoch(ferroid::time::UNIX_EPOCH);
        let peer = LockMonoUlidGenerator::<ULID, _, _>::new(clock, ferroid::rand::ThreadRandom);
        interleave(
            BURST_ROUNDS,
            [ours()],
            unique_burst(|| peer.try_next_id(|_| std::hint::spin_loop()).unwrap()),
        )
    });
}
