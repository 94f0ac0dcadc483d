//! Prints the functions with the most samples.

use std::collections::BTreeMap;
use tracehost_sdk::{
    Exporter, Result, output,
    profile::{Detail, Stacks},
};

struct Plugin;
tracehost_sdk::plugin!(Plugin: exporter);

#[derive(serde::Deserialize)]
struct Options {
    top: usize,
}

impl Exporter for Plugin {
    type Options = Options;

    fn export(options: Options) -> Result {
        let stacks = Stacks::load(Detail::Name)?;
        let mut counts = BTreeMap::<String, u64>::new();
        for total in stacks.totals(&[])? {
            let total = total?;
            if let Some(innermost) = stacks.frames_of(total.stack).next() {
                *counts.entry(stacks.label(&stacks.frames[innermost])).or_default() += total.samples;
            }
        }
        let mut rows = Vec::from_iter(counts);
        rows.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let lines = rows.iter().take(options.top).map(|(name, count)| format!("{count}\t{name}\n"));
        output::write(lines.collect::<String>().as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::harness::Harness;

    #[test]
    fn the_hottest_function_comes_first() {
        let input = Harness::default().samples("app", &["main", "idle"], 1).samples("app", &["main", "work"], 3);
        assert_eq!(input.export::<Plugin>(Options { top: 1 }).text(), "3\twork\n");
    }
}
