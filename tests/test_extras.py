"""A device installs no extra."""

import os
import re
import subprocess
import sys
from importlib import metadata

import pytest
from packaging.requirements import Requirement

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


def test_opening_the_records_loads_neither_the_compiler_nor_the_networks():
    program = "import sys, dermpi.records.store; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numba", "onnxruntime"} & set(loaded)


def installed_with(name, extras=()):
    """The names of a package and of all that installing it brings."""
    package = metadata.distribution(name)
    names = {package.name}
    for each in map(Requirement, package.requires or ()):
        if not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            names |= installed_with(each.name, each.extras)
    return names


def test_a_new_devices_checklist_needs_only_what_its_guide_installs(request):
    guide = (request.config.rootpath / "docs/guides/bring-up.md").read_text()
    added = re.search("pip install (.*)", guide)[1].split()
    present = set().union(*map(installed_with, ["dermpi", "gpiozero", *added]))  # a Pi has gpiozero from apt
    absent = [
        name for name, owners in metadata.packages_distributions().items() if present.isdisjoint(owners)
    ]
    program = f"import sys, pytest; sys.modules |= dict.fromkeys({absent}); sys.exit(pytest.main())"
    subprocess.run(
        [sys.executable, "-c", program, "--collect-only", "-m", "pi", *re.findall(r"tests/\S+", guide)],
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        cwd=request.config.rootpath,
        check=True,
    )


def test_a_hub_with_recipients_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(DermpiError, match=r"pip install '\.\[hub\]'"):
        Recipient("duty", "mailto://127.0.0.1")
