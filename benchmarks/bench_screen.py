"""From a finger on Capture to 24 painted matches, in Chromium, with a simulated 12-megapixel camera."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from msgspec.structs import replace
from playwright.sync_api import Page, sync_playwright

from benchmarks.timing import BUILD, DATA, limit_row
from dermpi.demo import calibrate_simulator, demo_atlas, unseen_pictures
from dermpi.settings import AtlasSettings, DeviceSettings, Settings, SimulatorSettings
from dermpi.station.station import open_station
from dermpi.web.startup import Startup
from tests.fixtures.browser import launch_chromium
from tests.running import serving

TAPS = 20
BUDGET_MS = 300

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


def _tap(page: Page) -> float | None:
    """None if the device asked for a retake."""
    page.goto("/look")
    page.wait_for_selector("live-view[data-state=live]")
    page.evaluate(_CLOCK)
    page.wait_for_timeout(500)
    with page.expect_navigation():
        page.get_by_role("button", name="Capture", exact=True).tap()
    return page.evaluate("painted") if "/results/" in page.url else None


def measure(settings: Settings, taps: int = TAPS) -> list[float]:
    calibrate_simulator(settings)
    with (
        open_station(settings) as station,
        serving(Startup(settings, station, None)) as url,
        sync_playwright() as playwright,
    ):
        page = launch_chromium(playwright).new_page(
            base_url=url, viewport={"width": 800, "height": 480}, has_touch=True
        )
        times = [_tap(page) for _ in range(taps)]
    return [each for each in times if each is not None]


def rows() -> Iterator[dict[str, Any]]:
    pinned = os.sched_getaffinity(0)
    # A browser runs beside the service, as on a Pi.
    os.sched_setaffinity(0, os.sched_getaffinity(os.getppid()))
    try:
        atlas = demo_atlas(DATA, BUILD / "demo")
        with tempfile.TemporaryDirectory() as folder:
            settings = replace(
                Settings(),
                atlas=AtlasSettings(folder=atlas.path),
                device=DeviceSettings(camera="simulated", calibration=Path(folder)),
                simulator=SimulatorSettings(pictures=unseen_pictures(DATA, atlas), width=4056, height=3040),
            )
            times = measure(settings)
    finally:
        os.sched_setaffinity(0, pinned)
    notes = {"slowest_ms": round(max(times), 1), "taps": len(times), "cases": len(atlas)}
    yield limit_row("tap_to_results", median(times), "the budget", BUDGET_MS, **notes)
