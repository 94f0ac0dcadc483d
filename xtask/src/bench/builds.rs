//! Other builds of tracehost: the last release, which is a peer, and a debug build, which is a large binary.

use super::measure::Bench;
use anyhow::Result;

const LAST_RELEASE: &str = "6716cc5";

impl Bench {
    /// `ours` as a peer: the same command line, run by the last release. That is built once and kept.
    pub(super) fn last_release(&self, ours: &str) -> Result<(&'static str, String)> {
        if !self.folder.join(LAST_RELEASE).exists() {
            self.cargo(&format!(
                "rm -rf source; mkdir source; git -C \"$ROOT\" archive {LAST_RELEASE} | tar -x -C source
                 cargo install --quiet --locked --path source/host/cli --root {LAST_RELEASE}; rm -r source"
            ))?;
        }
        Ok(("the last release", format!("PATH=$PWD/{LAST_RELEASE}/bin:$PATH; {ours}")))
    }

    /// Makes `debug-tracehost`, with all its debug information, unless it is there.
    pub(super) fn build_debug(&self) -> Result<()> {
        if !self.folder.join("debug-tracehost").exists() {
            self.cargo(
                "cargo build --quiet --manifest-path \"$ROOT/Cargo.toml\" --bin tracehost --target-dir build \
                   --config profile.dev.debug=true --config profile.dev.incremental=false
                 mv build/debug/tracehost debug-tracehost; rm -r build",
            )?;
        }
        Ok(())
    }

    /// Runs a script with the user's own home folder, where Rust is.
    fn cargo(&self, script: &str) -> Result<()> {
        let home = std::env::home_dir().unwrap_or_default();
        self.output(&format!("HOME={}; {script}", shlex::try_quote(&home.to_string_lossy())?)).map(drop)
    }
}
