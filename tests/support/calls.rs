//! What `--syscalls`, `--calls` and `--usdt` must give on every machine.

use super::{totals::items, *};
use std::collections::BTreeMap;

const MS: u64 = 1_000_000;
/// All the probes that are defined.
pub const PROBES: &str = "cat /sys/kernel/tracing/[ku]probe_events";

/// A guest that ssh reaches as root.
pub struct Machine {
    pub host: &'static str,
    pub compiler_prefix: &'static str,
    pub flags: &'static str,
}

/// The row of one of `report`'s tables of a trace.
#[track_caller]
pub fn row<'a>(report: &'a Value, table: &str, name: &str) -> &'a Value {
    let rows = &report["trace"][table];
    items(rows).find(|row| row["name"] == name).unwrap_or_else(|| panic!("{name} is not in {rows:#}"))
}

impl Machine {
    #[track_caller]
    pub fn shell(&self, sandbox: &Sandbox, script: &str) -> String {
        Running::start(sandbox.program("ssh").args([self.host, script])).finish().ok().out
    }

    /// Builds a file of tests/programs, and puts the program in /opt.
    pub fn install(&self, sandbox: &Sandbox, source: &str) {
        let Self { host, compiler_prefix, flags } = self;
        let (name, extension) = source.split_once('.').unwrap();
        let compiler = if extension == "c" { "gcc" } else { "g++" };
        // The header of static probes serves every architecture.
        sandbox.sh(&format!(
            "mkdir -p include/sys; cp /usr/include/*/sys/sdt*.h include/sys
             {compiler_prefix}{compiler} -O2 -g {flags} -I include -o {name} $ROOT/tests/programs/{source}
             ssh {host} 'rm -f /opt/{name}; cat >/opt/{name}; chmod 755 /opt/{name}' <{name}; rm {name}"
        ));
    }

    /// Records into the capture `c`, and checks that the command ends well and that no probe is left.
    #[track_caller]
    pub fn record(&self, sandbox: &Sandbox, options: &str, command: &str) -> Ran {
        let line = format!("run perf -F 100 {options} -o c --force --fail-with-command --target ssh:{}", self.host);
        let ran = sandbox.run(&format!("{line} -- {command}")).ok();
        assert_eq!(self.shell(sandbox, PROBES), "");
        ran
    }

    pub fn check_calls(&self, sandbox: &Sandbox) {
        self.install(sandbox, "calls.c");
        let ran = self.record(sandbox, "--calls 'timed_*' --usdt 'shop:*'", "/opt/calls");
        assert!(ran.err.contains("was inlined, so they are not timed: timed_inlined"), "{ran:?}");
        let report = sandbox.report("-i c");
        // How many end, how many of those are unwound, how many do not end, and the least that most of them last.
        for (name, count, unwound, unfinished, least) in [
            ("timed_recursion", 100, 0, 0, 0),
            ("timed_tail_call", 1, 0, 0, 20 * MS),
            ("timed_library_call", 1, 0, 0, 20 * MS),
            ("timed_pointer_call", 1, 0, 0, 0),
            ("timed_yield", 3, 0, 0, 10 * MS),
            ("timed_resume", 4, 0, 0, 0),
            ("timed_copy", 70, 0, 0, 0),
            ("timed_switch", 70, 0, 0, 0),
            ("timed_jump", 6, 6, 0, 0),
            ("timed_catch", 2, 0, 0, 20 * MS),
            ("timed_in_parallel", 200, 0, 0, 0),
            ("timed_to_the_end", 0, 0, 1, 0),
            ("shop:order", 5, 0, 0, 5 * MS),
            ("shop:restock", 1, 0, 0, 0),
        ] {
            let row = row(&report, "calls", name);
            assert_eq!(
                ["count", "unwound", "unfinished"].map(|key| number(&row[key])),
                [count, unwound, unfinished],
                "{row}"
            );
            assert!(row["p50_ns"].as_u64().unwrap_or(0) >= least, "{row}");
            assert_eq!(items(&row["histogram"]).map(|bucket| number(&bucket["count"])).sum::<u64>(), count);
        }
        let deepest = sandbox.rows("SELECT max(depth) FROM slices WHERE name = 'timed_recursion'", "-i c");
        assert_eq!(deepest, [[99]]);
        // What a `longjmp` leaves ends there, and not with the function that it lands in.
        let after_landing = "SELECT min(outer.start_ns + outer.duration_ns - inner.start_ns - inner.duration_ns)
            FROM slices AS outer JOIN slices AS inner ON inner.parent_id = outer.slice_id WHERE outer.name = 'timed_catch'";
        assert!(number(&sandbox.rows(after_landing, "-i c")[0][0]) >= 20 * MS);
        let cut = sandbox.rows("SELECT name FROM slices WHERE argument(slice_id, 'tail_call')", "-i c");
        assert_eq!(cut, [["timed_pointer_call"]]);
        let overhead = items(&report["findings"]).find(|finding| finding["kind"] == "probe-overhead");
        assert!(overhead.is_some_and(|finding| finding["message"].to_string().contains("timed_recursion")), "{report}");
    }

