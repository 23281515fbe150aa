//! Bar charts of usage by day, as SVG.

use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;
use postern_hub::{Usage, date};

use crate::layout::{number, table};

const SIZE: (u32, u32) = (420, 200);
/// The style sheet gives the real colours, in light and in dark.
const BAR: RGBColor = RGBColor(0, 0, 255);
const GRID: RGBColor = RGBColor(128, 128, 128);

/// It has no text of a user's, only dates and numbers.
fn bars(first_day: u64, values: &[u64]) -> anyhow::Result<String> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let top = values.iter().copied().max().unwrap_or(0).max(4);
        let mut chart = ChartBuilder::on(&area)
            .margin(8)
            .margin_right(20)
            .x_label_area_size(24)
            .y_label_area_size(20 + 8 * number(top).len() as u32)
            .build_cartesian_2d((0..values.len() - 1).into_segmented(), 0..top.saturating_add(top / 10))?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(1)
            .light_line_style(TRANSPARENT)
            .bold_line_style(GRID)
            .axis_style(GRID)
            .label_style(("sans-serif", 15))
            .x_labels(6)
            .y_labels(5)
            .y_label_formatter(&|value| number(*value))
            .x_label_formatter(&|day| match day {
                SegmentValue::CenterOf(day) => date(first_day + *day as u64).strftime("%b %-d").to_string(),
                _ => String::new(),
            })
            .draw()?;
        let days = values.iter().copied().enumerate().filter(|(_, value)| *value > 0);
        chart.draw_series(Histogram::vertical(&chart).style(BAR.filled()).margin(1).data(days))?;
        area.present()?;
    }
    Ok(svg)
}

/// A chart for each measure that there is any of, and the same as a table. `days` start with `first_day`.
pub(crate) fn usage_charts(first_day: u64, days: &[Usage]) -> Markup {
    let values = |measure: fn(&Usage) -> u64| days.iter().map(measure).collect::<Vec<_>>();
    let measures = [
        ("Requests", values(|usage| usage.requests)),
        ("Refusals", values(|usage| usage.refusals)),
        ("Tokens", values(|usage| usage.tokens)),
        ("Cost", values(|usage| usage.cost)),
    ];
    let rows = html! {
        @for (day, usage) in days.iter().enumerate().rev().filter(|(_, usage)| **usage != Usage::default()) {
            tr { th scope="row" { (date(first_day + day as u64)) } (usage_cells(usage)) }
        }
    };
    html! {
        div.charts {
            @for (name, values) in measures.iter().filter(|(_, values)| values.iter().any(|value| *value > 0)) {
                @let total = number(values.iter().fold(0, |sum, value| value.saturating_add(sum)));
                figure.(name.to_lowercase()) {
                    figcaption { (name) " " strong { (total) } }
                    div role="img" aria-label={ (name) " by day, " (total) " in all" } {
                        (PreEscaped(bars(first_day, values).unwrap_or_default()))
                    }
                }
            }
        }
        details { summary { "By day, as a table" } (usage_table("Day", rows)) }
    }
}

/// Each row has one cell of its own, and then [`usage_cells`].
pub(crate) fn usage_table(first_column: &str, rows: Markup) -> Markup {
    table(
        &format!("Usage by {}", first_column.to_lowercase()),
        &[first_column, "#Requests", "#Refusals", "#Tokens", "#Cost"],
        rows,
    )
}

pub(crate) fn usage_cells(usage: &Usage) -> Markup {
    html! { @for value in [usage.requests, usage.refusals, usage.tokens, usage.cost] { td.number { (number(value)) } } }
}
