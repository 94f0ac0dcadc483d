# shellcheck shell=sh
# Starts the activity $1. With $2, it waits for the first frame, and what `am` says goes to that file.
# `am` may exit with 0 when it has started nothing.
said=$(am start ${2:+-W} -n "$1" 2>&1) && case $said in *Error* | *Exception*) false ;; esac &&
  echo "$said" >"${2:-/dev/null}" && exit
echo "$said" >&2
exit 1
