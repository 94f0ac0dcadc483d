# shellcheck shell=bash
# Makes a profile of each format at a usual size, and at ten times that.

generate() { python3 "$ROOT/xtask/src/bench/workloads/json_profiles.py" "$@"; }
repeat() { for _ in $(seq "$1"); do cat "$2"; done; }

for form in pytorch chrome; do
  generate $form 20000000 >"small.$form.json"
  generate $form 200000000 >"usual.$form.json"
  generate $form 2000000000 >"tenfold.$form.json"
done

generate v8 10000000 >usual.cpuprofile
generate v8 100000000 >tenfold.cpuprofile
for size in usual tenfold; do
  tracehost run speedscope -o $size.speedscope + firefox -o $size.firefox -q --force -i $size.cpuprofile
done

python3 "$ROOT/tests/programs/method_trace.py" --quiet --depth 40 --calls 300000 usual.art
python3 "$ROOT/tests/programs/method_trace.py" --quiet --depth 40 --calls 3000000 tenfold.art

zcat "${TRACEHOST_CORPUS:-$ROOT/../shared/data}/managed/example.jfr.gz" >chunk.jfr
repeat 50 chunk.jfr >usual.jfr
repeat 10 usual.jfr >tenfold.jfr

g++ -x c++ -E "$ROOT/tests/programs/tally.c" >tally.ii
valgrind -q --tool=callgrind --dump-instr=yes --callgrind-out-file=usual.callgrind \
  "$(g++ -print-prog-name=cc1plus)" -quiet -O2 -fpreprocessed tally.ii -o /dev/null
repeat 10 usual.callgrind >tenfold.callgrind
sync
