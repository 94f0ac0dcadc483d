//! The metrics as text.

use crate::{
    ExplainedFrame, ExplainedStartup, Metrics,
    spread::{Group, Spread},
};
use tracehost_android::{
    explanation::{Detail, Thread},
    frames::DO_FRAME,
    startups::Startup,
};
use tracehost_scheduling::duration;
use tracehost_sdk::text::{percent, plain, table};

fn detail_lines(detail: &Detail, thread: Option<&Thread>) -> String {
    let mut text = match thread {
        Some(thread) => format!("  Thread {} ({}): {}\n", plain(&thread.comm), thread.tid, thread.states),
        None => "  The trace lacks the app's thread or its scheduling; record the category sched too.\n".into(),
    };
    let slices =
        detail.longest_slices.iter().map(|one| format!("{:>11}  {}\n", duration(one.duration_ns), plain(&one.name)));
    let functions =
        detail.hottest_functions.iter().map(|one| format!("{:>10.1}%  {}\n", one.percent, plain(&one.name)));
    let sections: [(&str, String); 4] = [
        ("Longest slices", slices.collect()),
        ("Longest waits", detail.longest_waits.iter().map(ToString::to_string).collect()),
        ("Critical path", detail.critical_path.iter().map(|path| path.lines()).collect()),
        ("Hottest functions", functions.collect()),
    ];
    for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
        text += &format!("  {title}\n{lines}");
    }
    text
}

/// Empty if the trace has neither time.
fn display_line(startup: &Startup) -> String {
    let times = [("initial", startup.initial_display_ns), ("full", startup.full_display_ns)];
    let known = times.into_iter().filter_map(|(which, time)| Some(format!("{} to {which} display", duration(time?))));
    let parts: Vec<String> = known.collect();
    if parts.is_empty() { String::new() } else { format!("  {}\n", parts.join(", ")) }
}

fn summary_lines(groups: &[Group]) -> String {
    let mut rows = vec![["count", "median", "min", "max", "time", "type", "package"].map(String::from).to_vec()];
    for group in groups {
        let times = [
            ("start-up", &group.duration),
            ("initial display", &group.initial_display),
            ("full display", &group.full_display),
        ];
        for (what, spread) in times {
            let Some(Spread { count, median_ns, min_ns, max_ns }) = spread else { continue };
            let mut cells = vec![count.to_string()];
            cells.extend([*median_ns, *min_ns, *max_ns].map(duration));
            cells.extend([what, group.kind.unwrap_or("unknown"), &group.package].map(String::from));
            rows.push(cells);
        }
    }
    format!("Start-ups\n{}\n", table(&rows, 4))
}

impl Metrics {
    fn startup_lines(&self) -> String {
        let mut text = if self.startups.len() > 1 { summary_lines(&self.startup_summary) } else { String::new() };
        for ExplainedStartup { startup, main_thread, detail } in &self.startups {
            let kind = startup.kind.unwrap_or("type unknown");
            let package = plain(&startup.package);
            let length = duration(startup.duration_ns);
            let start = startup.start_ns;
            text += &format!("Start-up of {package}: {kind}, {length}, from {start}\n");
            text += &display_line(startup);
            text += &format!("{}\n", detail_lines(detail, main_thread.as_ref()));
        }
        if self.unfinished_startups > 0 {
            text += &format!(
                "Launches that failed, or that the trace does not have whole: {}\n\n",
                self.unfinished_startups
            );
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
            Some(budget) if self.frames_source != Some(DO_FRAME) => format!(
                "Frames by the frame timeline, or in a trace with none by Choreographer#doFrame and janky above {}\n",
                duration(budget)
            ),
            Some(budget) => format!(
                "Frames by Choreographer#doFrame, since the trace has no frame timeline; janky above {}\n",
                duration(budget)
            ),
            None => "Frames by the frame timeline\n".into(),
        };
        let head =
            ["frames", "janky", "share", "app late", "SF late", "dropped", "p50", "p90", "p99", "pid", "process"];
        let mut rows = vec![head.map(String::from).to_vec()];
        for row in &self.frames {
            let mut cells = vec![row.frames.to_string(), row.janky.to_string()];
            cells.push(format!("{:.1}%", percent(row.janky, row.frames)));
            let causes = [Some(row.app_late), row.surfaceflinger_late, row.dropped];
            cells.extend(causes.map(|count| count.map_or("-".into(), |count| count.to_string())));
            cells.extend([row.p50_ns, row.p90_ns, row.p99_ns].map(|time| time.map_or("-".into(), duration)));
            cells.extend([row.pid.to_string(), row.process.clone()]);
            rows.push(cells);
        }
        text += &table(&rows, rows[0].len() - 1);
        for ExplainedFrame { frame, thread, detail } in &self.worst_frames {
            let title =
                plain(&format!("{} of {}: {}", frame.name, frame.process, frame.jank.as_deref().unwrap_or_default()));
            let late = frame.late.map(|who| format!("; late: {who}")).unwrap_or_default();
            text += &format!("\n{title}, {}, from {}{late}\n", duration(frame.duration_ns), frame.start_ns);
            text += &detail_lines(detail, thread.as_ref());
        }
        text
    }

    pub fn table(&self) -> String {
        self.startup_lines() + &self.frame_lines()
    }
}
