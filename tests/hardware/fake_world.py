"""A Raspberry Pi for the real driver to run on: the fake picamera2, and gpiozero's mock pins."""

import json
import os
import time
from pathlib import Path

import numpy as np

from dermpi.durable import write_durably
from dermpi.hardware.devices import device_from
from dermpi.hardware.simulated.scenes import plain_scene, slide_scene
from dermpi.station.station import Station

FAKES = Path(__file__).with_name("fake_pi")


class World:
    def __init__(self, folder):
        self.path, self.facts = folder / "camera.json", {}
        self.environment = {
            "FAKE_CAMERA": str(self.path),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(FAKES), os.environ.get("PYTHONPATH")])),
            "GPIOZERO_PIN_FACTORY": "mock",
        }
        self.set()

    def set(self, **facts):
        self.facts |= facts
        write_durably(self.path, json.dumps(self.facts).encode())

    def show(self, picture):
        np.save(scene := self.path.with_name(f"scene-{time.time_ns()}.npy"), picture)
        self.set(scene=str(scene))

    def calls(self, name):
        log = self.path.with_suffix(".log")
        calls = map(json.loads, log.read_text().splitlines() if log.exists() else [])
        return [call for call in calls if call["call"] == name]

    def camera_processes(self):
        return [call["pid"] for call in self.calls("open") if is_running(call["pid"])]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[0] != "Z"
    except OSError:
        return False


def calibrate_through_the_driver(world, settings):
    """Shows the fake camera the slide and the white, and darkens it while the ring is off."""
    device = device_from(settings)
    switch = device.ring.show
    device.ring.show = lambda light: world.set(light=int(light is not None)) or switch(light)
    size = tuple(world.facts.get("size", (1012, 760)))
    with Station(device, settings) as station:
        for step, scene in (("slide", slide_scene(size, 30)), ("white", plain_scene(size))):
            world.show(scene)
            outcome = station.calibrate(step)
    world.set(light=1)
    return outcome
