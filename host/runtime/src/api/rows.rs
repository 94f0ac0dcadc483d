//! `rows`. Every id and every string from a closed set is checked before it reaches the builder.

use super::{Answer, State, shortened, wit::rows as wit};
use std::sync::{MutexGuard, PoisonError};
use tracehost_model::{
    Addressing, Arguments, BuildId, Builder, EndState, Event, EventId, EventRole, Id, Location, LocationId,
    MAX_STACK_DEPTH, Module, ModuleId, ModuleKind, NO_CPU, NamedFrame, Owner, Sample, SourceId, Span, StackId,
    TRUNCATED, ThreadId, Time, TrackId, TrackKind, Unit,
};
use wasmtime::{Result, bail, format_err};

const DEFAULT_PRIORITY: i32 = 120;

/// The value that goes with `word`, in the closed set `what`.
fn one_of<T: Clone>(what: &str, word: &str, set: &[(&str, T)]) -> Result<T> {
    let found = set.iter().find(|(name, _)| *name == word).map(|(_, value)| value.clone());
    found.ok_or_else(|| {
        let names: Vec<&str> = set.iter().map(|(name, _)| *name).collect();
        format_err!("it gave {:?} as `{what}`, which must be one of {}", shortened(word), names.join(", "))
    })
}

/// A module as a plugin describes it.
pub(super) fn module(source: SourceId, path: &str, addressing: &str) -> Result<Module> {
    let set = [
        ("file-offset", (ModuleKind::Native, Addressing::FileOffset)),
        ("virtual", (ModuleKind::Native, Addressing::Virtual)),
        ("kernel-text", (ModuleKind::KernelModule, Addressing::Text)),
        ("none", (ModuleKind::Jit, Addressing::Opaque)),
    ];
    let (kind, addressing) = one_of("addressing", addressing, &set)?;
    Ok(Module::new(source, shortened(path), kind, addressing))
}

fn unit(word: &str) -> Result<Unit> {
    one_of("unit", word, &[Unit::Count, Unit::Nanoseconds, Unit::Bytes].map(|unit| (unit.name(), unit)))
}

fn track_kind(word: &str) -> Result<TrackKind> {
    one_of("kind", word, &[("counter", TrackKind::Counter), ("async", TrackKind::Async)])
}

fn known<I: Id>(id: u32, what: &str, is_known: bool) -> Result<I> {
    if !is_known {
        bail!("it used the {what} id {id}, which it had not added");
    }
    Ok(I::at(id as usize))
}

fn image(builder: &Builder, id: u32) -> Result<ModuleId> {
    let module = builder.profile().modules.get(id as usize);
    known(id, "image", module.is_some_and(|module| module.source == builder.source_id()))
}

fn thread(builder: &Builder, id: u32) -> Result<ThreadId> {
    let thread = builder.profile().threads.rows().get(id as usize);
    known(id, "thread", thread.is_some_and(|thread| thread.source == builder.source_id()))
}

fn event(builder: &Builder, id: u32) -> Result<EventId> {
    known(id, "event", (id as usize) < builder.profile().events.rows().len())
}

fn track(builder: &Builder, id: u32, for_counters: bool) -> Result<TrackId> {
    match builder.profile().timeline.tracks.rows().get(id as usize) {
        Some(track) if track.source == builder.source_id() && (track.kind == TrackKind::Counter) == for_counters => {
            Ok(TrackId(id))
        }
        _ => bail!("it used the track id {id}, which it had not added for that kind of row"),
    }
}

fn add_slice(builder: &mut Builder, slice: &wit::Slice, arguments: &Arguments) -> Result<()> {
    let times = Span::new(
        builder.clock().convert(Time::from_unsigned(slice.start)),
        builder.clock().convert(Time::from_unsigned(slice.end)),
    );
    builder.add_slice(track(builder, slice.track, false)?, times, shortened(&slice.name).as_bytes(), arguments);
    Ok(())
}

