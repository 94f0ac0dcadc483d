# shellcheck shell=sh
# Prints the uptime in hundredths of a second and the number in the file $0, twenty times a second.
word() {
  for bits in 0 8 16 24; do
    byte=$(($1 >> bits & 255))
    printf %b "\\0$((byte >> 6))$((byte >> 3 & 7))$((byte & 7))"
  done
}
while read -r uptime _ </proc/uptime && read -r value <"$0"; do
  word $((${uptime%.*} * 100 + 1${uptime#*.} - 100)) && word "$value" && sleep 0.05 || exit
done
