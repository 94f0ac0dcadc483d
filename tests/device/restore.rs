use crate::{guest::*, support::*};

/// A run that changes all it can: the governor, properties, kptr_restrict, the top-level buffer and atrace.
pub fn busy_run(flags: &str) -> String {
    format!("run perf -F 100 + ftrace sched gfx -s {PHONE} -o c --force {flags}")
}

#[test]
fn a_signal_ends_the_recording_and_a_second_abandons_it_and_both_put_the_device_back() {
    let guest = Guest::with_su();
    let before = guest.state();
    let running = guest.start(&busy_run("")).until("Recording");
    assert!(guest.differences(&before).len() > 5);
    let other = Guest(Sandbox::with_devices());
    other.run(&format!("run ftrace -s {PHONE} --duration 1s")).ends(1, "another tracehost run is using it");
    running.signal("TERM").finish().ok();
    guest.assert_restored(&before, "SIGTERM");
    assert!(number(&guest.report("-i c")["samples"]) > 0);

    let running = guest.start(&busy_run("")).until("Recording").signal("INT");
    std::thread::sleep(std::time::Duration::from_millis(200));
    running.signal("INT").finish().ends(1, "interrupted");
    guest.assert_restored(&before, "two Ctrl-Cs");
}

#[test]
fn when_one_collector_of_three_traps_the_others_data_is_kept_and_the_device_is_put_back() {
    let guest = Guest::with_su();
    guest.rogue("[collector]\n[permissions]\nwrite = ['/run/phone/*']").run("grant rogue.wasm --yes").ok();
    guest.shell("echo 5 >/run/phone/prop.rogue; chmod 666 /run/phone/prop.rogue");
    let before = guest.state();
    let rogue = "+ rogue.wasm --change /run/phone/prop.rogue --act panic --duration 500ms";
    let ran = guest.run(&busy_run(rogue)).ends(1, "the rogue's last words");
    assert_eq!(ran.err.matches("error:").count(), 1);
    guest.assert_restored(&before, "a trap");
    let report = guest.report("-i c");
    assert!(number(&report["samples"]) > 0 && number(&report["trace_events"]) > 0);
}

#[test]
fn after_a_kill_at_each_step_restore_puts_the_device_back() {
    let guest = Guest::with_su();
    let before = guest.state();
    for words in [
        "\"perf\" step=\"prepare",
        "\"perf\" step=\"start",
        "\"ftrace\" step=\"start",
        "\"perf\" step=\"stop",
        "step=\"fetch",
    ] {
        guest.sh("rm -rf c");
        guest.start(&busy_run("-v --duration 1s")).until(words).signal("KILL").finish();
        guest.run("restore").ends(0, "Restored");
        guest.assert_restored(&before, words);
        if words.ends_with("stop") {
            let report = guest.report("-i c");
            assert!(number(&report["samples"]) > 0 && number(&report["trace_events"]) > 0, "{words}");
        }
    }
}

#[test]
fn a_recorder_ends_soon_after_its_host_falls_silent_and_the_next_run_restores() {
    let guest = Guest::with_su();
    let before = guest.state();
    let frozen = guest.start(&busy_run("")).until("Recording").signal("STOP");
    eventually("the recorder's end", || {
        std::thread::sleep(std::time::Duration::from_secs(2));
        !guest.differences(&before).contains(&"+perf".into())
    });
    drop(frozen);
    guest.run(&format!("run ftrace idle -s {PHONE} -- true")).ends(0, "which an earlier run had left changed");
    guest.assert_restored(&before, "the next run");
}

/// Kills runs at random moments, and restores after each. Gives how many had left a journal.
fn kill_at_random_moments(kills: usize) -> usize {
    let guest = Guest::with_su().after_perfetto();
    let mut random = Random(0x5eed);
    let with_agent = format!("run perf --tool builtin -F 100 + traced sched + ftrace idle -s {PHONE} -o c --force");
    let lines = [busy_run(""), with_agent].map(|line| line + " --duration 500ms");
    let before = guest.state();
    let lengths = lines.each_ref().map(|line| {
        let start = std::time::Instant::now();
        guest.run(line).ok();
        start.elapsed().as_millis() as usize
    });
    let mut journalled = 0;
    for (line, length) in lines.iter().zip(lengths).cycle().take(kills) {
        let running = guest.start(line);
        let delay = random.below(length) as u64;
        std::thread::sleep(std::time::Duration::from_millis(delay));
        drop(running);
        journalled += usize::from(guest.run("restore").ok().err.contains("Restored"));
        guest.assert_restored(&before, &format!("a kill at {delay} ms of `{line}`"));
        guest.sh("rm -rf c c.new*");
    }
    println!("{journalled} of {kills} kills left a journal, and none left the device changed after `restore`");
    journalled
}

#[test]
fn four_kills_at_random_moments_leave_nothing_changed() {
    assert!(kill_at_random_moments(4) > 0);
}

#[test]
#[ignore = "it takes minutes"]
fn fifty_kills_at_random_moments_leave_nothing_changed() {
    assert!(kill_at_random_moments(50) > 25);
}
