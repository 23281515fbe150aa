//! The results as Markdown tables on standard output, and a chart in `target/bench/`.

use postern_tests::repository;

use crate::load::{Results, Sample, Spread};

#[derive(Default)]
pub(crate) struct Report {
    cases: String,
    ratios: String,
    figures: String,
}

impl Report {
    pub(crate) fn cases(&mut self, results: &Results) {
        for name in &results.names {
            let of = |field: fn(Sample) -> f64| results.paired(|it| field(it(name)));
            let cells = [
                of(|it| it.cpu).text(1),
                of(|it| it.p50).text(0),
                of(|it| it.p99).text(0),
                of(|it| it.mebibytes).text(0),
            ];
            self.cases += &format!("| {name} | {} |\n", cells.join(" | "));
        }
    }

    pub(crate) fn ratio(&mut self, title: &str, ratio: Spread, (must, aim): (f64, f64)) {
        let verdict = if ratio.at(50) <= must { "" } else { ", missed" };
        self.ratios += &format!("| {title} | {} | {must:.2}{verdict} | {aim:.2} |\n", ratio.text(2));
    }

    pub(crate) fn figure(&mut self, title: &str, value: String, target: &str) {
        self.figures += &format!("| {title} | {value} | {target} |\n");
    }

    /// A bar for each case's median CPU, with a line across its quartiles.
    pub(crate) fn chart(&self, results: &Results) {
        let spreads: Vec<_> =
            results.names.iter().map(|name| (name, results.paired(|it| it(name).cpu))).collect();
        let scale = 420.0 / spreads.iter().map(|(_, cpu)| cpu.at(75)).fold(0.0, f64::max);
        let bars = spreads.iter().enumerate().map(|(row, (name, cpu))| {
            let (y, x) = (44 + 24 * row, |percent| 240.0 + cpu.at(percent) * scale);
            let colour = if name.ends_with("Postern") { "#2f6fb5" } else { "#a9b1ba" };
            format!(
                "<text x='232' y='{0}' text-anchor='end'>{name}</text><rect x='240' y='{1}' width='{2:.0}' height='16' fill='{colour}'/>\
                 <path d='M{3:.0} {4}H{5:.0}' stroke='black'/><text x='{6:.0}' y='{0}'>{7:.1}</text>\n",
                y + 4, y - 8, x(50) - 240.0, x(25), y, x(75), x(75) + 6.0, cpu.at(50)
            )
        });
        let chart = format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='720' height='{}' font-family='sans-serif' font-size='13'>\n\
             <rect width='100%' height='100%' fill='white'/><text x='240' y='20' font-weight='bold'>CPU for a request, all processes, in µs</text>\n{}</svg>\n",
            44 + 24 * spreads.len(),
            bars.collect::<String>()
        );
        std::fs::create_dir_all(repository("target/bench")).unwrap();
        std::fs::write(repository("target/bench/performance.svg"), chart).unwrap();
    }

    pub(crate) fn finish(self) {
        for (head, rows) in [
            ("| Comparison | Ratio | Must | Aim |\n|---|---|---|---|", self.ratios),
            ("| Case | CPU, µs | p50, µs | p99, µs | Memory, MiB |\n|---|---|---|---|---|", self.cases),
            ("| Measure | Result | Target |\n|---|---|---|", self.figures),
        ] {
            if !rows.is_empty() {
                println!("{head}\n{rows}");
            }
        }
    }
}
