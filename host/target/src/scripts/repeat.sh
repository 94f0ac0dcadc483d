# shellcheck shell=sh
# run_repeatedly FILE COUNT COMMAND...: runs COMMAND COUNT times, until it fails or a signal comes. FILE gets the pid
# of each run and then one more, so that the ids of a run's threads lie between two of its lines.
note_pid() { read -r own _ </proc/self/stat && echo "$own" >>"$runs"; }
run_repeatedly() {
  runs=$1 left=$2 status=0
  shift 2
  trap 'left=0' INT TERM
  while [ "$left" -gt 0 ] && [ "$status" = 0 ]; do
    left=$((left - 1))
    (note_pid && exec "$@")
    status=$?
  done
  (note_pid)
  exit "$status"
}
