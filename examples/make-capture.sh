#!/bin/sh
# Records examples/capture again. Run it as: cargo xtask device -- sh examples/make-capture.sh
set -eu
cd "$(dirname "$0")"
PATH=$PWD/../target/release:$PATH
cc -O2 -g -fno-ipa-cp -nostdlib -static -ffile-prefix-map="$PWD"=. -o demo demo.c
ssh guest 'cat >/opt/demo && chmod +x /opt/demo' <demo
rm demo
pid=$(ssh guest '/opt/demo >/dev/null 2>&1 & echo $!')
tracehost run perf -e cpu-clock:u -F 500 --stack-size 256 -p "$pid" + ftrace sched/sched_switch sched/sched_waking \
  --target ssh:guest --duration 1s -o capture --force
echo "kill $pid" | ssh guest sh
