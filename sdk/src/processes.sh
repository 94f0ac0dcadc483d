# shellcheck shell=sh
# Prints each process's name, and then the start of each command line, each after a line `==> PID/FILE <==`.
cd /proc || exit
for pid in [0-9]*; do
  [ "$pid" != $$ ] || continue
  { read -r name <"$pid/comm"; } 2>/dev/null || continue
  echo "==> $pid/comm <=="
  if [ -n "$KSH_VERSION" ]; then print -r -- "$name"; else printf '%s\n' "$name"; fi
done
head -c 256 [0-9]*/cmdline 2>/dev/null
true
