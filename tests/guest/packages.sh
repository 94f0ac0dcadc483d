#!/bin/sh
# Makes the folder $1 a Debian 12 system with all the packages that the x86-64 test device needs.
set -eu
root=$1
mirror=http://deb.debian.org/debian

# Debian's kernel is only unpacked: it has NVMe and ext4 built in, so it needs no initramfs.
# shellcheck disable=SC2016 # The hooks are expanded by mmdebstrap's shell.
mmdebstrap --quiet --variant=apt --skip=chroot/mount \
  --include=linux-perf,strace,mount,openssh-server,mksh,toybox,busybox,kmod,iproute2,trace-cmd \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' \
  --customize-hook='chroot "$1" apt-get install -qq -y -t bookworm-backports adbd >/dev/null' \
  --customize-hook='chroot "$1" sh -c "cd /tmp && apt-get -qq download \$(apt-cache depends linux-image-cloud-amd64 |
    sed -n \"s/.*Depends: //p\") && dpkg-deb -x linux-image-*.deb kernel && cp -r kernel/lib/modules /usr/lib/ &&
    cp kernel/boot/vmlinuz-* /vmlinuz && depmod \$(ls /lib/modules) && rm -r kernel *.deb"' \
  bookworm "$root" "deb $mirror bookworm main" "deb $mirror bookworm-backports main"
