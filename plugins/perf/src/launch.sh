# shellcheck shell=sh
# Starts the activity $1. `am` may exit with 0 when it has started nothing.
said=$(am start -n "$1" 2>&1) && case $said in *Error* | *Exception*) false ;; esac && exit
echo "$said" >&2
exit 1
