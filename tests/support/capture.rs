//! A capture made by hand.

use super::Sandbox;
use serde_json::{Value, json};

pub struct Artifact<'a> {
    pub plugin: &'a str,
    pub format: &'a str,
    pub clock: Option<&'a str>,
    pub bytes: &'a [u8],
}

impl Sandbox {
    /// Writes a whole capture into `folder`. `description` has any further keys of its capture.json.
    pub fn capture(&self, folder: &str, artifacts: &[Artifact], mut description: Value) -> &Self {
        let mut listed = Vec::new();
        for (number, Artifact { plugin, format, clock, bytes }) in artifacts.iter().enumerate() {
            let name = format!("{format}-{number}");
            self.write(&format!("{folder}/{name}"), bytes);
            listed.push(json!({"name": name, "plugin": plugin, "format": format, "clock": clock}));
        }
        description["version"] = 1.into();
        description["complete"] = true.into();
        description["artifacts"] = listed.into();
        self.write(&format!("{folder}/capture.json"), description.to_string())
    }
}
