//! The figures as an SVG chart: a line for each transport, on logarithmic axes.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use crate::Result;

const PIXELS: (u32, u32) = (860, 520);
const FONT: &str = "sans-serif";
/// Told apart also by those who cannot tell red from green.
const COLOURS: [RGBColor; 4] =
    [RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(0, 158, 115), RGBColor(204, 121, 167)];
const GRID: RGBColor = RGBColor(225, 225, 225);

/// The figures of one transport, each with its message size.
pub struct Line<'a> {
    pub label: &'a str,
    pub figures: Vec<(usize, f64)>,
}

/// `quantity` labels the vertical axis.
pub fn draw(title: &str, quantity: &str, lines: &[Line]) -> Result<String> {
    // The size 0 has no place on a logarithmic axis, and neither has its bandwidth.
    let points = |line: &Line| -> Vec<(f64, f64)> {
        let all = line.figures.iter().map(|&(size, figure)| (size as f64, figure));
        all.filter(|&(size, figure)| size > 0.0 && figure > 0.0)
            .map(|(size, figure)| (size.log2(), figure))
            .collect()
    };
    let all: Vec<_> = lines.iter().flat_map(points).collect();
    let span = |value: fn(&(f64, f64)) -> f64| {
        all.iter()
            .map(value)
            .reduce(f64::min)
            .zip(all.iter().map(value).reduce(f64::max))
            .unwrap_or((1.0, 1.0))
    };
    let ((left, right), (low, high)) = (span(|point| point.0), span(|point| point.1));
    let step = if right - left > 12.0 { 2 } else { 1 };
    let marks = (left as u32..=right.ceil() as u32).step_by(step).map(f64::from).collect();
    // A little wider than whole decades, or rounding loses the label at an end.
    let decades = 0.99 * 10f64.powf(low.log10().floor())..1.01 * 10f64.powf(high.log10().floor() + 1.0);

    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, PIXELS).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .caption(title, (FONT, 24))
            .margin(18)
            .x_label_area_size(50)
            .y_label_area_size(80)
            .build_cartesian_2d(
                SizeAxis { range: (left - 0.5..right + 0.5).into(), marks },
                decades.log_scale(),
            )?;
        chart
            .configure_mesh()
            .bold_line_style(GRID)
            .light_line_style(TRANSPARENT)
            .label_style((FONT, 16))
            .axis_desc_style((FONT, 18))
            .x_desc("Message size")
            .y_desc(quantity)
            .y_label_formatter(&|&figure| short(figure))
            .draw()?;
        for (line, &colour) in lines.iter().zip(COLOURS.iter().cycle()) {
            let style = colour.filled().stroke_width(2);
            chart
                .draw_series(LineSeries::new(points(line), style).point_size(3))?
                .label(line.label)
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
        }
        // The corner that the lines leave free.
        let falls = all.first().zip(all.last()).is_some_and(|(first, last)| first.1 > last.1);
        chart
            .configure_series_labels()
            .position(if falls { SeriesLabelPosition::LowerLeft } else { SeriesLabelPosition::UpperLeft })
            .label_font((FONT, 18))
            .background_style(WHITE)
            .draw()?;
        area.present()?;
    }
    Ok(svg)
}

/// Such as `0.1`, `200` or `10 M`.
fn short(figure: f64) -> String {
    match figure {
        1e6.. => format!("{} M", (figure / 1e6) as f32),
        1e3.. => format!("{} k", (figure / 1e3) as f32),
        _ => (figure as f32).to_string(),
    }
}

/// An axis of binary logarithms, marked at powers of two.
struct SizeAxis {
    range: RangedCoordf64,
    marks: Vec<f64>,
}

impl Ranged for SizeAxis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        self.range.map(value, limit)
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.marks.clone()
    }

    fn range(&self) -> Range<f64> {
        self.range.range()
    }
}

impl ValueFormatter<f64> for SizeAxis {
    fn format(&power: &f64) -> String {
        let unit = (power as usize / 10).min(3);
        format!("{} {}", 1u64 << (power as usize - 10 * unit), ["B", "KiB", "MiB", "GiB"][unit])
    }
}
