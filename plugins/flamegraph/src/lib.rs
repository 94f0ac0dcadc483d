//! `flamegraph`: one self-contained SVG.

use tracehost_plugin_shared::{flame::Flame, roots::Roots};
use tracehost_sdk::{
    Exporter, Result,
    profile::{self, Detail, Row, Stacks},
};

pub(crate) struct Flamegraph;
tracehost_sdk::plugin!(Flamegraph: exporter);

#[derive(serde::Deserialize)]
pub(crate) struct Options {
    weight: String,
    root: String,
    title: Option<String>,
}

impl Exporter for Flamegraph {
    type Options = Options;

    fn export(options: Options) -> Result {
        let (stacks, roots) = (Stacks::load(Detail::Name)?, Roots::new(&options.root, &options.weight));
        let rows: Vec<Row> = roots.totals(&stacks)?.collect::<Result<_>>()?;
        let mut flame = Flame::new(&stacks, rows.iter().map(|row| roots.weight(row)).fold(0, u64::saturating_add));
        for group in rows.chunk_by(|a, b| (a.event, a.thread) == (b.event, b.thread)) {
            flame.add(&roots.names(&group[0]), group.iter().map(|row| (row.stack, [roots.weight(row), 0])));
        }
        let title = options
            .title
            .unwrap_or_else(|| profile::sources().into_iter().map(|source| source.name).collect::<Vec<_>>().join(", "));
        flame.write(&title, &options.weight, false)
    }
}
