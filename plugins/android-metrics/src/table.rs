//! The metrics as text.

use crate::{
    ExplainedFrame, ExplainedStartup, Metrics,
    detail::{Detail, Thread},
};
use tracehost_scheduling::duration;
use tracehost_sdk::text::{percent, plain, table};

impl Detail {
    fn lines(&self, thread: Option<&Thread>) -> String {
        let mut text = match thread {
            Some(thread) => format!("  Thread {} ({}): {}\n", plain(&thread.comm), thread.tid, thread.states),
            None => "  The trace lacks the app's thread or its scheduling; record the category sched too.\n".into(),
        };
        let slices =
            self.longest_slices.iter().map(|one| format!("{:>11}  {}\n", duration(one.duration_ns), plain(&one.name)));
        let functions =
            self.hottest_functions.iter().map(|one| format!("{:>10.1}%  {}\n", one.percent, plain(&one.name)));
        let sections: [(&str, String); 4] = [
            ("Longest slices", slices.collect()),
            ("Longest waits", self.longest_waits.iter().map(ToString::to_string).collect()),
            ("Critical path", self.critical_path.iter().map(|path| path.lines()).collect()),
            ("Hottest functions", functions.collect()),
        ];
        for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            text += &format!("  {title}\n{lines}");
        }
        text
    }
}

impl Metrics {
    fn startup_lines(&self) -> String {
        let mut text = String::new();
        for ExplainedStartup { startup, main_thread, detail } in &self.startups {
            let kind = startup.kind.unwrap_or("type unknown");
            let package = plain(&startup.package);
            let length = duration(startup.duration_ns);
            let start = startup.start_ns;
            text += &format!(
                "Start-up of {package}: {kind}, {length}, from {start}\n{}\n",
                detail.lines(main_thread.as_ref())
            );
        }
        if self.unfinished_startups > 0 {
            text += &format!("{} launches did not finish within the trace.\n\n", self.unfinished_startups);
        } else if self.startups.is_empty() {
            text += "No start-ups. A trace has them if it was recorded with the category am.\n\n";
        }
        text
    }

    fn frame_lines(&self) -> String {
        if self.frames.is_empty() {
            return "No frames. A trace has them if it was recorded with `traced --frames`, or the category view.\n"
                .into();
        }
        let mut text = match self.frame_budget_ns {
            Some(budget) => format!(
                "Frames by Choreographer#doFrame, since the trace has no frame timeline; janky above {}\n",
                duration(budget)
            ),
            None => "Frames by the frame timeline\n".into(),
        };
        let mut rows = vec![["frames", "janky", "share", "p50", "p90", "p99", "process"].map(String::from).to_vec()];
        for row in &self.frames {
            let mut cells = vec![row.frames.to_string(), row.janky.to_string()];
            cells.push(format!("{:.1}%", percent(row.janky, row.frames)));
            cells.extend([row.p50_ns, row.p90_ns, row.p99_ns].map(|time| time.map_or("-".into(), duration)));
            cells.push(row.process.clone());
            rows.push(cells);
        }
        text += &table(&rows, rows[0].len() - 1);
        for ExplainedFrame { frame, thread, detail } in &self.worst_frames {
            let title =
                plain(&format!("{} of {}: {}", frame.name, frame.process, frame.jank.as_deref().unwrap_or_default()));
            text += &format!("\n{title}, {}, from {}\n", duration(frame.duration_ns), frame.start_ns);
            text += &detail.lines(thread.as_ref());
        }
        text
    }

    pub fn table(&self) -> String {
        self.startup_lines() + &self.frame_lines()
    }
}
