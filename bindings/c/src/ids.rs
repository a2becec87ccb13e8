//! Snowflake IDs.

use std::ffi::c_char;
use std::time::Duration;

use flakegen::{Generator, Id, Layout, Lease, Store};

use crate::boundary::{
    Code, FLAKEGEN_INVALID_ID, Failure, Outcome, check_size, given, guard, open, put, room, text,
};

/// A generator of Snowflake IDs.
pub struct Ids(Generator);

/// Set `size` to its `sizeof`. Any other field that is zero has its default.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct LeaseOptions {
    pub size: usize,
    /// IDs outlast a store's outage by three quarters of this. The default is 10 s; in production take 120 s.
    pub ttl_millis: u64,
    /// The worker ids to choose from, the end exclusive. The default is all.
    pub pool_start: u64,
    pub pool_end: u64,
    /// Take a free worker id at random, instead of the lowest.
    pub scatter: bool,
    /// Fail if the namespace does not exist.
    pub no_create: bool,
}

#[repr(C)]
pub struct Parts {
    pub unix_millis: u64,
    pub worker: u64,
    pub sequence: u64,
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

unsafe fn read_layout(layout: *const c_char) -> Outcome<Layout> {
    // SAFETY: the caller's pointer is null or valid.
    Ok(unsafe { text(layout, "layout") }?.map_or(Ok(Layout::DEFAULT), str::parse)?)
}

/// Opens a generator on a worker id that no other process may use. `layout` is a preset's name or a layout's
/// text, or null for the default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_open_worker(
    worker: u64,
    layout: *const c_char,
    out: *mut *mut Ids,
) -> Code {
    // SAFETY: the caller's pointers are null or valid.
    unsafe {
        open(out, || {
            Ok(Ids(Generator::builder().layout(read_layout(layout)?).worker(worker).build()?))
        })
    }
}

/// Opens a generator that leases a worker id from the store at `url`, in the namespace `name`. `layout` and
/// `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_open_store(
    url: *const c_char,
    name: *const c_char,
    layout: *const c_char,
    options: Option<&LeaseOptions>,
    out: *mut *mut Ids,
) -> Code {
    let build = || {
        // SAFETY: the caller's pointers are null or valid.
        let (url, name, layout) =
            unsafe { (text(url, "url")?, text(name, "name")?, read_layout(layout)?) };
        options.map(|options| check_size::<LeaseOptions>(options.size)).transpose()?;
        let (name, options) = (given(name, "name")?, options.copied().unwrap_or_default());
        let mut lease = Lease::new(&Store::open(given(url, "url")?)?, name)
            .scatter(options.scatter)
            .create(!options.no_create);
        if options.ttl_millis != 0 {
            lease = lease.ttl(Duration::from_millis(options.ttl_millis));
        }
        if (options.pool_start, options.pool_end) != (0, 0) {
            lease = lease.pool(options.pool_start..options.pool_end);
        }
        Ok(Ids(Generator::builder().layout(layout).lease(lease).build()?))
    };
    // SAFETY: the caller's pointer is null or valid.
    unsafe { open(out, build) }
}

/// Gives the next ID. It waits out a used-up millisecond, and up to a second for an overdue renewal.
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

/// Takes an ID apart. `layout` may be null for the default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_decode(id: i64, layout: *const c_char, out: *mut Parts) -> Code {
    let decode = || {
        // SAFETY: the caller's pointer is null or valid.
        let (layout, id) = (unsafe { read_layout(layout) }?, Id::try_from(id)?);
        if !layout.fits(id) {
            let message = format!("{id} has more bits than the layout {layout}");
            return Err(Failure::Own(FLAKEGEN_INVALID_ID, message));
        }
        let parts = layout.decode(id);
        let (unix_millis, worker) = (parts.unix_millis(), parts.worker());
        Ok(Parts { unix_millis, worker, sequence: parts.sequence() })
    };
    // SAFETY: the caller's pointer is null or valid.
    unsafe { put(out, decode) }
}

/// Gives a snapshot for a health check, with no I/O.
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
/// alone, and gives FLAKEGEN_FORKED. `ids` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn flakegen_close(ids: Option<Box<Ids>>) -> Code {
    guard(|| Ok(ids.map_or(Ok(()), |ids| ids.0.close())?))
}
