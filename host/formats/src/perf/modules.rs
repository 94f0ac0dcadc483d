//! What a mapping's name says about its code, and how addresses in it become addresses in its module.

use super::{
    changes::{Mapping, is_anonymous, is_jitdump},
    facts::Facts,
    features::Features,
    identity::Identities,
    simpleperf::{self, File},
};
use foldhash::HashMap;
use std::collections::BTreeSet;
use tracehost_model::{Addressing, BuildId, Builder, Module, ModuleId, ModuleKind, Region, SourceId};

const KERNEL: &str = "[kernel.kallsyms]";

pub(super) struct Modules<'a> {
    source: SourceId,
    features: &'a Features,
    facts: &'a Facts,
    identities: Identities,
    /// Those of files that their paths no longer stand for.
    pub replaced: BTreeSet<ModuleId>,
    known: HashMap<ModuleKey, ModuleId>,
}

/// Mappings that agree in all of this are of one module.
#[derive(PartialEq, Eq, Hash)]
struct ModuleKey {
    path: String,
    build_id: Option<BuildId>,
    addressing: Addressing,
    symbol_bias: u64,
}

/// perf calls /lib/modules/x/snd-hda.ko.xz `[snd_hda]`.
fn kernel_module_name(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or(path);
    match name.find(".ko") {
        Some(end) => format!("[{}]", name[..end].replace('-', "_")),
        None => name.into(),
    }
}

impl<'a> Modules<'a> {
    pub fn new(source: SourceId, features: &'a Features, facts: &'a Facts, identities: Identities) -> Self {
        Self { source, features, facts, identities, replaced: BTreeSet::new(), known: HashMap::default() }
    }

    pub fn unknown(&self) -> Module {
        let name = if self.features.is_simpleperf { "unknown" } else { "[unknown]" };
        Module::new(self.source, name, ModuleKind::Unknown, Addressing::Opaque)
    }

    pub fn region(&mut self, mapping: &Mapping, builder: &mut Builder) -> Region {
        let mut module = if mapping.in_kernel { self.kernel(mapping) } else { self.user(mapping) };
        let bias = match module.addressing {
            // The vdso's offset field is meaningless on some kernels.
            Addressing::FileOffset if mapping.path == "[vdso]" => mapping.start.wrapping_neg(),
            Addressing::FileOffset => mapping.offset.wrapping_sub(mapping.start),
            _ => 0,
        };
        let recorded =
            || self.features.build_ids.get(&module.path).or(self.features.build_ids.get(&module.name)).copied();
        module.build_id = mapping.build_id.or_else(recorded);
        module.was_held = self.facts.held_files.contains(&module.path);
        let file = self.features.files.get(&module.path);
        let is_stale = file.is_none()
            && module.kind == ModuleKind::Native
            && module.is_file()
            && self.identities.is_stale(mapping);
        if is_stale {
            module.build_id = None;
            module.addressing = Addressing::Opaque;
        }
        let symbol_bias = file.map_or(0, |file| symbol_bias(file, mapping, &module.addressing));
        let key = ModuleKey {
            path: module.path.clone(),
            build_id: module.build_id,
            addressing: module.addressing.clone(),
            symbol_bias,
        };
        let id = *self.known.entry(key).or_insert_with(|| {
            module.embedded = file.and_then(|file| file.embedded(symbol_bias));
            builder.add_module(module)
        });
        if is_stale {
            self.replaced.insert(id);
        }
        // perf run without privilege sees the kernel at address 0 with no length, and takes that to mean everywhere.
        let everywhere = mapping.in_kernel && mapping.start == 0 && mapping.length == 0 && !self.features.is_simpleperf;
        let end = if everywhere { u64::MAX } else { mapping.start.saturating_add(mapping.length) };
        Region { start: mapping.start, end, module: id, bias, is_data: mapping.is_data }
    }

    fn kernel(&self, mapping: &Mapping) -> Module {
        let path = mapping.path.as_str();
        if let Some(anchor) = path.strip_prefix(KERNEL).or(path.strip_prefix("[kernel]")) {
            // For the kernel, the offset field holds the address of the symbol that ends the name.
            let addressing = match anchor {
                "" => Addressing::Kernel { anchor: "_stext".into(), address: 0 },
                _ => Addressing::Kernel { anchor: anchor.into(), address: mapping.offset },
            };
            return Module::new(self.source, KERNEL, ModuleKind::Kernel, addressing);
        }
        let addressing = Addressing::Kernel { anchor: ".text".into(), address: mapping.start };
        let mut module = Module::new(self.source, path, ModuleKind::KernelModule, addressing);
        if path == "__entry_SYSCALL_64_trampoline" {
            module.name = KERNEL.into();
        } else if !self.features.is_simpleperf {
            module.name = kernel_module_name(path);
        }
        module
    }

    fn user(&self, mapping: &Mapping) -> Module {
        let path = mapping.path.as_str();
        let new = |kind, addressing| Module::new(self.source, path, kind, addressing);

        let kind = self.features.files.get(path).map(|file| file.kind);
        if mapping.is_jit || kind == Some(simpleperf::SYMBOL_MAP) {
            // simpleperf keeps each piece of JIT code in a range of a temporary file, and shows them all as one.
            let cache = ["app", "zygote"].into_iter().find(|cache| path.contains(&format!("jit_{cache}_cache")));
            let name = cache.map_or(path.into(), |cache| format!("[JIT {cache} cache]"));
            return Module { name, ..new(ModuleKind::Jit, Addressing::Process(-1)) };
        }
        if kind == Some(simpleperf::DEX) {
            return new(ModuleKind::Dex, Addressing::FileOffset);
        }
        // The kernel runs a probed instruction there, so no file has its names.
        if path == "[uprobes]" {
            return new(ModuleKind::Native, Addressing::Opaque);
        }
        if !is_anonymous(path) {
            let from_jitdump = path.rsplit('/').next().is_some_and(|name| name.starts_with("jitted-"));
            let is_jit =
                from_jitdump || is_jitdump(path) || path.contains("jit-cache") || path.contains("jit-code-cache");
            return new(if is_jit { ModuleKind::Jit } else { ModuleKind::Native }, Addressing::FileOffset);
        }
        let mut module = new(ModuleKind::Jit, Addressing::Process(mapping.pid));
        if !self.features.is_simpleperf && !mapping.is_data {
            module.name = format!("[JIT] tid {}", mapping.pid);
        }
        module
    }
}

/// What turns a location's address into that of the recording's symbols.
fn symbol_bias(file: &File, mapping: &Mapping, addressing: &Addressing) -> u64 {
    match (file.kind, addressing) {
        (simpleperf::KERNEL_MODULE, _) => {
            file.first_address.wrapping_sub(file.first_offset.unwrap_or(0)).wrapping_sub(mapping.start)
        }
        (simpleperf::KERNEL | simpleperf::DEX | simpleperf::SYMBOL_MAP, _) | (_, Addressing::Process(_)) => 0,
        // Old versions took the mapping to start at the lowest executable address.
        _ => file.first_address.wrapping_sub(file.first_offset.unwrap_or(mapping.offset)),
    }
}
