//! The files that a runtime's own options ask for. They are the user's, and are never removed.

use super::procfs;
use alloc::{string::String, vec::Vec};

/// What the perf collector adds to `NODE_OPTIONS`.
const ADDED_NODE_OPTION: &str = "--perf_basic_prof";
/// V8's options that write a log. Scripts have options such as `--log-level`, so a prefix does not tell them.
const V8_LOG_OPTIONS: [&str; 17] = [
    "--ll-prof",
    "--log",
    "--log-all",
    "--log-code",
    "--log-code-disassemble",
    "--log-deopt",
    "--log-feedback-vector",
    "--log-function-events",
    "--log-ic",
    "--log-internal-timer-events",
    "--log-maps",
    "--log-source-code",
    "--log-source-position",
    "--perf-basic-prof",
    "--perf-prof",
    "--prof",
    "--prof-cpp",
];

/// The words that Node may take for options, without the added one. V8 reads an underscore as a dash.
fn node_options(words: &[String]) -> Vec<String> {
    let variable = words.iter().find_map(|word| word.strip_prefix("NODE_OPTIONS=")).unwrap_or_default();
    let from_user = variable.replacen(ADDED_NODE_OPTION, "", 1);
    let options = words.iter().map(String::as_str).chain(from_user.split(' '));
    options.map(|option| option.replace('_', "-")).collect()
}

fn has_python_perf_option(words: &[String]) -> bool {
    let starts = ["-Xperf", "PYTHONPERFSUPPORT=1", "PYTHON_PERF_JIT_SUPPORT=1"];
    let in_one_word = words.iter().any(|word| starts.iter().any(|start| word.starts_with(start)));
    let in_two_words = words.windows(2).any(|pair| pair[0] == "-X" && pair[1].starts_with("perf"));
    in_one_word || in_two_words
}

pub fn asks_for_perf_map(pid: i32) -> bool {
    let words = procfs::arguments_and_environment(pid);
    has_python_perf_option(&words) || node_options(&words).iter().any(|option| option.starts_with("--perf-basic-prof"))
}

/// None if the process has ended.
pub fn asks_for_v8_log(pid: i32) -> Option<bool> {
    let words = procfs::arguments_and_environment(pid);
    if words.iter().all(String::is_empty) {
        return None;
    }
    Some(node_options(&words).iter().any(|option| V8_LOG_OPTIONS.contains(&option.as_str())))
}
