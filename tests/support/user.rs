//! Running a script as root, or as a user with no privileges. The suite itself runs as root.

use super::{Running, Sandbox};

const NOBODY: &str = "65534";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum User {
    Root,
    Ordinary,
}

impl Sandbox {
    /// An ordinary user gets the sandbox's files, a tracehost in it, and a home of their own.
    pub fn start_as(&self, user: User, script: &str) -> Running {
        let shell = ["bash", "-euo", "pipefail", "-c", script];
        if user == User::Root {
            return Running::start(self.program(shell[0]).args(&shell[1..]));
        }
        self.sh(&format!(
            "[ -e bin/tracehost ] || install -D $(command -v tracehost) bin/tracehost
             chown -hR {NOBODY} .; chown 0 home"
        ));
        let mut command = self.program("setpriv");
        command.args(["--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"]).args(shell);
        Running::start(command.env("HOME", self.path(".")).env("TRACEHOST_HOME", self.path("own-home")))
    }
}
