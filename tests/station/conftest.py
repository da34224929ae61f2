import shutil

import pytest

from dermpi.settings import DeviceSettings, Settings, SimulatorSettings
from dermpi.station.station import open_station
from tests.running import until


def simulated(folder, seed=0, **device):
    return Settings(
        device=DeviceSettings(camera="simulated", calibration=folder, **device),
        simulator=SimulatorSettings(seed=seed, width=1200, height=900),
    )


@pytest.fixture(scope="session")
def calibration(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibration")
    with open_station(simulated(folder)) as station:
        station.calibrate("slide")
        station.calibrate("white")
    return folder


@pytest.fixture
def start(tmp_path):
    """start(...) opens a simulated station on this test's folder, as after a restart."""
    stations = []

    def start(**options):
        stations.append(open_station(simulated(tmp_path, **options)))
        until(lambda: stations[-1].status().camera == "ready")
        return stations[-1]

    yield start
    for station in stations:
        station.close()


@pytest.fixture
def calibrated(calibration, tmp_path, start):
    shutil.copytree(calibration, tmp_path, dirs_exist_ok=True)
    return start()
