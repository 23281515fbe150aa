//! The results as Markdown tables on standard output, and a chart in `target/bench/`.

use postern_tests::repository;

use crate::cases::{FLOOR, PEER, POSTERN};
use crate::rounds::{Case, Results, Sample, Spread};

const LABEL_WIDTH: f64 = 340.0;
const BARS_WIDTH: f64 = 420.0;
const ROW_HEIGHT: usize = 26;

#[derive(Default)]
pub(crate) struct Report {
    cases: String,
    ratios: String,
    figures: String,
    bars: Vec<Bar>,
}

/// CPU as a ratio to the peer's.
struct Bar {
    title: String,
    postern: Spread,
    floor: Spread,
}

impl Report {
    /// Measures Postern, its peer and the floor.
    pub(crate) fn compare(&mut self, title: &str, cases: &[Case]) {
        let results = Results::measure(cases, 1);
        self.cases(title, &results);
        let [postern, floor] = self
            .ratios_beside_floor(title, &results, [POSTERN, FLOOR], |it, side| it(side).cpu / it(PEER).cpu);
        self.bars.push(Bar { title: title.to_owned(), postern, floor });
    }

    /// `sides` are what `ratio` needs to know of Postern and of the floor. Their difference is taken within each round.
    pub(crate) fn ratios_beside_floor<S: Copy>(
        &mut self,
        title: &str,
        results: &Results,
        sides: [S; 2],
        ratio: impl Fn(&dyn Fn(&str) -> Sample, S) -> f64,
    ) -> [Spread; 2] {
        let [postern, floor] = sides.map(|side| results.paired(|it| ratio(it, side)));
        let difference = results.paired(|it| ratio(it, sides[0]) - ratio(it, sides[1]));
        self.ratios +=
            &format!("| {title} | {} | {} | {} |\n", postern.text(3), floor.text(3), difference.text(3));
        [postern, floor]
    }

    pub(crate) fn cases(&mut self, title: &str, results: &Results) {
        for name in &results.names {
            let of = |field: fn(Sample) -> f64| results.paired(|it| field(it(name)));
            let cells = [of(|it| it.cpu).text(1), of(|it| it.p50).text(0), of(|it| it.p99).text(0)];
            self.cases += &format!("| {title} | {name} | {} |\n", cells.join(" | "));
        }
    }

    pub(crate) fn ratio(&mut self, title: &str, postern: &Spread) {
        self.ratios += &format!("| {title} | {} | | |\n", postern.text(2));
    }

    pub(crate) fn figure(&mut self, title: &str, value: &str) {
        self.figures += &format!("| {title} | {value} |\n");
    }

    /// A bar for each median, with the floor's part in a lighter colour and a line across the quartiles.
    fn chart(&self) -> String {
        let scale = BARS_WIDTH / self.bars.iter().map(|bar| bar.postern.at(75)).fold(1.0, f64::max);
        let rows = self.bars.iter().enumerate().map(|(row, Bar { title, postern, floor })| {
            let y = 56 + ROW_HEIGHT * row;
            let bar = |ratio: f64, colour: &str| {
                format!(
                    "<rect x='{LABEL_WIDTH}' y='{}' width='{:.0}' height='16' fill='{colour}'/>",
                    y - 8,
                    ratio * scale
                )
            };
            let [low, high] = [25, 75].map(|percent| LABEL_WIDTH + postern.at(percent) * scale);
            [
                format!("<text x='{}' y='{}' text-anchor='end'>{title}</text>", LABEL_WIDTH - 8.0, y + 4),
                bar(postern.at(50), "#2f6fb5"),
                bar(floor.at(50).min(postern.at(50)), "#a9c4e4"),
                format!("<path d='M{low:.0} {y}H{high:.0}' stroke='black'/>"),
                format!(
                    "<text x='{:.0}' y='{}'>{:.2}</text>\n",
                    high.max(LABEL_WIDTH + scale * 0.3) + 6.0,
                    y + 4,
                    postern.at(50)
                ),
            ]
            .concat()
        });
        let height = 56 + ROW_HEIGHT * self.bars.len();
        format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='820' height='{height}' font-family='sans-serif' font-size='13'>\n\
             <rect width='100%' height='100%' fill='white'/>\n\
             <text x='16' y='22' font-weight='bold'>Postern's CPU for a request, where the peer's is 1. The light part is the floor.</text>\n\
             {}<path d='M{:.0} 38V{}' stroke='#555' stroke-dasharray='3'/></svg>\n",
            rows.collect::<String>(),
            LABEL_WIDTH + scale,
            height - 8,
        )
    }

    pub(crate) fn finish(self) {
        if !self.bars.is_empty() {
            std::fs::create_dir_all(repository("target/bench")).unwrap();
            std::fs::write(repository("target/bench/performance.svg"), self.chart()).unwrap();
        }
        for (head, rows) in [
            ("| Comparison | Postern | Floor | Difference |\n|---|---|---|---|", self.ratios),
            ("| Comparison | Side | CPU, µs | p50, µs | p99, µs |\n|---|---|---|---|---|", self.cases),
            ("| Measure | Result |\n|---|---|", self.figures),
        ] {
            if !rows.is_empty() {
                println!("{head}\n{rows}");
            }
        }
    }
}