/// The stack of `ids`, which are innermost first.
fn stack(builder: &mut Builder, frames: &[LocationId], ids: &[u32]) -> Result<StackId> {
    let mut stack = StackId::NONE;
    if ids.is_empty() || ids.len() > MAX_STACK_DEPTH {
        let marker = builder.marker_frame(if ids.is_empty() { "[unknown]" } else { TRUNCATED });
        stack = builder.stack(stack, marker);
    }
    for id in ids.iter().take(MAX_STACK_DEPTH).rev() {
        let Some(frame) = frames.get(*id as usize) else { bail!("it used the frame id {id}, which it had not added") };
        stack = builder.stack(stack, *frame);
    }
    Ok(stack)
}

impl wit::StackSamples {
    fn has_matching_columns(&self) -> bool {
        let rows = self.time.len();
        [self.thread.len(), self.cpu.len(), self.count.len(), self.depth.len()] == [rows; 4]
            && self.values.len() as u64 == rows as u64 * self.events.len() as u64
            && self.frames.len() as u64 == self.depth.iter().map(|depth| u64::from(*depth)).sum::<u64>()
    }
}

impl State {
    /// The builder to add `rows` more to.
    fn builder(&mut self, rows: usize) -> Result<MutexGuard<'_, Builder>> {
        self.limits.rows.spend(rows as u64)?;
        Ok(self.decoding()?.builder.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The builder, to give it text that the user will see.
    fn builder_for_text(&mut self, length: usize) -> Result<MutexGuard<'_, Builder>> {
        self.limits.messages.spend(100 + length as u64)?;
        self.builder(0)
    }
}

impl wit::Host for State {
    fn add_image(&mut self, path: String, addressing: String, build_id: Vec<u8>) -> Result<u32> {
        let mut builder = self.builder(16 + path.len() / 16)?;
        let module = module(builder.source_id(), &path, &addressing)?;
        Ok(builder.add_module(Module { build_id: BuildId::new(&build_id), ..module }).0)
    }

    fn add_module(&mut self, path: String, kind: String) -> Result<u32> {
        let kinds = [ModuleKind::Native, ModuleKind::Kernel, ModuleKind::Jit, ModuleKind::Dex, ModuleKind::Unknown];
        let kind = one_of("kind", &kind, &kinds.map(|kind| (kind.name(), kind)))?;
        Ok(self.builder(16 + path.len() / 16)?.named_module(shortened(&path), kind).0)
    }

    fn add_event(&mut self, name: String, its_unit: String) -> Result<u32> {
        Ok(self
            .builder(1 + name.len() / 16)?
            .event(Event { unit: unit(&its_unit)?, role: EventRole::Sampled, ..Event::from_name(&name) })
            .0)
    }

    fn add_counted_event(&mut self, name: String, its_unit: String) -> Result<u32> {
        Ok(self
            .builder(1 + name.len() / 16)?
            .event(Event { unit: unit(&its_unit)?, role: EventRole::Counted, ..Event::from_name(&name) })
            .0)
    }

    fn add_thread(&mut self, pid: i32, tid: i32, name: String) -> Result<u32> {
        Ok(self.builder(1 + name.len() / 16)?.named_thread(pid, tid, &name).0)
    }

    fn add_track(&mut self, name: String, kind: String, unit: String) -> Result<u32> {
        let mut builder = self.builder(1 + (name.len() + unit.len()) / 16)?;
        Ok(builder.track(track_kind(&kind)?, Owner::System, name.as_bytes(), &unit).0)
    }

    fn add_process_track(&mut self, pid: i32, name: String, kind: String, unit: String) -> Result<u32> {
        let mut builder = self.builder(1 + (name.len() + unit.len()) / 16)?;
        let owner = builder.process(pid, Time::MAX);
        Ok(builder.track(track_kind(&kind)?, owner, name.as_bytes(), &unit).0)
    }

    fn add_thread_track(&mut self, id: u32) -> Result<u32> {
        let mut builder = self.builder(1)?;
        let task = builder.profile().threads[thread(&builder, id)?].task;
        Ok(builder.thread_track(task).0)
    }

