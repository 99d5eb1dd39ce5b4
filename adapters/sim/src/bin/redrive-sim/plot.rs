//! Draws requests and successes over time, one panel for each run.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use plotters::coord::Shift;
use plotters::prelude::*;
use redrive_sim::{Report, Slice};

use crate::trial::Trial;

const MOST_PANELS: usize = 60;
const PANEL: (u32, u32) = (480, 300);
const LEGEND_HEIGHT: u32 = 34;
// Orange and blue stay apart for colour-blind readers.
const REQUESTS: RGBColor = RGBColor(0xd5, 0x5e, 0x00);
const SUCCESSES: RGBColor = RGBColor(0x00, 0x72, 0xb2);
const DOWN: RGBColor = RGBColor(0xdd, 0xdd, 0xdd);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// Refuses before the runs what would be refused after them.
pub(crate) fn check(path: &Path, panels: usize) -> Result<()> {
    let is_svg = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
    ensure!(is_svg, "--plot draws SVG, so {path:?} must end in .svg");
    ensure!(
        panels <= MOST_PANELS,
        "--plot draws at most {MOST_PANELS} runs, and these are {panels}"
    );
    Ok(())
}

pub(crate) fn draw(path: &Path, trials: &[Trial], reports: &[Report]) -> Result<()> {
    let (columns, rows) = (trials.len().min(2), trials.len().div_ceil(2));
    let size = (PANEL.0 * columns as u32, PANEL.1 * rows as u32 + LEGEND_HEIGHT);
    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        page.fill(&WHITE)?;
        let (panels, foot) = page.split_vertically(size.1 - LEGEND_HEIGHT);
        let runs = || trials.iter().zip(reports);
        for (area, (trial, report)) in panels.split_evenly((rows, columns)).iter().zip(runs()) {
            // The runs of one scenario share a scale, so that they can be compared by eye.
            let alike = runs().filter(|(other, _)| other.scenario == trial.scenario);
            let heights =
                alike.flat_map(|(_, report)| series(report, |s| s.sends.max(s.successes)));
            panel(area, trial, report, heights.map(|point| point.1).fold(1.0, f64::max))?;
        }
        legend(&foot)?;
        page.present()?;
    }
    fs::write(path, svg).with_context(|| path.display().to_string())
}

/// The middle of each slice, and its count for a second.
fn series(report: &Report, count: fn(&Slice) -> u64) -> impl Iterator<Item = (f64, f64)> {
    let width = report.slice.as_secs_f64();
    let point = move |(n, slice)| ((n as f64 + 0.5) * width, count(slice) as f64 / width);
    report.timeline.iter().enumerate().map(point)
}

fn panel(area: &Area<'_>, trial: &Trial, report: &Report, peak: f64) -> Result<()> {
    let fleet = if trial.clients == 1 { String::new() } else { format!(" × {}", trial.clients) };
    let (name, policy, failed) = (&trial.name, &trial.rules.name, report.failed_percent());
    let (length, top) = (trial.scenario.length, peak * 1.05);
    let mut chart = ChartBuilder::on(area)
        .caption(format!("{name}, {policy}{fleet}: {failed:.1}% of calls fail"), ("sans-serif", 19))
        .margin(14)
        .x_label_area_size(38)
        .y_label_area_size(58)
        .build_cartesian_2d(0.0..length, 0.0..top)?;
    let (from, to) = trial.scenario.fault;
    if from < to.min(length) {
        chart.draw_series([Rectangle::new([(from, 0.0), (to.min(length), top)], DOWN.filled())])?;
    }
    let plain = |value: &f64| ((value * 1000.0).round() / 1000.0).to_string();
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08))
        .x_labels(10)
        .y_labels(6)
        .x_label_formatter(&plain)
        .y_label_formatter(&plain)
        .label_style(("sans-serif", 15))
        .x_desc("seconds")
        .y_desc("per second")
        .draw()?;
    let successes = AreaSeries::new(series(report, |s| s.successes), 0.0, SUCCESSES.mix(0.45));
    chart.draw_series(successes)?;
    chart.draw_series(LineSeries::new(series(report, |s| s.sends), REQUESTS.stroke_width(2)))?;
    Ok(())
}

fn legend(area: &Area<'_>) -> Result<()> {
    let entries = [
        ("requests sent", REQUESTS.filled(), 1),
        ("calls that succeed", SUCCESSES.mix(0.45).filled(), 6),
        ("the fault", DOWN.filled(), 6),
    ];
    let left = area.dim_in_pixel().0 as i32 / 2 - 225;
    for ((text, style, half), offset) in entries.into_iter().zip([0, 150, 330]) {
        let x = left + offset;
        area.draw(&Rectangle::new([(x, 12 - half), (x + 20, 12 + half)], style))?;
        area.draw(&Text::new(text, (x + 26, 7), ("sans-serif", 16)))?;
    }
    Ok(())
}
