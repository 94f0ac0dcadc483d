# shellcheck shell=sh
# Finding and ending the processes of a run. Each has a file in WORK/pids that holds its pid, its start time (as a
# pid may be reused) and its process group. Those of the command's processes are empty, and named command.PID.START,
# so that they can be made on a full disk.

# Sets state, parent, group and start from /proc/$1/stat.
stat_of() {
  state=
  { read -r line <"/proc/$1/stat"; } 2>/dev/null || return 1
  # shellcheck disable=SC2086
  set -- ${line##*") "}
  state=$1 parent=$2 group=$3 start=${20}
}

# Writes this shell's file. With a second argument, its group is left alone, being the user's own.
enrol() {
  stat_of $$
  [ -z "$2" ] || group=0
  echo "$$ $start $group" >"$1" || exit 125
}

# Sets pid and leader from a file, and fails unless that process lives.
alive() {
  pid='' leader=0
  case ${1##*/} in
  command.*.*) born=${1##*.} pid=${1%.*} && pid=${pid##*.} ;;
  *) { read -r pid born leader <"$1"; } 2>/dev/null || return 1 ;;
  esac
  stat_of "$pid" || return 1
  [ "$start" = "$born" ] || leader=0
  [ "$start" = "$born" ] && [ "$state" != Z ]
}

# Gives a file to each descendant of the user's command in the workspace $1, and to each orphan in its own group.
# If $2 is the first process of its run, the daemons that the runner has adopted are left alone.
enrol_family() {
  alive "$1/pids/command" || return
  family=" $pid " own_group=$group known=
  while [ "$family" != "$known" ]; do
    known=$family
    for id in /proc/[0-9]*; do
      id=${id#/proc/}
      case $family in *" $id "*) continue ;; esac
      stat_of "$id" || continue
      if [ "$parent" = "$pid" ] && [ "$group" != "$own_group" ] && [ "$id" != "${2:-$id}" ]; then continue; fi
      case $family in
      *" $parent "*) ;;
      *) if [ "$leader" -le 1 ] || [ "$parent $group" != "1 $leader" ]; then continue; fi ;;
      esac
      family="$family$id "
      true >"$1/pids/command.$id.$start"
    done
  done
}

# Waits a little, and fails once it has been called $1 times.
pause() {
  turns=$((${turns:-0} + 1))
  [ "$turns" -le "$1" ] && { sleep 0.05 2>/dev/null || { turns=$((turns + 19)) && sleep 1; }; }
}

# Interrupts every process of the workspace $1, gives them five seconds, and kills what is left.
stop_all() {
  enrol_family "$1"
  for file in "$1"/pids/*; do
    alive "$file" && kill -s INT "$pid" && kill -s CONT "$pid"
  done 2>/dev/null
  for file in "$1"/pids/*; do
    while alive "$file" && pause 100; do :; done
  done
  for file in "$1"/pids/*; do
    alive "$file" && kill -s KILL "$pid"
    [ "${leader:-0}" -le 1 ] || kill -s KILL -- "-$leader"
    [ ! -f "$file" ] || : >"$file"
  done 2>/dev/null
}
