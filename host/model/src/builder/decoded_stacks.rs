//! The frames and stacks of the current part's decoder, by the ids that it knows them by.

use super::{Builder, TRUNCATED, intake::Refusal};
use crate::{Finding, FindingKind, LocationId, MAX_STACK_DEPTH, Sample, StackId};

/// The caller of an outermost frame.
const NO_CALLER: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub(super) struct AddedFrame {
    pub location: LocationId,
    /// Whether it is the mark [`TRUNCATED`].
    pub is_cut: bool,
}

#[derive(Clone, Copy)]
pub(super) struct AddedStack {
    pub id: StackId,
    /// Not counting a mark at its outer end.
    depth: u16,
    /// Whether it has that mark.
    is_cut: bool,
}

impl AddedStack {
    const EMPTY: Self = Self { id: StackId::NONE, depth: 0, is_cut: false };
}

#[derive(Default)]
pub(super) struct Tracker {
    frames: Vec<AddedFrame>,
    stacks: Vec<AddedStack>,
    samples: u64,
    truncated_samples: u64,
}

impl Builder {
    pub(super) fn add_decoded_frame(&mut self, frame: AddedFrame) {
        self.decoded_stacks.frames.push(frame);
    }

    #[inline]
    fn decoded_frame(&self, id: u32) -> Result<AddedFrame, Refusal> {
        self.decoded_stacks.frames.get(id as usize).copied().ok_or(Refusal::UnknownId { what: "frame", id })
    }

    #[inline]
    pub(super) fn decoded_stack(&self, id: u32) -> Result<AddedStack, Refusal> {
        self.decoded_stacks.stacks.get(id as usize).copied().ok_or(Refusal::UnknownId { what: "stack", id })
    }

    pub(super) fn add_decoded_stack(&mut self, caller: u32, frame: u32) -> Result<(), Refusal> {
        let caller = if caller == NO_CALLER { AddedStack::EMPTY } else { self.decoded_stack(caller)? };
        if usize::from(caller.depth) == MAX_STACK_DEPTH {
            return Err(Refusal::DeepStack);
        }
        let frame = self.decoded_frame(frame)?;
        let is_mark = frame.is_cut && caller.id == StackId::NONE;
        let stack = AddedStack {
            id: self.stack(caller.id, frame.location),
            depth: caller.depth + u16::from(!is_mark),
            is_cut: caller.is_cut || is_mark,
        };
        self.decoded_stacks.stacks.push(stack);
        Ok(())
    }

    /// The stack of frames that are innermost first.
    #[inline]
    pub(super) fn stack_of_decoded_frames(&mut self, ids: &[u32]) -> Result<AddedStack, Refusal> {
        let kept = &ids[..ids.len().min(MAX_STACK_DEPTH)];
        let mut stack = AddedStack { depth: kept.len() as u16, ..AddedStack::EMPTY };
        match ids.last() {
            Some(outermost) if kept.len() == ids.len() => stack.is_cut = self.decoded_frame(*outermost)?.is_cut,
            _ => {
                stack.is_cut = !ids.is_empty();
                let marker = self.marker_frame(if stack.is_cut { TRUNCATED } else { "[unknown]" });
                stack.id = self.stack(StackId::NONE, marker);
            }
        }
        for &id in kept.iter().rev() {
            stack.id = self.stack(stack.id, self.decoded_frame(id)?.location);
        }
        Ok(stack)
    }

    #[inline]
    pub(super) fn add_decoded_sample(&mut self, sample: Sample, stack: AddedStack) {
        let tracker = &mut self.decoded_stacks;
        tracker.samples = tracker.samples.saturating_add(sample.count);
        if stack.is_cut {
            tracker.truncated_samples = tracker.truncated_samples.saturating_add(sample.count);
        }
        self.add_sample(sample);
    }

    /// Called as a file ends.
    pub(super) fn end_decoded_stacks(&mut self) {
        let Tracker { samples, truncated_samples, .. } = std::mem::take(&mut self.decoded_stacks);
        if truncated_samples > 0 {
            let finding = Finding::new(FindingKind::TruncatedStacks, format!("at the frame {TRUNCATED}"));
            self.source().add(finding.with_count(truncated_samples).with_share(truncated_samples, samples));
        }
    }
}
