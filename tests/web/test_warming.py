"""Nothing slow is left for the first patient."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from dermpi.imaging.loader import save_image
from tests.web.patients.desk import mole

COMPILE = """
import json
from dermpi.cli.main import main
from tests.kernels import forms_in_use
main(["compile"], standalone_mode=False)
print(json.dumps(sorted(forms_in_use())))
"""
SEARCH = """
import json, sys
from dermpi.cli.main import main
main(["search", sys.argv[1], "--atlas", sys.argv[2]], standalone_mode=False)
print(json.dumps(sorted(sys.modules)))
"""


def last_line_of(*arguments):
    run = subprocess.run(
        [sys.executable, *arguments], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout.splitlines()[-1])


def test_a_first_visit_compiles_nothing_and_imports_no_package(small_atlas, calibration_folder, tmp_path):
    compiled = last_line_of("-c", COMPILE)
    calibration = shutil.copytree(calibration_folder, tmp_path / "calibration")
    visit = last_line_of("-m", "tests.web.first_visit", small_atlas.path, calibration, tmp_path)
    assert len(visit["loaded_at_start"]) > 10
    assert set(visit["loaded_at_start"]) <= set(compiled)
    assert visit["late_kernels"] == []
    assert visit["loaded_early"] == []
    # A library may still load a plug-in of its own, in milliseconds.
    late = set(visit["late_modules"]) - sys.stdlib_module_names
    assert [name for name in late if "." not in name or name.startswith("dermpi.")] == []


def test_a_cold_search_loads_neither_the_compiler_nor_scipys_algebra(small_atlas, tmp_path):
    save_image(picture := tmp_path / "mole.jpg", mole())
    for _ in range(2):  # the first may compile
        modules = last_line_of("-c", SEARCH, picture, small_atlas.path)
    assert {"dermpi.imaging.sharpness", "dermpi.retrieval.vector_scans"} <= set(modules)
    assert not {"numba.np.arraymath", "scipy.linalg"} & set(modules)
