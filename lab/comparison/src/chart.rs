//! The README's chart: a bar for each row that is measured against another library.

use std::fmt::Write;

use crate::table::Row;

const LABELS: f64 = 410.0;
const BARS: f64 = 330.0;
/// A larger ratio gets a full bar, or it would flatten the others.
const LONGEST: f64 = 4.0;
const TOP: usize = 58;
const PITCH: usize = 24;

pub fn svg(rows: &[Row]) -> String {
    let is_library =
        |row: &&Row| !["a ", "our ", "the "].iter().any(|word| row.peer.starts_with(word));
    // The table has the other generators' single calls, and the 128-bit IDs.
    let is_default = |row: &&Row| {
        ![
            "sharded, p",
            "clock, p",
            "leased, p",
            "p90",
            "precise clock, shared",
            "UUID",
            "ULID",
            "CPU",
        ]
        .iter()
        .any(|word| row.work.contains(word))
    };
    let bars: Vec<_> =
        rows.iter().filter(is_library).filter(is_default).map(|row| (row, row.ratio())).collect();
    let unit = BARS / LONGEST;
    let (bottom, even) = (TOP + PITCH * bars.len(), LABELS + unit);

    let mut body = String::new();
    for (index, (row, ratio)) in bars.iter().enumerate() {
        let (top, width) = (TOP + PITCH * index, ratio.min(LONGEST) * unit);
        let (work, peer) = (row.work.replace('`', ""), row.peer.replace('`', ""));
        let colour = if *ratio >= 1.05 { "#2a6fb0" } else { "#9aa5b1" };
        let (label_x, value_x, baseline) =
            (LABELS - 8.0, (LABELS + width).max(even) + 6.0, top + 13);
        writeln!(
            body,
            r##"<text x="{label_x}" y="{baseline}" text-anchor="end">{work} <tspan fill="#667">vs {peer}</tspan></text>
<rect x="{LABELS}" y="{top}" width="{width:.0}" height="17" fill="{colour}"/>
<text x="{value_x:.0}" y="{baseline}">{ratio:.1}×</text>"##
        )
        .unwrap();
    }
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 800 {height}" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="400" y="24" text-anchor="middle" font-size="15" font-weight="bold">flakegen's speed over the peer's, median of the runs</text>
{body}<path d="M{even:.0} 50V{bottom}" stroke="#222" stroke-dasharray="3 3"/>
<text x="{even:.0}" y="45" text-anchor="middle" fill="#667">equal</text>
</svg>
"##,
        height = bottom + 10
    )
}
