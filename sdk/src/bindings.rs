//! What wit-bindgen generates. Nothing here is part of the SDK's API, except the records that it exports again.
#![allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks)]

include!(concat!(env!("OUT_DIR"), "/wit.rs"));

mod imports {
    with_wit!(wit_bindgen::generate, world: "imports");
}

pub use imports::tracehost::plugin as wit;
pub use wit_bindgen::rt;

/// Each role is a world of its own, so that a plugin exports only the roles that it has.
macro_rules! role {
    ($module:ident, $world:literal, $path:literal) => {
        pub mod $module {
            with_wit!(
                wit_bindgen::generate,
                world: $world,
                pub_export_macro: true,
                export_macro_name: "register",
                default_bindings_module: $path,
                runtime_path: "crate::bindings::rt",
                with: {
                    "tracehost:plugin/context@1.2.0": crate::bindings::wit::context,
                    "tracehost:plugin/target@1.2.0": crate::bindings::wit::target,
                    "tracehost:plugin/capture@1.2.0": crate::bindings::wit::capture,
                    "tracehost:plugin/artifacts@1.2.0": crate::bindings::wit::artifacts,
                    "tracehost:plugin/runs@1.2.0": crate::bindings::wit::runs,
                    "tracehost:plugin/rows@1.2.0": crate::bindings::wit::rows,
                    "tracehost:plugin/profile@1.2.0": crate::bindings::wit::profile,
                    "tracehost:plugin/timeline@1.2.0": crate::bindings::wit::timeline,
                    "tracehost:plugin/view@1.2.0": crate::bindings::wit::view,
                    "tracehost:plugin/sql@1.2.0": crate::bindings::wit::sql,
                    "tracehost:plugin/processor-trace@1.2.0": crate::bindings::wit::processor_trace,
                    "tracehost:plugin/code@1.2.0": crate::bindings::wit::code,
                    "tracehost:plugin/output@1.2.0": crate::bindings::wit::output,
                },
            );
        }
    };
}

role!(collector, "collector-plugin", "tracehost_sdk::bindings::collector");
role!(decoder, "decoder-plugin", "tracehost_sdk::bindings::decoder");
role!(exporter, "exporter-plugin", "tracehost_sdk::bindings::exporter");
role!(command, "command-plugin", "tracehost_sdk::bindings::command");
role!(doctor, "doctor-plugin", "tracehost_sdk::bindings::doctor");
role!(recognizer, "recognizer-plugin", "tracehost_sdk::bindings::recognizer");
role!(transform, "transform-plugin", "tracehost_sdk::bindings::transform");
role!(each_run, "each-run-plugin", "tracehost_sdk::bindings::each_run");
role!(judge, "judge-plugin", "tracehost_sdk::bindings::judge");
role!(series, "series-plugin", "tracehost_sdk::bindings::series");
