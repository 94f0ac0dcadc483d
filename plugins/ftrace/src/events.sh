# shellcheck shell=sh
# Prints each system and event of the tracefs at $1, and what its `enable` file holds, or `-` if it may not be written.
# Android lets the shell list every folder, but not look at every file in it.
cd "$1/events" || exit
for folder in */ */*/; do
  state=-
  [ ! -w "${folder}enable" ] || read -r state <"${folder}enable" || state=-
  echo "${folder%/} $state"
done 2>/dev/null
