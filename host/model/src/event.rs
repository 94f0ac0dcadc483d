//! The events that have samples: what each measures, in what unit, and how exactly.

/// The derived event whose samples are the waits that ended within the recording.
pub const OFF_CPU: &str = "off-cpu";
/// The derived event in which each thread's time on and off the CPU adds up to its life.
pub const WALL: &str = "wall";
/// The event whose samples are system calls, each weighed by its length.
pub const SYSCALL_TIME: &str = "syscall-time";

/// The letters that perf allows after an event's name.
const MODIFIERS: &str = "ukhIGHpPSDWeb";
/// The PMUs of a hybrid CPU, one for each kind of core.
const HYBRID_PMUS: [&str; 3] = ["cpu_core/", "cpu_atom/", "cpu_lowpower/"];

macro_rules! closed_set {
    ($(#[$doc:meta])* $set:ident { $($(#[$case_doc:meta])* $case:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum $set {
            $($(#[$case_doc])* $case,)*
        }

        impl $set {
            /// Every case.
            pub const ALL: &[Self] = &[$(Self::$case),*];

            /// The name that plugins see.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$case => $name,)*
                }
            }
        }
    };
}
pub(crate) use closed_set;

closed_set! {
    /// What an event's weights are in.
    Unit {
        /// A plain number.
        Count = "count",
        /// Time.
        Nanoseconds = "nanoseconds",
        /// Memory.
        Bytes = "bytes",
    }
}

closed_set! {
    /// Where an event's samples come from.
    EventRole {
        /// Each is a sample record of the input.
        Sampled = "sampled",
        /// They came with other records, as the members of a group of counters do.
        Counted = "counted",
        /// They were worked out from other rows. An exporter sees them only on request.
        Derived = "derived",
    }
}

closed_set! {
    /// What an event measures.
    EventKind {
        /// Time on a CPU.
        CpuTime = "cpu-time",
        /// A CPU's cycles.
        Cycles = "cycles",
        /// A thread leaving its CPU.
        ContextSwitch = "context-switch",
        /// Time off the CPU.
        OffCpuTime = "off-cpu-time",
        /// Time both on and off the CPU.
        WallTime = "wall-time",
        /// Allocations, or their bytes.
        Heap = "heap",
        /// Anything else.
        Other = "other",
    }
}

closed_set! {
    /// Whether an event's weights are estimates.
    Precision {
        /// Only some occurrences were recorded, and each stands for those since the one before.
        Sampled = "sampled",
        /// Every occurrence was recorded.
        Exact = "exact",
    }
}

/// Something that has samples.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Event {
    /// Such as `cycles`.
    pub name: String,
    /// That of its weights.
    pub unit: Unit,
    /// Where its samples come from.
    pub role: EventRole,
    /// What it measures.
    pub kind: EventKind,
    /// Whether its weights are estimates.
    pub precision: Precision,
    /// Whether a sample starts at its time and lasts for its weight, and is not of a moment.
    pub has_length: bool,
}

impl Event {
    /// A sampled event that is known only by its name. perf's names and our own tell its kind and unit.
    pub fn from_name(name: &str) -> Self {
        let kind = kind_of_name(name);
        let unit = match kind {
            EventKind::CpuTime | EventKind::OffCpuTime | EventKind::WallTime => Unit::Nanoseconds,
            EventKind::Cycles | EventKind::ContextSwitch | EventKind::Heap | EventKind::Other => Unit::Count,
        };
        Self {
            name: name.into(),
            unit,
            role: EventRole::Sampled,
            kind,
            precision: Precision::Sampled,
            has_length: false,
        }
    }

    /// Its name without modifiers, and without the kind of core on a hybrid CPU: `cycles` for `cpu_atom/cycles/u`.
    /// That of another profiler's heap event is our name for it: `leaked` for `inuse_space`.
    pub fn family(&self) -> &str {
        crate::HeapEvent::of(self).map_or_else(|| family(&self.name), |own| own.name())
    }

    /// Whether it was counted in user space alone.
    pub fn excludes_kernel(&self) -> bool {
        let name = self.without_core_kind().unwrap_or_else(|| self.name.clone());
        let modifiers = name.rsplit([':', '/']).next().filter(|last| *last != name).unwrap_or_default();
        modifiers.chars().all(|letter| MODIFIERS.contains(letter))
            && modifiers.contains('u')
            && !modifiers.contains('k')
    }

