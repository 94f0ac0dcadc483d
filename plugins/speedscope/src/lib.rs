//! `speedscope`: its own JSON, with one sampled profile for each thread and event.

use std::{collections::BTreeMap, io::Write};
use tracehost_plugin_shared::text::json;
use tracehost_sdk::{
    Exporter, NoOptions, Result,
    output::File,
    profile::{self, Detail, Stacks},
};

struct Speedscope;
tracehost_sdk::plugin!(Speedscope: exporter);

impl Exporter for Speedscope {
    type Options = NoOptions;

    fn export(_: NoOptions) -> Result {
        let (stacks, events, threads) = (Stacks::load(Detail::Function)?, profile::events(), profile::threads());
        // The format wants each thread's samples together. Equal neighbours become one, with a weight.
        let mut profiles: BTreeMap<(usize, usize), Vec<(u32, u32)>> = BTreeMap::new();
        for row in stacks.samples()? {
            let row = row?;
            let samples = profiles.entry((row.event, row.thread)).or_default();
            match samples.last_mut() {
                Some((stack, count)) if *stack == row.stack && *count < u32::MAX => *count += 1,
                _ => samples.push((row.stack, 1)),
            }
        }
        let total = |samples: &[(u32, u32)]| samples.iter().map(|sample| u64::from(sample.1)).sum::<u64>();
        let mut profiles: Vec<_> = profiles.into_iter().collect();
        profiles.sort_by_cached_key(|((event, _), samples)| (*event, std::cmp::Reverse(total(samples))));

        let frame = |frame: &profile::Frame| {
            format!(
                r#"{{"name":{},"file":{}}}"#,
                json(&stacks.label(frame)),
                json(stacks.string(frame.file).unwrap_or(&stacks.module(frame).path))
            )
        };
        let (frames, name) =
            (stacks.frames.iter().map(frame).collect::<Vec<_>>().join(",\n"), json(&profile::sources()[0].name));
        let mut out = File::create()?;
        write!(
            out,
            r#"{{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"tracehost","name":{name},"activeProfileIndex":0,"shared":{{"frames":[{frames}]}},"profiles":["#
        )?;
        let (mut path, mut digits) = (Vec::new(), itoa::Buffer::new());
        for (index, ((event, thread), samples)) in profiles.iter().enumerate() {
            let (name, comma) = (
                json(&format!("{} {} ({})", threads[*thread].name, threads[*thread].tid, events[*event].name)),
                if index == 0 { "" } else { "," },
            );
            write!(
                out,
                "{comma}\n{{\"type\":\"sampled\",\"name\":{name},\"unit\":\"none\",\"startValue\":0,\"endValue\":{},\"samples\":[",
                total(samples)
            )?;
            for (index, (stack, _)) in samples.iter().enumerate() {
                path.clear();
                path.extend(stacks.frames_of(*stack));
                out.put(if index == 0 { "[" } else { ",[" })?;
                for (depth, frame) in path.iter().enumerate().rev() {
                    out.put(digits.format(*frame))?;
                    out.put(if depth == 0 { "]" } else { "," })?;
                }
            }
            out.put("],\"weights\":[")?;
            samples
                .iter()
                .enumerate()
                .try_for_each(|(index, sample)| write!(out, "{}{}", if index == 0 { "" } else { "," }, sample.1))?;
            out.put("]}")?;
        }
        out.put("]}\n")?;
        out.close()
    }
}
