//! Built-in plugins have nothing that a vendor lacks.

use crate::{EXAMPLE, authoring::workshop, support::*};
use serde_json::Value;

/// What a plugin's build takes from a registry. The host's crates are for the SDK's test harness.
const PUBLISHED: [&str; 15] = [
    "wit",
    "v8",
    "manifest",
    "model",
    "view",
    "tables",
    "sql",
    "json",
    "protobuf",
    "sdk",
    "android",
    "flamegraph",
    "metrics",
    "scheduling",
    "statistics",
];
const BUILT_IN: [&str; 3] = ["flamegraph", "waits", "diff"];

const COSTS: &str = r#"
use std::collections::BTreeMap;
use tracehost_sdk::{Exporter, NoOptions, Result, output, view::Request};

struct Costs;
tracehost_sdk::plugin!(Costs: exporter);

impl Exporter for Costs {
    type Options = NoOptions;
    fn export(_: NoOptions) -> Result {
        let view = Request::main().open()?;
        let stacks = view.stacks()?;
        let mut sums = BTreeMap::<String, [f64; 2]>::new();
        for row in view.totals(&[])? {
            let row = row?;
            let sum = sums.entry(stacks.label(stacks.innermost(row.stack))).or_default();
            sum[0] += row.weight;
            sum[1] += row.cost;
        }
        output::write(format!("{sums:?}").as_bytes())
    }
}
"#;

/// Builds the plugins as `NAME.wasm`, out of the checkout, from the archives of `cargo package`.
fn build_from_archives(sandbox: &Sandbox) {
    let version = env!("CARGO_PKG_VERSION");
    let mut packages = String::new();
    let mut workspace = String::from("[workspace]\nresolver = '3'\nmembers = ['costs', 'tracehost-plugin-*']\n");
    workspace += "[patch.crates-io]\n";
    for name in PUBLISHED {
        packages += &format!(" -p tracehost-{name}");
        workspace += &format!("tracehost-{name} = {{ path = 'tracehost-{name}-{version}' }}\n");
    }
    for name in BUILT_IN {
        packages += &format!(" -p tracehost-plugin-{name}");
    }
    let crate_toml = format!(
        "[package]\nname = 'costs'\nversion = '0.1.0'\nedition = '2024'\n[lib]\ncrate-type = ['cdylib']\n\
         [dependencies]\ntracehost-sdk = '{version}'\n"
    );
    let plugin_toml = "manifest-version = 1\nname = 'costs'\nversion = '0.1.0'\ndescription = 'Costs'\n\
                       [exporter]\naccepts = ['samples']\n";
    sandbox.write("Cargo.toml", workspace).write("costs/src/lib.rs", COSTS);
    sandbox.write("costs/Cargo.toml", crate_toml).write("costs/plugin.toml", plugin_toml);
    sandbox.sh(&format!(
        "cargo package --manifest-path $ROOT/Cargo.toml --target-dir archives --allow-dirty --no-verify \
             --exclude-lockfile {packages}
         for archive in archives/package/*.crate; do tar -xmf $archive; done
         cp $ROOT/Cargo.lock .
         for folder in costs tracehost-plugin-*; do tracehost build --manifest $folder/plugin.toml -o $folder.wasm; done
         for name in {}; do mv tracehost-plugin-$name-{version}.wasm $name.wasm; done",
        BUILT_IN.join(" ")
    ));
}

/// The weight of the folded stacks that end in a function.
fn own_weight(folded: &str, function: &str) -> f64 {
    weight(folded, &format!(";{function} ")) as f64
}

#[test]
fn built_in_exporters_build_from_published_crates_and_a_vendors_gets_their_answers() {
    let sandbox = workshop();
    build_from_archives(&sandbox);
    for (name, words) in [("flamegraph", "-o -"), ("waits", ""), ("diff", &format!("--format svg {EXAMPLE}"))] {
        let output = |plugin: &str| sandbox.run(&format!("run {plugin} {words} {EXAMPLE}")).ok().out;
        assert!(output(name).lines().count() > 5, "{name}");
        assert_eq!(output(&format!("{name}.wasm")), output(name), "{name}");
    }

    sandbox.sh(&format!("{}; tracehost run perf --repeat 3 -o runs -- ./work 60 0", crate::BUILD_WORK));
    for filters in ["", "--hide steady", "--focus middle --no-inlines --time 0.01s.."] {
        let sums = sandbox.run(&format!("run costs.wasm {filters} -i runs")).json();
        let folded = sandbox.run(&format!("run folded {filters} -i runs")).ok().out;
        let compared = sandbox.run(&format!("run diff --format json {filters} -i runs -i runs")).json();
        let functions = compared["rows"].as_array().unwrap();
        assert!(!functions.is_empty(), "{compared}");
        for function in functions {
            let name = function["symbol"].as_str().unwrap();
            let figure = |value: &Value| value.as_f64().unwrap();
            assert_eq!(figure(&sums[name][0]), own_weight(&folded, name), "{name} with {filters:?}");
            assert!((figure(&sums[name][1]) - figure(&function["before"]["cost"])).abs() < 1.0, "{sums} {function}");
        }
    }
}
