PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export DERMPI_DATA ?= ../shared/data

# Debian's names. Reports need the fonts, and the tests need the rest.
REPORT_PACKAGES := fonts-noto-core fonts-noto-cjk
TEST_PACKAGES := chromium cups-ipp-utils dbus-daemon libatomic1 poppler-utils openssl dicom3tools iproute2 gcc libc6-dev openscad tzdata
ARCHIVE_PACKAGES := orthanc orthanc-dicomweb orthanc-postgresql
REGION_PACKAGES := nginx postgresql

.PHONY: setup orthanc region archive handpiece catalogues demo demo-clinic demo-network lint quick test test-training soak bench

setup: $(VENV)/installed
	.ci/install-packages $(REPORT_PACKAGES) $(TEST_PACKAGES)

# Apart from `setup`, so that the demo installs no server.
orthanc:
	.ci/install-packages $(ARCHIVE_PACKAGES)

# The servers of the fleet's trial, which starts its own copies of them.
region: orthanc
	.ci/install-packages $(REGION_PACKAGES)

$(VENV)/installed: pyproject.toml
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || .ci/install-packages python3-venv
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/dermpi demo $(if $(ATLAS),--atlas "$(ATLAS)")

demo-clinic: setup
	$(BIN)/dermpi demo --clinic $(if $(ATLAS),--atlas "$(ATLAS)")

demo-network: setup orthanc
	$(BIN)/dermpi demo-network $(if $(ATLAS),--atlas "$(ATLAS)")

archive: $(VENV)/installed orthanc
	$(BIN)/dermpi archive $(if $(ARCHIVE),--data "$(ARCHIVE)")

handpiece: $(VENV)/installed
	.ci/install-packages openscad
	$(BIN)/python docs/handpiece/export.py build/handpiece $(SET)

# Brings each language's file up to date with the source. NEW=fr starts one.
TRANSLATIONS := device/dermpi/translations
catalogues: $(VENV)/installed
	mkdir -p build
	$(BIN)/pybabel -q extract -F $(TRANSLATIONS)/babel.cfg --add-location file -o build/messages.pot device/dermpi
	$(if $(NEW),$(BIN)/pybabel init -i build/messages.pot -o $(TRANSLATIONS)/$(NEW).po -l $(NEW))
	for po in $(TRANSLATIONS)/*.po; do \
	  $(BIN)/pybabel -q update -i build/messages.pot -o $$po -l $$(basename $$po .po) \
	    --no-wrap --no-fuzzy-matching --ignore-obsolete --ignore-pot-creation-date || exit; \
	done

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/shellcheck -x .ci/* systemd/*.sh systemd/hub/dermpi-hub tests/appliance/*.sh

# The markers come from each test's fixtures: see tests/fixtures/kinds.py.
quick: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --dist loadfile -m 'not (pi or soak or browser or server or costly)'

# Compiling first keeps the test processes from each compiling the same kernels.
test: lint region
	$(BIN)/dermpi compile
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --dist loadfile

# Apart from `test`, because torch is a download of several gigabytes.
test-training: setup
	$(BIN)/pip install --quiet --editable '.[train]'
	$(BIN)/pytest tests/research/training

soak: setup region
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --dist loadfile -m soak

bench: setup region
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks $(ONLY)

include tests/appliance/targets.mk
