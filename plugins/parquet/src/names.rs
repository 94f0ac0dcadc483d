//! The columns that many tables share.

use crate::table::{Cell, Text, id, text, texts};
use tracehost_sdk::{
    Result,
    view::{Source, Thread, View},
};

pub const ORIGIN: &str = "device:text capture:text";
pub const TASK: &str = "pid:int64 tid:int64 comm:text cpu:int64";

pub struct Names {
    sources: Vec<[Text; 2]>,
    pub threads: Vec<Thread>,
    /// By thread.
    pub comms: Vec<Text>,
    time_origin: i64,
}

impl Names {
    pub fn read(view: &View) -> Result<Self> {
        let origin = |source: &Source| {
            [source.get("device").unwrap_or_default(), source.get("id").unwrap_or(&source.name)].map(Text::from)
        };
        let threads = view.threads()?;
        Ok(Self {
            sources: view.sources().iter().map(origin).collect(),
            comms: texts(threads.iter().map(|thread| &thread.name)),
            threads,
            time_origin: view.time_origin(),
        })
    }

    pub fn time(&self, time: u64) -> Cell<'static> {
        Cell::Int(self.time_origin.checked_add_unsigned(time))
    }

    /// The columns of [`ORIGIN`].
    pub fn origin(&self, source: u32) -> impl Iterator<Item = Cell<'_>> {
        self.sources[source as usize].iter().map(text)
    }

    /// The columns of [`ORIGIN`] and [`TASK`], for a row that may be of no thread.
    #[inline]
    pub fn task_in(&self, source: u32, thread: usize, cpu: u32) -> impl Iterator<Item = Cell<'_>> {
        let known = |id: Option<i32>| Cell::Int(id.filter(|id| *id >= 0).map(i64::from));
        let [device, capture] = self.sources[source as usize].each_ref().map(text);
        let row = self.threads.get(thread);
        let pid = known(row.map(|row| row.pid));
        let tid = known(row.map(|row| row.tid));
        [device, capture, pid, tid, Cell::Text(self.comms.get(thread)), id(cpu)].into_iter()
    }

    /// The same for a thread's.
    pub fn task(&self, thread: usize, cpu: u32) -> impl Iterator<Item = Cell<'_>> {
        self.task_in(self.threads[thread].source, thread, cpu)
    }
}
