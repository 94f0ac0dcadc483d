use crate::{
    BUILD_WORK,
    support::{perf_data::*, *},
};
use std::collections::BTreeMap;

/// A recording `p` of `work`, which is then moved to `built`.
fn recorded() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "{BUILD_WORK}; perf record -q -N -e cpu-clock:u --call-graph dwarf -o p ./work 50 0; mv work built"
    ));
    sandbox
}

fn address_of(sandbox: &Sandbox, file: &str, symbol: &str) -> u64 {
    let symbols = sandbox.sh(&format!("nm {file}")).out;
    let line = symbols.lines().find(|line| line.ends_with(&format!(" {symbol}"))).unwrap();
    u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap()
}

#[test]
fn symbols_are_found_wherever_a_build_has_put_them() {
    let sandbox = recorded();
    sandbox.sh("objcopy --only-keep-debug built work.debug; strip -o stripped built");
    let by_id = "id=$(readelf -n built | sed -n 's/.*Build ID: //p'); mkdir -p t/.build-id/${id:0:2}";
    for (arrange, stack) in [
        ("true", "__libc_start_call_main;work+0x"),
        ("strip -g -o t/work built", "main;middle;steady "),
        ("objcopy --compress-debug-sections=zlib built t/work", "main;middle;steady;churn"),
        ("objcopy --compress-debug-sections=zstd built t/work", "main;middle;steady;churn"),
        ("mkdir t/.debug; cp work.debug t/.debug; objcopy --add-gnu-debuglink=work.debug t/work", "steady;churn"),
        (&format!("{by_id}; cp work.debug t/.build-id/${{id:0:2}}/${{id:2}}.debug"), "steady;churn"),
        (&format!("{by_id}; mkdir t/$id; mv t/work t/other; cp built t/$id/work"), "steady;churn"),
        ("objcopy -g work.debug mini; xz mini; objcopy --add-section .gnu_debugdata=mini.xz t/work", "middle;steady "),
    ] {
        sandbox.sh(&format!("rm -rf t; mkdir t; cp stripped t/work; {arrange}"));
        sandbox.run("run folded -i p --symfs t").ok().prints(stack);
    }
    sandbox.run("run folded -i p").ends(0, "there are no symbols for").ends(0, "--symfs DIR");
}

#[test]
fn the_dwarf_that_dwz_moved_to_a_shared_file_is_found_and_kept_in_the_cache() {
    let sandbox = recorded();
    sandbox.sh("mkdir t; cp built t/work; cp built twin; dwz -m shared -M ../lib/shared t/work twin");
    sandbox.run("run folded -i p --symfs t").ok().prints("main;middle;steady ");
    sandbox.sh("mkdir lib; mv shared lib");
    sandbox.run("run folded -i p --symfs t").ok().prints("main;middle;steady;churn");
    sandbox.sh("mv lib/shared t/renamed; tracehost binary-cache -i p --symfs t --target local; rm -r t");
    sandbox.run("run folded -i p").ok().prints("main;middle;steady;churn");
}

/// The lines of each address, from the innermost inlined function out, in a listing where an address leads its places.
fn lines_by_address(listing: &str) -> BTreeMap<u64, Vec<u32>> {
    let mut all = BTreeMap::<u64, Vec<u32>>::new();
    let mut address = 0;
    for word in listing.split_whitespace() {
        if let Some(digits) = word.strip_prefix("0x") {
            address = u64::from_str_radix(digits, 16).unwrap();
        } else if word.starts_with('/')
            && let Some(line @ 1..) = word.rsplit(':').next().and_then(|line| line.parse().ok())
        {
            all.entry(address).or_default().push(line);
        }
    }
    all
}

/// Those of the program `orders`. It lists them in the file `addresses`.
fn lines_of_each_instruction(sandbox: &Sandbox) -> BTreeMap<u64, Vec<u32>> {
    sandbox.sh("objdump -d -j .text orders | grep -v 'nop\\|xchg' | grep -oP '^ +\\K\\w+(?=:\\t.*\\t)' >addresses");
    let mut perf = PerfData::default();
    perf.thread(1, 1, b"app").map(0, 1 << 20, 0, "/orders");
    for address in sandbox.read("addresses").lines() {
        perf.samples(&[u64::from_str_radix(address, 16).unwrap()], 1);
    }
    sandbox.write("p", perf.bytes()).run("run pprof -i p --symfs . -o profile --force").ok();
    let listing = sandbox.sh("go tool pprof -symbolize=none -raw profile | sed -n '/^Locations/,/^Mappings/p'").out;
    lines_by_address(&listing)
}

