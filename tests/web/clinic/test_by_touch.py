"""The first run and the settings, in Chromium, with no keyboard but the page's."""

from playwright.sync_api import expect

from dermpi.care.entities import Patient, Role
from dermpi.records.upkeep.backup import back_up
from dermpi.storage import clock
from dermpi.storage.keys import KeyFile
from tests.fixtures.browser import assert_accessible, type_by_touch
from tests.fixtures.clinic import PASSPHRASE, PIN, days_ago, log_in_by_touch, ruin, visit


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name)).last.tap()
    assert_accessible(page)


def fill(page, **texts):
    for name, text in texts.items():
        type_by_touch(page.locator(f"[name={name}]"), text)


def test_first_run_then_the_next_morning(open_screen, start_app, screen_size, tmp_path):
    page = open_screen(start_app(), screen_size)
    assert_accessible(page)
    press(page, "Begin")
    press(page, "Yes, it is right")
    fill(page, clinic="Hill", passphrase="elm ox jam", passphrase_again="elm ox jam")
    press(page, "Next")
    key = "".join(page.locator(".recovery-key").inner_text().split())
    press(page, "I have a copy")
    fill(page, recovery_key=key.lower())
    press(page, "Next")
    assert not (tmp_path / "data").exists()
    fill(page, name="Lead", pin=PIN, pin_again=PIN)
    press(page, "Finish")
    expect(page.get_by_text("The device is set up")).to_be_visible()
    assert KeyFile.read(tmp_path / "data/records/1").recover(key)

    page = open_screen(start_app(), screen_size)
    fill(page, passphrase="elm ox jam")
    press(page, "Unlock")
    for digit in PIN:
        page.locator(f'pin-pad [data-key="{digit}"]').tap()
    press(page, "Enter")
    press(page, "Yes, it is right")
    expect(page.get_by_role("navigation", name="Main")).to_be_visible()


def test_settings_are_accessible_and_a_backup_runs(open_screen, app, store, stick, system, screen_size):
    visit(store)
    back_up(store, stick)
    (system / "nmcli.says").write_text("*:70:WPA2:Clinic\n")
    page = open_screen(app, screen_size)
    assert_accessible(page)
    log_in_by_touch(page, Role.ADMINISTRATOR)
    for path in ("users", "users/new", "clinic", "audit", "wifi", "restore", "power", "clock"):
        page.goto(f"/settings/{path}")
        assert_accessible(page)
    page.get_by_role("button", name="No, set it").tap()
    assert_accessible(page)
    page.goto("/settings/backup")
    page.get_by_role("button", name="Back up now").tap()
    expect(page.get_by_text("Every record is on the stick")).to_be_visible()
    assert_accessible(page)


def test_an_idle_screen_locks_itself(open_screen, app):
    page = open_screen(app)
    page.clock.install()
    log_in_by_touch(page)
    page.goto("/settings")
    app.extensions["clinic"].logins.idle_seconds = 0
    page.clock.fast_forward("05:01")
    expect(page.get_by_text("PIN of Nurse")).to_be_visible()


def test_salvage_a_corrected_clock_and_a_change_of_key(open_screen, store, stick, start_app, monkeypatch):
    with days_ago(-30):
        visit(store)
        store.patients.add(Patient(name="Never Seen"))
        back_up(store, stick)
    ruin(store, "patients")
    monkeypatch.setattr(clock, "boot", lambda: "another power-on")
    page = open_screen(start_app())
    page.locator("[name=passphrase]").fill(PASSPHRASE)
    press(page, "Unlock")
    page.get_by_role("button", name="Salvage").tap()
    expect(page.get_by_text("but not all")).to_be_visible(timeout=60_000)
    press(page, "Continue")
    log_in_by_touch(page, Role.ADMINISTRATOR)
    expect(page.get_by_text("30 days ahead")).to_be_visible()
    press(page, "Yes, it is right")
    page.goto("/settings/backup")
    expect(page.get_by_text("found by the words")).to_be_visible()
    assert_accessible(page)
    page.goto("/settings/passphrase")
    assert_accessible(page)


def test_a_long_name_in_the_audit_log_breaks_no_other_word(open_screen, app, store, screen_size, tmp_path):
    store.users.add("Abcdefghij" * 8, Role.NURSE, PIN)
    page = open_screen(app, screen_size)
    log_in_by_touch(page, Role.ADMINISTRATOR)
    page.goto("/settings/audit")
    page.screenshot(path=tmp_path / "audit.png")
    expect(page.get_by_role("cell", name="Administrator").first).to_be_visible()
    assert_accessible(page)
