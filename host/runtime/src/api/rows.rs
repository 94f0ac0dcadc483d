//! `rows`. This file converts records and spends budgets. The model's [`Intake`] checks them.

use super::{Answer, State, wit::rows as wit};
use std::sync::PoisonError;
use tracehost_model::{
    Arguments, EventRole, FlowStep, Label, LabelValue, NamedFrame, Time, Value,
    intake::{
        AddressSample, DecodedFrame, DecodedRun, EventDescription, Intake, PackedArgument, PackedSlice, Refusal,
        SampleColumns,
    },
};
use wasmtime::Result;

type Checked<T = ()> = std::result::Result<T, Refusal>;

/// How many rows something counts as that keeps this much text in memory.
fn cost_in_memory(text_length: usize) -> usize {
    1 + text_length / 16
}

/// The same for text that moves to disk.
fn cost_on_disk(text_length: usize) -> usize {
    1 + text_length / 64
}

fn label(label: wit::Label) -> Label {
    let value = match label.value {
        wit::LabelValue::Text(text) => LabelValue::Text(text),
        wit::LabelValue::Number(wit::Quantity { value, unit }) => LabelValue::Number { value, unit },
    };
    Label { key: label.key, value }
}

impl wit::Label {
    fn cost(&self) -> usize {
        let (wit::LabelValue::Text(text) | wit::LabelValue::Number(wit::Quantity { unit: text, .. })) = &self.value;
        4 + cost_in_memory(self.key.len() + text.len())
    }
}

impl State {
    /// Spends `cost` rows, and runs `add`.
    fn intake<T>(&mut self, cost: usize, add: impl FnOnce(&mut Intake) -> T) -> Result<T> {
        self.limits.rows.spend(cost as u64)?;
        self.backlog.finish()?;
        let mut builder = self.decoding()?.builder.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(add(&mut builder.intake()))
    }

    /// The same for text that the user will see.
    fn intake_of_text(&mut self, length: usize, add: impl FnOnce(&mut Intake)) -> Result<()> {
        self.limits.messages.spend(100 + length as u64)?;
        self.intake(0, add)
    }

    /// The same for a function that cannot answer with an error, so that any refusal stops the plugin.
    fn add<T>(&mut self, cost: usize, add: impl FnOnce(&mut Intake) -> Checked<T>) -> Result<T> {
        Ok(self.intake(cost, add)??)
    }

    /// The same where the plugin need not wait. A refusal then stops it at a later call.
    fn add_later(&mut self, cost: usize, add: impl FnOnce(&mut Intake) -> Checked + Send + 'static) -> Result<()> {
        self.limits.rows.spend(cost as u64)?;
        let builder = self.decoding()?.builder.clone();
        Ok(self.backlog.push(&builder, Box::new(add))?)
    }

    /// The same for a function that can answer with an error.
    fn add_or_answer(&mut self, cost: usize, add: impl FnOnce(&mut Intake) -> Checked) -> Answer<()> {
        match self.intake(cost, add)? {
            Ok(()) => Ok(Ok(())),
            Err(refusal) if refusal.stops_plugin() => Err(refusal.into()),
            Err(refusal) => Ok(Err(refusal.to_string())),
        }
    }

    fn add_columns(&mut self, columns: SampleColumns) -> Answer<()> {
        let cost = columns.time.len() + columns.frames.len() + columns.weights.len();
        self.add_or_answer(cost, |intake| intake.add_weighted_samples(columns))
    }
}

impl wit::Host for State {
    fn add_image(&mut self, path: String, addressing: String, build_id: Vec<u8>) -> Result<u32> {
        self.add(16 + cost_in_memory(path.len()), |intake| intake.add_image(&path, &addressing, &build_id))
    }

    fn add_module(&mut self, path: String, kind: String) -> Result<u32> {
        self.add(16 + cost_in_memory(path.len()), |intake| intake.add_module(&path, &kind))
    }

    fn add_event(&mut self, name: String, unit: String) -> Result<u32> {
        self.add(cost_in_memory(name.len()), |intake| intake.add_event(&name, &unit, EventRole::Sampled))
    }

    fn add_counted_event(&mut self, name: String, unit: String) -> Result<u32> {
        self.add(cost_in_memory(name.len()), |intake| intake.add_event(&name, &unit, EventRole::Counted))
    }