    fn add_frames(&mut self, frames: Vec<wit::Frame>) -> Result<()> {
        let size = frames.iter().map(|frame| 1 + (frame.function.len() + frame.file.len()) / 16).sum();
        let (mut builder, mut added) = (self.builder(size)?, Vec::new());
        for wit::Frame { image: id, address, is_return, function, file, line, inlined } in frames {
            let module = image(&builder, id)?;
            added.push(if function.is_empty() {
                builder.location(Location { module, address, is_return })
            } else {
                builder.named_frame(module, address, NamedFrame { function, file, line, inlined })
            });
        }
        drop(builder);
        self.frames.extend(added);
        Ok(())
    }

    fn add_samples(&mut self, samples: Vec<wit::Sample>) -> Answer<()> {
        let mut builder = self.builder(samples.iter().map(|sample| 1 + sample.stack.len()).sum())?;
        for sample in samples.iter().filter(|sample| sample.count > 0) {
            if !(1..=MAX_STACK_DEPTH).contains(&sample.stack.len()) {
                return Ok(Err(format!("a stack must have from 1 to {MAX_STACK_DEPTH} locations")));
            }
            let mut stack = StackId::NONE;
            for (depth, at) in sample.stack.iter().enumerate().rev() {
                let module = image(&builder, at.image)?;
                let location = builder.location(Location { module, address: at.address, is_return: depth > 0 });
                stack = builder.stack(stack, location);
            }
            let (count, time) = (
                sample.count.into(),
                sample.time.map_or(Time::UNKNOWN, |time| builder.clock().convert(Time::from_unsigned(time))),
            );
            let (event, thread) = (event(&builder, sample.event)?, thread(&builder, sample.thread)?);
            let row = Sample::new(event, thread, stack, sample.period as f64 * count as f64);
            builder.add_sample(Sample { time, count, cpu: sample.cpu.unwrap_or(NO_CPU), ..row });
        }
        Ok(Ok(()))
    }

    fn add_stack_samples(&mut self, samples: wit::StackSamples) -> Answer<()> {
        if !samples.has_matching_columns() {
            return Ok(Err("the columns of `stack-samples` do not match in length".into()));
        }
        self.limits.rows.spend((samples.time.len() + samples.frames.len() + samples.values.len()) as u64)?;
        let builder = &mut *self.decoding()?.builder.lock().unwrap_or_else(PoisonError::into_inner);
        let events = samples.events.iter().map(|id| event(builder, *id)).collect::<Result<Vec<_>>>()?;
        let mut rest = &samples.frames[..];
        for (row, depth) in samples.depth.iter().enumerate() {
            let own;
            (own, rest) = rest.split_at(*depth as usize);
            let (stack, thread) = (stack(builder, &self.frames, own)?, thread(builder, samples.thread[row])?);
            let time = if samples.time[row] == 0 {
                Time::UNKNOWN
            } else {
                builder.clock().convert(Time::from_unsigned(samples.time[row]))
            };
            let (cpu, count) = (samples.cpu[row], samples.count[row]);
            for (event, value) in events.iter().zip(&samples.values[row * events.len()..]) {
                if count > 0 && (*value > 0 || events.len() == 1) {
                    builder.add_sample(Sample {
                        time,
                        cpu,
                        count,
                        ..Sample::new(*event, thread, stack, *value as f64)
                    });
                }
            }
        }
        Ok(Ok(()))
    }

    fn add_slices(&mut self, slices: Vec<wit::Slice>) -> Answer<()> {
        let mut builder = self.builder(slices.iter().map(|slice| 1 + slice.name.len() / 64).sum())?;
        for slice in &slices {
            add_slice(&mut builder, slice, &Arguments::NONE)?;
        }
        Ok(Ok(()))
    }

    fn add_slices_with_arguments(&mut self, slices: Vec<(wit::Slice, Vec<(String, String)>)>) -> Result<()> {
        for (slice, arguments) in &slices {
            let mut packed = Arguments::default();
            for (key, value) in arguments {
                packed.push(key, value.as_str().into());
            }
            let length: usize = arguments.iter().map(|(key, value)| 2 + key.len() + value.len()).sum();
            add_slice(&mut *self.builder(1 + (slice.name.len() + length) / 64)?, slice, &packed)?;
        }
        Ok(())
    }

