# shellcheck shell=bash
# Sourced by the checks that need a Debian system of their own. They run as root, and keep it under ROOTS.
project=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
roots=$(readlink -m "${ROOTS:-build/roots}")

# fresh_root SUITE NAME: sets $root to a copy of a minimal system, or to the copy that an earlier run left.
fresh_root() {
    mkdir -p "$roots"
    if [ ! -d "$roots/$1" ]; then
        debootstrap --variant=minbase --include=systemd,systemd-sysv,dbus,udev,ca-certificates,python3,python3-venv \
            "$1" "$roots/$1.partial" ${MIRROR:+"$MIRROR"}
        mv "$roots/$1.partial" "$roots/$1"
    fi
    root=$roots/$2
    [ -d "$root" ] || cp -a "$roots/$1" "$root"
    printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
    chmod +x "$root/usr/sbin/policy-rc.d"
    cp /etc/hosts /etc/resolv.conf "$root/etc/"
    cp /etc/ssl/certs/ca-certificates.crt "$root/etc/host-certificates.crt"
    rm -rf "$root/src"
    mkdir "$root/src"
    tar -C "$project" --exclude __pycache__ -c pyproject.toml README.md LICENSE NOTICES.md .ci device systemd firmware_config tests |
        tar -C "$root/src" -x
}

# inside COMMAND...: in $root, not booted, with this machine's network.
inside() {
    systemd-nspawn --quiet --register=no --keep-unit --pipe --as-pid2 --resolv-conf=off --directory "$root" \
        --chdir /src --setenv PIP_CERT=/etc/host-certificates.crt --setenv DEBIAN_FRONTEND=noninteractive "$@"
}
