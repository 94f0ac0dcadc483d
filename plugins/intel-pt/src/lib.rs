//! `intel-pt`: drives perf's `intel_pt//` event. The flags are those of perf-intel-pt(1).

use tracehost_sdk::{
    Check, Collector, Doctor, Error, Result, capture, context,
    recorder::{ANNOUNCER, Readiness, Recorder, Scope, refusal},
    target,
};

const UNIT: &str = "/sys/bus/event_source/devices/intel_pt";
/// Not perf.data, so that it can be recorded beside the `perf` collector.
const ARTIFACT: &str = "intel-pt.data";

struct IntelPt {
    options: Options,
    scope: Scope,
    output: String,
    recorder: Option<Recorder>,
}
tracehost_sdk::plugin!(IntelPt: collector, doctor);

#[derive(serde::Deserialize, Default)]
#[serde(rename_all = "kebab-case")]
struct Options {
    pid: Vec<u64>,
    all_cpus: bool,
    per_cpu: bool,
    side: String,
    buffer_size: Option<u64>,
    timing: String,
    snapshot: bool,
}

fn flags(options: &Options, scope: &Scope) -> Result<Vec<String>> {
    let per_cpu = options.per_cpu || options.side != "user" || *scope == Scope::AllCpus;
    let terms = match options.timing.as_str() {
        "none" if per_cpu => {
            return Err(Error::Usage("a trace by CPU needs timing packets to tell its threads apart".into()));
        }
        "none" => "tsc=0,mtc=0",
        "mtc" => "tsc=1,mtc=1",
        "cyc" => "tsc=1,cyc=1",
        _ => "tsc=1,mtc=0",
    };
    let side = match options.side.as_str() {
        "user" => "u",
        "kernel" => "k",
        _ => "",
    };
    // Compressed returns cannot be decoded from the middle of a trace, as after each context switch.
    let mut flags = vec!["-e".into(), format!("intel_pt/{terms},noretcomp=1/{side}"), "-N".into()];
    flags.extend(
        scope.flags().into_iter().chain([if per_cpu { "--switch-events" } else { "--per-thread" }]).map(String::from),
    );
    match options.buffer_size {
        Some(size) if size < 4096 || !size.is_power_of_two() => {
            return Err(Error::Usage("--buffer-size must be a power of two, from 4K".into()));
        }
        Some(size) => flags.push(format!("-m,{}", size / 4096)),
        None => {}
    }
    flags.extend(options.snapshot.then(|| "--snapshot=e".into()));
    Ok(flags)
}

impl Collector for IntelPt {
    type Options = Options;

    fn prepare(options: Options) -> Result<Self> {
        let scope = Scope::choose(&options.pid, options.all_cpus, None);
        flags(&options, &scope)?;
        if target::read_text(&format!("{UNIT}/type"))?.is_none() {
            return Err(format!("the target has no Intel PT ({UNIT} is missing): it needs an Intel CPU from Broadwell on, and most virtual machines hide it").into());
        }
        let capability = [("cyc", "psb_cyc"), ("mtc", "mtc")].into_iter().find(|(timing, _)| *timing == options.timing);
        if let Some((packets, name)) = capability
            && target::read_text(&format!("{UNIT}/caps/{name}"))?.as_deref() != Some("1")
        {
            return Err(format!("this CPU has no {packets} packets: use --timing tsc").into());
        }
        target::which("perf")?.ok_or("the target has no perf: install it")?;
        target::request_root()?;
        let output = target::staging(ARTIFACT)?;
        capture::declare(ARTIFACT, "perf", None)?;
        capture::append("intel-pt/cpuinfo", &target::read(&["/proc/cpuinfo".into()])?.remove(0).unwrap_or_default())?;
        capture::declare("intel-pt/cpuinfo", "cpuinfo", None)?;
        match target::pull_vdso("intel-pt/vdso") {
            Ok(()) => capture::declare("intel-pt/vdso", "vdso", None)?,
            Err(problem) => context::warn(&format!("decoding will stop at calls into the vdso: {problem}")),
        }
        Ok(Self { options, scope, output, recorder: None })
    }

