# shellcheck shell=sh
# Removes what simpleperf leaves of itself in the app $1, whose launcher's activity is $2, if it has one. $3 is not
# empty if simpleperf was pushed, and so copied itself into the app's folder. $4 lists the temporary files that
# the app had before.
#
# The copy that runs as the app cannot be signalled by the shell, and heeds nothing until the app has a process.
left() { pgrep -f "simpleperf (record|stat) --app $1 .*(--start_profiling_fd 9|--csv --verbose)" 2>/dev/null; }
is_gone() {
  for _ in $2; do
    left "$1" >/dev/null || return 0
    sleep 1
  done
  false
}
if ! is_gone "$1" '1 2'; then
  # shellcheck disable=SC2046 # Each pid is a word.
  if run-as "$1" kill -9 $(left "$1") 2>/dev/null; then
    for file in $(run-as "$1" sh -c 'echo TemporaryFile-??????'); do
      case " $4 " in *" $file "*) ;; *) run-as "$1" rm -f "$file" ;; esac
    done
  elif [ -n "$2" ]; then
    am start -n "$2" >/dev/null 2>&1
    is_gone "$1" '1 2 3 4 5 6 7 8 9 10 11 12 13 14 15'
    am force-stop "$1"
  fi
fi
[ -z "$3" ] || run-as "$1" rm -f simpleperf 2>/dev/null
rm -f /data/local/tmp/tracepoint_events
