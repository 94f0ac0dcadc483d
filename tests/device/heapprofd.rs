//! The `heap` collector on the phones. Debian's Perfetto has no heapprofd, so it is the rest of a run that is real.

use crate::{guest::*, support::*};

const PROPERTY: &str = "/run/phone/prop.heapprofd.enable.com.example.release";

#[test]
fn the_service_takes_the_config_and_a_profile_without_dumps_is_warned_of() {
    let guest = Guest::new().after_perfetto();
    let before = guest.state();
    for (words, refusal) in [("--app com.example.closed", "These can be profiled"), ("-- true", "user build")] {
        guest.run(&format!("run heap -o c -s {PRODUCTION} {words}")).ends(1, refusal);
    }
    let running = guest.start(&format!("run heap --app com.example.release --launch -o c -s {PRODUCTION}"));
    // heapprofd sets this once a session has started it.
    eventually("the session", || guest.shell("ls /data/misc/perfetto-traces").contains("heap"));
    guest.shell(&format!("echo 1 >{PROPERTY}"));
    let running = running.until("Recording");
    eventually("the app", || !guest.shell("/system/bin/pidof com.example.release; true").is_empty());
    // RSS is read once a second.
    guest.shell(&format!("sleep 1.5; rm {PROPERTY}"));
    let ran = running.signal("INT").finish();
    guest.shell("/opt/stand-ins/zygote com.example.release stop");
    ran.ends(0, "heapprofd profiled no process");
    guest.assert_restored(&before, "a heap profile");
    let rss = "select max(value) > 0 as is_there from counters join processes using (process_id)
        where name = 'mem.rss' and process = 'com.example.release'";
    assert_eq!(guest.rows(rss, "-i c"), [[1]]);
}
