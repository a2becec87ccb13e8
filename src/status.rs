//! The statuses of a generator and of a counter. Each field is listed once, here. Its accessor is made from that
//! list, and serde, the server's metrics, Python and C all read the list through `fields`.

use std::ops::Range;
use std::time::Duration;

use crate::Error;

/// The value of one field of a [`Status`] or a [`SegmentsStatus`].
#[derive(Clone, Debug)]
pub enum StatusValue<'a> {
    /// True or false. Its name begins with `is_`.
    Flag(bool),
    /// A number that can rise and fall.
    Level(u64),
    /// A count that only rises.
    Total(u64),
    /// A length of time, if the handle has one.
    Time(Option<Duration>),
    /// A range of worker ids.
    Workers(Range<u64>),
    /// What is wrong, if anything is.
    Error(Option<&'a Error>),
}

/// Defines a status from its fields, each written as `name: Type as Kind`, where the kind is a [`StatusValue`].
/// An accessor returns a copy of its field, unless `=> Type, method` says how to borrow it.
macro_rules! status {
    ($(#[$about:meta])* $status:ident {
        $($(#[$doc:meta])* $name:ident: $type:ty as $kind:ident $(=> $borrowed:ty, $borrow:ident)?;)*
    }) => {
        $(#[$about])*
        #[derive(Clone, Debug, Default)]
        pub struct $status {
            $(pub(crate) $name: $type,)*
        }

        impl $status {
            $(status!(@accessor $(#[$doc])* $name $(, $borrowed, $borrow)?, $type, clone);)*

            /// Each field by the name of its accessor, for a log or a system of metrics. Later releases may add some.
            pub fn fields(&self) -> Vec<(&'static str, StatusValue<'_>)> {
                vec![$((stringify!($name), StatusValue::$kind(self.$name().into()))),*]
            }
        }
    };
    (@accessor $(#[$doc:meta])* $name:ident, $type:ty, $method:ident $(, $($unused:tt)*)?) => {
        $(#[$doc])*
        pub fn $name(&self) -> $type {
            self.$name.$method()
        }
    };
}

status! {
    /// The state of a generator at one moment. Taking it does no I/O and uses up no ID.
    ///
    /// Its counts only rise, so a blip between two snapshots leaves a trace.
    Status {
        /// Whether IDs can be issued: the generator is open, and its lease, clock and layout allow it.
        is_ready: bool as Flag;
        /// Whether its fixed worker ids are counted in memory that only this process and its forked
        /// children share. Another process on this host would then repeat its IDs if it used them too.
        ///
        /// That is so on a manual clock, with [`private`](crate::GeneratorBuilder::private), off Linux, and
        /// where `/dev/shm` is missing or full. A lease needs no sharing, so for one this is false.
        is_private: bool as Flag;
        /// The worker ids in use. They can change after a lease was lost.
        workers: Range<u64> as Workers;
        /// How long IDs would keep flowing if the store went away now. `None` without a lease.
        lease_remaining: Option<Duration> as Time;
        /// How far ID time is ahead of the wall clock. Zero unless the wall clock stepped back.
        clock_lead: Duration as Time;
        /// Why the latest attempt to renew the lease failed, or that another holder has taken its worker ids.
        /// `None` again once it is renewed and in use.
        last_store_error: Option<Error> as Error => Option<&Error>, as_ref;
        /// How many times the lease was renewed.
        renewals: u64 as Total;
        /// How many attempts to renew it have failed.
        failed_renewals: u64 as Total;
        /// How many calls have had to wait for a tick or a renewal.
        waits: u64 as Total;
        /// How many times the lease has moved to other worker ids.
        worker_changes: u64 as Total;
        /// How many worker ids of the pool had a damaged record when it was last read. They count as
        /// taken until they are [reset](crate::Store::reset_worker). Unlike the others, this can fall.
        damaged_records: u64 as Level;
        /// Whether the store hides which server it is on. The [quarantine](crate::Lease::quarantine) then
        /// cannot see a fail-over, unless that loses a write of a running holder.
        is_server_unknown: bool as Flag;
    }
}

status! {
    /// The state of a [`Segments`](crate::Segments) handle at one moment. Taking it does no I/O and uses up no number.
    SegmentsStatus {
        /// Whether numbers can be had: some are in hand, or the store was working when last tried.
        is_ready: bool as Flag;
        /// How many numbers are in hand.
        buffered: u64 as Level;
        /// How many numbers the latest load asked for.
        step: u64 as Level;
        /// Why the latest attempt to load a range failed. `None` again once the fault has passed.
        last_store_error: Option<Error> as Error => Option<&Error>, as_ref;
        /// How many times a call has had to wait for the store.
        waits: u64 as Total;
        /// How many attempts to load a range have failed.
        failed_loads: u64 as Total;
        /// How many fail-overs and restores this handle has met. Each stops the counter, unless it has a
        /// [skip](crate::SegmentsBuilder::skip_after_failover).
        server_changes: u64 as Total;
        /// Whether the store hides which server it is on, so that a fail-over would go unseen. Only a counter with a
        /// skip runs there.
        is_server_unknown: bool as Flag;
    }
}
