# shellcheck shell=sh
# Lives as long as the host's run. It holds the device's lease, and ends the run's processes when the host goes
# away: when its input closes, or with a heartbeat, stays silent for half a minute.
# Arguments: WORK LEASE BOOT RUN HEARTBEAT DEAD-RUNS. LEASE and HEARTBEAT may be empty.
work=$1 lease=$2 me="$$:$3:$4"
trap '' HUP INT PIPE
# The name marks this shell and what it starts as tracehost's own in a profile.
{ printf tracehost-sh || print -n tracehost-sh; } 2>/dev/null >/proc/$$/comm
if [ -n "$lease" ] && ! ln -s "$me" "$lease" 2>/dev/null; then
  holder=$(readlink "$lease")
  case " $6 " in *" ${holder##*:} "*) holder= ;; esac
  case $holder in *":$3:"*) [ ! -d "/proc/${holder%%:*}" ] || { echo busy && exit; } ;; esac
  rm -f "$lease"
  ln -s "$me" "$lease" || { echo busy && exit; }
fi
# Other users' processes, such as an app's, reach only what is in bin, and only by name.
make_workspace() {
  umask 066 && mkdir "$work" "$work/bin" && umask 077 && mkdir "$work/pids" "$work/out" "$work/tmp"
}
{ [ -d "$work" ] || make_workspace; } && echo "ready $$"
beat() { read -r line; }
# shellcheck disable=SC3045
if [ -z "$5" ]; then
  :
elif echo | read -r -t 1 line 2>/dev/null; then
  beat() { read -r -t 30 line; }
elif timeout 9 true 2>/dev/null; then
  beat() { line=$(timeout 30 head -n 1) && [ -n "$line" ]; }
fi
while beat && [ "$line" != leave ]; do echo .; done
[ "$line" = leave ] || stop_all "$work"
[ -z "$lease" ] || [ "$(readlink "$lease")" != "$me" ] || rm -f "$lease"
