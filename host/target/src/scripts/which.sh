# shellcheck shell=sh
# Prints the path of the program $1, which is a path or a name.
which() {
  case $1 in
  */*) ;;
  *)
    name=$1 IFS=:
    set --
    for folder in $PATH /usr/sbin /sbin; do set -- "$@" "$folder/$name"; done
    ;;
  esac
  for file; do [ -f "$file" ] && [ -x "$file" ] && echo "$file" && break; done
}
