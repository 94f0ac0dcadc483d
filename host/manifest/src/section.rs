//! The manifest's place in a component, and the API version that the component names.

use crate::Manifest;

const SECTION_NAME: &[u8] = b"tracehost-manifest";
/// The magic, version and layer of a component.
const PREAMBLE: &[u8] = b"\0asm\x0d\0\x01\0";
const MAX_MANIFEST: usize = 1 << 20;

fn read_size(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0u64;
    for shift in (0..35).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return value.try_into().ok();
        }
    }
    None
}

/// A top-level section.
struct Section<'a> {
    id: u8,
    content: &'a [u8],
    /// With its id and size.
    whole: &'a [u8],
}

impl<'a> Section<'a> {
    fn manifest(&self) -> Option<&'a [u8]> {
        self.content.strip_prefix(&[SECTION_NAME.len() as u8]).filter(|_| self.id == 0)?.strip_prefix(SECTION_NAME)
    }
}

fn sections(component: &[u8]) -> Result<Vec<Section<'_>>, String> {
    let Some(mut rest) = component.strip_prefix(PREAMBLE) else {
        let what = if component.starts_with(b"\0asm") {
            "a core WebAssembly module: run `tracehost build` on it"
        } else {
            "not WebAssembly"
        };
        return Err(format!("it is {what}"));
    };
    let mut sections = Vec::new();
    while let start @ [id, ..] = rest {
        rest = &rest[1..];
        let content = read_size(&mut rest).and_then(|size| rest.split_off(..size)).ok_or("it is cut short")?;
        sections.push(Section { id: *id, content, whole: &start[..start.len() - rest.len()] });
    }
    Ok(sections)
}

/// The text of a component's manifest.
pub fn text(component: &[u8]) -> Result<&[u8], String> {
    match sections(component)?.iter().filter_map(Section::manifest).collect::<Vec<_>>()[..] {
        [text] if text.len() <= MAX_MANIFEST => Ok(text),
        [] => Err("it has no manifest: add one with `tracehost build --component`".into()),
        _ => Err("it has more than one manifest, or one above 1 MiB".into()),
    }
}

/// A component's manifest.
pub fn read(component: &[u8]) -> Result<Manifest, String> {
    Manifest::parse(text(component)?).map_err(|problem| format!("its manifest is wrong: {problem}"))
}

/// The component with this manifest in place of any that it had.
pub fn embed(component: &[u8], manifest: &[u8]) -> Result<Vec<u8>, String> {
    let mut out = PREAMBLE.to_vec();
    sections(component)?
        .iter()
        .filter(|section| section.manifest().is_none())
        .for_each(|section| out.extend_from_slice(section.whole));
    out.push(0);
    let mut size = 1 + SECTION_NAME.len() + manifest.len();
    while size >= 0x80 {
        out.push(size as u8 | 0x80);
        size >>= 7;
    }
    out.extend([size as u8, SECTION_NAME.len() as u8].iter().chain(SECTION_NAME).chain(manifest));
    Ok(out)
}

/// The newest version of `tracehost:plugin` that the component imports or exports.
pub fn api_version(component: &[u8]) -> Option<semver::Version> {
    const PACKAGE: &[u8] = b"tracehost:plugin/";
    let sections = sections(component).ok()?;
    let names = sections.iter().filter(|section| matches!(section.id, 10 | 11)).flat_map(|section| {
        let starts = (1..section.content.len()).filter(|at| section.content[*at..].starts_with(PACKAGE));
        starts.filter_map(|at| section.content[at..].get(..section.content[at - 1].into()))
    });
    names.filter_map(|name| str::from_utf8(name).ok()?.split_once('@')?.1.parse().ok()).max()
}
