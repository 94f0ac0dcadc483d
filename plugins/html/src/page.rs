//! The file: its markup, its data, and what `cargo xtask plugins` has bundled.

use crate::columns::Columns;
use base64::{Engine, engine::general_purpose::STANDARD, write::EncoderWriter};
use flate2::{Compression, write::ZlibEncoder};
use serde_json::Value;
use std::io::Write;
use tracehost_sdk::{Result, output::File, text::xml};

/// Higher levels take much longer, and gain little on columns of small numbers.
const DEFLATE_LEVEL: u32 = 3;

/// Only a component has it, so that the workspace's tests and lints need neither Node.js nor a wasm target.
macro_rules! bundled {
    ($name:literal) => {
        cfg_select! {
            target_family = "wasm" => { include_bytes!(concat!("../../../target/page/", $name)) }
            _ => { b"" }
        }
    };
}

const STYLE: &[u8] = bundled!("page.css");
const SCRIPT: &[u8] = bundled!("main.js");
const ENGINE: &[u8] = bundled!("engine.wasm.z");

pub fn write(title: &str, disclosure: &str, data: &Value, columns: Columns) -> Result {
    let markup = include_str!("../page/page.html").replace("/* style */", &String::from_utf8_lossy(STYLE));
    let mut out = File::create()?;
    out.put(markup.replace("{disclosure}", &xml(disclosure)).replace("{title}", &xml(title)))?;

    out.put(r#"<script type="text/plain" id="numbers">"#)?;
    let mut encoder = ZlibEncoder::new(EncoderWriter::new(out, &STANDARD), Compression::new(DEFLATE_LEVEL));
    for part in columns.parts {
        encoder.write_all(&part)?;
    }
    let mut out = encoder.finish()?.finish()?;
    writeln!(out, "</script>")?;

    // Without a `<`, no name can end the script element.
    let data = data.to_string().replace('<', "\\u003c");
    writeln!(out, r#"<script type="application/json" id="data">{data}</script>"#)?;
    writeln!(out, r#"<script type="text/plain" id="engine">{}</script>"#, STANDARD.encode(ENGINE))?;
    writeln!(out, "<script type=\"module\">\n{}</script>\n</html>", String::from_utf8_lossy(SCRIPT))?;
    out.close()
}
