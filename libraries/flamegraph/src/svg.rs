//! Laying the boxes out, and writing them.

use crate::{Flame, Node, ROOT};
use std::io::Write;
use tracehost_sdk::{
    Result, code,
    output::File,
    text::{Number, xml},
};

const WIDTH: f64 = 1200.0;
const LETTER_WIDTH: f64 = 7.3;
const ROW_HEIGHT: usize = 17;
const HEADER_HEIGHT: usize = 46;
const FOOTER_HEIGHT: usize = 30;

/// How a box is shown.
pub struct Look {
    /// Its colour.
    pub fill: String,
    /// Its weight, in words.
    pub amount: String,
    /// Its share in percent, if that is not its part of the graph's width.
    pub share: Option<f64>,
    /// What follows its share in its tooltip.
    pub note: String,
}

/// A box's place in the picture.
struct Placed {
    id: usize,
    depth: usize,
    start: f64,
}

impl Flame<'_> {
    fn lay_out(&self) -> Vec<Placed> {
        let mut boxes = Vec::new();
        let mut pending = vec![Placed { id: 0, depth: 0, start: 0.0 }];
        while let Some(parent) = pending.pop() {
            let mut children = self.nodes[parent.id].children.clone();
            children.sort_by_key(|child| &self.nodes[*child].label);
            let mut start = parent.start;
            for id in children {
                let width = self.nodes[id].weights.width;
                if self.shows(width) {
                    pending.push(Placed { id, depth: parent.depth + 1, start });
                }
                start += width;
            }
            boxes.push(parent);
        }
        boxes
    }

    fn percent(&self, width: f64) -> f64 {
        let total = self.nodes[0].weights.width;
        if total == 0.0 { 0.0 } else { 100.0 * width / total }
    }

    fn write_box(&self, out: &mut File, placed: &Placed, y: usize, short: &str, look: Look) -> Result {
        let node = &self.nodes[placed.id];
        let short = if node.kind == ROOT { &node.label } else { short };
        let x = self.percent(placed.start);
        let share = self.percent(node.weights.width);
        let room = (share / 100.0 * WIDTH / LETTER_WIDTH) as usize;
        let shown: String = short.chars().take(if room < 4 { 0 } else { room - 1 }).collect();
        write!(out, r#"<g data-start="{}" data-weight="{}""#, Number(placed.start), Number(node.weights.width))?;
        if short != node.label {
            write!(out, r#" data-label="{}""#, xml(short))?;
        }
        let said = look.share.unwrap_or(share);
        write!(out, "><title>{} ({}, {said:.2}%{})</title>", xml(&node.label), xml(&look.amount), xml(&look.note))?;
        write!(out, r#"<rect x="{x:.4}%" y="{y}" width="{share:.4}%" height="16" fill="{}"/>"#, xml(&look.fill))?;
        Ok(writeln!(out, r#"<text x="{x:.4}%" dx="3" y="{}">{}</text></g>"#, y + 12, xml(&shown))?)
    }

    /// Writes the picture as the exporter's output.
    pub fn write(&self, title: &str, look: impl Fn(&Node) -> Look) -> Result {
        let boxes = self.lay_out();
        let labels: Vec<String> = boxes.iter().map(|placed| self.nodes[placed.id].label.clone()).collect();
        let rows = boxes.iter().map(|placed| placed.depth).max().unwrap_or(0) + 1;
        let height = HEADER_HEIGHT + rows * ROW_HEIGHT + FOOTER_HEIGHT;
        let mut out = File::create()?;
        let page = include_str!("flame.svg")
            .replace("{height}", &height.to_string())
            .replace("{foot}", &(height - 10).to_string());
        out.put(page.replace("{title}", &xml(title)))?;
        for (placed, short) in boxes.iter().zip(code::short_names(&labels)) {
            let y = height - FOOTER_HEIGHT - (placed.depth + 1) * ROW_HEIGHT;
            self.write_box(&mut out, placed, y, &short, look(&self.nodes[placed.id]))?;
        }
        write!(out, "</g>\n<script><![CDATA[\n{}]]></script>\n</svg>\n", include_str!("flame.js"))?;
        out.close()
    }
}
