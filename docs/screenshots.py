"""Redraw the manual's pictures, from the synthetic atlas alone: python -m docs.screenshots [device] [hub]"""

import io
import os
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from dermpi.atlas.diagnoses import Diagnosis
from dermpi.demo import calibrate_simulator, demo_atlas
from dermpi.hardware.simulated.lesions import draw_lesion
from dermpi.retrieval.search import Searcher
from dermpi.settings import AtlasSettings, DeviceSettings, Settings, SimulatorSettings
from dermpi.station.station import open_station
from dermpi.web.startup import Startup
from docs.drawn_hub import drawn_hub, refer
from tests.fixtures.archive import ISOLATED, is_isolated
from tests.fixtures.browser import launch_chromium
from tests.fixtures.staff import log_in_by_keyboard
from tests.running import serving

IMAGES = Path(__file__).with_name("images")


def keep(page: Page, name: str) -> None:
    page.wait_for_load_state()
    IMAGES.mkdir(exist_ok=True)
    Image.open(io.BytesIO(page.screenshot())).convert("RGB").save(
        IMAGES / f"screen-{name}.jpg", quality=88, subsampling=0
    )


def device() -> None:
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(
            atlas=AtlasSettings(folder=demo_atlas(None, Path(folder)).path),
            device=DeviceSettings(camera="simulated", calibration=Path(folder)),
            simulator=SimulatorSettings(seed=2),
        )
        calibrate_simulator(settings)
        with (
            open_station(settings) as station,
            serving(Startup(settings, station, None)) as url,
            sync_playwright() as playwright,
        ):
            page = launch_chromium(playwright).new_page(
                viewport={"width": 800, "height": 480}, has_touch=True
            )
            page.goto(url)
            page.wait_for_selector("live-view[data-state=live]")
            keep(page, "live")
            page.get_by_role("button", name="Capture", exact=True).tap()
            page.wait_for_selector(".tile")
            keep(page, "results")


def hub() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        searcher = Searcher(demo_atlas(None, Path(folder)))
        with drawn_hub(Path(folder), searcher) as (address, (site, _)):
            picture = draw_lesion(Diagnosis.MELANOMA, 2, (1014, 760))
            lesion = refer(site, searcher, 3, [picture, picture])
            page = launch_chromium(playwright).new_page(viewport={"width": 1440, "height": 900})
            page.goto(address)
            log_in_by_keyboard(page)
            page.goto(f"{address}/cases/{lesion}")
            page.locator("[name=diagnosis]").select_option("melanoma")
            page.get_by_label("Excise").check()
            page.wait_for_load_state("networkidle")
            keep(page, "review")


if __name__ == "__main__":
    if not is_isolated():  # Orthanc listens on every interface
        os.execvp(ISOLATED[0], [*ISOLATED, sys.executable, "-m", "docs.screenshots", *sys.argv[1:]])
    for draw in (device, hub):
        if draw.__name__ in sys.argv[1:] or not sys.argv[1:]:
            draw()
