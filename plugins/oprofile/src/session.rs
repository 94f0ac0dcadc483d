//! OProfile's sample files: what their paths say, and what their bytes hold, as the session's `abi` file lays them out.

use std::collections::BTreeMap;
use tracehost_sdk::{Result, artifacts};

/// A binary or a region that samples fall in.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Image {
    /// As opreport spells it: a path, or a description of anonymous memory.
    pub path: String,
    /// What its offsets mean, in the words of the plugin API.
    pub addressing: &'static str,
}

impl Image {
    pub fn name(&self) -> &str {
        match self.path.rsplit_once('/') {
            Some((_, file)) if self.path.starts_with('/') => file,
            _ => &self.path,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub name: String,
    pub count: u64,
    pub unit_mask: u64,
}

#[derive(Debug)]
pub struct SampleFile {
    pub app: Image,
    pub image: Image,
    /// In a call graph file, the image that was called. Keys are then `caller << 32 | callee`.
    pub callee: Option<Image>,
    pub event: Event,
    /// Process, thread and CPU, where the session separates them.
    pub place: [Option<u32>; 3],
    pub cpu_type: u64,
    pub megahertz: f64,
    pub counts: Vec<Count>,
}

/// The samples at one offset, or of one call.
#[derive(Debug)]
pub struct Count {
    pub key: u64,
    pub samples: u32,
}

struct Abi(BTreeMap<String, usize>);

impl Abi {
    fn parse(bytes: &[u8]) -> Self {
        // Dropping NULs and what is not ASCII reads it however an editor saved it.
        let text: String = bytes.iter().filter(|byte| matches!(byte, 1..=127)).map(|byte| char::from(*byte)).collect();
        let words: Vec<&str> = text.split_whitespace().collect();
        Self(words.windows(2).filter_map(|pair| Some((pair[0].into(), pair[1].parse::<u16>().ok()?.into()))).collect())
    }

    fn get(&self, name: &str) -> std::result::Result<usize, String> {
        self.0.get(name).copied().ok_or_else(|| format!("the session's abi file has no `{name}`"))
    }

    /// The offset and size of a field.
    fn field(&self, offset: &str, size: &str) -> std::result::Result<(usize, usize), String> {
        Ok((self.get(&format!("offsetof_{offset}"))?, self.get(&format!("sizeof_{size}"))?.min(8)))
    }
}

/// Takes one image off the front of a path's names.
fn image(names: &mut &[&str]) -> Option<Image> {
    let end = names.iter().position(|name| matches!(*name, "{dep}" | "{cg}")).unwrap_or(names.len());
    let (kind, rest) = names[..end].split_first()?;
    *names = names.get(end + 1..).unwrap_or_default();
    let Some(region) = kind.strip_prefix("{anon").and_then(|region| region.strip_suffix('}')) else {
        let addressing = match *kind {
            "{root}" => "file-offset",
            "{kern}" => "kernel-text",
            _ => return None,
        };
        return Some(Image { path: format!("/{}", rest.join("/")), addressing });
    };
    let [tgid, start, end] = rest.first()?.split('.').collect::<Vec<_>>()[..] else { return None };
    Some(Image {
        path: format!("{} (tgid:{tgid} range:{start}-{end})", region.strip_prefix(':').unwrap_or("anon")),
        addressing: "none",
    })
}

/// Reads `APP/{dep}/IMAGE[/{cg}/CALLEE]/EVENT.count.unitmask.tgid.tid.cpu`.
fn describe(path: &str) -> Option<SampleFile> {
    let names: Vec<&str> = path.split('/').skip_while(|name| !name.starts_with('{')).collect();
    let (file, mut rest) = names.split_last()?;
    let app = image(&mut rest)?;
    let sampled = if names.contains(&"{dep}") { image(&mut rest)? } else { app.clone() };
    let callee = if names.contains(&"{cg}") { Some(image(&mut rest)?) } else { None };
    let [cpu, tid, tgid, unit_mask, count, name] = file.rsplitn(6, '.').collect::<Vec<_>>()[..] else { return None };
    let event = Event { name: name.into(), count: count.parse().ok()?, unit_mask: unit_mask.parse().unwrap_or(0) };
    Some(SampleFile {
        app,
        image: sampled,
        callee,
        event,
        place: [tgid, tid, cpu].map(|id| id.parse().ok()),
        cpu_type: 0,
        megahertz: 0.0,
        counts: Vec::new(),
    })
}

fn parse(abi: &Abi, path: &str, bytes: &[u8]) -> std::result::Result<SampleFile, String> {
    let mut file = describe(path).ok_or("its name is not that of a sample file")?;
    let little_endian = abi.get("little_endian")? != 0;
    let read = |base: usize, (offset, size): (usize, usize)| {
        let field = bytes.get(base..).and_then(|rest| rest.get(offset..offset + size)).ok_or("it is cut short")?;
        let push = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        Ok::<_, String>(if little_endian { field.iter().rev().fold(0, push) } else { field.iter().fold(0, push) })
    };
    let header = |name: &str| read(0, abi.field(&format!("header_{name}"), "u32")?);
    if !bytes.get(abi.get("offsetof_header_magic")?..).is_some_and(|rest| rest.starts_with(b"DAE\n")) {
        return Err("it does not start as a sample file does".into());
    }
    if let version @ (..0x11 | 0x14..) = header("version")? {
        return Err(format!("its version is {version:#x}, and 0x11 to 0x13 can be read"));
    }
    file.cpu_type = header("cpu_type")?;
    file.megahertz = f64::from_bits(read(0, abi.field("header_cpu_speed", "double")?)?);
    for (image, flag) in [(Some(&mut file.image), "is_kernel"), (file.callee.as_mut(), "cg_to_is_kernel")] {
        if let Some(image) = image
            && header(flag)? != 0
        {
            image.addressing = "kernel-text";
        }
    }
    let descriptor = abi.get("sizeof_struct_opd_header")?;
    let size = read(descriptor, abi.field("descr_size", "odb_node_nr_t")?)?;
    let used = read(descriptor, abi.field("descr_current_size", "odb_node_nr_t")?)?;
    let nodes = descriptor + abi.get("sizeof_odb_descr_t")?;
    let node_size = abi.get("sizeof_odb_node_t")?.max(1);
    if used > size || used > (bytes.len().saturating_sub(nodes) / node_size) as u64 {
        return Err(format!("it says that it holds {used} entries, and has no room for them"));
    }
    let key = abi.field("node_key", "odb_key_t")?;
    let value = abi.field("node_value", "odb_value_t")?;
    // The first node is never used.
    let node = |index: usize| {
        let start = nodes + index * node_size;
        Ok(Count { key: read(start, key)?, samples: read(start, value)?.min(u32::MAX.into()) as u32 })
    };
    file.counts = (1..used as usize).map(node).collect::<std::result::Result<_, String>>()?;
    Ok(file)
}

/// Every sample file of the input. `on_damage` is told of each damaged one as it is skipped.
pub fn read(on_damage: impl Fn(&str)) -> Result<Vec<SampleFile>> {
    let all = artifacts::all();
    let abi = Abi::parse(&artifacts::read_all(
        all.iter().position(|file| file.name == "abi").ok_or("it is not an OProfile session: it has no abi file")?,
    )?);
    abi.get("little_endian")?;
    // Earlier sessions that were saved lie beside the current one.
    let has_current = all.iter().any(|file| file.name.contains("samples/current/"));
    let is_sample = |name: &str| {
        name.contains("samples/")
            && name.contains('{')
            && !name.ends_with(".log")
            && !name.ends_with(".jo")
            && (!has_current || name.contains("samples/current/"))
    };
    let mut files = Vec::new();
    for (index, artifact) in all.iter().enumerate().filter(|(_, file)| is_sample(&file.name)) {
        match parse(&abi, &artifact.name, &artifacts::read_all(index)?) {
            Ok(file) => files.push(file),
            Err(problem) => on_damage(&format!("skipping {}: {problem}", artifact.name)),
        }
    }
    Ok(files)
}
