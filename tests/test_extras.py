"""A device installs no extra."""

import os
import subprocess
import sys

import pytest

from dermpi import extras
from dermpi.errors import DermpiError
from dermpi.hub.alerts.recipients import Recipient


def test_evaluating_names_its_extra_before_it_reads_anything(dermpi, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = dermpi("evaluate", "--atlas", tmp_path)
    assert (result.exit_code, "pip install '.[research]'" in result.stderr) == (1, True)


def test_a_device_without_any_extra_passes_the_installers_check(tmp_path):
    absent = sorted({name for names in extras.MODULES.values() for name in names} | {"skimage"})
    program = f"import sys; sys.modules |= dict.fromkeys({absent}); from dermpi.cli.main import main; main()"
    environment = os.environ | {"STATE_DIRECTORY": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program, "device", "prepare"], env=environment, check=True)


def test_a_hub_with_recipients_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(DermpiError, match=r"pip install '\.\[hub\]'"):
        Recipient("duty", "mailto://127.0.0.1")
