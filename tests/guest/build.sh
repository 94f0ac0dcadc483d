#!/bin/sh
# Builds the test device's disk and kernel in the folder $1, from Debian 12's packages.
set -eu
out=$1
here=$(cd "$(dirname "$0")" && pwd)
root=$out/root
rm -rf "$root"
mkdir -p "$out"

# Installing takes a minute, so the result is kept for as long as its recipe is the same.
packages=$out/packages-$(cksum <"$here/packages.sh" | cut -d ' ' -f 1)
if [ ! -d "$packages" ]; then
  rm -rf "$out"/packages-*
  sh "$here/packages.sh" "$root"
  mv "$root" "$packages"
fi
cp -a "$packages" "$root"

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

install -d -m 773 -g 2000 "$root/data/misc/perfetto-traces"

rm -f "$out/key" "$out/key.pub"
ssh-keygen -q -t ed25519 -N '' -C guest -f "$out/key"
cp "$out/key.pub" "$root/root/.ssh/authorized_keys"
printf 'UsePAM no\nKexAlgorithms curve25519-sha256\n' >"$root/etc/ssh/sshd_config.d/guest.conf"
chroot "$root" usermod --password '*' root

cp -r "$here/stand-ins" "$root/opt/stand-ins"
cc -O1 -static -o "$root/opt/stand-ins/su" "$here/su.c"
cc -O1 -static -o "$root/opt/stand-ins/run-as" "$here/apps.c"
cc -O1 -static -o "$root/opt/stand-ins/perfetto" "$here/perfetto.c"
chmod 4755 "$root/opt/stand-ins/su" "$root/opt/stand-ins/run-as"
ln -s run-as "$root/opt/stand-ins/simpleperf_app_runner"
ln -s run-as "$root/opt/stand-ins/zygote"
cp "$here/init" "$here/phone" "$here/production" "$root/"
rm -f "$out/disk.img"
mke2fs -q -t ext4 -d "$root" "$out/disk.img" 2G
rm -rf "$root"
