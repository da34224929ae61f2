"""What the real drivers run on: a fake picamera2 with gpiozero's mock pins, and a fake USB camera."""

import json
import os
import shutil
import time
from pathlib import Path

import numpy as np

from dermpi.durable import write_durably
from dermpi.hardware.devices import device_from
from dermpi.hardware.interface import Light
from dermpi.hardware.simulated.scenes import plain_scene, slide_scene
from dermpi.station.station import Station

FAKES = Path(__file__).with_name("fake_pi")


class World:
    fakes = FAKES

    def __init__(self, folder):
        self.path, self.facts = folder / "camera.json", {}
        self.environment = {
            "FAKE_CAMERA": str(self.path),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(self.fakes), os.environ.get("PYTHONPATH")])),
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


class UsbWorld(World):
    """A sysfs and a /dev under `root`. `button` is the kernel's end of the last camera's input device."""

    fakes = FAKES.with_name("fake_uvc")

    def __init__(self, folder):
        super().__init__(folder)
        self.root, self.buttons = folder / "root", {}

    def plug(self, number, name="Skin Scope", usb_id="a168:0872", removable="removable"):
        port = self.root / f"sys/devices/usb1/1-{number}"
        (port / f"1-{number}:1.0/input/input9/event{number}").mkdir(parents=True)
        facts = zip(("idVendor", "idProduct"), usb_id.split(":"), strict=True)
        for key, value in (*facts, ("product", name), ("removable", removable)):
            (port / key).write_text(value + "\n")
        (self.root / "dev/input").mkdir(parents=True, exist_ok=True)
        os.mkfifo(events := self.root / f"dev/input/event{number}")
        self.button = self.buttons[number] = os.open(events, os.O_RDWR)
        with (node := self.root / f"dev/video{number}").open("wb") as buffers:
            buffers.truncate(2**24)
        self.set(node=str(node))
        for index in (0, 1):
            (entry := self.root / f"sys/class/video4linux/video{number + index}").mkdir(parents=True)
            (entry / "device").symlink_to(port / f"1-{number}:1.0")
            (entry / "index").write_text(f"{index}\n")

    def unplug(self, number):
        for index in (0, 1):
            shutil.rmtree(self.root / f"sys/class/video4linux/video{number + index}")
        shutil.rmtree(self.root / f"sys/devices/usb1/1-{number}")
        for name in (f"video{number}", f"input/event{number}"):
            (self.root / "dev" / name).unlink()
        os.close(self.buttons.pop(number))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[0] != "Z"
    except OSError:
        return False


def calibrate_through_the_driver(world, settings, light=Light.POLARISED):
    """Shows the fake camera the slide and the white, and darkens it while the ring is off."""
    device = device_from(settings)
    switch = device.ring.show
    device.ring.show = lambda lit: world.set(light=int(lit is not None)) or switch(lit)
    size = tuple(world.facts.get("size", (1012, 760)))
    with Station(device, settings) as station:
        station.set_light(light)
        for step, scene in (("slide", slide_scene(size, 30)), ("white", plain_scene(size))):
            world.show(scene)
            outcome = station.calibrate(step)
    world.set(light=1)
    return outcome
