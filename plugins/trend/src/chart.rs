//! A trend as an SVG chart, with a panel for each metric. It has no script: details are in tooltips.

use crate::{Trend, courses::Course};
use tracehost_sdk::text::{percent_change, xml};

const WIDTH: f64 = 1000.0;
const LEFT: f64 = 130.0;
const RIGHT: f64 = 20.0;
const PLOT_HEIGHT: f64 = 130.0;
/// Room for a panel's title, and for the names of the inputs below it.
const ABOVE: f64 = 45.0;
const BELOW: f64 = 25.0;
const STYLE: &str = "text{font:12px sans-serif;fill:#222}.title{font-weight:bold;font-size:14px}\
    .end{text-anchor:end}.frame{fill:none;stroke:#ccc}.course{fill:none;stroke:#9bbbd9}circle{fill:#1f66a8}\
    .level{stroke:#222;stroke-dasharray:4 3}.grew{stroke:#c62828;fill:#c62828}.shrank{stroke:#2e7d32;fill:#2e7d32}\
    text.grew,text.shrank{stroke:none}";

struct Panel<'a> {
    trend: &'a Trend,
    course: &'a Course,
    top: f64,
    span: [f64; 2],
}

impl Panel<'_> {
    /// The middle of an input's column. Half an input less is its left edge.
    fn x(&self, input: f64) -> f64 {
        LEFT + (input + 0.5) / self.trend.inputs.len() as f64 * (WIDTH - LEFT - RIGHT)
    }

    fn y(&self, value: f64) -> f64 {
        let [low, high] = self.span;
        self.top + PLOT_HEIGHT * (0.95 - 0.9 * (value - low) / (high - low))
    }

    fn frame(&self) -> String {
        let Self { trend, course, top, span } = self;
        let text = |class: &str, x: f64, y: f64, text: &str| {
            format!("<text class='{class}' x='{x:.1}' y='{y:.1}'>{}</text>\n", xml(text))
        };
        let mut svg = text("title", LEFT, top - 22.0, &course.name);
        svg += &format!(
            "<rect class='frame' x='{LEFT}' y='{top}' width='{}' height='{PLOT_HEIGHT}'/>\n",
            WIDTH - LEFT - RIGHT
        );
        for value in span {
            svg += &text("end", LEFT - 6.0, self.y(*value) + 4.0, &course.amount(*value));
        }
        svg += &text("", LEFT, top + PLOT_HEIGHT + 16.0, &trend.inputs[0].name);
        svg + &text("end", WIDTH - RIGHT, top + PLOT_HEIGHT + 16.0, &trend.inputs[trend.inputs.len() - 1].name)
    }

    fn points(&self) -> String {
        let mut line = String::new();
        let mut circles = String::new();
        for (index, value) in self.course.values().enumerate() {
            let Some(value) = value else { continue };
            let x = self.x(index as f64);
            let y = self.y(value);
            line += &format!("{x:.1},{y:.1} ");
            let title = xml(&format!("{}: {}", self.trend.inputs[index].name, self.course.amount(value)));
            circles += &format!("<circle cx='{x:.1}' cy='{y:.1}' r='2'><title>{title}</title></circle>\n");
        }
        format!("<polyline class='course' points='{line}'/>\n{circles}")
    }

    fn level(&self, from: usize, to: usize, value: f64) -> String {
        let [left, right] = [from, to].map(|input| self.x(input as f64 - 0.5));
        format!("<path class='level' d='M{left:.1} {:.1}H{right:.1}'/>\n", self.y(value))
    }

    fn drifts(&self) -> String {
        let mut svg = String::new();
        for drift in &self.course.drifts {
            let [left, right] = [drift.first, drift.last].map(|input| self.x(input as f64));
            let [before, after] = [drift.levels.before, drift.levels.after].map(|value| self.y(value));
            let title = xml(&self.trend.describe_drift(self.course, drift, str::to_owned));
            let line = format!("M{left:.1} {before:.1}L{right:.1} {after:.1}");
            svg += &format!("<path class='level' d='{line}'><title>{title}</title></path>\n");
        }
        svg
    }

    fn steps(&self) -> String {
        let Self { trend, course, top, .. } = self;
        let mut svg = String::new();
        let mut start = 0;
        for step in &course.steps {
            let name = &trend.inputs[step.input].name;
            let mut lines = vec![format!("{name}: {} {}", course.name, course.describe(step.levels))];
            for causes in trend.causes.iter().filter(|causes| causes.input == step.input) {
                lines.extend(
                    causes.largest().iter().map(|cause| format!("{} {}", cause.function, causes.describe(cause))),
                );
            }
            let title = Vec::from_iter(lines.iter().map(|line| xml(line))).join("\n");
            let class = if step.levels.after > step.levels.before { "grew" } else { "shrank" };
            let x = self.x(step.input as f64 - 0.5);
            let anchor = if x > WIDTH * 0.75 { " end" } else { "" };
            svg += &self.level(start, step.input, step.levels.before);
            svg += &format!("<g><title>{title}</title><path class='{class}' d='M{x:.1} {top}v{PLOT_HEIGHT}'/>");
            let label = xml(&format!("{} at {name}", percent_change(step.levels.percent())));
            svg += &format!("<text class='{class}{anchor}' x='{x:.1}' y='{}'>{label}</text></g>\n", top - 5.0);
            start = step.input;
        }
        svg + &course
            .steps
            .last()
            .map(|last| self.level(start, trend.inputs.len(), last.levels.after))
            .unwrap_or_default()
    }
}

pub fn draw(trend: &Trend) -> String {
    let panel_height = ABOVE + PLOT_HEIGHT + BELOW;
    let height = panel_height * trend.courses.len() as f64;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' viewBox='0 0 {WIDTH} {height}'>\n\
         <style>{STYLE}</style>\n<rect width='100%' height='100%' fill='#fff'/>\n"
    );
    for (index, course) in trend.courses.iter().enumerate() {
        let span = Course::span(Vec::from_iter(course.values().flatten()).into_iter());
        let panel = Panel { trend, course, top: index as f64 * panel_height + ABOVE, span };
        svg += &(panel.frame() + &panel.points() + &panel.steps() + &panel.drifts());
    }
    svg + "</svg>\n"
}