#[test]
fn each_instruction_has_the_inlined_lines_that_addr2line_gives_it_however_the_dwarf_is_stored() {
    let unlisted = "objcopy --remove-section .debug_aranges orders";
    for (flags, change) in [
        ("", ""),
        ("-gdwarf-4", ""),
        ("-gdwarf-3", ""),
        ("-gdwarf-4 -gdwarf64", ""),
        ("", unlisted),
        ("-gz", unlisted),
        ("-flto", ""),
        ("-flto -gz", ""),
        ("-ffunction-sections -Wl,--gc-sections", ""),
    ] {
        let sandbox = Sandbox::new();
        let sources = "$ROOT/examples/tutorial/orders.cpp -x c $ROOT/tests/programs/work.c";
        sandbox.sh(&format!("c++ -O2 -g {flags} -Wl,--allow-multiple-definition -o orders {sources}; {change}"));
        let ours = lines_of_each_instruction(&sandbox);
        let theirs = lines_by_address(&sandbox.sh("addr2line -a -i -e orders <addresses").out);
        assert!(theirs.values().filter(|lines| lines.len() > 2).count() > 100, "{flags}");
        for (address, lines) in &theirs {
            assert_eq!(ours.get(address), Some(lines), "{address:#x}, with `{flags}` and `{change}`");
        }
    }
}

#[test]
fn damaged_dwarf_gives_a_place_its_true_lines_or_none() {
    for flags in ["", "-gz"] {
        let sandbox = Sandbox::new();
        sandbox.sh(&format!("c++ -O2 -g {flags} -o orders $ROOT/examples/tutorial/orders.cpp"));
        let intact = lines_of_each_instruction(&sandbox);
        let section = sandbox.sh(r"readelf -SW orders | grep -oP '\.debug_info +\w+ +\w+ \K\w+ \w+'").out;
        let numbers = Vec::from_iter(section.split_whitespace().map(|word| usize::from_str_radix(word, 16).unwrap()));
        let [start, size] = numbers[..] else { panic!("{section}") };
        let mut program = sandbox.bytes("orders");
        program[start + size * 9 / 10..][..32].fill(0xff);
        let damaged = lines_of_each_instruction(sandbox.write("orders", program));
        assert!(damaged.len() < intact.len(), "{flags}");
        assert!(damaged.iter().all(|(address, lines)| intact[address] == *lines), "{flags}");
    }
}

#[test]
fn debuginfod_supplies_a_binary_once_and_is_left_alone_offline() {
    let port = 8002;
    let sandbox = recorded().env("DEBUGINFOD_URLS", &format!("http://127.0.0.1:{port}"));
    // debuginfod listens on every address, so it and its client get a network of their own.
    let script = format!(
        "ip link set lo up; mkdir served; mv built served
         DEBUGINFOD_URLS= debuginfod -p {port} -d :memory: -F served 2>log & trap 'kill $!' EXIT
         id=$(readelf -n served/built | sed -n 's/.*Build ID: //p')
         for _ in $(seq 600); do curl --noproxy '*' -sfo /dev/null $DEBUGINFOD_URLS/buildid/$id/debuginfo && break; sleep 0.1; done
         tracehost run folded -i p --offline >offline; tracehost binary-cache -i p -o cache"
    );
    Running::start(sandbox.program("unshare").args(["--net", "bash", "-ec", &script])).finish().ends(0, "Downloading");
    assert!(!sandbox.read("offline").contains("steady"));
    assert_eq!(sandbox.bytes(&format!("cache{}", sandbox.path("work").display())), sandbox.bytes("served/built"));
    sandbox.run("run folded -i p --offline").ok().prints("main;middle;steady;churn");
}

