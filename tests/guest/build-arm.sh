#!/bin/sh
# Builds the Arm board's kernel and initramfs in the folder $1, from Debian 12's arm64 packages. They are only
# unpacked, so no Arm code runs here.
set -eu
out=$1
here=$(cd "$(dirname "$0")" && pwd)
root=$out/root kernel=$out/kernel
rm -rf "$root" "$kernel"
mkdir -p "$out"

unpack() {
  mmdebstrap --quiet --variant=extract --architectures=arm64 --skip=check/qemu --include="$2" \
    --dpkgopt='path-exclude=/usr/share/*' bookworm "$1" 'deb http://deb.debian.org/debian bookworm main'
}
unpack "$root" busybox,dropbear-bin,strace
unpack "$kernel" linux-image-cloud-arm64

mv "$kernel"/boot/vmlinuz-* "$out/vmlinuz"
mkdir -p "$root/modules" "$root/root/.ssh" "$root/etc/dropbear"
find "$kernel/lib/modules" '(' -name 'virtio*.ko' -o -name '*failover.ko' ')' -exec cp {} "$root/modules" ';'
cp "$kernel"/boot/config-* "$out/config"
echo 'root:*:0:0::/root:/bin/sh' >"$root/etc/passwd"
ln -sf busybox "$root/bin/sh"
rm -f "$out/key" "$out/key.pub"
ssh-keygen -q -t ed25519 -N '' -C board -f "$out/key"
cp "$out/key.pub" "$root/root/.ssh/authorized_keys"
cp "$here/init-arm" "$root/init"
rm -rf "${root:?}/usr/share"
(cd "$root" && find . | cpio --quiet --create --format=newc) >"$out/initramfs"
rm -rf "$root" "$kernel"
