# shellcheck shell=sh
# Prints each regular file below the folder $1, followed by the word $2. Links are not followed. Old devices have
# no find.
walk() {
  for entry in "$1"/* "$1"/.[!.]*; do
    if [ -L "$entry" ]; then
      :
    elif [ -d "$entry" ]; then
      walk "$entry" "$2"
    elif [ -f "$entry" ]; then
      say "$entry$2"
    fi
  done
}
[ -d "$1" ] && walk "$1" "$2"
