# shellcheck shell=sh
# Runs perfetto with these arguments, and passes SIGINT and SIGTERM on to it. Its config is this script's standard
# input, which is a file. Android's SELinux lets perfetto read a pipe, but not the shell's files.
exec 8<&0
cat <&8 | perfetto -c - "$@" 8<&- &
pid=$!
trap 'signalled=1; kill -s TERM "$pid" 2>/dev/null' INT TERM
# A signal ends a wait early.
signalled=1
while [ -n "$signalled" ]; do
  signalled=
  wait "$pid"
  status=$?
done
exit "$status"
