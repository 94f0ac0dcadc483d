//! What a plugin is given in each role. Where the host would stop a plugin, the harness panics.

use super::{Harness, with};
use std::{fmt::Display, path::Path, sync::Arc};
use tracehost_manifest::{
    Content, Manifest,
    guard::{Guard, Trespass},
};
use tracehost_view::{Current, Named, Options, Subject};

/// What the plugin under test is there for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// A collector or a subcommand.
    Acting,
    /// A doctor, which has a target and no capture.
    Examining,
    Decoding,
    Exporting,
    /// A transform, which has only its options.
    Answering,
}

/// The value of a call that the host allows.
#[track_caller]
pub(super) fn allowed<T>(checked: Result<T, impl Display>) -> T {
    checked.unwrap_or_else(|refusal| panic!("the host would stop the plugin: {refusal}"))
}

/// The harness, for a call of an interface that only `roles` have. A test's own call has no role, and may do all.
#[track_caller]
pub(super) fn with_role<T>(interface: &str, roles: &[Role], body: impl FnOnce(&mut Harness) -> T) -> T {
    let is_granted = with(|harness| harness.role.is_none_or(|role| roles.contains(&role)));
    assert!(is_granted, "the host would stop the plugin: it called `{interface}`, which it may not use in this role");
    with(body)
}

/// Checks a call to the target, if the plugin's permissions are known.
#[track_caller]
pub(super) fn guarded(check: impl FnOnce(&mut Guard) -> Result<(), Trespass>) {
    let checked = with_role("target", &[Role::Acting, Role::Examining], |harness| harness.guard.as_mut().map(check));
    allowed(checked.transpose());
}

/// The `plugin.toml` of the crate whose tests cargo is running.
fn own_manifest() -> Option<Manifest> {
    let path = Path::new(&std::env::var_os("CARGO_MANIFEST_DIR")?).join("plugin.toml");
    let bytes = std::fs::read(&path).ok()?;
    Some(Manifest::parse(&bytes).unwrap_or_else(|problem| panic!("{}: {problem}", path.display())))
}

impl Harness {
    /// Holds the plugin to this `plugin.toml`, in the place of the one beside its crate's `Cargo.toml`.
    pub fn manifest(mut self, text: &str) -> Self {
        self.manifest =
            Some(Manifest::parse(text.as_bytes()).unwrap_or_else(|problem| panic!("plugin.toml: {problem}")));
        self
    }

    pub(super) fn take_role(&mut self, role: Role) {
        self.role = Some(role);
        self.manifest = self.manifest.take().or_else(own_manifest);
        // Options reach the plugin as its own type, so unless the test also says one, any program may be its value.
        let given = |option: &str| match self.options.get(option) {
            Some(value) => Vec::from_iter(value.as_str().map(String::from)),
            None => self.programs.keys().cloned().collect(),
        };
        self.guard = self.manifest.as_ref().map(|manifest| Guard::new(manifest, given));
    }

    /// The view of the made-up recording, which is finished when it is first read.
    pub(super) fn current(&mut self) -> &mut Current {
        self.current.get_or_insert_with(|| {
            let profile = std::mem::take(&mut self.recording).finish(&self.facts);
            let name = self.manifest.as_ref().map_or("", |manifest| &manifest.name);
            let subject = Subject::new(Arc::new(Named::of_named_frames(profile)), Options::default(), name);
            let exporter = self.manifest.as_ref().and_then(|manifest| manifest.exporter.as_ref());
            Current::new(Arc::new(match exporter.map_or(&[][..], |exporter| &exporter.accepts) {
                [Content::Samples] => subject.needing_samples(),
                accepted if accepted.contains(&Content::Timeline) => subject.writing_timeline(),
                _ => subject,
            }))
        })
    }
}
