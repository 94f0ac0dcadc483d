# shellcheck shell=sh
# Does what the agent's `run` does, where there is no agent. It knows times to a hundredth of a second, and no memory.
# $1 is the marker and $2 the workspace. The function `become N` runs command N.
marker=$1 work=$2
{ printf tracehost-run || print -n tracehost-run; } 2>/dev/null >/proc/$$/comm
trap : INT TERM
now() { read -r now _ </proc/uptime && now=${now%.*}${now#*.}; }
# Sets the CPU time of this shell's children.
used() {
  read -r line </proc/$$/stat
  # shellcheck disable=SC2086
  set -- ${line##*") "}
  user=${14} system=${15}
}
hold() {
  read -r own _ </proc/self/stat && echo "$marker $own" && read -r _ order && [ "$order" = go ] || exit
  now && echo "$now" >"$work/start" && become "$1" </dev/null
}
echo "$marker $$"
while read -r _ order index && [ "$order" = hold ]; do
  used
  user_before=$user system_before=$system
  (hold "$index")
  status=$?
  now && used && read -r start <"$work/start" && read -r _ _ _ _ last </proc/loadavg || exit
  tick=0000000
  echo "$marker status=$status boottime=$start$tick wall=$((now - start))$tick last-pid=$last" \
    "user=$((user - user_before))$tick system=$((system - system_before))$tick"
done
