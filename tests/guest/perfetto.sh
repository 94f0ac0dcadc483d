#!/bin/sh
# Fills the folder $1 with Debian's perfetto, traced and traced_probes, and the libraries that they need.
#
# Debian 12 has no Perfetto, so it is forky's. The archive keeps only the current version, so none is asked for.
set -eu
root=$1
mirror=http://deb.debian.org/debian
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
mkdir -p "$root" "$work/lists/partial" "$work/debs"
# apt downloads as a user of its own.
chmod 755 "$work"
chown _apt "$work/debs"
printf 'deb %s %s main\n' "$mirror" forky "$mirror" trixie >"$work/sources.list"

apt_get() {
  apt-get -qq -o Dir::Etc::sourcelist="$work/sources.list" -o Dir::Etc::sourceparts=/dev/null \
    -o Dir::State::lists="$work/lists" -o Dir::Cache="$work" "$@"
}

unpack() {
  (cd "$work/debs" && apt_get download "$@")
  for package in "$work"/debs/*.deb; do
    dpkg-deb -x "$package" "$root"
    rm "$package"
  done
}

# Whether the libraries have all that the programs ask for. Nothing is run but the loader.
can_load() {
  for program in bin/perfetto sbin/traced sbin/traced_probes; do
    chroot "$root" /usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2 --list "/usr/$program" >/dev/null || return
  done
}

apt_get update --error-on=any
unpack perfetto/forky
# trixie's libraries hardly change. A later Perfetto may need forky's.
for suite in trixie forky; do
  unpack libc6/$suite libstdc++6/$suite libgcc-s1/$suite zlib1g/$suite
  if can_load; then
    rm -r "${root:?}/usr/share"
    exit
  fi
done
echo "forky's perfetto needs a library that $0 does not unpack" >&2
exit 1
