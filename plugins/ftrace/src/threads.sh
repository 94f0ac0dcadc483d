# shellcheck shell=sh
# Prints the process, id and name of each thread. echo would obey a name's backslashes, and old Android has no printf.
cd /proc || exit
for task in [0-9]*/task/*; do
  read -r name <"$task/comm" || continue
  set -- "${task%%/*} ${task##*/} $name"
  if [ -n "$KSH_VERSION" ]; then print -r -- "$1"; else printf '%s\n' "$1"; fi
done
