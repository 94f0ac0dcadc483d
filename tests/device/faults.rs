use crate::{guest::*, relay::*, restore::busy_run, support::*};

/// Starts recording, and waits until some of the trace has arrived.
fn streaming(guest: &Guest) -> Running {
    let running = guest.start(&busy_run("")).until("Recording");
    eventually("pages", || guest.path("c/ftrace/cpu0.raw.part").metadata().is_ok_and(|file| file.len() > 8192));
    running
}

#[derive(PartialEq)]
enum Samples {
    Kept,
    Lost,
}

#[track_caller]
fn assert_one_error_and_a_readable_capture(guest: &Guest, ran: Ran, samples: Samples) {
    let has_samples = samples == Samples::Kept;
    assert_eq!(ran.err.matches("error:").count(), 1, "{}", ran.err);
    let report = guest.run("run report --format json -i c").ends(0, "is not complete").json();
    assert!(number(&report["trace_events"]) > 0 && (number(&report["samples"]) > 0) == has_samples, "{}", ran.err);
}

#[test]
fn a_pulled_cable_keeps_what_arrived_and_restore_brings_the_rest_home() {
    let relay = Relay::start(Acts::Plainly);
    let guest = Guest::with_su().env("ADB_SERVER_SOCKET", &relay.socket());
    let before = guest.state();
    let running = streaming(&guest);
    relay.cut(Acts::Unplugged);
    let ran = running.finish().ends(1, "the connection broke").ends(1, "tracehost restore");
    guest.run("restore").ends(1, "Its journal is kept");
    relay.cut(Acts::Plainly);
    guest.run("restore").ends(0, "Salvaged");
    guest.assert_restored(&before, "a cut");
    assert_one_error_and_a_readable_capture(&guest, ran, Samples::Kept);
}

#[test]
fn an_adb_server_that_dies_is_started_again() {
    let guest = Guest::with_su();
    let before = guest.state();
    let running = streaming(&guest);
    guest.sh("adb kill-server");
    eventually("the server", || std::net::TcpStream::connect("127.0.0.1:15037").is_ok());
    guest.attach();
    let ran = running.finish().ends(1, "the connection broke");
    guest.run("restore").ok();
    guest.assert_restored(&before, "a restart of the server");
    assert_one_error_and_a_readable_capture(&guest, ran, Samples::Kept);
}

#[test]
fn a_full_or_read_only_disk_is_named_and_the_device_is_put_back() {
    let guest = Guest::new();
    let before = guest.install("marks").state();
    let on_disk = |options: &str| {
        let script = format!(
            "mkdir -p disk; mount -t tmpfs -o {options} disk disk; trap 'cp -r disk/c . 2>/dev/null || true' EXIT
             tracehost run ftrace --markers -o disk/c -s {ROOT} -- /opt/marks 30000 5"
        );
        Running::start(guest.program("unshare").args(["--mount", "sh", "-ec", &script])).finish()
    };
    on_disk("ro").ends(1, "cannot make the capture disk/c: Read-only");
    let ran = on_disk("size=400k").ends(1, "cannot write disk/c/ftrace/cpu").ends(1, "No space left");
    guest.assert_restored(&before, "a full disk");
    assert_one_error_and_a_readable_capture(&guest, ran, Samples::Lost);
}

#[test]
fn a_reboot_keeps_what_arrived_and_its_settings_are_not_written_to_the_new_boot() {
    let guest = Guest::with_su();
    let running = streaming(&guest);
    guest.shell("sync; (sleep 0.2; echo b >/proc/sysrq-trigger) >/dev/null 2>&1 &");
    let ran = running.finish().ends(1, "or the target rebooted");
    guest.attach();
    guest.shell("echo 0 >/proc/sys/kernel/kptr_restrict");
    let before = guest.state();
    guest.run("restore").ok();
    guest.assert_restored(&before, "a reboot");
    guest.shell("echo 2 >/proc/sys/kernel/kptr_restrict");
    assert_one_error_and_a_readable_capture(&guest, ran, Samples::Lost);
}
