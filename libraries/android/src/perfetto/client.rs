//! The target's `perfetto` command: how each Android lets the shell run it, stop it and have its trace.

use crate::version::{ANDROID_9, ANDROID_10};
use tracehost_sdk::{
    Result,
    recorder::script,
    target::{self, Invocation},
};

/// The only folder into which Android lets perfetto write.
const ANDROID_FOLDER: &str = "/data/misc/perfetto-traces";
/// Moves a trace that nobody fetched to where restoring salvages it.
const MOVE_TRACE: &str = r#"[ ! -f "$1" ] || { cat "$1" >"$2" && rm -f "$1"; }"#;
const RECORD: &str = include_str!("record.sh");

/// How the trace gets to where it is fetched from.
enum Route {
    /// perfetto writes the file.
    Direct,
    /// Android 10 lets the shell read perfetto's files and not remove them. So the trace comes through a pipe.
    Piped,
    /// Android 9 has no way through a pipe, and does not let the shell signal perfetto. It does let the shell use the
    /// service. So the program at this path is run, a copy, which stays in the shell's SELinux domain.
    Copy(String),
}

pub struct Client {
    route: Route,
    /// Where the trace is once perfetto has ended.
    pub output: String,
}

impl Client {
    /// `path` is perfetto's, and `staged` is where restoring looks for the trace.
    pub fn prepare(android: Option<u32>, path: &str, staged: String) -> Result<Self> {
        match android {
            None => Ok(Self { route: Route::Direct, output: staged }),
            Some(..=ANDROID_9) => {
                let copy = target::scratch("perfetto")?;
                target::run(&script(r#"cat "$1" >"$2" && chmod 700 "$2""#, &[path, &copy]))?;
                Ok(Self { route: Route::Copy(copy), output: staged })
            }
            Some(ANDROID_10) => Ok(Self { route: Route::Piped, output: staged }),
            Some(_) => {
                let run = staged.split('/').find(|name| name.starts_with("tracehost-")).unwrap_or("tracehost-trace");
                // Several collectors of one run may record.
                let artifact = staged.rsplit('/').next().unwrap_or_default();
                let output = format!("{ANDROID_FOLDER}/{run}-{artifact}");
                target::on_restore(&script(MOVE_TRACE, &[&output, &staged]))?;
                Ok(Self { route: Route::Direct, output })
            }
        }
    }

    /// Whether the service may write the trace as it goes. It may not write the shell's own files.
    pub fn can_write_into_file(&self) -> bool {
        !matches!(self.route, Route::Copy(_))
    }

    /// The program that records until it gets SIGINT or SIGTERM.
    pub fn recorder(&self, config: &[u8], flags: &[&str]) -> Result<Invocation> {
        let output = self.output.as_str();
        let argv = match &self.route {
            Route::Direct => script(RECORD, &[&["TERM", "perfetto", "-o", output], flags].concat()),
            // Android 9's does not finish its trace on SIGTERM.
            Route::Copy(copy) => script(RECORD, &[&["INT", copy, "-o", output], flags].concat()),
            Route::Piped => {
                let pid_file = target::scratch("pid")?;
                let status_file = target::scratch("status")?;
                script(include_str!("stream.sh"), &[&[output, &pid_file, &status_file], flags].concat())
            }
        };
        let invocation = target::invocation(&argv);
        invocation.stdin(config);
        Ok(invocation)
    }

    /// Records a session that is short and small, and gives its trace. That is empty if perfetto failed.
    pub fn record_briefly(&self, config: &[u8]) -> Result<Vec<u8>> {
        let invocation = match &self.route {
            Route::Direct | Route::Piped => target::invocation(&["perfetto", "-c", "-", "-o", "-"]),
            Route::Copy(copy) => {
                let file = target::scratch("brief")?;
                target::invocation(&script(r#""$1" -c - -o "$2" && cat "$2""#, &[copy, &file]))
            }
        };
        invocation.stdin(config);
        Ok(invocation.run()?.stdout)
    }
}
