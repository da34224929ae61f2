"""A local trial on a device's own screen."""

from datetime import date, timedelta

from playwright.sync_api import expect

from dermpi.atlas.diagnoses import Diagnosis
from dermpi.care.entities import Lesion, Role
from dermpi.care.events import Capture, Histology
from dermpi.clinic import deciding
from tests.fixtures.browser import assert_accessible, type_by_touch
from tests.fixtures.clinic import days_ago, log_in_by_touch, noise
from tests.fixtures.outcomes import judged


def test_a_blind_miss_is_one_tap_from_its_lesion(app, desk, calm, open_screen, tmp_path):
    page = open_screen(app)

    def look(name):
        assert_accessible(page)
        page.screenshot(path=tmp_path / f"{name}.png")

    log_in_by_touch(page, Role.ADMINISTRATOR)
    page.goto("/settings/silent-mode")
    page.get_by_text("After the decision", exact=True).tap()
    look("setting")
    with page.expect_navigation():
        page.get_by_role("button", name="Save").tap()
    examination = desk.new_lesion(desk.patient())
    page.goto(f"/results/{examination.id}")
    expect(page.get_by_role("heading", name="Silent mode")).to_be_visible()
    look("results")

    desk.decide(capture := desk.stored(examination), "no_action")
    deciding.add_histology(desk.store, Histology(lesion=capture.lesion, diagnosis=Diagnosis.MELANOMA))
    page.goto("/outcomes")
    expect(page.get_by_role("columnheader", name="The decision, made blind")).to_be_visible()
    look("figures")
    page.goto("/outcomes/missed")
    look("missed")
    page.get_by_role("link", name="Melanoma").tap()
    page.wait_for_url(f"**/lesions/{capture.lesion}")


def pictured(desk, margin):
    lesion = Lesion(patient=desk.patient().id)
    return desk.store.captures.add(
        Capture(lesion=lesion.id), noise(), shown=judged(margin), new_lesion=lesion
    )


def test_a_share_of_few_lesions_stresses_its_interval(app, desk, open_screen, tmp_path):
    for number in range(20):
        lesion = pictured(desk, 1).lesion
        found = Diagnosis.NAEVUS if number else Diagnosis.MELANOMA
        deciding.add_histology(desk.store, Histology(lesion=lesion, diagnosis=found))
    page = open_screen(app)
    log_in_by_touch(page, Role.CLINICIAN)
    page.goto("/outcomes")
    assert_accessible(page)
    page.screenshot(path=tmp_path / "figures.png")
    for row, stressed, other in (
        ("Of all cancers", ".interval", "strong"),
        ("Of benign", "strong", ".interval"),
    ):
        cell = page.get_by_role("row", name=row).get_by_role("cell").first
        assert cell.locator(stressed).bounding_box()["height"] > cell.locator(other).bounding_box()["height"]


def test_the_export_is_of_the_days_that_were_tapped_in(app, desk, open_screen, stick):
    for days in (30, 0):
        with days_ago(days):
            pictured(desk, 1)
    page = open_screen(app)
    log_in_by_touch(page, Role.CLINICIAN)
    page.goto("/outcomes")
    page.get_by_label("First pictured from").tap()
    expect(page.locator("touch-keyboard")).to_be_visible(timeout=2000)
    type_by_touch(page.get_by_label("First pictured from"), str(date.today() - timedelta(7)))
    page.get_by_role("button", name="Export CSV").tap()
    expect(page.get_by_text("is on the USB stick")).to_be_visible()
    (sheet,) = stick.iterdir()
    assert len(sheet.read_text().splitlines()) == 2


def test_with_no_audits_a_threshold_shows_its_cost_and_is_chosen_and_undone(
    app, desk, open_screen, screen_size
):
    for margin in (1, -0.7, -2.2, -5):
        capture = pictured(desk, margin)
        if margin != -5:
            found = Diagnosis.MELANOMA if margin > -1 else Diagnosis.NAEVUS
            deciding.add_histology(desk.store, Histology(lesion=capture.lesion, diagnosis=found))
    page = open_screen(app, screen_size)
    log_in_by_touch(page, Role.CLINICIAN)
    page.goto("/outcomes/threshold")
    assert_accessible(page)
    for name, cost, shift in (("More cautious by 1.0", "up to 500", -1), ("The model's own", "up to 250", 0)):
        row = page.get_by_role("row", name=name)
        button, table = row.get_by_role("button").bounding_box(), page.locator(".wide-table").bounding_box()
        assert button["x"] + button["width"] <= table["x"] + table["width"]
        assert row.get_by_role("cell").last.inner_text() == cost
        row.get_by_role("button").tap()
        with page.expect_navigation():
            page.get_by_role("button", name="Use this threshold").tap()
        assert desk.store.programme.point.shift == shift
