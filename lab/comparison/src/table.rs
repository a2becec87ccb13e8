//! The figures: each process prints its own, and the parent gathers them into a table.

use crate::harness::median;

/// One process's run of the rows.
pub struct Run {
    pub filters: Vec<String>,
}

impl Run {
    pub fn wants(&self, work: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| work.contains(filter))
    }

    /// `measure` returns nanoseconds an item: ours, and then the peer's.
    pub fn row<T: Into<Vec<f64>>>(&self, work: &str, peer: &str, measure: impl FnOnce() -> T) {
        if self.wants(work) {
            let nanos: Vec<_> = measure().into().iter().map(f64::to_string).collect();
            println!("{work}\t{peer}\t{}", nanos.join("\t"));
        }
    }
}

pub struct Row {
    pub work: String,
    pub peer: String,
    runs: Vec<Vec<f64>>,
}

impl Row {
    /// Our speed over the peer's: the median of the runs.
    pub fn ratio(&self) -> f64 {
        median(self.ratios())
    }

    fn ratios(&self) -> Vec<f64> {
        self.runs.iter().map(|run| run[1] / run[0]).collect()
    }

    fn nanos(&self, column: usize) -> String {
        match median(self.runs.iter().map(|run| run[column]).collect()) {
            nanos @ ..20.0 => format!("{nanos:.1}"),
            nanos => format!("{nanos:.0}"),
        }
    }
}

#[derive(Default)]
pub struct Table {
    pub rows: Vec<Row>,
}

impl Table {
    pub fn add_run(&mut self, printed: &str) {
        for line in printed.lines() {
            let mut fields = line.split('\t');
            let [work, peer] = [(); 2].map(|()| fields.next().unwrap().to_owned());
            let nanos = fields.map(|nanos| nanos.parse().unwrap()).collect();
            match self.rows.iter_mut().find(|row| row.work == work && row.peer == peer) {
                Some(row) => row.runs.push(nanos),
                None => self.rows.push(Row { work, peer, runs: vec![nanos] }),
            }
        }
    }

    pub fn print(&self) {
        println!("| work | against | ours, ns | theirs, ns | our speed over theirs |");
        println!("| --- | --- | --: | --: | --: |");
        for row @ Row { work, peer, .. } in &self.rows {
            let [low, high] =
                [f64::min, f64::max].map(|pick| row.ratios().into_iter().fold(f64::NAN, pick));
            let (ours, theirs, ratio) = (row.nanos(0), row.nanos(1), row.ratio());
            println!("| {work} | {peer} | {ours} | {theirs} | {ratio:.2} ({low:.2}–{high:.2}) |");
        }
    }
}
