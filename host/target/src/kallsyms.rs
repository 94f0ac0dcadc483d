//! Reading the kernel's symbols.

use crate::{Device, Result, STEP_LIMIT, Spec};

const KPTR_RESTRICT: &str = "/proc/sys/kernel/kptr_restrict";

impl Device {
    /// The text of /proc/kallsyms. None: it shows no addresses to this user.
    ///
    /// Root's view is opened for the read, except on the user's own machine. All of the run's changes are undone after.
    pub fn kallsyms(&self) -> Result<Option<Vec<u8>>> {
        if self.is_root() && self.spec() != Spec::Local && self.read_text(KPTR_RESTRICT)?.as_deref() == Some("2") {
            self.set(KPTR_RESTRICT, "1", None)?;
        }
        let text = self.run(&["cat".into(), "/proc/kallsyms".into()], 2 * STEP_LIMIT, None)?.stdout;
        self.undo_changes()?;
        let has_address =
            |line: &[u8]| line.iter().take_while(|digit| digit.is_ascii_hexdigit()).any(|digit| *digit != b'0');
        Ok(text.split(|byte| *byte == b'\n').any(has_address).then_some(text))
    }
}