    fn add_perf_event(&mut self, name: String) -> Result<u32> {
        self.intake(cost_in_memory(name.len()), |intake| intake.add_perf_event(&name))
    }

    fn add_described_event(&mut self, event: wit::EventDescription) -> Result<u32> {
        let wit::EventDescription { name, unit, role, kind, precision, has_length } = &event;
        let event = EventDescription { name, unit, role, kind, precision, has_length: *has_length };
        self.add(cost_in_memory(name.len()), |intake| intake.add_described_event(event))
    }

    fn add_thread(&mut self, pid: i32, tid: i32, name: String) -> Result<u32> {
        self.intake(cost_in_memory(name.len()), |intake| intake.add_thread(pid, tid, &name))
    }

    fn add_labels(&mut self, labels: Vec<wit::Label>) -> Result<u32> {
        let cost = 1 + labels.iter().map(wit::Label::cost).sum::<usize>();
        self.intake(cost, |intake| intake.add_labels(labels.into_iter().map(label).collect()))
    }

    fn add_track(&mut self, name: String, kind: String, unit: String) -> Result<u32> {
        self.add(cost_in_memory(name.len() + unit.len()), |intake| intake.add_track(None, &name, &kind, &unit))
    }

    fn add_process_track(&mut self, pid: i32, name: String, kind: String, unit: String) -> Result<u32> {
        self.add(cost_in_memory(name.len() + unit.len()), |intake| intake.add_track(Some(pid), &name, &kind, &unit))
    }

    fn add_thread_track(&mut self, thread: u32) -> Result<u32> {
        self.add(1, |intake| intake.add_thread_track(thread))
    }

    fn add_frames(&mut self, frames: Vec<wit::Frame>) -> Result<()> {
        let cost = frames.iter().map(|frame| cost_in_memory(frame.function.len() + frame.file.len())).sum();
        self.add(cost, |intake| {
            for wit::Frame { image, address, is_return, function, file, line, inlined } in frames {
                let named = NamedFrame { function, file, line, inlined };
                intake.add_frame(DecodedFrame { image, address, is_return, named })?;
            }
            Ok(())
        })
    }

    fn add_stacks(&mut self, stacks: Vec<wit::Stack>) -> Result<()> {
        self.add(stacks.len(), |intake| {
            for wit::Stack { caller, frame } in stacks {
                intake.add_stack(caller, frame)?;
            }
            Ok(())
        })
    }

    fn add_samples(&mut self, samples: Vec<wit::Sample>) -> Answer<()> {
        let cost = samples.iter().map(|sample| 1 + sample.stack.len()).sum();
        self.add_or_answer(cost, |intake| {
            for wit::Sample { time, event, thread, cpu, stack, count, period } in samples {
                let stack = stack.iter().map(|location| (location.image, location.address)).collect();
                intake.add_sample(&AddressSample { time, event, thread, cpu, stack, count, period })?;
            }
            Ok(())
        })
    }

    fn add_stack_samples(&mut self, samples: wit::StackSamples) -> Answer<()> {
        let wit::StackSamples { events, time, thread, cpu, count, depth, frames, values } = &samples;
        let time = &time.iter().copied().map(SampleColumns::signed_time).collect::<Vec<_>>();
        let weights = &values.iter().map(|value| *value as f64).collect::<Vec<_>>();
        self.add_columns(SampleColumns { events, time, thread, cpu, count, labels: &[], depth, frames, weights })
    }

    fn add_weighted_samples(&mut self, samples: wit::WeightedSamples) -> Answer<()> {
        let wit::WeightedSamples { events, time, thread, cpu, count, labels, depth, frames, weights } = &samples;
        self.add_columns(SampleColumns { events, time, thread, cpu, count, labels, depth, frames, weights })
    }

    fn add_slices(&mut self, slices: Vec<wit::Slice>) -> Answer<()> {
        let cost = slices.iter().map(|slice| cost_on_disk(slice.name.len())).sum();
        self.add_or_answer(cost, |intake| {
            for slice in &slices {
                intake.add_slice(slice.track, slice.start, slice.end, &slice.name, &Arguments::NONE)?;
            }
            Ok(())
        })
    }

    fn add_slices_with_arguments(&mut self, slices: Vec<(wit::Slice, Vec<(String, String)>)>) -> Result<()> {
        let mut arguments = Arguments::default();
        for (slice, pairs) in &slices {
            arguments.clear();
            for (key, text) in pairs {
                arguments.push(key, Value::from(text.as_str()));
            }
            let cost = cost_on_disk(slice.name.len() + arguments.packed().len());
            self.add(cost, |intake| intake.add_slice(slice.track, slice.start, slice.end, &slice.name, &arguments))?;
        }
        Ok(())
    }

