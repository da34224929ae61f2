#!/bin/bash
# Installs twice into a fresh Debian system, boots it, tries it as in booted.sh, and undoes the installation.
set -euo pipefail
# shellcheck source=tests/appliance/debian-root.sh
. "$(dirname "$0")/debian-root.sh"
fresh_root "${1:-trixie}" "installed-${1:-trixie}"
rm -rf "$root/var/lib/dermpi" "$root/etc/dermpi" "$root/check.log"
mkdir -p "$root/boot/firmware"
printf 'dtparam=audio=on\n[cm4]\notg_mode=1\n' | tee "$root/boot/firmware/config.txt" >"$root/stock-config.txt"
install /bin/true "$root/usr/bin/raspi-config" # which Raspberry Pi OS has, and Debian lacks
openssl ecparam -genkey -name prime256v1 -noout -out "$root/private.pem"
openssl pkey -in "$root/private.pem" -pubout -out "$root/public.pem"

state() {
    (cd "$root" && find etc opt boot usr/local -type f -exec sha256sum {} + -o -type l -printf '%p %l\n' | sort)
}
inside systemd/install.sh --camera simulated --ring pwm --update-key /public.pem
first=$(state)
inside systemd/install.sh
diff <(echo "$first") <(state)
echo "ok: the second run changed nothing"

inside apt-get install -qq --no-install-recommends iproute2
rm -rf "$root/wheels"
inside /opt/dermpi/current/bin/pip wheel --quiet --wheel-dir /wheels . \
    "numpy==$(inside python3 -c 'import numpy; print(numpy.__version__)')"

# Its network is its own loopback alone. The check powers it off.
cat >"$root/etc/systemd/system/check.service" <<'END'
[Unit]
After=multi-user.target
SuccessAction=poweroff
FailureAction=poweroff
[Service]
ExecStart=/src/tests/appliance/booted.sh
StandardOutput=truncate:/check.log
RuntimeMaxSec=1500
END
# There is no display, so cage draws to memory.
mkdir -p "$root/etc/systemd/system/dermpi-kiosk.service.d"
printf '[Service]\nEnvironment=WLR_BACKENDS=headless WLR_RENDERER=pixman\n' \
    >"$root/etc/systemd/system/dermpi-kiosk.service.d/headless.conf"
SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 systemd-nspawn --quiet --register=no --keep-unit --console=passive \
    --private-network --directory "$root" --boot -- systemd.wants=check.service >/dev/null
cat "$root/check.log"
grep -qx 'ok: everything' "$root/check.log"

inside systemd/install.sh --undo
cmp "$root/boot/firmware/config.txt" "$root/stock-config.txt"
test ! -e "$root/opt/dermpi" -a ! -e "$root/etc/systemd/system/dermpi.service" -a -d "$root/var/lib/dermpi"
echo "ok: undone, and the records' folder is kept"
