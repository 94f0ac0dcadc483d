//! Letting a transform replace named frames.

use crate::names::{Named, Names};
use foldhash::HashMap;
use tracehost_model::{Id, ModuleId, Profile, StringId};

/// How many frames a transform is shown at a time.
const BATCH: usize = 4096;

/// A frame as a transform sees it.
#[derive(Debug, Clone)]
pub struct Rewritable {
    /// Its function.
    pub function: String,
    /// Its module's path.
    pub module: String,
    /// Empty if unknown.
    pub file: String,
    /// 0 if unknown.
    pub line: u32,
}

/// Gives for each frame those that replace it, outermost first, or none to keep it.
pub type Rewrite<'a, E> = dyn FnMut(Vec<Rewritable>) -> Result<Vec<Vec<Rewritable>>, E> + 'a;

impl Names {
    /// Shows each distinct named frame to `rewrite` once, and takes over its answers.
    pub fn rewrite<E>(&mut self, profile: &Profile, rewrite: &mut Rewrite<'_, E>) -> Result<(), E> {
        let (mut distinct, mut replacements) = (Vec::new(), HashMap::<(ModuleId, Named), Vec<Named>>::default());
        for (location, (_, range)) in profile.locations.rows().iter().zip(&self.locations) {
            for named in &self.functions[range.start as usize..range.end as usize] {
                if named.name != StringId::NONE && replacements.insert((location.module, *named), Vec::new()).is_none()
                {
                    distinct.push((location.module, *named));
                }
            }
        }
        for batch in distinct.chunks(BATCH) {
            let shown = batch.iter().map(|(module, named)| self.describe(profile, *module, named)).collect();
            for (key, frames) in batch.iter().zip(rewrite(shown)?) {
                replacements.insert(*key, self.replace(key.1, &frames));
            }
        }
        let old = std::mem::take(&mut self.functions);
        for (location, (_, range)) in profile.locations.rows().iter().zip(&mut self.locations) {
            let start = self.functions.len() as u32;
            for named in &old[range.start as usize..range.end as usize] {
                match replacements.get(&(location.module, *named)) {
                    Some(frames) if !frames.is_empty() => self.functions.extend(frames),
                    _ => self.functions.push(*named),
                }
            }
            *range = start..self.functions.len() as u32;
        }
        Ok(())
    }

    fn describe(&self, profile: &Profile, module: ModuleId, named: &Named) -> Rewritable {
        Rewritable {
            function: self.strings[named.name].clone(),
            module: profile.modules[module.index()].name.clone(),
            file: self.strings.rows().get(named.file.index()).cloned().unwrap_or_default(),
            line: named.line,
        }
    }

    fn replace(&mut self, old: Named, frames: &[Rewritable]) -> Vec<Named> {
        let mut new = Vec::new();
        for frame in frames {
            let (name, file) = (self.intern(&frame.function), self.intern(&frame.file));
            new.push(Named { name, file, line: frame.line, inlined: old.inlined || !new.is_empty() });
        }
        if let Some(outermost) = new.first() {
            self.renamed.insert(old.name, outermost.name);
        }
        new
    }
}
