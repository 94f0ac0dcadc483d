# shellcheck shell=bash
# Puts 200 different programs of 64 KB, and one of 200 MB, on the test device, and records them there.
rm -rf many many.data large.data
mkdir many
echo 'char data[52000] = {1}; void _start(void) { for (volatile int i = 0; i < 3000000; i++); __builtin_trap(); }' |
  cc -c -o spin.o -x c -
for n in $(seq 201); do
  ld --build-id="0x$(printf 'be%038x' "$n")" -o "many/$n" spin.o
done
mv many/201 large
head -c 200000000 /dev/urandom >>large
adb -s "$GUEST" push many large /opt
rm -r many large
for name in many large; do
  adb -s "$GUEST" shell "perf record -q -N --buildid-mmap -e cpu-clock:u -o /opt/$name.data -- \
    sh -c 'for program in /opt/$name /opt/$name/*; do \$program; done 2>/dev/null; true'"
  adb -s "$GUEST" pull "/opt/$name.data"
done
