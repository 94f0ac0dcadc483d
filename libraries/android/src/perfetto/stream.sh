# shellcheck shell=sh
# As record.sh, but the trace goes through a pipe to the file $1. perfetto is then no child of this shell, so its pid
# is passed in the file $2, and its exit status in $3.
trace=$1 pid_file=$2 status_file=$3
shift 3
stop() { read -r pid <"$pid_file" && kill -s TERM "$pid"; }
exec 8<&0
# If the disk fills up, the pipe is still read to its end, since SIGPIPE would kill the service.
{
  cat <&8 | perfetto -c - -o - "$@" 8<&- &
  echo $! >"$pid_file"
  wait $!
  echo $? >"$status_file"
} | { cat >"$trace" || { stop; cat >/dev/null; false; }; } &
copier=$!
trap 'signalled=1; stop 2>/dev/null' INT TERM
signalled=1
while [ -n "$signalled" ]; do
  signalled=
  wait "$copier"
  status=$?
done
[ "$status" != 0 ] || read -r status <"$status_file"
exit "${status:-1}"
