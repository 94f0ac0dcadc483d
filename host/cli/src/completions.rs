//! Shell completions, with the options of every plugin that is on this machine.

use crate::{grammar::Cli, plugin_command};
use clap::CommandFactory;
use clap_complete::Shell;
use tracehost_packages::Catalog;

/// After a `+`, completing starts again as it does after `run`.
const BASH_SEGMENTS: &str = r#"
_tracehost_segment() {
    local at plus=0
    for ((at = 1; at < COMP_CWORD; at++)); do
        [[ ${COMP_WORDS[at]} == + ]] && plus=$at
    done
    if ((plus)); then
        COMP_WORDS=("${COMP_WORDS[0]}" run "${COMP_WORDS[@]:plus+1}")
        COMP_CWORD=$((COMP_CWORD - plus + 1))
    fi
    _tracehost "$@"
}
complete -F _tracehost_segment -o bashdefault -o default tracehost
"#;

/// A shell runs this script, and a manifest may be a stranger's, so only harmless characters of it get in.
fn harmless(text: &str) -> String {
    text.replace(|c: char| !c.is_alphanumeric() && !" .,_-/".contains(c), "")
}

pub fn script(shell: Shell, catalog: &Catalog) -> String {
    let plugins: Vec<_> = catalog
        .names()
        .iter()
        .filter_map(|name| catalog.peek(name))
        .map(|package| plugin_command::command(&package.manifest, harmless))
        .collect();
    // `run` is made anew, since clap would hand its global options down to plugins that have them already.
    let cli = Cli::command().mut_args(|option| option.global(false));
    let common: Vec<clap::Arg> = cli.get_arguments().cloned().collect();
    let mut cli = cli.mut_subcommands(|command| match command.get_name() {
        "run" => clap::Command::new("run")
            .about(command.get_about().cloned().unwrap_or_default())
            .disable_help_subcommand(true)
            .subcommands(plugins.clone()),
        _ => command.args(&common),
    });
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut cli, "tracehost", &mut script);
    String::from_utf8_lossy(&script).into_owned() + if shell == Shell::Bash { BASH_SEGMENTS } else { "" }
}
