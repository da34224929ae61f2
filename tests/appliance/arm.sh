#!/bin/bash
# Resolves the aarch64 wheels for both OS versions, as an update does, and runs tests on an emulated Pi 4 core.
set -euo pipefail
# shellcheck source=tests/appliance/debian-root.sh
. "$(dirname "$0")/debian-root.sh"
root=$roots/bookworm-arm64
mkdir -p "$root/stick"
openssl ecparam -genkey -name prime256v1 -noout -out "$root/private.pem"
"$project/systemd/make-update.sh" "$root/private.pem" "$root/stick"
rm -rf "$root/wheels" "$root/site"
mkdir "$root/wheels"
tar -C "$root/wheels" -xf "$root/stick/dermpi-update.tar"
echo "ok: the wheels resolve for Bookworm and Trixie"

libraries=$root/usr/lib/aarch64-linux-gnu
if [ ! -d "$libraries/openblas-pthread" ]; then
    debootstrap --foreign --arch=arm64 --variant=minbase --include="$(paste -sd, "$project/systemd/numpy-packages")" \
        bookworm "$root" ${MIRROR:+"$MIRROR"} >/dev/null
    for package in "$root"/var/cache/apt/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -C "$root" -x --keep-directory-symlink
    done
    # As update-alternatives would, had the packages' scripts run.
    for name in libblas.so.3 liblapack.so.3 libopenblas.so.0; do ln -sf "openblas-pthread/$name" "$libraries/$name"; done
fi
# qemu looks in the root first. onnxruntime crashes on reading an x86 machine's own cpuinfo.
[ ! -L "$root/proc" ] || rm "$root/proc"
mkdir -p "$root/proc"
for core in $(seq 0 $(($(nproc --all) - 1))); do
    printf 'processor\t: %s\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\n' "$core"
    printf 'CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n'
done >"$root/proc/cpuinfo"
platforms=(--platform manylinux2014_aarch64)
for minor in $(seq 17 36); do platforms+=(--platform "manylinux_2_${minor}_aarch64"); done
"${PYTHON:-python3}" -m pip install --quiet --no-warn-conflicts --target "$root/site" --only-binary=:all: --python-version 3.11 \
    "${platforms[@]}" --find-links "$root/wheels" numpy==1.24.2 "$root"/wheels/dermpi-*.whl \
    pytest hypothesis urllib3 matplotlib scikit-image scikit-learn
rm -r "$root"/site/numpy* # it only steered pip: a device runs apt's
cd "$project"
# shellcheck disable=SC2046 # one assignment a line
env $(grep _THREADS= systemd/environment) \
    DERMPI_DATA=/nonexistent PYTHONPATH="$root/site:$root/usr/lib/python3/dist-packages" PYTHONDONTWRITEBYTECODE=1 \
    qemu-aarch64-static -cpu cortex-a72 -L "$root" \
    "$root/usr/bin/python3" -m pytest -q -p no:cacheprovider "$@"
