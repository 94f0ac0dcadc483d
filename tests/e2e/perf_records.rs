//! Records of newer versions of perf, made by hand.

use crate::support::{perf_data::*, *};

const USER: u64 = -512i64 as u64;
const USER_DEFERRED: u64 = -640i64 as u64;
const CALLCHAIN_DEFERRED: u32 = 22;

fn with_three_binaries() -> PerfData {
    let mut perf = PerfData::default();
    perf.thread(1, 1, b"app");
    for (page, path) in (1..).zip(["/leaf", "/middle", "/root"]) {
        perf.map(page << 12, 4096, 0, path);
    }
    perf
}

#[test]
fn a_deferred_user_stack_is_joined_to_every_sample_with_its_cookie() {
    let sandbox = Sandbox::new();
    let mut perf = with_three_binaries();
    perf.samples(&[0x1010, USER_DEFERRED, 77], 2).samples(&[0x1010, USER_DEFERRED, 78], 1);
    perf.record(CALLCHAIN_DEFERRED, 2, &words(&[77, 3, USER, 0x2010, 0x3010]));
    let folded = sandbox.write("in", perf.bytes()).run("run folded -i in").ends(0, "3 stacks (100%) are truncated").out;
    assert_eq!(folded, "app;[truncated];[root];[middle];[leaf] 2\napp;[truncated];[leaf] 1\n");
}

#[test]
fn a_kind_of_record_that_is_not_known_is_counted_and_warned_of() {
    let sandbox = Sandbox::new();
    let mut perf = with_three_binaries();
    perf.record(60, 0, &[0; 8]).record(60, 0, &[0; 8]).samples(&[0x1010], 1);
    sandbox
        .write("in", perf.bytes())
        .run("run folded -i in")
        .ends(0, "records of unknown type 60: 2")
        .prints("app;[truncated];[leaf] 1");
}
