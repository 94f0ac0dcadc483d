#!/bin/sh
# Builds the test device's disk and kernel in the folder $1, from Debian 12's packages.
set -eu
out=$1
here=$(cd "$(dirname "$0")" && pwd)
root=$out/root
rm -rf "$root"
mkdir -p "$out"

# Copies to $2 what the recipe $1.sh makes. Installing takes a minute, so that is kept while the recipe is the same.
make_from() {
  kept=$out/$1-$(cksum <"$here/$1.sh" | cut -d ' ' -f 1)
  if [ ! -d "$kept" ]; then
    rm -rf "${out:?}/$1"-*
    sh "$here/$1.sh" "$2"
    mv "$2" "$kept"
  fi
  cp -a "$kept" "$2"
}
make_from packages "$root"
make_from perfetto "$root/opt/perfetto"

mv "$root/vmlinuz" "$out/vmlinuz"
mkdir -p "$root/system/bin" "$root/data/local/tmp" "$root/root/.ssh" "$root/opt" "$root/vendor"
mkdir -p "$root/data/data" "$root/data/app"
touch "$root/data/app/base.apk"
chown 2000:2000 "$root/data/local/tmp"
chmod 771 "$root/data/local/tmp"
for applet in $(chroot "$root" toybox); do
  ln -s /usr/bin/toybox "$root/system/bin/$applet"
done
# Android's toybox has these too, and Debian's does not.
for applet in dd tr; do
  ln -sf /usr/bin/busybox "$root/system/bin/$applet"
done
rm -f "$root/system/bin/su" "$root/system/bin/sh" "$root/system/bin/bash" "$root/system/bin/modprobe"
ln -s /usr/bin/mksh "$root/system/bin/sh"
ln -sf mksh "$root/usr/bin/sh"
chroot "$root" useradd --uid 2000 --shell /bin/sh --create-home shell
# Over ssh too, it may write markers. /production gives this group its part of tracefs.
chroot "$root" groupadd --gid 3012 --users shell readtracefs

install -d -m 1773 -g 2000 "$root/data/misc/perfetto-traces"
mkdir "$root/opt/perfetto/loaders"
mv "$root"/opt/perfetto/usr/sbin/* "$root/opt/perfetto/usr/bin/"
for program in perfetto traced traced_probes; do
  ln -s ../usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2 "$root/opt/perfetto/loaders/$program"
  cp "$here/real-perfetto" "$root/usr/bin/$program"
done

rm -f "$out/key" "$out/key.pub"
ssh-keygen -q -t ed25519 -N '' -C guest -f "$out/key"
cp "$out/key.pub" "$root/root/.ssh/authorized_keys"
printf 'UsePAM no\nKexAlgorithms curve25519-sha256\n' >"$root/etc/ssh/sshd_config.d/guest.conf"
install -D -m 644 "$out/key.pub" "$root/home/shell/.ssh/authorized_keys"
chroot "$root" usermod --password '*' root
chroot "$root" usermod --password '*' shell

cp -r "$here/stand-ins" "$root/opt/stand-ins"
cc -O1 -static -o "$root/opt/stand-ins/su" "$here/su.c"
cc -O1 -static -o "$root/opt/stand-ins/run-as" "$here/apps.c"
cc -O1 -static -o "$root/opt/stand-ins/perfetto" "$here/perfetto.c"
chmod 4755 "$root/opt/stand-ins/su" "$root/opt/stand-ins/run-as" "$root/opt/stand-ins/perfetto"
ln -s run-as "$root/opt/stand-ins/simpleperf_app_runner"
ln -s run-as "$root/opt/stand-ins/zygote"
cp "$here/init" "$here/phone" "$here/production" "$here/traced" "$root/"
rm -f "$out/disk.img"
mke2fs -q -t ext4 -d "$root" "$out/disk.img" 2G
rm -rf "$root"
