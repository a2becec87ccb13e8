//! UUIDs, as the `uuid` crate's type. Needs the `uuid` feature.
//!
//! The random and timed ones are safe across `fork`: a child draws new random numbers, and never
//! continues its parent's. A thread's first call sets up its state, which can take a few
//! milliseconds; after that, none locks or allocates.
//!
//! ```
//! use flakegen::uuid;
//!
//! let (first, second) = (uuid::v7()?, uuid::v7()?);
//! assert!(first < second);
//! assert_eq!(uuid::java_name(b"a").to_string(), "0cc175b9-c0f1-36a8-b1c3-99e269772661");
//! # Ok::<(), flakegen::Error>(())
//! ```

use std::cell::Cell;
use std::sync::Mutex;
use std::time::SystemTime;

use md5::{Digest, Md5};
use rand::RngExt;
use uuid::Builder;
#[doc(no_inline)]
pub use uuid::Uuid;

use super::thread_state::{self, COUNTER_BITS, ThreadState, time_and_counter};
use crate::error::Result;
use crate::id::text::IdText;
use crate::sys::fork::{Process, with_lock};
use crate::{Generator, Layout};

/// The counter stands for the time within the millisecond, which has 10,000 units.
const V1_LAYOUT: Layout = time_and_counter(13);
/// From 1582-10-15 to 1970, in units of 100 ns.
const GREGORIAN_OFFSET: u64 = 122_192_928_000_000_000;

/// A time-ordered UUID: Unix milliseconds, a 20-bit counter and 54 random bits.
///
/// It comes from the same lock-free core as an [`Id`](crate::Id): if one call returns before
/// another starts, on any thread of the process, its UUID is the smaller.
///
/// # Errors
///
/// [`System`](crate::ErrorKind::System) if the operating system gives no random bytes, and
/// [`LayoutEnded`](crate::ErrorKind::LayoutEnded) from the year 2248.
#[inline(always)]
pub fn v7() -> Result<Uuid> {
    const VERSION: u64 = 7 << 12;
    const VARIANT: u64 = 2 << 62;
    // Whole words throughout: setting single bytes, as uuid's builder does, stalls the next load.
    let (ordered, random) = thread_state::next()?;
    let high = (ordered >> COUNTER_BITS << 16) + VERSION + ((ordered >> 8) & 0xfff);
    let low = VARIANT + ((ordered & 0xff) << 54) + (random >> 10);
    Ok(Uuid::from_u64_pair(high, low))
}

/// A version 7 UUID with the given time and 74 random bits, as for a row that exists already.
/// Those of one millisecond are in no order.
///
/// # Errors
///
/// [`InvalidId`](crate::ErrorKind::InvalidId) for a time before 1970 or past 48 bits, and otherwise as for [`v7`].
pub fn v7_at(time: SystemTime) -> Result<Uuid> {
    let (millis, random) = thread_state::at(time)?;
    let [random @ .., _, _, _, _, _, _] = random.to_be_bytes();
    Ok(Builder::from_unix_timestamp_millis(millis, &random).into_uuid())
}

/// A random UUID.
///
/// # Errors
///
/// As for [`v7`].
pub fn v4() -> Result<Uuid> {
    thread_state::with(|state| Ok(Builder::from_random_bytes(state.random.random()).into_uuid()))
}

/// A version 1 UUID with a node that is random for each process, so that no MAC address leaks.
///
/// These do not sort by time; prefer [`v7`] where you can choose.
///
/// # Errors
///
/// As for [`v7`].
pub fn v1() -> Result<Uuid> {
    thread_state::with(|state| next_v1(state, None))
}

/// A version 1 UUID with the given node. Give each process its own: two that share one are told
/// apart only by a random 14-bit clock sequence.
///
/// # Errors
///
/// As for [`v7`].
pub fn v1_with_node(node: [u8; 6]) -> Result<Uuid> {
    thread_state::with(|state| next_v1(state, Some(node)))
}

/// The UUID of `name` in `namespace`, by MD5.
pub fn v3(namespace: &Uuid, name: &[u8]) -> Uuid {
    Uuid::new_v3(namespace, name)
}

/// The UUID of `name` in `namespace`, by SHA-1.
pub fn v5(namespace: &Uuid, name: &[u8]) -> Uuid {
    Uuid::new_v5(namespace, name)
}

/// What Java's `UUID.nameUUIDFromBytes` gives: version 3 with no namespace, which is not the same
/// as the nil namespace.
pub fn java_name(name: &[u8]) -> Uuid {
    Builder::from_md5_bytes(Md5::digest(name).into()).into_uuid()
}

/// The 8-character "short UUID" that is common in Java code: each 16-bit group modulo 62, as
/// `a-z`, `0-9` or `A-Z`.
///
/// **It is not unique**, and cannot be reversed. From random UUIDs it has at most 47.6 bits: the
/// chance of a collision is 1% at about 2.1 million values, and 50% at about 17.4 million. The
/// `opaque` feature has 8-character codes that never collide.
pub fn short(uuid: &Uuid) -> IdText {
    const DIGITS: &[u8; 62] = b"abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let groups = uuid.as_bytes().as_chunks::<2>().0;
    IdText::new::<8>(std::array::from_fn(|n| {
        DIGITS[usize::from(u16::from_be_bytes(groups[n])) % 62]
    }))
}

/// What tells this process's version 1 UUIDs from those of others, and what keeps them apart.
#[derive(Clone)]
struct V1 {
    process: Process,
    node: [u8; 6],
    clock_sequence: u16,
    ordered: Generator,
}

impl V1 {
    #[cold]
    fn of_process(ThreadState { process, random, .. }: &mut ThreadState) -> Result<Self> {
        static SHARED: Mutex<Option<V1>> = Mutex::new(None);
        let ordered = thread_state::ordered(V1_LAYOUT)?;
        let (mut node, clock_sequence): ([u8; 6], _) = random.random();
        // The multicast bit marks a node that is no MAC address.
        node[0] |= 1;
        Ok(with_lock(&SHARED, |shared| {
            shared.take_if(|shared| shared.process != *process);
            shared.get_or_insert(Self { process: *process, node, clock_sequence, ordered }).clone()
        }))
    }
}

fn next_v1(state: &mut ThreadState, node: Option<[u8; 6]>) -> Result<Uuid> {
    thread_local!(static OWN: Cell<Option<V1>> = const { Cell::new(None) });
    let own = OWN.try_with(Cell::take).ok().flatten().filter(|own| own.process == state.process);
    let own = own.map_or_else(|| V1::of_process(state), Ok)?;
    let parts = V1_LAYOUT.decode(own.ordered.next_id()?);
    let ticks = GREGORIAN_OFFSET + parts.unix_millis() * 10_000 + parts.sequence();
    let uuid =
        Builder::from_gregorian_timestamp(ticks, own.clock_sequence, &node.unwrap_or(own.node));
    // A thread that is exiting has nowhere to keep it.
    OWN.try_with(|kept| kept.set(Some(own))).ok();
    Ok(uuid.into_uuid())
}
