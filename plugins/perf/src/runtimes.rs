//! Making the runtimes in a launched command name the code that they generate.

use tracehost_plugin_shared::recorder::script;
use tracehost_sdk::{Result, target};

/// As the agent knows them. It removes the files that they then write.
pub const RUNTIMES: &str = "python,node";
/// Spelled with underscores, so that the agent can tell it from the user's own option.
const NODE_OPTION: &str = "--perf_basic_prof";
/// A file in the place of Python's cache keeps a process of another user from leaving one that we cannot remove.
const INSTALL: &str = r#"umask 022 && mkdir "$1" && : >"$1/__pycache__" && cat >"$1/sitecustomize.py""#;

pub fn turn_on_perf_maps() -> Result {
    let folder = target::scratch("python")?;
    let install = target::invocation(&script(INSTALL, &[&folder]));
    install.stdin(include_bytes!("sitecustomize.py"));
    if install.run()?.status == 0 {
        target::prepend_to_variable("PYTHONPATH", &folder, ":");
    }
    target::prepend_to_variable("NODE_OPTIONS", NODE_OPTION, " ");
    Ok(())
}
