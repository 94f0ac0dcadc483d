//! No current kernel has OProfile's driver, so a stand-in opcontrol checks the arguments and serves real sessions.

use crate::{guest::*, support::*};

fn with_sessions() -> Guest {
    let sessions = corpus().join("oprofile").display().to_string();
    let guest = Guest::with_su().env("ANDROID_PRODUCT_OUT", &sessions);
    guest.sh(&format!(
        "tar -C '{sessions}' -c arm32-timer arm32-cycles | ssh guest 'mkdir -p /opt/sessions; tar -C /opt/sessions -x'"
    ));
    guest
}

fn opreport(name: &str) -> String {
    std::fs::read_to_string(corpus().join("oprofile").join(name)).unwrap()
}

#[test]
fn each_subcommand_runs_opcontrol_as_documented_and_the_import_reports_as_opreport_does() {
    let guest = with_sessions();
    let before = guest.state();
    let oprofile = |words: &str| guest.run(&format!("run oprofile -s {PHONE} -d s {words}"));
    oprofile("start").ends(1, "not set up");
    oprofile("setup -e CPU_CYCLES:100000 -c 4").ok().prints("arm32-cycles");
    for words in ["-v start", "status", "stop"].iter() {
        drop(oprofile(words).ok());
    }
    oprofile("import").ok().prints("libwork.so");
    oprofile("import").ends(1, "exists already");
    oprofile("shutdown").ok();
    oprofile("import -f").ends(1, "not set up");
    let report = guest.run("run oprofile -d s report -c").ok().out;
    assert_eq!(report.replace("speed 1200 MHz", "speed 0 MHz"), opreport("arm32-cycles/opreport-c.txt"));

    let log = guest.shell("cat /run/phone/opcontrol.log; rm -r /data/oprofile");
    let (head, rest) = log.split_once("--kernel-range=ffffffff").unwrap();
    assert_eq!(
        [head, rest.split_once(' ').unwrap().1].concat(),
        "--start --status\n--reset --event=CPU_CYCLES:100000 --callgraph=4 --setup --status --verbose-log=all\n\
         --verbose --start --status\n--status\n--stop --status\n--dump\n--shutdown\n--dump\n"
    );
    guest.assert_restored(&before, "shutdown");
    guest.write("mine/notes", "").run(&format!("run oprofile -s {PHONE} -d mine import -f")).ends(1, "never replaced");
}

#[test]
fn with_no_subcommand_it_does_the_whole_cycle_and_cleans_up() {
    let guest = with_sessions();
    let before = guest.state();
    let folded = guest.run(&format!("run oprofile --timer --duration 100ms + folded -s {PHONE}")).ok().out;
    let counts = opreport("arm32-timer/opreport-l.txt");
    assert_eq!(
        weight(&folded, ""),
        counts.lines().filter_map(|line| line.split(' ').next()?.parse::<u64>().ok()).sum::<u64>()
    );
    guest.assert_restored(&before, "the cycle");
}
