//! `proguard`: gives obfuscated methods their own names, from R8's or ProGuard's mapping files.

use foldhash::HashMap;
use proguard::{LineMapping, ProguardMapping, ProguardRecord};
use tracehost_sdk::{Result, Transform, context, transform::Frame};

#[derive(Default)]
struct Proguard {
    /// By obfuscated name.
    classes: HashMap<String, Class>,
}
tracehost_sdk::plugin!(Proguard: transform);

#[derive(serde::Deserialize)]
struct Options {
    mapping: Vec<String>,
}

#[derive(Default)]
struct Class {
    original: String,
    /// By obfuscated name, each stretch of that method's code.
    methods: HashMap<String, Vec<Stretch>>,
}

/// The methods that some lines of an obfuscated one came from, innermost first. All but the last were inlined.
type Stretch = Vec<Original>;

struct Original {
    /// With its class.
    name: String,
    lines: Option<LineMapping>,
}

impl Original {
    fn range(&self) -> Option<(usize, usize)> {
        let lines = self.lines?;
        lines.startline.zip(lines.endline).filter(|(_, end)| *end > 0)
    }

    /// The source line of an obfuscated line within its range.
    fn line(&self, obfuscated: usize) -> usize {
        let Some(lines) = self.lines else { return 0 };
        let Some((start, _)) = self.range() else { return 0 };
        match (lines.original_startline, lines.original_endline) {
            (None, _) => obfuscated,
            (Some(first), Some(last)) => first.saturating_add(obfuscated - start).min(last.max(first)),
            (Some(only), None) => only,
        }
    }
}

impl Proguard {
    fn load(&mut self, path: &str, text: &str) -> Result {
        let mut class = None;
        let mut previous = None;
        let mut unread = 0;
        // White space at the end of a line would become part of a name.
        let text: String = text.lines().flat_map(|line| [line.trim_end(), "\n"]).collect();
        for record in ProguardMapping::new(text.as_bytes()).iter() {
            match record {
                Ok(ProguardRecord::Class { original, obfuscated }) => {
                    let entry = self.classes.entry(obfuscated.into()).or_default();
                    entry.original = original.into();
                    class = Some(entry);
                    previous = None;
                }
                Ok(ProguardRecord::Method { original, obfuscated, original_class, line_mapping, .. }) => {
                    let Some(class) = &mut class else { continue };
                    let name = format!("{}.{original}", original_class.unwrap_or(&class.original));
                    let method = Original { name, lines: line_mapping };
                    let place = method.range().map(|range| (obfuscated, range));
                    let stretches = class.methods.entry(obfuscated.into()).or_default();
                    // The callers of an inlined method follow it, with the same range.
                    match stretches.last_mut() {
                        Some(stretch) if place.is_some() && place == previous => stretch.push(method),
                        _ => stretches.push(vec![method]),
                    }
                    previous = place;
                }
                Ok(_) => {}
                Err(error) => unread += usize::from(!error.line().trim_ascii().is_empty()),
            }
        }
        if class.is_none() {
            return Err(format!("{path} is not a mapping file: it has no line like `a.Class -> b.c:`").into());
        }
        if unread > 0 {
            context::warn(&format!("{path}: lines that were not understood: {unread}"));
        }
        Ok(())
    }
}

/// The parts of `TYPE CLASS.METHOD(PARAMETERS)`.
struct JavaName<'a> {
    before: &'a str,
    class: &'a str,
    method: &'a str,
    after: &'a str,
}

fn split(function: &str) -> Option<JavaName<'_>> {
    let (name, after) = function.split_at(function.find('(').unwrap_or(function.len()));
    let (before, name) = name.split_at(name.rfind(' ').map_or(0, |space| space + 1));
    let (class, method) = name.rsplit_once('.')?;
    Some(JavaName { before, class, method, after })
}

impl Transform for Proguard {
    type Options = Options;

    fn new(options: Options) -> Result<Self> {
        let mut proguard = Self::default();
        for (index, path) in options.mapping.iter().enumerate() {
            let bytes = context::read_file("mapping", index)?;
            let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
            proguard.load(path, &text)?;
        }
        Ok(proguard)
    }

    fn rewrite(&mut self, frame: &Frame) -> Result<Vec<Frame>> {
        let Some(JavaName { before, class, method, after }) = split(&frame.function) else { return Ok(Vec::new()) };
        let Some(class) = self.classes.get(class) else { return Ok(Vec::new()) };
        let stretches = class.methods.get(method).map_or(&[][..], Vec::as_slice);
        let line = frame.line as usize;
        let holds_line =
            |stretch: &&Stretch| stretch[0].range().is_some_and(|(first, last)| (first..=last).contains(&line));
        if line > 0
            && let Some(stretch) = stretches.iter().find(holds_line)
        {
            let restore = |original: &Original| Frame {
                function: original.name.clone(),
                file: String::new(),
                line: original.line(line) as u32,
                ..frame.clone()
            };
            return Ok(stretch.iter().rev().map(restore).collect());
        }
        // Without a line, only the outermost method is known, and several may share one obfuscated name.
        let mut names: Vec<&str> = stretches.iter().filter_map(|stretch| Some(stretch.last()?.name.as_str())).collect();
        names.sort_unstable();
        names.dedup();
        let name = if names.is_empty() { format!("{}.{method}", class.original) } else { names.join(" or ") };
        Ok(vec![Frame { function: format!("{before}{name}{after}"), ..frame.clone() }])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracehost_sdk::harness::Harness;

    const MAPPING: &str = "\u{feff}# compiler: R8\r
shop.Cart -> a.b:\r
    1:3:int shop.Item.price():20:22 -> a\r
    1:3:int total():7 -> a\r
    4:4:int total():8:8 -> a\r
    void add(int) -> b\r
    void remove(long) -> b\r
";

    fn rewritten(function: &str, line: u32) -> Vec<(String, u32)> {
        let frame = Frame { function: function.into(), module: String::new(), file: String::new(), line };
        let options = Options { mapping: vec!["mapping.txt".into()] };
        let seen = Harness::default().user_file("mapping", MAPPING).transform::<Proguard>(options, &[frame]);
        assert_eq!((seen.result, seen.messages), (Ok(()), Vec::new()));
        seen.rewritten.concat().into_iter().map(|frame| (frame.function, frame.line)).collect()
    }

    #[test]
    fn a_line_brings_back_the_inlined_methods() {
        assert_eq!(rewritten("a.b.a", 2), [("shop.Cart.total".into(), 7), ("shop.Item.price".into(), 21)]);
    }

    #[test]
    fn without_a_line_the_outermost_method_is_named_and_doubt_is_shown() {
        assert_eq!(rewritten("a.b.a", 0), [("shop.Cart.total".into(), 0)]);
        assert_eq!(rewritten("a.b.b", 0), [("shop.Cart.add or shop.Cart.remove".into(), 0)]);
        assert_eq!(rewritten("void a.b.run(int)", 0), [("void shop.Cart.run(int)".into(), 0)]);
        assert_eq!(rewritten("memcpy", 0), []);
    }
}
