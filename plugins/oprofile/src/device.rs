//! Driving opcontrol.

use tracehost_sdk::{Check, Result, capture, context, kernel, target};

const PLACES: [&str; 2] = ["/system/xbin/opcontrol", "opcontrol"];

#[derive(serde::Deserialize, Default)]
#[serde(default)]
pub struct Options {
    opcontrol: Option<String>,
    timer: bool,
    event: Vec<String>,
    callgraph: Option<u64>,
}

pub struct Opcontrol {
    program: String,
    options: Options,
}

/// `START-END` of the kernel's code, from /proc/kallsyms. None if it is not there, or hidden behind zeros.
fn kernel_range(kallsyms: &str) -> Option<String> {
    let address = |wanted: &str| {
        let named = |line| match str::split_whitespace(line).collect::<Vec<_>>()[..] {
            [address, _, name] if name == wanted => Some(address),
            _ => None,
        };
        kallsyms
            .lines()
            .filter(|line| line.trim_end().ends_with(wanted))
            .find_map(named)
            .filter(|address| u64::from_str_radix(address, 16).is_ok_and(|address| address != 0))
    };
    Some(format!("{}-{}", address("_text").or_else(|| address("_stext"))?, address("_etext")?))
}

/// Whether there is an opcontrol, and it answers.
pub fn check() -> Result<Check> {
    const SUBJECT: &str = "OProfile";
    for program in PLACES {
        let Some(path) = target::which(program)? else { continue };
        return Ok(match target::run(&[program, "--status"]) {
            Ok(_) => Check::passed(SUBJECT, path),
            Err(error) => Check::failed(SUBJECT, format!("{error}; it usually needs root")),
        });
    }
    Ok(Check::failed(SUBJECT, "no opcontrol, which only old systems have"))
}

impl Opcontrol {
    pub fn find(options: Options) -> Result<Self> {
        for program in PLACES.into_iter().chain(options.opcontrol.clone().as_deref()) {
            if target::which(program)?.is_some() {
                if !target::request_root()? {
                    context::warn("there is no root here, which opcontrol usually needs");
                }
                return Ok(Self { program: program.into(), options });
            }
        }
        Err("the target has no opcontrol in /system/xbin or on PATH; name it with --opcontrol".into())
    }

    fn argv<'a>(&'a self, flags: &[&'a str]) -> Vec<&'a str> {
        [self.program.as_str()]
            .into_iter()
            .chain(context::setting("verbose").map(|_| "--verbose"))
            .chain(flags.iter().copied())
            .collect()
    }

    pub fn run(&self, flags: &[&str]) -> Result<String> {
        target::run(&self.argv(flags))
    }

    pub fn on_restore(&self, flag: &str) -> Result {
        target::on_restore(&self.argv(&[flag]))
    }

    pub fn setup(&self) -> Result<String> {
        kernel::reveal_addresses()?;
        let range = kernel_range(&target::read_text("/proc/kallsyms")?.unwrap_or_default());
        let range = range.ok_or("/proc/kallsyms does not show where the kernel lies: that needs root, and a kernel built with CONFIG_KALLSYMS")?;
        let mut flags = vec!["--reset".into(), format!("--kernel-range={range}")];
        flags.extend(self.options.event.iter().map(|event| format!("--event={event}")));
        flags.extend(self.options.timer.then(|| "--timer".into()));
        flags.extend(self.options.callgraph.map(|depth| format!("--callgraph={depth}")));
        self.run(
            &flags.iter().map(String::as_str).chain(["--setup", "--status", "--verbose-log=all"]).collect::<Vec<_>>(),
        )
    }

    /// Makes the capture a session folder: `abi` beside `samples`.
    pub fn import(&self) -> Result {
        self.run(&["--dump"])?;
        for name in ["samples", "abi"] {
            target::pull(&format!("/data/oprofile/{name}"), name)?;
            capture::declare(name, "oprofile", None)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::kernel_range;

    #[test]
    fn the_kernels_range_is_found_in_every_form() {
        assert_eq!(
            kernel_range("c0008000 T _stext\nc0028000 t _text\r\nc04f0000 A _etext\n").unwrap(),
            "c0028000-c04f0000"
        );
        assert_eq!(
            kernel_range("ffffffff81000000 T _stext\nffffffffa0000000 t _text\t[m]\nffffffff81e00000 R _etext")
                .unwrap(),
            "ffffffff81000000-ffffffff81e00000"
        );
        assert_eq!(kernel_range("00000000 T _text\n00000000 T _etext\n"), None);
    }
}
