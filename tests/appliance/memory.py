"""Memory of the real service and its camera process over 250 taps, with 25,000 cases.

Each tap saves a 12-megapixel picture in each light. Then come a letter, and three filed JPEGs of each size.

Run `python -m tests.appliance.memory [TAPS]`. The camera is the driver on the fake picamera2, whose one
frame stands in for the Pi's DMA buffers. It writes about 10 GB to the temporary folder, and removes them.
"""

import os
import re
import subprocess
import sys
import tempfile
import threading
import time
import urllib.parse
import urllib.request
from http.cookiejar import CookieJar
from pathlib import Path
from statistics import median

import cv2
import urllib3
from msgspec.structs import replace

from benchmarks.augmented import CASES, sources
from benchmarks.timing import DATA
from dermpi.care.entities import Lesion, Patient
from dermpi.hardware.interface import Light
from dermpi.imaging.loader import encode_jpeg, load_image
from dermpi.retrieval.indexing import build_atlas, stored_description
from dermpi.retrieval.methods import all_signatures
from dermpi.settings import Settings
from tests.fixtures.clinic import PASSPHRASE, PIN, open_vault
from tests.hardware.fake_world import World, calibrate_through_the_driver

SIZE = 4056, 3040
UPLOADS = {"uploads of 12 megapixels": SIZE, "uploads of 30 megapixels": (6400, 4700)}
LIMIT_MB, LIMIT_WITH_UPLOADS_MB, MOST_GROWTH_MB = 700, 850, 20


def write_atlas(folder):
    """Only its size matters here, so a few dozen real descriptions repeat."""
    real = [(case, stored_description(all_signatures(), path)) for case, path in sources()[::100]]
    repeated = ((number, *real[number % len(real)]) for number in range(CASES))
    build_atlas(folder, ((replace(case, id=str(n), lesion=str(n)), rows) for n, case, rows in repeated))


def megabytes(pids):
    """Resident memory, with the shared frame counted once, and mapped files as the first process holds them.

    The proportional size of its libraries would shrink whenever another Python ran on the machine.
    """
    return sum(_size(pid, "smaps_rollup", "Pss_Anon|Pss_Shmem") for pid in pids) + _size(
        pids[0], "status", "RssFile"
    )


def _size(pid, file, fields):
    found = re.findall(rf"(?:{fields}):\s+(\d+)", Path(f"/proc/{pid}/{file}").read_text())
    return sum(map(int, found)) * 1024 / 1e6


class Browser:
    def __init__(self, address):
        self.address, self.cookies = address, CookieJar()
        self.opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(self.cookies)
        )

    def get(self, path, data=None, headers=()):
        request = urllib.request.Request(urllib.parse.urljoin(self.address, path), data, dict(headers))
        with self.opener.open(request, timeout=300) as response:
            response.read()
            return response.url

    def post(self, path, **form):
        token = next(cookie.value for cookie in self.cookies if cookie.name == "dermpi_csrf")
        body, kind = urllib3.encode_multipart_formdata(form | {"csrf_token": token})
        return self.get(path, body, {"Content-Type": kind})


def main(folder, taps):
    world = World(folder)
    os.environ |= world.environment | {"STATE_DIRECTORY": str(folder)}
    world.set(size=SIZE, frame_seconds=0.1)
    for light in Light:
        calibrate_through_the_driver(world, Settings(), light)
    scene = cv2.resize(load_image(min((DATA / "isic/full_size").glob("*.jpg"))), SIZE)
    world.show(scene)
    write_atlas(folder / "atlas")
    store = open_vault(folder / "records").store
    nurse = next(user for user in store.users.all() if user.role == "nurse")
    patients = [store.patients.add(Patient(name=f"Patient {number}")) for number in range(taps // 2)]
    lesions = [store.lesions.add(Lesion(patient=patient.id)) for patient in patients]
    store.close()

    command = [Path(sys.executable).with_name("dermpi"), "serve", "--clinic", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
        try:
            browser = Browser(service.stdout.readline().split()[-1])
            browser.post(browser.get("/"), passphrase=PASSPHRASE)
            browser.post("/login", user=nurse.id, pin=PIN)
            browser.get("/camera/preview?after=0")
            samples, done = [], threading.Event()

            def sample():
                while not done.wait(0.05):
                    samples.append(megabytes([service.pid, *world.camera_processes()]))

            threading.Thread(target=sample, daemon=True).start()
            for lesion in lesions:
                for _ in range(2):  # the second is a follow-up
                    browser.get("/camera/preview?after=0")
                    landed = browser.post(page := f"/lesions/{lesion.id}/capture")
                    assert page not in landed, "a retake was asked for"
                browser.post("/login/still-here")
            time.sleep(5)
            capturing, peaks = samples.copy(), {"captures": max(samples)}
            browser.post(f"/lesions/{lesions[0].id}/letter")
            for name, size in UPLOADS.items():
                file, start = ("picture.jpg", encode_jpeg(cv2.resize(scene, size))), len(samples)
                for _ in range(3):
                    assert page not in browser.post(page, picture=file)
                    browser.get(f"/lesions/{lesion.id}")  # which waits until it is saved
                peaks[name] = max(samples[start:])
            time.sleep(2)
            print(f"{_size(service.pid, 'status', 'RssFile'):.0f} MB are mapped files.")
            done.set()
        finally:
            service.terminate()

    fifth = len(capturing) // 5
    early, late = median(capturing[fifth : 2 * fifth]), median(capturing[-fifth:])
    stored = len(list((folder / "records").rglob("*.picture")))
    print(f"{stored} files stored. Median {early:.0f} MB early, {late:.0f} late, {samples[-1]:.0f} last.")
    print("Peaks:", ", ".join(f"{peak:.0f} MB for {name}" for name, peak in peaks.items()))
    assert stored == 2 * len(lesions) * len(Light) + 3 * len(UPLOADS)
    assert peaks["captures"] < LIMIT_MB
    assert max(samples) < LIMIT_WITH_UPLOADS_MB
    assert late - early < MOST_GROWTH_MB


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 250)
