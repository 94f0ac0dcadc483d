//! What could not be named, how much of the profile that is, and what would help.

use crate::binaries::Binary;
use std::collections::BTreeMap;
use tracehost_model::{
    Addressing, Affected, CodeFindings, Finding, FindingKind, Id, LocationId, Module, ModuleId, ModuleKind, Profile,
};

/// How the name of a runtime's program or library starts, and what makes it write names.
const RUNTIMES: [(&[&str], &str); 10] = [
    (&["node", "libnode"], "run node with --perf-basic-prof or --perf-prof"),
    (&["deno"], "run deno with --v8-flags=--perf-basic-prof"),
    (&["chrom", "electron"], "run it with --js-flags=--perf-basic-prof --no-sandbox"),
    (
        &["java", "libjvm"],
        "run java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer",
    ),
    (&["dotnet", "libcoreclr"], "set DOTNET_PerfMapEnabled=1"),
    (&["python", "libpython"], "run python with -X perf"),
    (&["ruby", "libruby"], "run ruby with --yjit-perf"),
    (&["beam"], "run erl with +JPperf true"),
    (&["julia", "libjulia"], "set ENABLE_JITPROFILING=1"),
    (&["wasmtime"], "run wasmtime with --profile=perfmap"),
];
const ANY_RUNTIME: &str = "have its runtime write /tmp/perf-PID.map, as node does with --perf-basic-prof";

/// Findings of one kind about modules of one name are one, even across inputs.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    kind: FindingKind,
    subject: String,
    remedy: Option<&'static str>,
}

/// Collects findings about modules.
pub struct ModuleFindings<'a> {
    profile: &'a Profile,
    modules: BTreeMap<Key, Vec<ModuleId>>,
    /// The locations with no symbol, of binaries that have symbols for only some functions.
    stripped: BTreeMap<Key, Vec<LocationId>>,
}

fn remedy_for_runtime(name: &str) -> Option<&'static str> {
    let runtime = RUNTIMES.iter().find(|(prefixes, _)| prefixes.iter().any(|prefix| name.starts_with(prefix)));
    runtime.map(|(_, remedy)| *remedy)
}

/// None where no file could name the code, as in the vdso.
fn remedy_for_file(module: &Module) -> Option<&'static str> {
    match module.build_id {
        _ if !module.is_file() => None,
        Some(_) => Some("give a folder with symbols as --symfs DIR, or set DEBUGINFOD_URLS"),
        None => Some("give a folder with symbols as --symfs DIR"),
    }
}

impl<'a> ModuleFindings<'a> {
    /// With none yet.
    pub fn new(profile: &'a Profile) -> Self {
        Self { profile, modules: BTreeMap::new(), stripped: BTreeMap::new() }
    }

    /// Adds one whose subject is the module's name.
    pub fn add(&mut self, kind: FindingKind, id: ModuleId, remedy: Option<&'static str>) {
        let subject = self.profile.modules[id.index()].name.clone();
        self.modules.entry(Key { kind, subject, remedy }).or_default().push(id);
    }

    /// No address of a module has a symbol.
    pub fn add_unnamed(&mut self, id: ModuleId, binary: &Binary) {
        let module = &self.profile.modules[id.index()];
        match module.addressing {
            Addressing::Opaque => {}
            _ if module.kind == ModuleKind::Unknown => {}
            Addressing::Process(pid @ 0..) => self.add_unnamed_jit_code(id, pid),
            _ if matches!(module.kind, ModuleKind::Kernel | ModuleKind::KernelModule) => {
                let remedy = "give the target's /proc/kallsyms as --kallsyms FILE, or its vmlinux with --symfs DIR";
                self.add(FindingKind::MissingKernelSymbols, id, Some(remedy));
            }
            _ if binary.code.is_none() && binary.mismatch.is_some() => {
                self.add(FindingKind::WrongBuild, id, remedy_for_file(module))
            }
            _ => self.add(FindingKind::MissingSymbols, id, remedy_for_file(module)),
        }
    }

    /// These locations of one binary have no symbol, though others may.
    pub(crate) fn add_stripped(&mut self, locations: impl Iterator<Item = LocationId>) {
        let mut by_module = BTreeMap::<ModuleId, Vec<LocationId>>::new();
        for location in locations {
            by_module.entry(self.profile.locations[location].module).or_default().push(location);
        }
        for (id, locations) in by_module {
            let module = &self.profile.modules[id.index()];
            let key = Key {
                kind: FindingKind::StrippedBinary,
                subject: module.name.clone(),
                remedy: remedy_for_file(module),
            };
            self.stripped.entry(key).or_default().extend(locations);
        }
    }

    fn add_unnamed_jit_code(&mut self, id: ModuleId, pid: i32) {
        let profile = self.profile;
        let source = profile.modules[id.index()].source;
        let thread = profile.threads.rows().iter().find(|thread| thread.source == source && thread.pid == pid);
        let process = thread.map_or("a process", |thread| &thread.process_name);
        // A program may have renamed itself, and then its libraries tell.
        let modules = profile.modules.iter().filter(|module| module.source == source);
        let files = modules.filter_map(|module| module.name.rsplit('/').next());
        let remedy = [process].into_iter().chain(files).find_map(remedy_for_runtime).unwrap_or(ANY_RUNTIME);
        let key = Key { kind: FindingKind::UnnamedJitCode, subject: process.into(), remedy: Some(remedy) };
        self.modules.entry(key).or_default().push(id);
    }

    /// The findings, each with the code that it is of.
    pub fn finish(self) -> CodeFindings {
        let of_modules = self.modules.into_iter().map(|(key, modules)| (key, Affected::Through(modules)));
        let of_locations = self.stripped.into_iter().map(|(key, locations)| (key, Affected::At(locations)));
        let mut findings = CodeFindings::default();
        for (Key { kind, subject, remedy }, affected) in of_modules.chain(of_locations) {
            findings
                .add(Finding { count: 1, remedy: remedy.map(String::from), ..Finding::new(kind, subject) }, affected);
        }
        findings
    }
}
