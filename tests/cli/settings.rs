//! The `FLAKEGEN_*` variables, which every front end reads through the same code.

use flakegen::Layout;

use crate::{Run, command, finish};

fn with(variables: &[(&str, &str)], line: &str) -> Run {
    finish(command(line).envs(variables.iter().copied()), b"")
}

fn worker_of(run: Run, layout: Layout) -> u64 {
    layout.decode(run.ok().trim().parse().unwrap()).worker()
}

#[test]
fn variables_are_read_as_they_are_pasted() {
    let variables = [("FLAKEGEN_WORKER", "\"300\"\r"), ("FLAKEGEN_LAYOUT", " sonyflake")];
    assert_eq!(worker_of(with(&variables, "generate"), Layout::SONYFLAKE), 300);
}

#[test]
fn an_argument_wins_over_a_variable() {
    for variable in [("FLAKEGEN_WORKER", "3"), ("FLAKEGEN_WORKERS", "0..2")] {
        assert_eq!(worker_of(with(&[variable], "generate --worker 4"), Layout::DEFAULT), 4);
    }
}

#[test]
fn a_variable_that_is_empty_foreign_or_of_no_use_is_ignored() {
    let variables = [("FLAKEGEN_STORE", ""), ("FLAKEGEN_PORT", "tcp"), ("FLAKEGEN_TTL", "2m")];
    with(&variables, "generate --worker 4").ok();
}

#[test]
fn a_bad_variable_is_refused_by_name() {
    with(&[("FLAKEGEN_TTL", "10")], "generate --store memory:").fails(2, "FLAKEGEN_TTL: expected");
}

#[test]
fn a_misspelt_variable_is_refused() {
    for slip in ["NAMESPCE", "NAMESPACES", "NAMESAPCE", "NAME_SPACE"] {
        with(&[(&format!("FLAKEGEN_{slip}"), "orders")], "generate --store memory:")
            .fails(2, "did you mean FLAKEGEN_NAMESPACE?");
    }
}
