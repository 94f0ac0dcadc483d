#!/bin/sh
# Stands in for OpenSSH's client, for one host named `lab`, which is this machine. As the real one does, it gives
# the words after the host to a shell, in a session of its own, and fails with 255. It never logs in as root.
while [ "$1" != -- ]; do
  case $1 in
  -O) exit ;;
  -o | -S) shift 2 ;;
  -T) shift ;;
  *) echo "unknown option $1" >&2 && exit 255 ;;
  esac
done
[ "$2" = lab ] || { echo "ssh: Could not resolve hostname $2" >&2 && exit 255; }
shift 2
# As dropbear may, it closes a channel without running its command: once, if the file `drop` is there.
case $* in *pids/command*) ! rm "$HERE/drop" 2>/dev/null || exit 255 ;; esac
[ "$(id -u)" != 0 ] || exec setsid -w setpriv --reuid 65534 --regid 65534 --clear-groups sh -c "$*"
exec setsid -w sh -c "$*"