    pub fn check_exceptions(&self, sandbox: &Sandbox) {
        self.install(sandbox, "throws.cpp");
        self.record(sandbox, "--calls 'shop::*'", "/opt/throws");
        let report = sandbox.report("-i c");
        let figures = |name| ["count", "unwound", "unfinished"].map(|key| number(&row(&report, "calls", name)[key]));
        assert_eq!(["shop::serve", "shop::check", "shop::release"].map(figures), [[10, 0, 0], [30, 15, 0], [10, 0, 0]]);
        let handlers = "SELECT count(*) FROM slices WHERE name = 'shop::serve' AND self_ns >= 50e6";
        assert!(number(&sandbox.rows(handlers, "-i c")[0][0]) >= 5);
    }

    pub fn check_files(&self, sandbox: &Sandbox) {
        self.install(sandbox, "files.c");
        self.record(sandbox, "--syscalls", "/opt/files");
        let report = sandbox.report("-i c");
        for (name, read, written) in [
            ("/run/files/first one", 700, 5000),
            ("/run/files/second", 0, 700),
            ("/run/files/missing", 0, 0),
            ("tcp:->127.0.0.1:4711", 0, 1000),
            ("tcp:127.0.0.1:4711 (accepted)", 1000, 0),
            ("/run/(unnamed)", 0, 2000),
        ] {
            let row = row(&report, "files", name);
            assert!(row["read_bytes"] == read && row["written_bytes"] == written, "{row}");
        }
        let failed = "SELECT name, argument(slice_id, 'result'), argument(slice_id, 'error') FROM slices
            WHERE argument(slice_id, 'file') = '/run/files/missing'";
        assert_eq!(serde_json::json!(sandbox.rows(failed, "-i c")), serde_json::json!([["openat", -2, "ENOENT"]]));
        let writers = sandbox.rows(&documented_queries()[9], "-i c");
        assert!(writers[0][1] == "/run/files/first one" && writers[0][2].to_string().contains(";save;"), "{writers:?}");
        let folded = sandbox.run("run folded --event syscall-time -i c").ok().out;
        assert!(weight(&folded, ";main;") > 0 && weight(&folded, ";save;") > 0, "{folded}");
    }

    /// The command must make the same calls each time.
    #[track_caller]
    pub fn check_against_strace(&self, sandbox: &Sandbox, command: &str) {
        let command = format!("env -i sh -c 'exec {command} </dev/null >/dev/null 2>&1'");
        // A shell's calls depend on the signals that it inherits, so strace is launched in the same way.
        let strace = "strace -f -c -U calls,errors,name";
        let table =
            sandbox.run(&format!("run stat -q -o s --force --target ssh:{} -- {strace} {command}", self.host)).ok().err;
        let mut expected = BTreeMap::<&str, [u64; 2]>::new();
        for line in table.lines() {
            let words: Vec<&str> = line.split_whitespace().collect();
            if let [count, errors @ .., name] = &words[..]
                && let Ok(count) = count.parse::<u64>()
                && *name != "total"
            {
                let [all, failed] = expected.entry(name).or_default();
                *all += count;
                *failed += errors.first().map_or(0, |errors| errors.parse().unwrap());
            }
        }
        self.record(sandbox, "--syscalls", &command);
        let report = sandbox.report("-i c");
        let ours = items(&report["trace"]["syscalls"])
            .map(|row| (row["name"].as_str().unwrap(), [number(&row["count"]), number(&row["errors"])]));
        assert!(expected.len() > 10, "{table}");
        // Whether the loader has to trim a library's mapping depends on its random address.
        expected.remove("munmap");
        assert_eq!(BTreeMap::from_iter(ours.filter(|(name, _)| *name != "munmap")), expected);
    }
}
