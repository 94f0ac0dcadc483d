//! `rows`. Every id that a decoder gives is checked before it enters the profile.

use super::{Answer, State, answer, shortened, wit::rows as wit};
use tracehost_model::{
    Addressing, BuildId, Event, EventId, Location, MAX_STACK_DEPTH, Module, ModuleId, ModuleKind, NO_CPU, Profile,
    Sample, SourceId, StackId, Thread, ThreadId, Track, TrackId, TrackKind,
};
use wasmtime::{Result, bail};

/// A module as a plugin describes it.
pub(super) fn module(source: SourceId, path: &str, addressing: &str) -> Module {
    let (kind, addressing) = match addressing {
        "file-offset" => (ModuleKind::Native, Addressing::FileOffset),
        "virtual" => (ModuleKind::Native, Addressing::Virtual),
        "kernel-text" => (ModuleKind::KernelModule, Addressing::Text),
        _ => (ModuleKind::Jit, Addressing::Opaque),
    };
    Module::new(source, shortened(path), kind, addressing)
}

fn check(id: u32, count: usize, what: &str) -> Result<u32> {
    if id as usize >= count {
        bail!("it used the {what} id {id}, which it had not added");
    }
    Ok(id)
}

impl State {
    /// The profile to add `rows` more to.
    fn rows(&mut self, rows: usize) -> Result<(std::sync::MutexGuard<'_, Profile>, SourceId)> {
        self.limits.rows.spend(rows as u64)?;
        let decoding = self.decoding()?;
        Ok((decoding.profile.lock().unwrap_or_else(std::sync::PoisonError::into_inner), decoding.source))
    }
}

impl wit::Host for State {
    fn add_image(&mut self, path: String, addressing: String, build_id: Vec<u8>) -> Result<u32> {
        let (mut profile, source) = self.rows(16 + path.len() / 16)?;
        Ok(profile.add_module(Module { build_id: BuildId::new(&build_id), ..module(source, &path, &addressing) }).0)
    }

    fn add_event(&mut self, name: String, unit: String) -> Result<u32> {
        Ok(self.rows(1 + name.len() / 16)?.0.events.intern(&Event { name, is_time: unit == "nanoseconds" }).0)
    }

    fn add_thread(&mut self, pid: i32, tid: i32, name: String) -> Result<u32> {
        let (mut profile, source) = self.rows(1 + name.len() / 16)?;
        Ok(profile.threads.intern(&Thread { source, pid, tid, name }).0)
    }

    fn add_track(&mut self, name: String, kind: String, unit: String) -> Result<u32> {
        let (mut profile, source) = self.rows(1 + (name.len() + unit.len()) / 16)?;
        let kind = if kind == "counter" { TrackKind::Counter } else { TrackKind::Async };
        Ok(profile.timeline.tracks.intern(&Track { source, name, kind, unit, thread: ThreadId::NONE, cpu: NO_CPU }).0)
    }

    fn add_samples(&mut self, samples: Vec<wit::Sample>) -> Answer<()> {
        let clock = self.decoding()?.clock.clone();
        let (mut guard, _) = self.rows(samples.iter().map(|sample| 1 + sample.stack.len()).sum())?;
        let profile = &mut *guard;
        for sample in samples.iter().filter(|sample| sample.count > 0) {
            if !(1..=MAX_STACK_DEPTH).contains(&sample.stack.len()) {
                return Ok(Err(format!("a stack must have from 1 to {MAX_STACK_DEPTH} locations")));
            }
            let mut stack = StackId::NONE;
            for (depth, at) in sample.stack.iter().enumerate().rev() {
                let module = ModuleId(check(at.image, profile.modules.len(), "image")?);
                stack = profile.stacks.child(
                    stack,
                    profile.locations.intern(&Location { module, address: at.address, is_return: depth > 0 }),
                );
            }
            let event = EventId(check(sample.event, profile.events.rows().len(), "event")?);
            let thread = ThreadId(check(sample.thread, profile.threads.rows().len(), "thread")?);
            let (time, cpu) = (sample.time.map_or(0, |time| clock.convert(time)), sample.cpu.unwrap_or(NO_CPU));
            profile.add_sample(Sample {
                time,
                period: sample.period,
                stack,
                thread,
                event,
                cpu,
                count: sample.count.into(),
            });
        }
        Ok(Ok(()))
    }

    fn add_slices(&mut self, mut slices: Vec<wit::Slice>) -> Answer<()> {
        let clock = &self.decoding()?.clock;
        slices
            .iter_mut()
            .for_each(|slice| (slice.start, slice.end) = (clock.convert(slice.start), clock.convert(slice.end)));
        let (mut guard, _) = self.rows(slices.iter().map(|slice| 1 + slice.name.len() / 64).sum())?;
        let profile = &mut *guard;
        for slice in slices {
            let track = track(profile, slice.track, TrackKind::Async)?;
            profile.cover(slice.start);
            profile.cover(slice.end.max(slice.start));
            if let error @ Err(_) =
                profile.timeline.add_slice(track, slice.start, slice.end, shortened(&slice.name).as_bytes())
            {
                return answer(error);
            }
        }
        Ok(Ok(()))
    }

    fn add_counters(&mut self, mut counters: Vec<wit::Counter>) -> Answer<()> {
        let clock = &self.decoding()?.clock;
        counters.iter_mut().for_each(|counter| counter.time = clock.convert(counter.time));
        let (mut guard, _) = self.rows(counters.len())?;
        let profile = &mut *guard;
        for counter in counters {
            if !counter.value.is_finite() {
                return Ok(Err("a counter's value must be finite".into()));
            }
            profile.cover(counter.time);
            profile.timeline.add_counter(
                track(profile, counter.track, TrackKind::Counter)?,
                counter.time,
                counter.value,
            );
        }
        Ok(Ok(()))
    }
}

fn track(profile: &Profile, id: u32, kind: TrackKind) -> Result<TrackId> {
    if profile.timeline.tracks.rows().get(id as usize).is_none_or(|track| track.kind != kind) {
        bail!("it used the track id {id}, which it had not added for that kind of row");
    }
    Ok(TrackId(id))
}
