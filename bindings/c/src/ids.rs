//! Snowflake IDs.

use std::ffi::c_char;

use flakegen::{Generator, Settings, Store, Topic};

use crate::boundary::{
    Code, Outcome, given, guard, open, put, put_text, read_options, read_settings, required_text,
    room, settings_from, text, with_warnings,
};

const TOPICS: &[Topic] = &[Topic::General, Topic::Generator, Topic::Lease];

/// A generator of Snowflake IDs.
pub struct Ids(Generator, Option<Store>);

/// Set `size` to its `sizeof`. Any other field that is zero has its default.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct LeaseOptions {
    pub size: usize,
    /// IDs outlast a store's outage by three quarters of this.
    pub ttl_millis: u64,
    /// The worker ids to choose from, the end exclusive.
    pub pool_start: u64,
    pub pool_end: u64,
    /// Take a free worker id at random even if FLAKEGEN_SCATTER is false.
    pub scatter: bool,
}

#[repr(C)]
pub struct Status {
    pub is_ready: bool,
    /// The store hides its fail-overs.
    pub is_server_unknown: bool,
    pub worker: u64,
    /// How long IDs would keep flowing if the store went away now, or -1 without a lease.
    pub lease_remaining_millis: i64,
    pub clock_lead_millis: u64,
    pub renewals: u64,
    pub failed_renewals: u64,
    pub waits: u64,
    pub worker_changes: u64,
    /// Room for later releases.
    pub reserved: [u64; 8],
}

fn build(settings: &Settings) -> Outcome<Ids> {
    let store = settings.text("store").map(|_| settings.store()).transpose()?;
    Ok(Ids(settings.generator_builder(store.as_ref())?.build()?, store))
}

/// Opens a generator. `settings` is text such as "namespace=orders ttl=2m", or null, and the FLAKEGEN_*
/// variables give the rest. With a store, it waits until it has leased a worker id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_open(settings: *const c_char, out: *mut *mut Ids) -> Code {
    // SAFETY: the caller's pointers are null or valid.
    unsafe { open(out, || build(&read_settings(settings, TOPICS, "a generator")?)) }
}

/// As flakegen_open, with the settings `worker` and `layout`. `layout` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_open_worker(
    worker: u64,
    layout: *const c_char,
    out: *mut *mut Ids,
) -> Code {
    // SAFETY: the caller's pointers are null or valid.
    unsafe {
        open(out, || {
            let layout = text(layout, "layout")?.map(str::to_owned);
            build(&settings_from(&[("worker", Some(worker.to_string())), ("layout", layout)])?)
        })
    }
}

/// As flakegen_open, with the settings `store`, `namespace` and `layout`. `layout` and `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_open_store(
    url: *const c_char,
    name: *const c_char,
    layout: *const c_char,
    options: Option<&LeaseOptions>,
    out: *mut *mut Ids,
) -> Code {
    let make = || {
        // SAFETY: the caller's pointers are null or valid.
        let (url, name, layout) = unsafe {
            (required_text(url, "url")?, required_text(name, "name")?, text(layout, "layout")?)
        };
        let options = read_options(options, |options| options.size)?;
        let pool = options.pool_start..options.pool_end;
        build(&settings_from(&[
            ("store", Some(url.to_owned())),
            ("namespace", Some(name.to_owned())),
            ("layout", layout.map(str::to_owned)),
            ("ttl", (options.ttl_millis != 0).then(|| format!("{}ms", options.ttl_millis))),
            ("pool", (pool != (0..0)).then(|| format!("{pool:?}"))),
            ("scatter", options.scatter.then(|| "true".to_owned())),
        ])?)
    };
    // SAFETY: the caller's pointer is null or valid.
    unsafe { open(out, make) }
}

/// Gives the next ID. It waits out a used-up millisecond, and up to 5 s for an overdue renewal.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_next(ids: Option<&Ids>, out: *mut i64) -> Code {
    // SAFETY: the caller's pointer is null or valid.
    unsafe { put(out, || Ok(given(ids, "ids")?.0.next_id()?.into())) }
}

/// Gives the next ID, and never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_try_next(ids: Option<&Ids>, out: *mut i64) -> Code {
    // SAFETY: the caller's pointer is null or valid.
    unsafe { put(out, || Ok(given(ids, "ids")?.0.try_next_id()?.into())) }
}

/// Writes `count` rising IDs. After a failure, use none of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_fill(ids: Option<&Ids>, out: *mut i64, count: usize) -> Code {
    // SAFETY: the caller's pointer is null, or has room for `count`.
    guard(|| Ok(given(ids, "ids")?.0.fill(unsafe { room(out, count) }?)?))
}

/// Writes the whole status as a JSON object, with the store's `warnings`. 4,096 bytes are enough as a rule.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_status_json(
    ids: Option<&Ids>,
    out: *mut c_char,
    size: usize,
) -> Code {
    let json =
        |Ids(ids, store): &Ids| with_warnings(serde_json::json!(ids.status()), store.as_ref());
    // SAFETY: the caller's pointer is null, or has room for `size`.
    unsafe { put_text(out, size, || given(ids, "ids").map(json)) }
}

/// Gives the main fields of the status. Like flakegen_status_json, it does no I/O.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_get_status(ids: Option<&Ids>, out: *mut Status) -> Code {
    let snapshot = || {
        let status = given(ids, "ids")?.0.status();
        Ok(Status {
            is_ready: status.is_ready(),
            is_server_unknown: status.is_server_unknown(),
            worker: status.workers().start,
            lease_remaining_millis: status.lease_remaining().map_or(-1, |t| t.as_millis() as i64),
            clock_lead_millis: status.clock_lead().as_millis() as u64,
            renewals: status.renewals(),
            failed_renewals: status.failed_renewals(),
            waits: status.waits(),
            worker_changes: status.worker_changes(),
            reserved: [0; 8],
        })
    };
    // SAFETY: the caller's pointer is null or valid.
    unsafe { put(out, snapshot) }
}

/// Releases the lease, and frees the handle whatever the code. In a child process it leaves the parent's lease
/// alone. `ids` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn flakegen_close(ids: Option<Box<Ids>>) -> Code {
    guard(|| Ok(ids.map_or(Ok(()), |ids| ids.0.close())?))
}
