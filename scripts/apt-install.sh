#!/usr/bin/env bash
# Usage: apt-install.sh [PACKAGE...]
# Refreshes apt's lists and installs Debian packages, as root or through passwordless sudo.
# Debian would start and enable their services, sshd among them; here it does neither.
set -euo pipefail
export PATH="$PATH:/usr/sbin:/sbin"

if ! command -v apt-get >/dev/null; then
  echo "This machine has no apt. Install its equivalents of: $*" >&2
  exit 1
fi
if [ "$(id -u)" != 0 ]; then
  sudo -n true 2>/dev/null && exec sudo -n "$0" "$@"
  echo "This needs root or passwordless sudo: $0 $*" >&2
  exit 1
fi

apt-get update -qq
[ $# -gt 0 ] || exit 0

# One at a time, or a second run would take the first one's policy for the machine's own.
exec 9</usr/sbin
flock 9

policy=/usr/sbin/policy-rc.d
saved_policy=$policy.before-gdrwatch

boot_links() {
  find /etc/systemd/system /etc/rc?.d -type l ! -lname /dev/null ! -path '/etc/rc?.d/K*' 2>/dev/null | sort || true
}

restore() {
  rm -f "$policy"
  if [ -e "$saved_policy" ] || [ -L "$saved_policy" ]; then
    mv "$saved_policy" "$policy"
  fi
  comm -13 <(echo "$links_before") <(boot_links) | while read -r link; do
    case $link in
      /etc/rc?.d/*) mv "$link" "${link%/*}/K${link##*/S}" ;;
      *) rm -f "$link" ;;
    esac
  done
}

links_before=$(boot_links)
if [ -e "$policy" ] || [ -L "$policy" ]; then
  mv "$policy" "$saved_policy"
fi
trap restore EXIT
printf '#!/bin/sh\nexit 101\n' >"$policy"
chmod 755 "$policy"

echo "Installing $*"
DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
  apt-get install -y -qq --no-install-recommends --no-remove -o DPkg::Lock::Timeout=120 "$@" >/dev/null 9<&-
