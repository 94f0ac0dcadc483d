# shellcheck shell=sh
# Copies one CPU's pages to standard output until the file $3 exists and the buffer is empty.
# $1 is the CPU's folder in tracefs, and $2 the page size.
#
# A plain `cat` would be woken by each event, get a nearly empty page, and cause more events by sending it. So this
# sleeps while there is little, and asks only for pages that must exist: an event takes at least 12 bytes.
#
# The name marks this shell and what it starts as tracehost's own in a profile.
{ printf tracehost-sh || print -n tracehost-sh; } 2>/dev/null >/proc/$$/comm
while :; do
  [ ! -e "$3" ] || last=1
  read -r _ events <"$1/stats" || exit 1
  if [ "$events" -gt 0 ]; then
    dd if="$1/trace_pipe_raw" bs="$2" count=$((events / ($2 / 12) + 1)) 2>/dev/null || exit 1
  elif [ -n "$last" ]; then
    exit 0
  fi
  [ -n "$last" ] || [ "$events" -gt 1000 ] || sleep 0.1 2>/dev/null || sleep 1
done