    fn start(&mut self) -> Result {
        self.scope.settle();
        let mut argv = Vec::from(["perf", "record", "-o", &self.output].map(String::from));
        argv.extend(flags(&self.options, &self.scope)?.into_iter().chain(ANNOUNCER.map(String::from)));
        let started = Recorder::start(&argv, &Readiness::Printed, &self.scope)?;
        let next_step = "`tracehost doctor` checks the target, and -v shows perf's command line.";
        self.recorder = Some(started.map_err(|gave_up| refusal(&gave_up, 0, next_step))?);
        Ok(())
    }

    fn stop(&mut self) -> Result {
        match &self.recorder {
            Some(recorder) => recorder.stop(),
            None => Ok(()),
        }
    }

    fn fetch(&mut self) -> Result {
        match &self.recorder {
            Some(recorder) => recorder.fetch(&self.output, ARTIFACT),
            None => Ok(()),
        }
    }
}

impl Doctor for IntelPt {
    fn examine() -> Result<Vec<Check>> {
        const SUBJECT: &str = "Intel PT";
        if target::read_text(&format!("{UNIT}/type"))?.is_none() {
            return Ok(vec![Check::failed(SUBJECT, "none; it needs an Intel CPU, and most virtual machines hide it")]);
        }
        if target::which("perf")?.is_none() {
            return Ok(vec![Check::failed(SUBJECT, "the CPU has it, and recording needs Linux perf: install it")]);
        }
        let file = target::scratch("trial.data")?;
        let trial =
            target::invocation(&["perf", "record", "-N", "-e", "intel_pt//u", "-o", &file, "--", "true"]).run()?;
        Ok(vec![match trial.status {
            0 => Check::passed(SUBJECT, "intel_pt"),
            _ => Check::failed(SUBJECT, format!("perf cannot record it: {}", trial.text().trim())),
        }])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::{harness::Harness, target::Outcome};

    fn options() -> Options {
        Options { side: "user".into(), timing: "tsc".into(), pid: vec![7], ..Options::default() }
    }

    #[test]
    fn each_mode_issues_the_flags_that_perf_documents() {
        for (options, flags) in [
            (options(), "intel_pt/tsc=1,mtc=0,noretcomp=1/u -N -p 7 --per-thread"),
            (
                Options { per_cpu: true, timing: "cyc".into(), ..options() },
                "intel_pt/tsc=1,cyc=1,noretcomp=1/u -N -p 7 --switch-events",
            ),
            (
                Options { side: "kernel".into(), pid: vec![], ..options() },
                "intel_pt/tsc=1,mtc=0,noretcomp=1/k -N -a --switch-events",
            ),
            (
                Options { snapshot: true, buffer_size: Some(4 << 20), ..options() },
                "intel_pt/tsc=1,mtc=0,noretcomp=1/u -N -p 7 --per-thread -m,1024 --snapshot=e",
            ),
        ] {
            let harness = Harness::default()
                .file(&format!("{UNIT}/type"), "8")
                .file(&format!("{UNIT}/caps/psb_cyc"), "1")
                .file("[vdso]", "elf");
            let seen = harness
                .scripted("perf", |argv, files| {
                    files.insert(argv[3].clone(), vec![0; 200]);
                    Outcome { status: 0, stdout: "STARTED".into(), stderr: Vec::new() }
                })
                .collect::<IntelPt>(options);
            assert_eq!(seen.result, Ok(()));
            assert_eq!(seen.commands[0][5..seen.commands[0].len() - ANNOUNCER.len()].join(" "), flags);
            assert_eq!(seen.artifacts.keys().collect::<Vec<_>>(), [ARTIFACT, "intel-pt/cpuinfo", "intel-pt/vdso"]);
        }
    }

    #[test]
    fn without_the_hardware_nothing_is_run_or_written() {
        let seen = Harness::default().program("perf", "").collect::<IntelPt>(options());
        assert!(seen.result.unwrap_err().to_string().contains("has no Intel PT"));
        assert!(seen.commands.is_empty() && seen.writes.is_empty() && seen.artifacts.is_empty());
    }
}
