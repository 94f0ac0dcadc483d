//! Making the runtimes in a launched command name the code that they generate.

use tracehost_sdk::{Result, context, recorder::script, target};

/// As the agent knows them. It removes the files that they then write.
pub const RUNTIMES: &str = "python,node";
/// The agent knows it, and takes any other such option for the user's own.
const NODE_OPTION: &str = "--perf_basic_prof";
/// A file in the place of Python's cache keeps a process of another user from leaving one that we cannot remove.
const INSTALL: &str = r#"umask 022 && mkdir "$1" && : >"$1/__pycache__" && cat >"$1/sitecustomize.py""#;

/// sitecustomize.py makes this file beside its folder when it turns the trampolines off.
const TURNED_OFF: &str = "python.off";

pub fn turn_on_perf_maps() -> Result {
    // The command may become another user before it starts a Python.
    let folder = target::public_scratch("python")?;
    let install = target::invocation(&script(INSTALL, &[&folder]));
    install.stdin(include_bytes!("sitecustomize.py"));
    if install.run()?.status == 0 {
        target::prepend_to_variable("PYTHONPATH", &folder, ":");
    }
    target::prepend_to_variable("NODE_OPTIONS", NODE_OPTION, " ");
    Ok(())
}

pub fn report_lost_names() -> Result {
    if target::read_text(&target::public_scratch(TURNED_OFF)?)?.is_some() {
        context::note(
            "a Python raised its recursion limit above 2,000 or has under 2 MB of stack, so its functions are not named \
             from then on; `python -X perf` names them, if the program does not really recurse that deeply",
        );
    }
    Ok(())
}
