//! The queue of a store, under requests that hang and crowds of counters.

use flakegen::{Generator, Lease};

use crate::own::Own;
use crate::support::{eventually, millis};

#[test]
fn renewals_go_on_while_earlier_ones_hang() {
    let own = Own::default();
    let store = own.open();
    let lease = |namespace| Lease::new(&store, namespace).ttl(millis(500));
    let [_stuck, healthy] = ["stuck", "healthy"]
        .map(|namespace| Generator::builder().lease(lease(namespace)).build().unwrap());
    own.stick_on(Some("stuck"));
    eventually(|| (own.state().stuck_requests >= 2).then_some(()));
    let before = healthy.status().renewals();
    eventually(|| (healthy.status().renewals() > before + 3).then_some(()));
    own.stick_on(None);
}
