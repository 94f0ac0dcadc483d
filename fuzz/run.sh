#!/bin/bash
# Fuzzes one parser for $2 seconds of the clock, or for ten minutes. It needs cargo-fuzz, a built tracehost and the corpus.
# Findings go to fuzz/artifacts.
set -eu
cd "$(dirname "$0")/.."
data=${TRACEHOST_CORPUS:-$PWD/../shared/data}
seeds=$PWD/fuzz/corpus/$1
mkdir -p "$seeds"
small() { find "$@" -type f -size -256k -exec cp {} "$seeds" \;; }
heads() { for file; do head -c 4000 "$file" >"$seeds/${file##*/}"; done; }

case $1 in
perf) small "$data/perf" examples/capture/perf.data ;;
agent)
  cc -O1 -o "$seeds/deep" tests/programs/deep.c
  "$seeds/deep" 200 &
  install host/target/agents/x86_64 "$seeds/agent"
  "$seeds/agent" record --pack -e cpu-clock -F 100 -k monotonic --call-graph dwarf,512 -p $! | head -c 30000 >"$seeds/stream"
  rm "$seeds/deep" "$seeds/agent"
  ;;
code)
  for cc in cc aarch64-linux-gnu-gcc 'arm-linux-gnueabihf-gcc -marm' 'arm-linux-gnueabihf-gcc -mthumb'; do
    for flags in -s '-s -fno-asynchronous-unwind-tables -fno-unwind-tables' -funwind-tables \
      -g -gdwarf-4 '-g -gz' '-g -flto'; do
      # shellcheck disable=SC2086
      $cc $flags -O2 -shared -fPIC -nostdlib -Wl,-z,max-page-size=16,-z,noseparate-code,-z,norelro \
        -o "$seeds/$cc$flags" tests/programs/callers.c
    done
  done
  ;;
probes)
  for cc in cc aarch64-linux-gnu-gcc; do
    for flags in -s -g; do
      $cc $flags -O2 -shared -fPIC -nostdlib -Wl,-z,max-page-size=16,-z,noseparate-code,-z,norelro \
        -idirafter "/usr/include/$(cc -dumpmachine)" -o "$seeds/$cc$flags" tests/programs/calls.c
    done
  done
  ;;
