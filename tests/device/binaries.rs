use crate::{
    guest::*,
    support::{assert_mostly, perf_data::*},
};

#[test]
fn binaries_are_pulled_once_checked_and_reached_even_inside_an_apk_or_behind_root() {
    let guest = Guest::with_su();
    guest.write("l.c", "void NAME(void) {}").write("pack.py", PACK).sh(&format!(
        "for name in open secret packed changed rebuilt; do cc -shared -nostdlib -DNAME=in_$name -o $name.so l.c; done
         python3 pack.py; mkdir bin; cp open.so secret.so base.apk bin; cp rebuilt.so bin/changed.so
         ssh guest rm -rf /opt/bin; adb -s {ROOT} push bin /opt; ssh guest chmod 600 /opt/bin/secret.so"
    ));
    let mut perf = PerfData::default();
    perf.thread(1, 1, b"app");
    for (index, name) in (1..).zip(["open", "secret", "changed"]) {
        let id = guest.sh(&format!("readelf -n {name}.so | sed -n 's/.*Build ID: //p'")).out;
        let path = format!("/opt/bin/{name}.so");
        perf.build_id(&path, &hex::decode(id.trim()).unwrap()).map(index << 20, 8192, 0, &path);
        perf.samples(&[index << 20 | 0x1000], 1);
    }
    perf.map(9 << 20, 8192, 4096, "/opt/bin/base.apk").samples(&[9 << 20 | 0x1000], 1);
    guest.write("perf.data", perf.map(10 << 20, 4096, 0, "/usr/bin/perf").bytes()).sh("mkdir built; mv *.so built");

    let before = guest.state();
    let gather = |flags: &str| guest.run(&format!("binary-cache -s {PHONE} {flags}"));
    gather("--no-root -o plain").ends(0, "/opt/bin/secret.so");
    assert_eq!(guest.list("plain/opt/bin"), ["base.apk", "open.so"]);
    gather("").ends(0, "changed.so (in 25% of the samples): the file found has another build id").ends(0, "unverified");
    assert_eq!(guest.list("binary_cache"), ["build_id_list", "opt"]);
    assert!(guest.read("binary_cache/build_id_list").contains("=opt/bin/secret.so\n"));
    let folded = guest.run("run folded --hide truncated -i perf.data").ok().out;
    let mut stacks = Vec::from_iter(folded.lines());
    stacks.sort();
    assert_eq!(stacks, ["app;[changed.so] 1", "app;in_open 1", "app;in_packed 1", "app;in_secret 1"]);
    guest.assert_restored(&before, "gathering");

    guest.shell("rm -r /opt/bin");
    gather("-o again").ends(0, " 0 pulled");
    assert_eq!(guest.list("again/opt/bin"), ["open.so", "secret.so"]);
}

/// Stores a library uncompressed at offset 4096, as Android's build does.
const PACK: &str = "import zipfile
entry = zipfile.ZipInfo('lib/x86_64/packed.so')
entry.extra = bytes(4096 - 30 - len(entry.filename))
with zipfile.ZipFile('base.apk', 'w') as apk: apk.writestr(entry, open('packed.so', 'rb').read())";

#[test]
fn kernel_symbols_need_root_and_hidden_ones_are_noticed() {
    let guest = Guest::new();
    let hidden = guest.install("work").run(&format!("run perf -F 200 -o c -s {PHONE} -- /opt/work 100 0")).ok();
    assert!(!guest.path("c/binary_cache/kallsyms").exists() && !hidden.err.contains("--kallsyms"));
    guest.write("p", PerfData::default().kernel(0xffff_ffff_8100_0000).bytes());
    let before = guest.state();
    guest.run(&format!("binary-cache -i p -s {PHONE}")).ends(0, "hides the addresses in /proc/kallsyms");
    guest.run(&format!("binary-cache -i p -s {ROOT}")).ok();
    assert!(
        guest.read("binary_cache/kallsyms").lines().any(|line| line.starts_with("ffff") && line.ends_with(" do_idle"))
    );
    guest.assert_restored(&before, "gathering");
}

/// Runs a program in a root that goes away with it.
const ENTER_CONTAINER: &str =
    r#"mkdir -p /opt/r; cd /opt; mount -t tmpfs r r; mkdir r/tmp; cp $1 r/program; shift; exec chroot r /program "$@""#;

#[test]
fn a_container_that_has_ended_keeps_its_binaries_and_its_perf_map() {
    let guest = Guest::new();
    guest.write("enter", ENTER_CONTAINER).sh(&format!(
        "cc -O1 -static -o generates $ROOT/tests/programs/generates.c; cc -O2 -static -o static-work $ROOT/tests/programs/work.c
         adb -s {ROOT} push enter generates static-work /opt/"
    ));
    for (program, part) in [("static-work 500 0", "main;middle;steady"), ("generates", ";generated_loop ")] {
        let command = format!("unshare --mount --pid --fork sh /opt/enter {program}");
        guest.run(&format!("run perf -F 500 -o c --force -s {ROOT} -- {command}")).ok();
        assert_mostly(&guest.run("run folded --weight samples --comm program -i c").ok().out, part);
    }
}
