# shellcheck shell=sh
# Prints $1 and a newline. echo would obey backslashes, and old Android has no printf.
say() {
  if [ -n "$KSH_VERSION" ]; then print -r -- "$1"; else printf '%s\n' "$1"; fi
}
