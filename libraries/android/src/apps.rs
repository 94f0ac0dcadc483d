//! Android apps: which can be recorded, and starting one. The plugin's manifest must permit it to run `sh`.

use crate::launches;
use std::cmp::Reverse;
use tracehost_sdk::{Error, Result, context, processes::Processes, recorder::script, runs, target};

const MOST_LISTED: usize = 20;
const WAIT_LIMIT_MS: u32 = 90_000;
/// How the classes of LeakCanary 2 and 1 begin.
const LEAK_CANARY: [&str; 2] = ["leakcanary.", "com.squareup.leakcanary.internal."];

/// A sentence about the apps that the shell may profile.
pub fn profileable_apps() -> String {
    let listing = target::run(&script(include_str!("apps.sh"), &[])).unwrap_or_default();
    let apps: Vec<&str> = listing.lines().collect();
    match apps.len() {
        0 => "The app must be debuggable, or have <profileable android:shell=\"true\"/> in its manifest.".into(),
        1..=MOST_LISTED => format!("These can be profiled: {}", apps.join(", ")),
        count => format!("These can be profiled: {}, and {} more", apps[..MOST_LISTED].join(", "), count - MOST_LISTED),
    }
}

/// The error for recording everything with simpleperf and no root.
pub fn needs_app() -> Error {
    let cause =
        "simpleperf records all CPUs only as root, and this device gives none; record one app with --app PACKAGE";
    format!("{cause}. {}", profileable_apps()).into()
}

/// Whether a word can name a package. simpleperf puts the name into a shell command as it is.
pub fn is_package(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c))
}

/// The app's activities for the launcher, the likeliest first.
fn launcher_activities(package: &str) -> Result<Vec<String>> {
    // `resolve-activity` would give the system's chooser for an app that has several.
    let query = r#"cmd package query-activities --brief -a android.intent.action.MAIN -c android.intent.category.LAUNCHER "$1""#;
    let listing = target::invocation(&script(query, &[package])).run()?.text();
    Ok(rank_activities(package, &listing))
}

/// Libraries add activities to a debug build, so those come first whose class is named most like the package.
/// LeakCanary's is left out. Equals keep Android's order.
fn rank_activities(package: &str, listing: &str) -> Vec<String> {
    let prefix = format!("{package}/");
    let mut classes: Vec<&str> = listing.lines().filter_map(|line| line.trim().strip_prefix(&prefix)).collect();
    classes.retain(|class| !LEAK_CANARY.iter().any(|library| class.starts_with(library)));
    classes.sort_by_key(|class| {
        let full_name = if class.starts_with('.') { format!("{package}{class}") } else { class.to_string() };
        Reverse(full_name.split('.').zip(package.split('.')).take_while(|(one, other)| one == other).count())
    });
    classes.iter().map(|class| format!("{prefix}{class}")).collect()
}

/// The activity that a bare `--launch` starts.
fn default_activity(package: &str, launchers: &[String]) -> Result<String> {
    let Some((first, others)) = launchers.split_first() else {
        let problem = format!("{package} is not installed, or has no activity for the launcher");
        return Err(format!("{problem}; name one with --launch ACTIVITY").into());
    };
    if !others.is_empty() {
        context::note(&format!("launching {first}; --launch ACTIVITY would choose another: {}", others.join(", ")));
    }
    Ok(first.clone())
}

/// `am`'s name for an activity that is given as `Main`, `.Main`, `com.example.Main` or `com.example/.Main`.
fn component(package: &str, activity: &str) -> String {
    if activity.contains('/') {
        activity.into()
    } else if activity.contains('.') {
        format!("{package}/{activity}")
    } else {
        format!("{package}/.{activity}")
    }
}

/// The activity that `--launch` starts. `given` is empty for the launcher's.
fn chosen_activity(package: &str, given: &str, launchers: &[String]) -> Result<String> {
    if given.is_empty() { default_activity(package, launchers) } else { Ok(component(package, given)) }
}

