//! Writing a kernel trace as text, one event at a time. Times are milliseconds after 100 s.

/// A thread's name, pid and tid.
#[derive(Clone, Copy)]
pub struct Task(pub &'static str, pub u32, pub u32);

pub const IDLE: Task = Task("swapper", 0, 0);
pub const MS: u64 = 1_000_000;

/// A time in nanoseconds, as the outputs have it.
pub fn at(milliseconds: u64) -> u64 {
    100_000 * MS + milliseconds * MS
}

#[derive(Default)]
pub struct TraceText {
    /// Each with its time.
    lines: Vec<(u64, String)>,
}

impl TraceText {
    pub fn event(&mut self, time: u64, cpu: u32, Task(name, pid, tid): Task, text: &str) -> &mut Self {
        let seconds = format!("{}.{:03}000", 100 + time / 1000, time % 1000);
        self.lines.push((time, format!("{name:>16}-{tid} ({pid:5}) [{cpu:03}] d..2 {seconds}: {text}\n")));
        self
    }

    /// A thread whose name starts with `rt` is real-time.
    pub fn switch(&mut self, time: u64, cpu: u32, from: Task, state: char, to: Task) -> &mut Self {
        let describe = |side: &str, Task(name, _, tid): Task| {
            let priority = if name.starts_with("rt") { 49 } else { 120 };
            format!("{side}_comm={name} {side}_pid={tid} {side}_prio={priority}")
        };
        let before = format!("{} prev_state={state}", describe("prev", from));
        let after = describe("next", to);
        self.event(time, cpu, from, &format!("sched_switch: {before} ==> {after}"))
    }

    /// A run on a CPU that is otherwise idle.
    pub fn run(&mut self, cpu: u32, task: Task, start: u64, end: u64, state: char) -> &mut Self {
        self.switch(start, cpu, IDLE, 'R', task).switch(end, cpu, task, state, IDLE)
    }

    pub fn wake(&mut self, time: u64, cpu: u32, waker: Task, Task(name, _, tid): Task) -> &mut Self {
        self.event(time, cpu, waker, &format!("sched_waking: comm={name} pid={tid} prio=120 target_cpu=000"))
    }

    pub fn slice(&mut self, cpu: u32, task: Task, name: &str, start: u64, end: u64) -> &mut Self {
        let Task(_, pid, _) = task;
        self.event(start, cpu, task, &format!("tracing_mark_write: B|{pid}|{name}"));
        self.event(end, cpu, task, &format!("tracing_mark_write: E|{pid}"))
    }

    pub fn async_slice(&mut self, cpu: u32, task: Task, name: &str, start: u64, end: u64) -> &mut Self {
        let Task(_, pid, _) = task;
        self.event(start, cpu, task, &format!("tracing_mark_write: S|{pid}|{name}|0"));
        self.event(end, cpu, task, &format!("tracing_mark_write: F|{pid}|{name}|0"))
    }

    pub fn text(&mut self) -> String {
        self.lines.sort_by_key(|(time, _)| *time);
        self.lines.iter().fold("# tracer: nop\n".into(), |text, (_, line)| text + line)
    }
}