heap) cp tests/recordings/heap/*.data "$seeds" ;;
calls) cp tests/recordings/*.data "$seeds" ;;
go)
  printf 'package main\nfunc main() {}' >"$seeds/m.go"
  go build -ldflags='-s -w' -o "$seeds/m" "$seeds/m.go"
  rm "$seeds/m.go"
  ;;
jit)
  printf '0 20 py::f:a.py\n0x10 0x40 Interpreter\r\n30 8 JS:*f a.js:1\n' >"$seeds/map"
  (cd "$seeds" && node --perf-prof -e 'for (let i = 0; i < 1e8; i++);')
  { head -c 40 "$seeds"/jit-*.dump && tail -c 4000 "$seeds"/jit-*.dump; } >"$seeds/end"
  truncate -s 8000 "$seeds"/jit-*.dump
  rm -f "$seeds"/isolate-*.log
  ;;
simpleperf) small "$data/simpleperf" ;;
trace-dat)
  small "$data"/ftrace/*.dat tests/frozen/capture/trace.dat
  # With root's rights, trace-cmd would mount this machine's tracefs.
  unshare --user trace-cmd convert --file-version 7 --compression none -i tests/frozen/capture/trace.dat -o "$seeds/7"
  ;;
trace-text) heads "$data"/ftrace/*.txt ;;
perfetto)
  head -c 30000 "$data"/perfetto/*.perfetto-trace >"$seeds/pixel"
  target/release/tracehost run perfetto -q --force -i examples/capture --time 100ms..105ms -o "$seeds/own"
  (cd "$seeds" && "$OLDPWD/target/tools/python/bin/python3" -B "$OLDPWD/tests/tools/heap_trace.py" random 1 2 3)
  ;;
perf-script) heads "$data"/stacks/*.perf-script ;;
folded) heads "$data"/stacks/*.folded ;;
chrome-json) heads "$data"/stacks/*.json ;;
android-studio) small "$data"/stacks/*.trace ;;
pprof) for file in "$data"/stacks/*.pprof; do gzip -dcf "$file" >"$seeds/${file##*/}"; done ;;
v8)
  small "$data"/managed/*.cpuprofile
  node --heap-prof --heap-prof-dir="$seeds" --heap-prof-interval=100000 -e 'globalThis.held = Array(1e6).fill(0)'
  ;;
speedscope) small "$data"/managed/*.speedscope.json ;;
firefox) target/release/tracehost run firefox -q -i examples/capture --time 100ms..105ms -o - | gzip -d >"$seeds/own" ;;
art) gzip -dc "$data"/managed/*.trace.gz >"$seeds/regular" ;;
jfr) gzip -dc "$data"/managed/*.jfr.gz >"$seeds/example" ;;
callgrind)
  for tool in callgrind cachegrind; do
    valgrind -q --tool=$tool "--$tool-out-file=$seeds/$tool" true
    truncate -s 4000 "$seeds/$tool"
  done
  ;;
bundle)
  target/release/tracehost run intel-pt-bundle -q --force -i "$data/perf/perf.data.intel_pt-4.14" -o fuzz/corpus/files
  cp fuzz/corpus/files/trace.json "$seeds"
  ;;
oprofile)
  find "$data/oprofile/arm32-cycles/samples" -type f | while read -r file; do
    { cat "$data/oprofile/arm32-cycles/abi" && printf '\0%s\0' "${file##*arm32-cycles/}" && head -c 2000 "$file"; } \
      >"$seeds/$(cksum <<<"$file")"
  done
  ;;
adb) printf 'DATA\2\0\0\0abDONE\0\0\0\0' >"$seeds/sync" && printf 'FAIL0002no\r\nMARK0 \r\n' >"$seeds/shell" ;;
kallsyms) printf 'ffffffff81000000 T _text\r\nc0001000 t init\t[module]\n0 A zero\n' >"$seeds/symbols" ;;
logcat) printf -- '--------- beginning of main\n 1700000000.000123 812 815 W Tag  : a: b\n' >"$seeds/log" ;;
stat)
  target/release/tracehost run stat -q --interval 20ms -o fuzz/corpus/counted --force -- sleep 0.1
  cp fuzz/corpus/counted/stat.txt "$seeds"
  printf 'cpu-cycles:u,tid,7,cpu,0,count,%s,time_enabled,%s,time running,5,id,1,\nTotal test time,0.1,seconds,\n' 1 9 8 20 \
    >"$seeds/simpleperf"
  ;;
manifest) for file in plugins/*/plugin.toml tests/rogue.wasm; do head -c 20000 "$file" >"$seeds/${file//\//-}"; done ;;
case)
  cp host/packages/templates/*/tests/*.toml "$seeds"
  sed -n '/^run = /,/^stdout-at-end/p' docs/testing-plugins.md >"$seeds/manual"
  ;;
module)
  cat >"$seeds/m.c" <<'END'
__attribute__((import_name("log"))) void out(int);
__attribute__((noinline)) static void print(int a, int b) { out(a), out(b), out(a * b); }
void tracehost_print(int a, int b) { out(a + b); }
void tracehost_probe_stderr(int a) { print(a, 1), print(2, a); }
END
  clang --target=wasm32 -O1 -nostdlib -Wl,--no-entry,--export-all,--strip-all -o "$seeds/m" "$seeds/m.c"
  rm "$seeds/m.c"
  ;;
registry) printf '1.0.0\n1.1.0-rc.1_b\nyanked-1-1.0.0\nunyanked-2-1.0.0\n</v2/a?last=b>; rel="next"' >"$seeds/tags" ;;
*)
  echo 'usage: run.sh PARSER [SECONDS], with one of perf agent code probes calls heap go jit simpleperf trace-dat trace-text perfetto' \
    'perf-script folded chrome-json android-studio pprof v8 speedscope firefox art jfr callgrind bundle oprofile' \
    'adb kallsyms logcat stat manifest case module registry' >&2
  exit 2
  ;;
esac

# The parsers hold no unsafe code, so a sanitizer would only slow them. A bundle's paths start in the current folder.
cargo fuzz build --sanitizer none --fuzz-dir fuzz
binary=$(echo "$PWD"/target/*/release/parsers)
mkdir -p fuzz/artifacts fuzz/corpus/files
cd fuzz/corpus/files
PARSER=$1 exec "$binary" "$seeds" -artifact_prefix="../../artifacts/$1-" -max_total_time="${2:-600}" -timeout=10 \
  -rss_limit_mb=1024