fn force_stop(package: &str) -> Result {
    target::run(&script(r#"am force-stop "$1""#, &[package])).map(drop)
}

/// Stops an app, and has it started once every collector has. `activity` is empty for the launcher's.
pub fn launch_cold(package: &str, activity: &str) -> Result {
    let activity = chosen_activity(package, activity, &launcher_activities(package)?)?;
    force_stop(package)?;
    target::on_start(&launches::begun(&activity));
    Ok(())
}

/// Whether an app lets the shell profile it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Access {
    /// There is no such package.
    NotInstalled,
    /// It is debuggable or profileable.
    Open,
    /// It is neither.
    Closed,
    /// The device does not say. Android 12 and later do.
    Unknown,
}

impl Access {
    /// What simpleperf's runner says.
    fn stated(package: &str) -> Result<Self> {
        let ask = script(r#"simpleperf_app_runner "$1" --show-app-type"#, &[package]);
        Ok(match target::invocation(&ask).run()?.text().trim() {
            "debuggable" | "profileable" => Self::Open,
            "non_profileable" => Self::Closed,
            said if said.contains("failed to find package") => Self::NotInstalled,
            _ => Self::Unknown,
        })
    }

    /// That of an app. Before Android 12, it is unknown for one that is installed and not debuggable.
    pub fn of(package: &str) -> Result<Self> {
        let stated = Self::stated(package)?;
        if stated != Self::Unknown {
            return Ok(stated);
        }
        let outcome = target::invocation(&script(r#"run-as "$1" true"#, &[package])).run()?;
        if outcome.status == 0 {
            Ok(Self::Open)
        } else if outcome.text().contains("unknown package") {
            Ok(Self::NotInstalled)
        } else {
            Ok(Self::Unknown)
        }
    }
}

/// The app that is being recorded.
pub struct App {
    /// Its package.
    pub package: String,
    /// The activity that `--launch` starts.
    launch: Option<String>,
}

impl App {
    /// Finds its activity, and makes the launches of `--warmup`. `launch` is empty for the launcher's activity.
    pub fn prepare(package: &str, launch: Option<&str>, is_pushed: bool) -> Result<Self> {
        let launchers = launcher_activities(package)?;
        let launch = launch.map(|given| chosen_activity(package, given, &launchers)).transpose()?;
        if target::property("root").is_none() {
            let list = script(r#"run-as "$1" sh -c 'echo TemporaryFile-??????' 2>/dev/null; true"#, &[package]);
            let earlier_files = target::run(&list)?;
            let pushed = if is_pushed { "pushed" } else { "" };
            let arguments = [package, launchers.first().map_or("", String::as_str), pushed, earlier_files.trim()];
            target::on_restore(&script(include_str!("release.sh"), &arguments))?;
        }
        let app = Self { package: package.into(), launch };
        if let Some(activity) = &app.launch {
            // Stopping an app that may not be profiled would be for nothing.
            app.check_type()?;
            for _ in 0..context::setting("warmup").and_then(|count| count.parse().ok()).unwrap_or(0) {
                app.stop()?;
                target::run(&launches::awaited(activity)?)?;
            }
        }
        Ok(app)
    }

    /// Whether each run is a launch of it, for which a recorder has to be started again.
    pub fn is_launched_each_run(&self) -> bool {
        self.launch.is_some() && runs::are_launches()
    }

    /// Whether it has a process.
    pub fn is_running(&self) -> Result<bool> {
        Ok(!Processes::read()?.of_app(&self.package).is_empty())
    }

    fn stop(&self) -> Result {
        force_stop(&self.package)
    }

    /// Gives the run that is ending the times, the memory and the processes of the launch.
    pub fn measure_launch(&self) -> Result {
        launches::measure(&self.package)
    }

    /// Gets the app ready for the recorder's start. False: it has no process, and gets one once recording has begun.
    pub fn make_ready(&self) -> Result<bool> {
        let package = &self.package;
        if let Some(activity) = &self.launch {
            self.stop()?;
            let program = if runs::are_launches() { launches::awaited(activity)? } else { launches::begun(activity) };
            target::on_start(&program);
            return Ok(false);
        }
        if self.is_running()? {
            return Ok(true);
        }
        self.check_type()?;
        if context::setting("has-command").is_some() {
            return Ok(false);
        }
        context::note(&format!("waiting for {package} to be started; --launch would start it"));
        for _ in (0..WAIT_LIMIT_MS).step_by(250) {
            context::sleep(250);
            if self.is_running()? {
                return Ok(true);
            }
        }
        Err(format!("{package} was not started within 90 s; start it first, or pass --launch").into())
    }

    /// Fails if the device says that the app cannot be recorded. Android 12 and later do.
    fn check_type(&self) -> Result {
        let problem = match Access::stated(&self.package)? {
            Access::NotInstalled => "is not installed",
            Access::Closed if target::property("root").is_none() => {
                "is neither debuggable nor profileable, so recording it needs root"
            }
            Access::Open | Access::Closed | Access::Unknown => return Ok(()),
        };
        Err(format!("{} {problem}. {}", self.package, profileable_apps()).into())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_apps_own_activity_comes_before_those_of_libraries() {
        for (classes, wanted) in [
            ("leakcanary.internal.activity.LeakLauncherActivity org.other.Main", "org.other.Main"),
            ("com.tools.Console com.a.ui.Main", "com.a.ui.Main com.tools.Console"),
            ("com.a.Base .Second .First", ".Second .First com.a.Base"),
        ] {
            let lines = classes.split(' ').map(|class| format!("  Activity #0:\n    com.a.debug/{class}\r\n"));
            let ranked = super::rank_activities("com.a.debug", &String::from_iter(lines));
            assert_eq!(ranked.join(" ").replace("com.a.debug/", ""), wanted);
        }
        assert!(super::rank_activities("com.a", "No activities found").is_empty());
    }

    #[test]
    fn an_activity_may_be_named_in_each_usual_way() {
        let components = ["Main", ".Main", "a.b.Main", "a.b/.Main"].map(|name| super::component("a.b", name));
        assert_eq!(components, ["a.b/.Main", "a.b/.Main", "a.b/a.b.Main", "a.b/.Main"]);
    }
}
