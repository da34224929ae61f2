#!/bin/bash
# Boots a fresh Debian system with no network, and there installs a hub as in hub-booted.sh.
set -euo pipefail
# shellcheck source=tests/appliance/debian-root.sh
. "$(dirname "$0")/debian-root.sh"
rm -rf "$roots/hub-${1:-trixie}"
fresh_root "${1:-trixie}" "hub-${1:-trixie}"
inside apt-get update -qq
inside apt-get install -qq --no-install-recommends curl iproute2
inside apt-get install -qq --download-only orthanc orthanc-dicomweb orthanc-postgresql nginx postgresql
inside sh -c 'python3 -m venv /builder && /builder/bin/pip wheel --quiet --wheel-dir /wheels ".[hub]" hatchling'

# From here on, Debian starts what it installs.
rm "$root/usr/sbin/policy-rc.d"
cp "$project/docs/guides/install-hub.md" "$root/src"
cat >"$root/etc/systemd/system/check.service" <<'END'
[Unit]
After=multi-user.target
SuccessAction=poweroff
FailureAction=poweroff
[Service]
WorkingDirectory=/src
Environment=PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels DEBIAN_FRONTEND=noninteractive
ExecStart=/src/tests/appliance/hub-booted.sh
StandardOutput=truncate:/check.log
RuntimeMaxSec=1500
END
SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 systemd-nspawn --quiet --register=no --keep-unit --console=passive \
    --private-network --directory "$root" --boot -- systemd.wants=check.service >/dev/null
grep -A 100 '^failed' "$root/check.log" || grep '^ok' "$root/check.log"
grep -qx 'ok: everything' "$root/check.log"
