use std::collections::HashSet;
use std::io::{BufRead, BufReader};

use flakegen::{Id, Layout};

use crate::{command, run};

pub fn ids(output: &str) -> Vec<Id> {
    output.lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn prints_rising_ids_of_the_worker_and_layout_asked_for() {
    let ids = ids(&run("generate --worker 300 --layout sonyflake -n 1000").ok());
    assert!(ids.len() == 1000 && ids.is_sorted_by(|a, b| a < b));
    assert!(ids.iter().all(|&id| Layout::SONYFLAKE.decode(id).worker() == 300));
    assert_eq!(run("generate --worker 1 -n 0").ok(), "");
}

#[test]
fn threads_print_exactly_the_count_with_no_repeat() {
    let ids = ids(&run("generate --threads 3 --workers 0..256 -n 100001").ok());
    assert_eq!((ids.len(), HashSet::<Id>::from_iter(ids).len()), (100_001, 100_001));
}

#[test]
fn quick_restarts_on_one_worker_never_repeat() {
    let output: String =
        (0..20).map(|_| run("generate --worker 1 --layout sonyflake -n 3").ok()).collect();
    assert!(ids(&output).is_sorted_by(|a, b| a < b));
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let mut child =
        command("generate --worker 1 --threads 2 -n 18446744073709551615").spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[test]
fn a_wrong_call_exits_with_2_and_a_failure_with_1() {
    run("generate").fails(2, "no worker id");
    run("generate --worker 1024").fails(2, "0..=1023");
    run("generate --worker 1 --workers 0..2").fails(2, "cannot be used with");
    run("generate --workers 0-5").fails(2, "A..B");
    run("generate --worker 1 --threads 0").fails(2, "1..=1024");
    run("generate --worker 1 --layout nope").fails(2, "unknown layout");
    run("generate --worker 1 --layout baidu").fails(1, "2024-11-20");
}

#[test]
fn layouts_lists_every_preset_in_a_form_that_parses() {
    let output = run("layouts").ok();
    let row = |line: &str| line.split_whitespace().last().unwrap().parse::<Layout>().unwrap();
    assert!(output.lines().skip(1).map(row).eq(Layout::presets().map(|preset| preset.1)));
}

#[test]
fn a_wait_for_a_long_tick_is_announced() {
    let epoch = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() - 100;
    let layout = format!("time=30,worker=1,sequence=1,epoch={epoch},tick=2500ms");
    let run = crate::run(&format!("generate --layout {layout} --worker 0 -n 3"));
    assert_eq!((run.code, run.out.lines().count()), (0, 3));
    assert!(run.err.lines().last().unwrap().contains("this tick are used up"), "{}", run.err);
}
