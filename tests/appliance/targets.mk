# Checks of the appliance that are too slow or too privileged for CI. All but check-neon and check-memory need root.
ARM_TESTS ?= tests/imaging/test_quality.py tests/imaging/test_view.py tests/calibration/test_correction.py \
	tests/retrieval/test_vectors.py tests/retrieval/histogram/test_signature.py tests/retrieval/histogram/test_cascade.py

.PHONY: check-picamera2 check-installer check-hub check-newcomer check-arm check-neon check-memory

check-picamera2:
	tests/appliance/real-picamera2.sh

check-installer:
	tests/appliance/installer.sh bookworm
	tests/appliance/installer.sh trixie

check-hub:
	tests/appliance/hub.sh bookworm
	tests/appliance/hub.sh trixie

check-arm: setup
	PYTHON=$(abspath $(BIN))/python tests/appliance/arm.sh $(ARM_TESTS)

check-neon: setup
	$(BIN)/python -m tests.appliance.neon

check-memory: setup
	$(BIN)/python -m tests.appliance.memory

check-newcomer:
	NUMPY=1.24.2 tests/appliance/newcomer.sh bookworm
	DATA=$(DERMPI_DATA) tests/appliance/newcomer.sh trixie