    fn add_packed_slices(
        &mut self,
        slices: Vec<wit::PackedSlice>,
        arguments: Vec<wit::PackedArgument>,
        flows: Vec<wit::FlowStep>,
        text: String,
    ) -> Result<()> {
        let cost = slices.len() + flows.len() + cost_on_disk(text.len() + 13 * arguments.len());
        let slice = |wit::PackedSlice { time, length, id, track, name_length, argument_count, flow_count, phase }| {
            PackedSlice { time, length, id, track, name_length, argument_count, flow_count, phase }
        };
        let argument = |wit::PackedArgument { value, key_length, kind }| PackedArgument { value, key_length, kind };
        self.add_later(cost, move |intake| {
            let flows = flows.iter().map(|step| FlowStep::described(step.id, &step.role));
            let flows = flows.collect::<Checked<Vec<_>>>()?;
            intake.add_packed_slices(slices.into_iter().map(slice), arguments.into_iter().map(argument), &flows, &text)
        })
    }

    fn add_flow_events(&mut self, events: Vec<wit::FlowEvent>) -> Result<()> {
        self.add_later(events.len(), move |intake| {
            for wit::FlowEvent { step, track, time, binding } in events {
                intake.add_flow_event(FlowStep::described(step.id, &step.role)?, track, time, &binding)?;
            }
            Ok(())
        })
    }

    fn add_counters(&mut self, counters: Vec<wit::Counter>) -> Answer<()> {
        self.add_or_answer(counters.len(), |intake| {
            for counter in counters {
                intake.add_counter(counter.track, Time::from_unsigned(counter.time), counter.value)?;
            }
            Ok(())
        })
    }

    fn add_counter_events(&mut self, counters: Vec<wit::CounterEvent>) -> Answer<()> {
        self.add_or_answer(counters.len(), |intake| {
            for counter in counters {
                intake.add_counter(counter.track, Time::from_nanos(counter.time), counter.value)?;
            }
            Ok(())
        })
    }

    fn add_runs(&mut self, runs: Vec<wit::Run>) -> Result<()> {
        self.add(runs.len(), |intake| {
            for wit::Run { thread, cpu, start, end, woken, end_state } in runs {
                intake.add_run(DecodedRun { thread, cpu, start, end, woken, end_state: &end_state })?;
            }
            Ok(())
        })
    }

    fn add_logs(&mut self, logs: Vec<wit::Log>) -> Result<()> {
        let cost = logs.iter().map(|log| cost_on_disk(log.tag.len() + log.message.len())).sum();
        self.add(cost, |intake| {
            for log in logs {
                intake.add_log(log.time, log.thread, &log.level, &log.tag, &log.message)?;
            }
            Ok(())
        })
    }

    fn name_process(&mut self, pid: i32, name: String) -> Result<()> {
        self.intake(cost_in_memory(name.len()), |intake| intake.name_process(pid, &name))
    }

    fn add_clock_snapshot(&mut self, readings: Vec<(String, u64)>) -> Result<()> {
        let cost = readings.iter().map(|(name, _)| 3 + cost_in_memory(name.len())).sum();
        self.intake(cost, |intake| intake.add_clock_snapshot(&readings))
    }

    fn use_clock(&mut self, name: String) -> Result<bool> {
        self.intake(64, |intake| intake.use_clock(&name))
    }

    fn set_property(&mut self, key: String, value: String) -> Result<()> {
        self.intake_of_text(key.len() + value.len(), |intake| intake.set_property(&key, &value))
    }

    fn warn(&mut self, message: String) -> Result<()> {
        self.intake_of_text(message.len(), |intake| intake.warn(&message))
    }

    fn count_lost(&mut self, count: u64) -> Result<()> {
        self.intake(1, |intake| intake.count_lost(count))
    }

    fn count_dropped(&mut self, what: String, count: u64) -> Result<()> {
        self.intake(1, |intake| intake.count_dropped(&what, count))
    }

    fn count_unread_lines(&mut self, count: u64, first: u64) -> Result<()> {
        self.intake_of_text(0, |intake| intake.count_unread_lines(count, first))
    }
}