    fn add_counters(&mut self, counters: Vec<wit::Counter>) -> Answer<()> {
        let mut builder = self.builder(counters.len())?;
        for counter in counters {
            if !counter.value.is_finite() {
                return Ok(Err("a counter's value must be finite".into()));
            }
            let (track, time) =
                (track(&builder, counter.track, true)?, builder.clock().convert(Time::from_unsigned(counter.time)));
            builder.add_counter(track, time, counter.value);
        }
        Ok(Ok(()))
    }

    fn add_runs(&mut self, runs: Vec<wit::Run>) -> Result<()> {
        let states =
            [("runnable", b'R'), ("sleeping", b'S'), ("disk", b'D'), ("blocked", b'B'), ("dead", b'X'), ("running", 0)];
        let mut builder = self.builder(runs.len())?;
        for run in runs {
            let (own, state) = (thread(&builder, run.thread)?, one_of("end-state", &run.end_state, &states)?);
            if let Some((time, waker)) = run.woken {
                let waker = waker.map(|id| thread(&builder, id)).transpose()?.unwrap_or(ThreadId::NONE);
                let (task, time) =
                    (builder.profile().threads[own].task, builder.clock().convert(Time::from_unsigned(time)));
                builder.wake(task, time, waker);
            }
            let times = Span::new(
                builder.clock().convert(Time::from_unsigned(run.start)),
                builder.clock().convert(Time::from_unsigned(run.end)),
            );
            builder.add_run(own, run.cpu.unwrap_or(NO_CPU), times, DEFAULT_PRIORITY, EndState::from_letter(state));
        }
        Ok(())
    }

    fn add_logs(&mut self, logs: Vec<wit::Log>) -> Result<()> {
        let levels =
            [("verbose", b'V'), ("debug", b'D'), ("info", b'I'), ("warning", b'W'), ("error", b'E'), ("fatal", b'F')];
        let mut builder = self.builder(logs.iter().map(|log| 1 + (log.tag.len() + log.message.len()) / 64).sum())?;
        for log in logs {
            let thread = log.thread.map(|id| thread(&builder, id)).transpose()?.unwrap_or(ThreadId::NONE);
            let (time, level) =
                (builder.clock().convert(Time::from_unsigned(log.time)), one_of("level", &log.level, &levels)?);
            builder.add_log(time, thread, level, log.tag.as_bytes(), log.message.as_bytes());
        }
        Ok(())
    }

    fn name_process(&mut self, pid: i32, name: String) -> Result<()> {
        self.builder(1 + name.len() / 16)?.name_process(pid, &name);
        Ok(())
    }

    fn add_clock_snapshot(&mut self, readings: Vec<(String, u64)>) -> Result<()> {
        let mut builder = self.builder(readings.iter().map(|(name, _)| 4 + name.len() / 16).sum())?;
        builder.add_clock_snapshot(readings.iter().map(|(name, time)| (&**name, Time::from_unsigned(*time))));
        Ok(())
    }

    fn use_clock(&mut self, name: String) -> Result<bool> {
        Ok(self.builder(64)?.use_clock(shortened(&name)))
    }

    fn set_property(&mut self, key: String, value: String) -> Result<()> {
        self.builder_for_text(key.len() + value.len())?.source().properties.push((key, value));
        Ok(())
    }

    fn warn(&mut self, message: String) -> Result<()> {
        self.builder_for_text(message.len())?.source().report_damage(shortened(&message));
        Ok(())
    }

    fn count_lost(&mut self, count: u64) -> Result<()> {
        self.builder(1)?.source().count_lost(count);
        Ok(())
    }

    fn count_dropped(&mut self, what: String, count: u64) -> Result<()> {
        self.builder(1)?.source().count_dropped(shortened(&what), count);
        Ok(())
    }

    fn count_unread_lines(&mut self, count: u64, first: u64) -> Result<()> {
        let mut builder = self.builder_for_text(0)?;
        let source = builder.source();
        // One line may hold any weight.
        if count > 0 {
            source.add(
                tracehost_model::Finding::new(tracehost_model::FindingKind::UnreadLines, first.to_string())
                    .with_count(count),
            );
        }
        Ok(())
    }
}
