# shellcheck shell=sh
# Runs the perfetto $2 with the arguments that follow, and sends it the signal $1 on SIGINT or SIGTERM. Its config is
# this script's standard input, which is a file. Android's SELinux lets perfetto read a pipe, but not the shell's files.
signal=$1
shift
exec 8<&0
cat <&8 | "$@" -c - 8<&- &
pid=$!
trap 'signalled=1; kill -s "$signal" "$pid" 2>/dev/null' INT TERM
# A signal ends a wait early.
signalled=1
while [ -n "$signalled" ]; do
  signalled=
  wait "$pid"
  status=$?
done
exit "$status"
