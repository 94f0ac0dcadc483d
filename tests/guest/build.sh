#!/bin/sh
# Builds the test device's disk and kernel in the folder $1, from Debian 12's packages.
set -eu
out=$1
here=$(cd "$(dirname "$0")" && pwd)
root=$out/root
rm -rf "$root"
mkdir -p "$out"

# Debian's kernel is only unpacked: it has NVMe and ext4 built in, so it needs no initramfs.
# shellcheck disable=SC2016 # The hooks are expanded by mmdebstrap's shell.
mmdebstrap --quiet --variant=apt \
  --include=linux-perf,mount,openssh-server,mksh,toybox,kmod,iproute2,trace-cmd \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' \
  --customize-hook='chroot "$1" apt-get install -qq -y -t bookworm-backports adbd >/dev/null' \
  --customize-hook='chroot "$1" sh -c "cd /tmp && apt-get -qq download \$(apt-cache depends linux-image-cloud-amd64 |
    sed -n \"s/.*Depends: //p\") && dpkg-deb -x linux-image-*.deb kernel && cp -r kernel/lib/modules /usr/lib/ &&
    cp kernel/boot/vmlinuz-* /vmlinuz && depmod \$(ls /lib/modules) && rm -r kernel *.deb"' \
  bookworm "$root" 'deb http://deb.debian.org/debian bookworm main' \
  'deb http://deb.debian.org/debian bookworm-backports main'

mv "$root/vmlinuz" "$out/vmlinuz"
mkdir -p "$root/system/bin" "$root/data/local/tmp" "$root/root/.ssh" "$root/opt"
chown 2000:2000 "$root/data/local/tmp"
chmod 771 "$root/data/local/tmp"
for applet in $(chroot "$root" toybox); do
  ln -s /usr/bin/toybox "$root/system/bin/$applet"
done
rm -f "$root/system/bin/su" "$root/system/bin/sh" "$root/system/bin/bash" "$root/system/bin/modprobe"
ln -s /usr/bin/mksh "$root/system/bin/sh"
ln -sf mksh "$root/usr/bin/sh"
chroot "$root" useradd --uid 2000 --shell /bin/sh --create-home shell

rm -f "$out/key" "$out/key.pub"
ssh-keygen -q -t ed25519 -N '' -C guest -f "$out/key"
cp "$out/key.pub" "$root/root/.ssh/authorized_keys"
printf 'UsePAM no\nKexAlgorithms curve25519-sha256\n' >"$root/etc/ssh/sshd_config.d/guest.conf"
chroot "$root" usermod --password '*' root

cp -r "$here/stand-ins" "$root/opt/stand-ins"
cc -O1 -static -o "$root/opt/stand-ins/su" "$here/su.c"
chmod 4755 "$root/opt/stand-ins/su"
cp "$here/init" "$here/phone" "$root/"
rm -f "$out/disk.img"
mke2fs -q -t ext4 -d "$root" "$out/disk.img" 2G
rm -rf "$root"
