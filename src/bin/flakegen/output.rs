//! Standard output: tables, and long runs of lines.

use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use flakegen::Id;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::failure::{Failure, Outcome};
use crate::form::LineForm;

const BATCH: u64 = 4096;
/// A longer cell sticks out, instead of widening its whole column.
const WIDEST: usize = 128;
const LONG_RUN: Duration = Duration::from_millis(500);

pub type Out = BufWriter<StdoutLock<'static>>;

/// Standard output with a buffer, which the caller has to flush.
pub fn out() -> Out {
    BufWriter::with_capacity(1 << 16, io::stdout().lock())
}

/// Prints rows in aligned columns.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Outcome {
    let rows: Vec<_> = std::iter::once(header.map(str::to_owned)).chain(rows).collect();
    let width = |column: usize| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST)
    };
    let widths: [usize; N] = std::array::from_fn(width);
    let mut out = io::stdout().lock();
    for row in &rows {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        writeln!(out, "{}", cells.collect::<String>().trim_end())?;
    }
    Ok(())
}

/// Prints one JSON object a line.
pub fn json_lines(mut objects: impl Iterator<Item = serde_json::Value>) -> Outcome {
    let mut out = io::stdout().lock();
    Ok(objects.try_for_each(|object| writeln!(out, "{object}"))?)
}

/// Prints `count` IDs from `fill`, one a line.
pub fn stream_ids(
    count: u64,
    threads: u16,
    form: &LineForm,
    fill: impl Fn(&mut [Id]) -> Outcome + Sync,
) -> Outcome {
    stream(count, threads, |count, text| {
        let mut ids = vec![Id::MIN; count];
        fill(&mut ids)?;
        Ok(ids.into_iter().try_for_each(|id| form.write_line(id, text))?)
    })
}

/// Prints `count` lines in constant memory. `write_lines` appends as many as it is asked for.
pub fn stream(
    count: u64,
    threads: u16,
    write_lines: impl Fn(usize, &mut Vec<u8>) -> Outcome + Sync,
) -> Outcome {
    let left = AtomicU64::new(count);
    let progress = Progress::new(count);
    let work = || {
        let mut text = Vec::new();
        let take_batch = |left: u64| (left > 0).then(|| left.saturating_sub(BATCH));
        while let Ok(before) = left.fetch_update(Relaxed, Relaxed, take_batch) {
            let lines = before.min(BATCH);
            text.clear();
            write_lines(lines as usize, &mut text)?;
            io::stdout().write_all(&text)?;
            progress.add(lines);
        }
        Ok(())
    };
    let work_or_stop_all = || work().inspect_err(|_: &Failure| left.store(0, Relaxed));
    std::thread::scope(|scope| {
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work_or_stop_all);
        // If the system refuses a thread, the others take over its share.
        let helpers: Vec<_> = (1..threads).flat_map(spawn).collect();
        let panicked = |_| Err(Failure::Failed("a thread panicked".to_owned()));
        let own = work_or_stop_all();
        helpers
            .into_iter()
            .map(|helper| helper.join().unwrap_or_else(panicked))
            .fold(own, Result::and)
    })
}

/// A bar on the terminal, shown only once a run whose output goes elsewhere has proved long.
struct Progress(Option<ProgressBar>);

impl Progress {
    fn new(count: u64) -> Self {
        let is_wanted = io::stderr().is_terminal() && !io::stdout().is_terminal();
        let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}, {eta} left");
        let bar = ProgressBar::with_draw_target(Some(count), ProgressDrawTarget::hidden());
        let bar = bar.with_finish(ProgressFinish::AndClear);
        Self(style.ok().filter(|_| is_wanted).map(|style| bar.with_style(style)))
    }

    fn add(&self, lines: u64) {
        let Some(bar) = &self.0 else { return };
        if bar.is_hidden() && bar.elapsed() > LONG_RUN {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        bar.inc(lines);
    }
}
