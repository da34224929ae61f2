"""What a frame of the live view costs: corrected, judged and encoded, on real pictures."""

import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import cv2

from benchmarks.timing import DATA, limit_row
from dermpi.imaging.loader import load_image
from dermpi.settings import DeviceSettings, Settings, SimulatorSettings
from dermpi.station.station import Station, open_station
from tests.hardware.fake_world import World, calibrate_through_the_driver

FRAMES = 250
BUDGET_MS = 1000 / 25 / 2  # 25 frames a second on half a core
SENSOR = 4056, 3040


def rows() -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        yield _simulated(Path(folder))
        yield _through_the_driver(Path(folder))


def _simulated(folder: Path) -> dict[str, Any]:
    settings = Settings(
        device=DeviceSettings(camera="simulated", calibration=folder),
        simulator=SimulatorSettings(pictures=DATA / "ham10000/originals"),
    )
    with open_station(settings) as station:
        station.calibrate("slide")
        station.calibrate("white")
        return _watched("preview_frame", station)


def _through_the_driver(folder: Path) -> dict[str, Any]:
    """The Pi's driver on a fake 12-megapixel camera, whose own process is not counted but sets the pace."""
    world, settings = World(folder), Settings(device=DeviceSettings(calibration=folder))
    with mock.patch.dict(os.environ, world.environment):
        world.set(size=SENSOR)
        calibrate_through_the_driver(world, settings)
        world.show(cv2.resize(load_image(min((DATA / "isic/full_size").glob("*.jpg"))), SENSOR))
        with open_station(settings) as station:
            return _watched("preview_frame_from_driver", station)


def _watched(name: str, station: Station) -> dict[str, Any]:
    def watch(frames: int) -> None:
        number = 0
        for _ in range(frames):
            preview = station.preview(number, timeout=60)
            assert preview
            number = preview.number

    watch(10)
    assert station.status().calibration.state == "ok"
    cpu, wall = time.process_time(), time.monotonic()
    watch(FRAMES)
    cpu, wall = time.process_time() - cpu, time.monotonic() - wall
    pace = {"frames_a_second": round(FRAMES / wall, 1), "share_of_a_core": round(cpu / wall, 3)}
    return limit_row(name, 1000 * cpu / FRAMES, "the budget", BUDGET_MS, **pace)
