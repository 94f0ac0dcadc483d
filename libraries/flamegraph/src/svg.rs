//! Laying the boxes out, and writing them.

use crate::{Flame, Node, ROOT};
use foldhash::{HashMap, HashSet};
use std::io::Write;
use tracehost_sdk::{
    Result, code, context,
    output::File,
    text::{Number, xml},
};

const WIDTH: f64 = 1200.0;
const LETTER_WIDTH: f64 = 7.3;
const ROW_HEIGHT: usize = 17;
const HEADER_HEIGHT: usize = 46;
const FOOTER_HEIGHT: usize = 30;
const PAGE: &str = include_str!("flame.svg");
const SCRIPT: &str = include_str!("flame.js");
/// More than the numbers and tags around the boxes take.
const SPARE_BYTES: usize = 1000;
/// How many more letters than the whole graph's the amount and the note of a merged box may have.
const SPARE_LETTERS: usize = 64;
/// No box lies lower than this.
const MAX_Y: usize = 999_900;
/// How many more digits than a graph's total a number in it may have, if weights have fractions.
const FRACTION_DIGITS: usize = 24;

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

struct Drawing {
    boxes: String,
    height: usize,
}

impl Flame<'_> {
    fn lay_out(&self) -> Vec<Placed> {
        let mut boxes = Vec::new();
        let mut pending = vec![Placed { id: 0, depth: 0, start: 0.0 }];
        while let Some(parent) = pending.pop() {
            let mut start = parent.start;
            for &id in &self.nodes[parent.id].children {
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

    fn draw(&self, node: &Node, start: f64, y: usize, short: &str, look: Look) -> String {
        let short = if node.kind == ROOT { &node.label } else { short };
        let x = self.percent(start);
        let share = self.percent(node.weights.width);
        let room = (share / 100.0 * WIDTH / LETTER_WIDTH) as usize;
        let shown: String = short.chars().take(if room < 4 { 0 } else { room - 1 }).collect();
        let mut text = format!(r#"<g data-start="{}" data-weight="{}""#, Number(start), Number(node.weights.width));
        if short != node.label {
            text += &format!(r#" data-label="{}""#, xml(short));
        }
        if node.is_merged {
            text += r#" data-merged="""#;
        }
        let said = look.share.unwrap_or(share);
        text += &format!("><title>{} ({}, {said:.2}%{})</title>", xml(&node.label), xml(&look.amount), xml(&look.note));
        text += &format!(r#"<rect x="{x:.4}%" y="{y}" width="{share:.4}%" height="16" fill="{}"/>"#, xml(&look.fill));
        text + &format!("<text x=\"{x:.4}%\" dx=\"3\" y=\"{}\">{}</text></g>\n", y + 12, xml(&shown))
    }

    /// The short form of each label.
    fn short_names(&self) -> HashMap<String, String> {
        let distinct: HashSet<&String> = self.nodes.iter().map(|node| &node.label).collect();
        let labels: Vec<String> = distinct.into_iter().cloned().collect();
        let short = code::short_names(&labels);
        labels.into_iter().zip(short).collect()
    }

    fn draw_all(&self, short: &HashMap<String, String>, look: &impl Fn(&Node) -> Look) -> Drawing {
        let boxes = self.lay_out();
        let rows = boxes.iter().map(|placed| placed.depth).max().unwrap_or(0) + 1;
        let height = HEADER_HEIGHT + rows * ROW_HEIGHT + FOOTER_HEIGHT;
        let draw = |placed: &Placed| {
            let node = &self.nodes[placed.id];
            let y = height - FOOTER_HEIGHT - (placed.depth + 1) * ROW_HEIGHT;
            self.draw(node, placed.start, y, short.get(&node.label).unwrap_or(&node.label), look(node))
        };
        Drawing { boxes: boxes.iter().map(draw).collect(), height }
    }

    /// Merges boxes until the rest take no more than `room`. Says whether any were wide enough to draw.
    fn fit(&mut self, room: usize, short: &HashMap<String, String>, look: &impl Fn(&Node) -> Look) -> bool {
        let has_fractions = self.nodes.iter().any(|node| node.weights.width.fract() != 0.0);
        let spare = if has_fractions { 2 * FRACTION_DIGITS } else { 0 };
        let choose = |flame: &Self| {
            // No box has a longer place than this.
            let place = flame.nodes[0].weights.width;
            let size = |node: &Node| {
                let short = short.get(&node.label).unwrap_or(&node.label);
                flame.draw(node, place, MAX_Y, short, look(node)).len() + spare
            };
            let merged = Node {
                label: "[1000000 more]".into(),
                weights: flame.nodes[0].weights,
                is_merged: true,
                ..Node::default()
            };
            flame.choose(room, size(&merged) + SPARE_LETTERS, size)
        };
        if choose(self).is_none() {
            self.merge(|_| true);
            return false;
        }
        self.shorten_towers();
        let chosen = choose(self);
        self.merge(|id| chosen.as_ref().is_none_or(|is_chosen| is_chosen[id]));
        true
    }

    /// Writes the picture as the exporter's output.
    pub fn write(mut self, title: &str, look: impl Fn(&Node) -> Look) -> Result {
        let short = self.short_names();
        let title = xml(title);
        let room = self.max_bytes.saturating_sub(PAGE.len() + SCRIPT.len() + title.len() + SPARE_BYTES);
        if self.fit(room, &short, &look) {
            let limit = Number(self.max_bytes as f64 / 1e6);
            context::note(&format!(
                "boxes are merged to keep the graph under {limit} MB; --focus shows more of a part"
            ));
        }
        let Drawing { boxes, height } = self.draw_all(&short, &look);
        let page = PAGE.replace("{height}", &height.to_string()).replace("{foot}", &(height - 10).to_string());
        let mut out = File::create()?;
        out.put(page.replace("{title}", &title))?;
        out.put(boxes)?;
        write!(out, "</g>\n<script><![CDATA[\n{SCRIPT}]]></script>\n</svg>\n")?;
        out.close()
    }
}
