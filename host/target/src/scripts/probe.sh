# shellcheck shell=sh
# Prints what the host needs to know of a target, as KEY=VALUE lines. $1 is the host's temporary folder, if the
# target is the host.
for folder in "$1" /data/local/tmp /tmp /var/tmp; do
  [ -d "$folder" ] && [ -w "$folder" ] && cd "$folder" && echo "temp=$(pwd -P)" && break
done
{
  read -r value </proc/sys/kernel/random/boot_id && echo "boot=$value"
  # Old Android has no uname, and recent Android hides these files from the shell.
  echo "kernel=$(cat /proc/sys/kernel/osrelease || uname -r)"
  echo "host=$(cat /proc/sys/kernel/hostname || uname -n)"
  while read -r key _ value _; do
    [ "$key" != Uid: ] || echo "uid=$value"
  done </proc/self/status
  echo "arch=$(uname -m || getprop ro.product.cpu.abi)"
  command -v getprop >/dev/null && echo "android=$(getprop ro.build.version.sdk)"
} 2>/dev/null
true
