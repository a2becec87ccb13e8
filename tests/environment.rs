//! A single test, since it changes the process's environment.

use flakegen::worker_from_env;

#[test]
fn a_bad_variable_is_an_error_that_names_the_cause_and_never_worker_0() {
    let with = |value: &str| {
        // SAFETY: this is the only test of this process, so no other thread reads the environment.
        unsafe { std::env::set_var("ORDERS_WORKER", value) };
        worker_from_env("ORDERS_WORKER").map_err(|error| error.to_string())
    };
    let unset = worker_from_env("ORDERS_WORKER").unwrap_err().to_string();
    assert!(unset.contains("ORDERS_WORKER is not set"), "{unset}");
    for (value, cause) in
        [("", "is empty"), (" \"\" ", "is empty"), ("abc", "\"abc\""), ("-1", "\"-1\"")]
    {
        assert!(with(value).unwrap_err().contains(cause), "{value:?}");
    }
    for value in ["7", " 7\r\n", "\"7\"", "\u{feff}7"] {
        assert_eq!(with(value), Ok(7));
    }
}
