#!/bin/bash
# The steps of newcomer.sh, inside its Debian system.
set -euo pipefail
.ci/install-packages git make curl
cd /home
[ -d dermpi ] || git clone --quiet origin dermpi
git -C dermpi pull --quiet

# demo_works COMMAND...: the page, what it links to, and a search with the model.
demo_works() {
    : >demo.log
    setsid "$@" >demo.log 2>&1 &
    local demo=$! url
    # shellcheck disable=SC2064
    trap "kill -- -$demo" EXIT
    until url=$(grep -o 'http://127[0-9.:]*' demo.log); do
        kill -0 "$demo" || { cat demo.log; exit 1; }
        sleep 1
    done
    curl --fail --silent --location "$url" | grep -o '/static/[^"]*' | while read -r file; do
        curl --fail --silent --output /dev/null "$url$file"
    done
    curl --fail --silent --data-binary "@dermpi/docs/images/screen-live.jpg" --header 'Content-Type: image/jpeg' \
        "$url/api/search" | python3 -c 'import json, sys; assert len(json.load(sys.stdin)["matches"]) == 24'
    trap - EXIT
    kill -- "-$demo"
    wait "$demo" || true
}

installed_works() {
    [ -d venv ] || python3 -m venv venv
    venv/bin/pip uninstall --quiet --yes dermpi 2>/dev/null
    venv/bin/pip install --quiet "$1"
    rm -rf ~/.cache/dermpi
    demo_works venv/bin/dermpi demo --port 0
}

printf '[server]\nport = 0\n' >any-port.toml
for step; do
    case $step in
    wheel)
        python3 -m venv builder
        builder/bin/pip wheel --quiet --no-deps --wheel-dir wheels ./dermpi
        installed_works wheels/dermpi-*.whl
        ;;
    git) installed_works git+file:///home/origin ;;
    demo) DERMPI_SETTINGS=/home/any-port.toml demo_works make -C dermpi demo ;;
    test) make -C dermpi test ;;
    *) echo "There is no step $step." >&2 && exit 2 ;;
    esac
    echo "ok: $step"
done