    /// Its name on other CPUs, if it counts on one kind of core only. See [`without_core_kind`].
    pub fn without_core_kind(&self) -> Option<String> {
        without_core_kind(&self.name)
    }
}

/// What follows the PMU in the name of an event of one kind of core.
fn after_hybrid_pmu(name: &str) -> Option<&str> {
    HYBRID_PMUS.iter().find_map(|pmu| name.strip_prefix(pmu))
}

/// The name of an event of one kind of core, such as `cpu_atom/cycles/u`, as it is on other CPUs: `cycles:u`.
pub fn without_core_kind(name: &str) -> Option<String> {
    let (event, modifiers) = after_hybrid_pmu(name)?.split_once('/')?;
    Some(if modifiers.is_empty() { event.into() } else { format!("{event}:{modifiers}") })
}

fn family(name: &str) -> &str {
    let name = after_hybrid_pmu(name).and_then(|rest| rest.split('/').next()).unwrap_or(name);
    match name.rsplit_once(':') {
        Some((bare, modifiers)) if modifiers.chars().all(|letter| MODIFIERS.contains(letter)) => bare,
        _ => name,
    }
}

fn kind_of_name(name: &str) -> EventKind {
    // Alone it is pprof's name for CPU time, and before a slash a PMU.
    if family(name) == "cpu" {
        return EventKind::CpuTime;
    }
    name.split([':', '/', ',']).find_map(kind_of_word).unwrap_or(EventKind::Other)
}

/// `word` is a part of a name such as `armv8_pmuv3/cpu_cycles/u` or `sched:sched_switch`.
fn kind_of_word(word: &str) -> Option<EventKind> {
    match word {
        "cpu-clock" | "task-clock" => Some(EventKind::CpuTime),
        "cycles" | "cpu-cycles" | "cpu_cycles" | "raw-cpu-cycles" | "ref-cycles" | "bus-cycles" => {
            Some(EventKind::Cycles)
        }
        "cpu_clk_unhalted.thread" | "cpu_clk_unhalted.thread_p" | "cpu_clk_unhalted.ref_tsc" => Some(EventKind::Cycles),
        "sched_switch" | "context-switches" | "cs" => Some(EventKind::ContextSwitch),
        "offcpu-time" | OFF_CPU => Some(EventKind::OffCpuTime),
        WALL => Some(EventKind::WallTime),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modifiers_and_the_kind_of_core_are_no_part_of_a_family() {
        let names = ["cpu-clock:u", "cpu_core/cycles:ppp/", "cpu_atom/cycles/P", "sched:sched_switch", "intel_pt//"];
        assert_eq!(names.map(family), ["cpu-clock", "cycles", "cycles", "sched:sched_switch", "intel_pt//"]);
    }

    #[test]
    fn only_a_modifier_says_that_the_kernel_is_left_out() {
        let excludes = |name| Event::from_name(name).excludes_kernel();
        assert_eq!(["cpu-clock:u", "cpu_atom/cycles/uP", "cpu-clock/freq=99/u"].map(excludes), [true; 3]);
        assert_eq!(["cpu-clock", "cycles:uk", "u", "sched:sched_wakeup"].map(excludes), [false; 4]);
    }

    #[test]
    fn a_name_tells_a_kind_only_by_its_whole_words() {
        for (name, kind, unit) in [
            ("task-clock:u", EventKind::CpuTime, Unit::Nanoseconds),
            ("cpu", EventKind::CpuTime, Unit::Nanoseconds),
            ("cpu/event=0xc0/", EventKind::Other, Unit::Count),
            ("armv8_pmuv3/cpu_cycles/u", EventKind::Cycles, Unit::Count),
            ("stalled-cycles-frontend", EventKind::Other, Unit::Count),
            ("sched:sched_switch", EventKind::ContextSwitch, Unit::Count),
            ("offcpu-time", EventKind::OffCpuTime, Unit::Nanoseconds),
            ("wall", EventKind::WallTime, Unit::Nanoseconds),
        ] {
            let event = Event::from_name(name);
            assert_eq!((event.kind, event.unit), (kind, unit), "{name}");
        }
    }
}
