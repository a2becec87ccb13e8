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

use std::cell::RefCell;
use std::sync::Mutex;

use md5::{Digest, Md5};
use rand::rngs::{StdRng, SysRng};
use rand::{Rng, RngExt, SeedableRng};
use uuid::Builder;
#[doc(no_inline)]
pub use uuid::Uuid;

use crate::error::{Error, ErrorKind, Result};
use crate::fork::Process;
use crate::sync::lock;
use crate::text::IdText;
use crate::{Generator, Layout};

/// Unix milliseconds until the year 2248, above a counter.
const fn time_and_counter(counter_bits: u32) -> Layout {
    Layout::builder()
        .time_bits(43)
        .worker_bits(0)
        .sequence_bits(counter_bits)
        .epoch_millis(0)
        .build_const()
        .unwrap()
}

const V7: Layout = time_and_counter(20);
/// The counter stands for the time within the millisecond, which has 10,000 units.
const V1: Layout = time_and_counter(13);
/// From 1582-10-15 to 1970, in units of 100 ns.
const GREGORIAN_OFFSET: u64 = 122_192_928_000_000_000;

/// A time-ordered UUID: Unix milliseconds, a 20-bit counter and 54 random bits.
///
/// It comes from the same lock-free core as an [`Id`](crate::Id): if one call returns before
/// another starts, on any thread of the process, its UUID is the smaller.
///
/// # Errors
///
/// [`ErrorKind::System`] if the operating system gives no random bytes, and
/// [`ErrorKind::LayoutEnded`] from the year 2248.
#[inline]
pub fn v7() -> Result<Uuid> {
    const VERSION: u64 = 7 << 12;
    const VARIANT: u64 = 2 << 62;
    // Whole words throughout: setting single bytes, as uuid's builder does, stalls the next load.
    let (id, random) = with_local(|local| Ok((local.v7.next_id()?, local.random.next_u64())))?;
    let parts = V7.decode(id);
    let high = (parts.unix_millis() << 16) + VERSION + (parts.sequence() >> 8);
    let low = VARIANT + ((parts.sequence() & 0xff) << 54) + (random >> 10);
    Ok(Uuid::from_u64_pair(high, low))
}

/// A random UUID.
///
/// # Errors
///
/// As for [`v7`].
pub fn v4() -> Result<Uuid> {
    with_local(|local| Ok(Builder::from_random_bytes(local.random.random()).into_uuid()))
}

/// A version 1 UUID with a node that is random for each process, so that no MAC address leaks.
///
/// These do not sort by time; prefer [`v7`] where you can choose.
///
/// # Errors
///
/// As for [`v7`].
pub fn v1() -> Result<Uuid> {
    with_local(|local| local.v1(local.identity.node))
}

/// A version 1 UUID with the given node. Give each process its own: two that share one are told
/// apart only by a random 14-bit clock sequence.
///
/// # Errors
///
/// As for [`v7`].
pub fn v1_with_node(node: [u8; 6]) -> Result<Uuid> {
    with_local(|local| local.v1(node))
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

/// What tells this process's version 1 UUIDs from those of others.
#[derive(Clone, Copy)]
struct Identity {
    process: Process,
    node: [u8; 6],
    clock_sequence: u16,
}

/// One thread's state. Generators on one layout share their word, so threads stay in order.
struct Local {
    identity: Identity,
    random: StdRng,
    v7: Generator,
    v1: Generator,
}

impl Local {
    fn new() -> Result<Self> {
        static IDENTITY: Mutex<Option<Identity>> = Mutex::new(None);
        let process = Process::current()?;
        let refused =
            |error| Error::new(ErrorKind::System, format!("cannot get random bytes: {error}"));
        let mut random = StdRng::try_from_rng(&mut SysRng).map_err(refused)?;
        let mut fresh =
            Identity { process, node: random.random(), clock_sequence: random.random() };
        // The multicast bit marks a node that is no MAC address.
        fresh.node[0] |= 1;
        let identity = {
            let _no_fork = process.hold_off_forks();
            let mut identity = lock(&IDENTITY);
            identity.take_if(|identity| identity.process != process);
            *identity.get_or_insert(fresh)
        };
        let on = |layout| Generator::builder().layout(layout).worker(0).build();
        Ok(Self { identity, random, v7: on(V7)?, v1: on(V1)? })
    }

    fn v1(&self, node: [u8; 6]) -> Result<Uuid> {
        let parts = V1.decode(self.v1.next_id()?);
        let ticks = GREGORIAN_OFFSET + parts.unix_millis() * 10_000 + parts.sequence();
        Ok(Builder::from_gregorian_timestamp(ticks, self.identity.clock_sequence, &node)
            .into_uuid())
    }
}

thread_local!(static LOCAL: RefCell<Option<Local>> = const { RefCell::new(None) });

#[inline(always)]
fn with_local<T>(make: impl Fn(&mut Local) -> Result<T>) -> Result<T> {
    let if_ready = |local: &RefCell<Option<Local>>| {
        local
            .borrow_mut()
            .as_mut()
            .filter(|local| !local.identity.process.is_inherited())
            .map(&make)
    };
    LOCAL.try_with(if_ready).ok().flatten().unwrap_or_else(|| with_new_local(&make))
}

#[cold]
fn with_new_local<T>(make: &dyn Fn(&mut Local) -> Result<T>) -> Result<T> {
    let mut new = Local::new()?;
    let made = make(&mut new);
    // A thread that is exiting has nowhere to keep it.
    LOCAL.try_with(|local| local.replace(Some(new))).ok();
    made
}