#[test]
fn cpp_and_rust_names_are_demangled() {
    let sandbox = Sandbox::new();
    let mut perf = PerfData::default();
    let names = ["_ZN2ui4ViewIiE4drawEPKc", "_ZN4core3fmt5write17h0123456789abcdefE", "_RNvCs1234_7mycrate3run"];
    let source: String = names.iter().map(|name| format!("void {name}(void) {{}}\n")).collect();
    sandbox.write("n.c", source).sh("cc -shared -o n.so n.c");
    perf.thread(1, 1, b"app").map(0, 1 << 20, 0, "/n.so");
    for name in names.iter() {
        perf.samples(&[address_of(&sandbox, "n.so", name)], 1);
    }
    assert_eq!(
        sandbox.write("p", perf.bytes()).run("run folded --hide truncated -i p --symfs .").ok().out,
        "app;ui::View<int>::draw(char const*) 1\napp;core::fmt::write 1\napp;mycrate::run 1\n"
    );
}

#[test]
fn a_signed_aarch64_return_address_is_followed() {
    let sandbox = Sandbox::new();
    let mut perf = PerfData::default();
    let source = "
        .macro function name; .type \\name, %function; \\name: .cfi_startproc; .endm
        .macro end name; .cfi_endproc; .size \\name, . - \\name; .endm
        function leaf; nop; ret; end leaf
        function caller; sub sp, sp, 48; .cfi_def_cfa_offset 48; str x30, [sp, 24]; .cfi_offset 30, -24
          bl leaf; .Lback: ret; end caller
        function outer; .cfi_undefined 30; bl caller; ret; end outer";
    sandbox.write("a.s", source).sh("aarch64-linux-gnu-gcc -shared -nostdlib -o a.so a.s");
    let base = 0x70_0000_0000;
    let at = |name| address_of(&sandbox, "a.so", name);
    let mut registers = [0; 33];
    registers[30] = base + at("caller") + 12;
    registers[31] = 0x7f_0000_0000;
    registers[32] = base + at("leaf");
    // The saved return address is signed, as with pointer authentication.
    let stack = [0, 0, 0, 0x2a << 48 | (base + at("outer") + 4), 0, 0, 0, 0];
    perf.strings.push((6, "aarch64"));
    perf.thread(1, 1, b"app").map(base, 1 << 20, 0, "/a.so").copied_stack(&registers, &stack);
    assert_eq!(sandbox.write("p", perf.bytes()).run("run folded -i p --symfs .").ok().out, "app;outer;caller;leaf 1\n");
}

#[test]
fn the_stacks_of_emulated_arm_programs_are_unwound() {
    let chain = "main;large;floating;variable;leaf";
    for (triple, base, flags, argument, stack) in [
        ("aarch64-linux-gnu", 0x40_0000, "", "", chain.into()),
        ("arm-linux-gnueabihf", 0x1_0000, "-g", "", chain.into()),
        ("arm-linux-gnueabihf", 0x1_0000, "-funwind-tables -marm", "", chain.into()),
        ("arm-linux-gnueabihf", 0x1_0000, "-funwind-tables -mthumb", "", chain.into()),
        (
            "arm-linux-gnueabihf",
            0x1_0000,
            "-funwind-tables",
            "again",
            format!("{chain};__default_rt_sa_restorer;handler;leaf"),
        ),
    ] {
        let sandbox = Sandbox::new();
        let mut perf = PerfData::default();
        let arch = triple.split('-').next().unwrap();
        let build =
            format!("{triple}-gcc -O2 -static -fomit-frame-pointer {flags} -o crash $ROOT/tests/programs/crash.c");
        let printed = sandbox.sh(&format!("{build}; qemu-{arch} crash {argument}")).out;
        let numbers = |line: &str| line.split_whitespace().map(|word| word.parse().unwrap()).collect::<Vec<u64>>();
        let (registers, words) = printed.split_once('\n').unwrap();
        perf.strings.push((6, arch));
        perf.thread(1, 1, b"app").map(base, 1 << 20, 0, "/crash").copied_stack(&numbers(registers), &numbers(words));
        let folded = sandbox.write("p", perf.bytes()).run("run folded -i p --symfs .").ok().out;
        assert!(folded.starts_with("app;_start;") && folded.ends_with(&format!(";{stack} 1\n")), "{flags}: {folded}");
    }
}
