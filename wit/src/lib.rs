//! The plugin API's WIT files, as a crate, so that the SDK and the host get them however they are installed.
//!
//! It holds no logic of either side. Each released major version keeps its own folder.

/// The version of the `tracehost:plugin` package.
pub const API_VERSION: &str = "1.2.0";

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../v1/", $name)))),*] };
}

/// Each WIT file's name and text.
pub const FILES: &[(&str, &str)] = files![
    "world.wit",
    "capture.wit",
    "code.wit",
    "context.wit",
    "output.wit",
    "processor-trace.wit",
    "profile.wit",
    "rows.wit",
    "runs.wit",
    "sql.wit",
    "target.wit",
    "timeline.wit",
    "view.wit"
];

/// For build scripts: writes `$OUT_DIR/wit.rs`, which defines `with_wit!(MACRO, OPTIONS...)`.
///
/// That calls a bindings generator with the WIT inline, because the generators accept only literals.
pub fn write_bindings_macro() -> std::io::Result<()> {
    let text: String = FILES.iter().map(|(_, text)| *text).collect();
    let folder = std::env::var_os("OUT_DIR").ok_or_else(|| std::io::Error::other("OUT_DIR is not set"))?;
    let source = format!(
        "macro_rules! with_wit {{ ($generate:path, $($options:tt)*) => \
         {{ $generate!({{ inline: {text:?}, $($options)* }}); }}; }}"
    );
    println!("cargo::rerun-if-changed=build.rs");
    std::fs::write(std::path::Path::new(&folder).join("wit.rs"), source)
}
