//! Additions to the environment of the user's command.

use crate::quote;

/// A value that goes before whatever a variable holds.
#[derive(Debug, Clone)]
pub struct Addition {
    /// The variable's name, which must be one that a shell takes.
    pub name: String,
    /// What is added.
    pub value: String,
    /// What stands between that and an old value.
    pub separator: String,
}

impl Addition {
    pub(crate) fn to_script(&self) -> String {
        let Self { name, value, separator } = self;
        format!("{name}={}${{{name}:+{}\"${name}\"}}; export {name}\n", quote(value), quote(separator))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn an_old_value_stays_and_both_stay_text() {
        let addition = Addition { name: "V".into(), value: "it's $new".into(), separator: " ".into() };
        for (old, expected) in [("", "it's $new"), ("a  `b` *", "it's $new a  `b` *")] {
            let script = addition.to_script() + r#"printf %s "$V""#;
            let ran = std::process::Command::new("sh").args(["-c", &script]).env("V", old).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&ran.stdout), expected);
        }
    }
}
