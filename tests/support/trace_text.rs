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
pub struct TraceText(Vec<(u64, String)>);

impl TraceText {
    pub fn event(&mut self, time: u64, cpu: u32, Task(name, pid, tid): Task, text: &str) -> &mut Self {
        let seconds = format!("{}.{:03}000", 100 + time / 1000, time % 1000);
        self.0.push((time, format!("{name:>16}-{tid} ({pid:5}) [{cpu:03}] d..2 {seconds}: {text}\n")));
        self
    }

    /// A thread whose name starts with `rt` is real-time.
    pub fn switch(&mut self, time: u64, cpu: u32, from: Task, state: char, to: Task) -> &mut Self {
        let priority = |task: Task| if task.0.starts_with("rt") { 49 } else { 120 };
        let before =
            format!("prev_comm={} prev_pid={} prev_prio={} prev_state={state}", from.0, from.2, priority(from));
        let after = format!("next_comm={} next_pid={} next_prio={}", to.0, to.2, priority(to));
        self.event(time, cpu, from, &format!("sched_switch: {before} ==> {after}"))
    }

    /// A run on a CPU that is otherwise idle.
    pub fn run(&mut self, cpu: u32, task: Task, start: u64, end: u64, state: char) -> &mut Self {
        self.switch(start, cpu, IDLE, 'R', task).switch(end, cpu, task, state, IDLE)
    }

    pub fn wake(&mut self, time: u64, cpu: u32, waker: Task, woken: Task) -> &mut Self {
        self.event(time, cpu, waker, &format!("sched_waking: comm={} pid={} prio=120 target_cpu=000", woken.0, woken.2))
    }

    pub fn slice(&mut self, cpu: u32, task: Task, name: &str, start: u64, end: u64) -> &mut Self {
        self.event(start, cpu, task, &format!("tracing_mark_write: B|{}|{name}", task.1));
        self.event(end, cpu, task, &format!("tracing_mark_write: E|{}", task.1))
    }

    pub fn async_slice(&mut self, cpu: u32, task: Task, name: &str, start: u64, end: u64) -> &mut Self {
        self.event(start, cpu, task, &format!("tracing_mark_write: S|{}|{name}|0", task.1));
        self.event(end, cpu, task, &format!("tracing_mark_write: F|{}|{name}|0", task.1))
    }

    pub fn text(&mut self) -> String {
        self.0.sort_by_key(|(time, _)| *time);
        self.0.iter().fold("# tracer: nop\n".into(), |text, (_, line)| text + line)
    }
}
