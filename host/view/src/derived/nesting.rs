//! Which slice lies in which, and so each one's own time.

use tracehost_model::{Id, Slice, Span, Time, Timeline};

struct Open<T> {
    value: T,
    /// Its time before this has been given to it, or to a slice inside it.
    counted: Time,
    end: Time,
}

/// Takes slices in time order, and keeps a value for each until it ends.
pub(crate) struct Nesting<'a, T> {
    timeline: &'a Timeline,
    /// By track, outermost first.
    open: Vec<Vec<Open<T>>>,
}

impl<T: Copy> Open<T> {
    /// Its time until `time` is its own.
    fn count_until(&mut self, time: Time, own_time: &mut impl FnMut(T, Span)) {
        let end = time.min(self.end);
        if self.counted < end {
            own_time(self.value, Span::new(self.counted, end));
        }
    }
}

impl<'a, T: Copy> Nesting<'a, T> {
    pub fn new(timeline: &'a Timeline) -> Self {
        Self { timeline, open: timeline.tracks.rows().iter().map(|_| Vec::new()).collect() }
    }

    /// Ends what is over as `slice` starts, and gives the value of the slice that it lies in. `own_time` is shown each
    /// stretch in which a slice has no other inside it.
    pub fn parent_of(&mut self, slice: &Slice, own_time: &mut impl FnMut(T, Span)) -> Option<T> {
        let nests = self.timeline.tracks[slice.track].kind.nests();
        let open = &mut self.open[slice.track.index()];
        while let Some(mut over) = open.pop_if(|open| !nests || open.end <= slice.start) {
            over.count_until(Time::MAX, own_time);
        }
        let parent = open.last_mut()?;
        parent.count_until(slice.start, own_time);
        let value = parent.value;
        // A slice that outlasts its parent takes its time from the callers of that too.
        for outer in open.iter_mut().rev() {
            outer.counted = outer.counted.max(slice.end);
            if outer.end >= slice.end {
                break;
            }
        }
        Some(value)
    }

    /// Adds the slice whose parent was just asked for.
    pub fn enter(&mut self, slice: &Slice, value: T) {
        self.open[slice.track.index()].push(Open { value, counted: slice.start, end: slice.end });
    }

    pub fn finish(self, own_time: &mut impl FnMut(T, Span)) {
        for mut over in self.open.into_iter().flatten() {
            over.count_until(Time::MAX, own_time);
        }
    }
}
