"""From a finger on Capture to 24 painted matches, in Chromium, with a simulated 12-megapixel camera.

The clinic's service runs as installed, and is sending a backlog to the real Orthanc as each tap lands.
Every other visit is a follow-up. `python -m benchmarks.bench_screen 10` makes fewer.
"""

import os
import random
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from itertools import cycle
from statistics import median

from playwright.sync_api import sync_playwright

from benchmarks.bench_records import frames
from benchmarks.isolated import isolated_rows, print_rows
from benchmarks.timing import BUILD, DATA, limit_row, milliseconds
from dermpi.care.entities import Lesion, Patient
from dermpi.demo import calibrate_simulator, demo_atlas, unseen_pictures
from dermpi.records.sending.outbox import ArchiveAccount
from dermpi.settings import read_settings
from dermpi.station.station import open_station
from tests.fixtures.archive import Orthanc
from tests.fixtures.browser import launch_chromium
from tests.fixtures.clinic import PASSPHRASE, days_ago, log_in_by_touch, open_vault, visit
from tests.running import DERMPI, until

VISITS, QUICK_LOOKS = 100, 20
BUDGET_MS = 250
FOLDER = BUILD.absolute() / "screen"

# Both times are the browser's own. The end is the frame after the query and all 24 matches have decoded.
_CLOCK = """() => {
  let tapped;
  addEventListener("pointerup", (tap) => (tapped = tap.timeStamp));
  window.painted = new Promise((resolve) => new MutationObserver(async () => {
    const pictures = [...document.querySelectorAll(".tile img, .query img")];
    if (pictures.length !== 25) return;
    await Promise.all(pictures.map((picture) => picture.decode()));
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - tapped)));
  }).observe(document.body, { childList: true }));
}"""


def rows():
    return isolated_rows(__name__)


def tap(page, path, wait):
    """The milliseconds from a tap, made after `wait()`, to its matches. None if the device gave none."""
    page.goto(path)
    page.wait_for_selector("live-view[data-state=live]")
    page.evaluate(_CLOCK)
    wait()
    with page.expect_navigation():
        page.get_by_role("button", name="Capture", exact=True).tap()
    return page.evaluate("painted") if page.locator(".tile img").count() else None


def row(name, times, **notes):
    """The slowest tap counts."""
    shown = [each for each in times if each is not None]
    notes |= {"median_ms": round(median(shown), 1), "taps": len(shown), "retakes": len(times) - len(shown)}
    return limit_row(name, max(shown), "the budget", BUDGET_MS, **notes)


def camera_ms(settings):
    """How long a tap's two pictures take to come from the simulator, with the live view already running."""
    with open_station(read_settings(settings)) as station:
        return round(median(station.preview() and milliseconds(station.capture_both) for _ in range(7)))


def write_settings():
    atlas = demo_atlas(DATA, BUILD / "demo")
    pictures = unseen_pictures(DATA, atlas)
    (path := FOLDER / "settings.toml").write_text(
        f"""atlas.folder = "{atlas.path.absolute()}"
        records.folder = "{FOLDER / "records"}"
        device = {{ camera = "simulated", calibration = "{FOLDER / "calibration"}" }}
        simulator = {{ pictures = "{pictures.absolute()}", width = 4056, height = 3040 }}"""
    )
    calibrate_simulator(read_settings(path))
    return path


def lesions_to_visit(orthanc, count):
    """Their ids. Every other one has a picture from an earlier visit, and those are the backlog."""
    with closing(open_vault(FOLDER / "records")) as vault:
        store, pictures, lesions = vault.store, cycle(frames()), []
        for number in range(count):
            if number % 2:
                with days_ago(90):
                    lesions.append(visit(store, f"Patient {number}", next(pictures), phototype=2).lesion)
            else:
                patient = store.patients.add(Patient(name=f"Patient {number}", phototype=2))
                lesions.append(store.lesions.add(Lesion(patient=patient.id)).id)
        store.outbox.set_account(ArchiveAccount(orthanc.url, orthanc.user, orthanc.password))
    return lesions


def measure(visits=VISITS):
    os.sched_setaffinity(0, range(os.cpu_count()))  # a browser runs beside the service, as on a Pi
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    chance, settings = random.Random(0), write_settings()
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, FOLDER)
        stack.callback((orthanc := Orthanc(FOLDER / "archive").start()).kill)
        lesions, camera = lesions_to_visit(orthanc, visits), camera_ms(settings)
        command = [DERMPI, "--settings", settings, "serve", "--clinic", "--port", "0"]
        environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
        service = stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)
        )
        stack.callback(service.terminate)
        page = launch_chromium(stack.enter_context(sync_playwright())).new_page(
            base_url=service.stdout.readline().split()[-1],
            viewport={"width": 800, "height": 480},
            has_touch=True,
        )
        page.goto("/")
        page.get_by_label("Passphrase").fill(PASSPHRASE)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        log_in_by_touch(page)

        def arrived():
            return orthanc.rest("/statistics")["CountInstances"]

        def until_sending():
            before = arrived()
            until(lambda: arrived() > before)
            time.sleep(chance.uniform(0, 0.2))  # so that taps meet every stage of sending a picture

        times = [tap(page, f"/lesions/{each}/capture", until_sending) for each in lesions]
        yield row("visit_during_sync", times, camera_ms=camera)
        orthanc.kill()
        yield row("quick_look", [tap(page, "/look", lambda: time.sleep(0.5)) for _ in range(QUICK_LOOKS)])


if __name__ == "__main__":
    print_rows(lambda: measure(*map(int, sys.argv[1:])))
