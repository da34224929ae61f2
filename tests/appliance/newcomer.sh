#!/bin/bash
# In a fresh Debian system, does what the README tells a newcomer to, with a clone of the last commit.
# Usage: newcomer.sh SUITE [STEP...]. NUMPY pins a version, and DATA names a folder of real pictures.
set -euo pipefail
# shellcheck source=tests/appliance/debian-root.sh
. "$(dirname "$0")/debian-root.sh"
fresh_root "$1" "newcomer-$1"
shift
(($#)) || set -- wheel git demo test

mkdir -p "$root/home/shared"
rm -rf "$root/home/origin"
git clone --quiet --bare "$project" "$root/home/origin"
echo "${NUMPY:+numpy==$NUMPY}" >"$root/home/constraints.txt"
inside ${DATA:+--bind-ro "$(readlink -f "$DATA"):/home/shared/data"} --setenv PIP_CONSTRAINT=/home/constraints.txt \
    --capability all /src/tests/appliance/newcomer-steps.sh "$@"
