//! The `heap` collector on a phone. Debian's Perfetto has no heapprofd, so it is the rest of a run that is real.

use crate::guest::*;

const PROPERTY: &str = "/run/phone/prop.heapprofd.enable.sleep";
const LIST_TRACES: &str = "ls /data/misc/perfetto-traces";

#[test]
fn the_service_takes_the_config_and_a_profile_without_dumps_is_warned_of() {
    let guest = Guest::new();
    let running = guest.start(&format!("run heap -o c -s {PHONE} -- sleep 0.1"));
    // heapprofd sets this once a session has started it.
    guest.shell(&format!(
        "for _ in $(seq 300); do {LIST_TRACES} | grep -q heap && break; sleep 0.1; done; echo 1 >{PROPERTY}"
    ));
    let ran = running.finish();
    let traces = guest.shell(&format!("rm {PROPERTY}; {LIST_TRACES}"));
    ran.ends(0, "heapprofd profiled no process");
    assert!(!traces.contains("heap"), "{traces}");
    assert_eq!(guest.rows("select max(value) > 0 as is_there from counters where name = 'mem.rss'", "-i c"), [[1]]);
}
