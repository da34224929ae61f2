"""Thousands of captures through the running service, with sync, through camera stalls and kills.

The camera is the real driver on the fake picamera2. The service is killed only during the first fifth, so
that one process then lives long enough to show a leak.
"""

import io
import random
import shutil
import threading
import time
from collections import Counter
from contextlib import suppress
from statistics import median

import numpy as np
import pytest
import urllib3
from pydicom import dcmread

from dermpi.atlas.diagnoses import Diagnosis
from dermpi.hardware.simulated.lesions import draw_lesion
from dermpi.records.entities import Action, Role, new_id
from dermpi.records.outbox import ArchiveAccount
from dermpi.records.verification import verify
from dermpi.settings import DeviceSettings, Settings
from dermpi.sync.objects import read_fact
from tests.fixtures.clinic import open_vault
from tests.hardware.fake_world import World, calibrate_through_the_driver, eventually
from tests.soak.appliance import Appliance, CameraFaultError

pytestmark = pytest.mark.isolated

SIZE = 640, 480
LESIONS_A_PATIENT, FOLLOW_UP_EVERY, NEW_SCENE_EVERY = 3, 10, 50
CAMERA_FAULTS = "crashes", "stalled", "deadlocks"


class Trial:
    def __init__(self, folder, atlas, orthanc, monkeypatch):
        self.world, self.orthanc, self.chance = World(folder), orthanc, random.Random(0)
        for name, value in self.world.environment.items():
            monkeypatch.setenv(name, value)
        self.world.set(size=SIZE, frame_seconds=0.003)
        calibrate_through_the_driver(
            self.world, Settings(device=DeviceSettings(calibration=folder / "calibration"))
        )
        shutil.copytree(atlas.path, folder / "atlas")
        self.store = open_vault(folder / "records").store
        self.store.outbox.set_account(ArchiveAccount(orthanc.url, orthanc.user, orthanc.password))
        nurse = next(user for user in self.store.users.all() if user.role is Role.NURSE)
        self.appliance = Appliance(folder, nurse.id)
        self.captures, self.decisions, self.waits, self.faults = [], [], [], Counter()
        self._patients, self._patient, self._lesion = 0, None, None

    def examine(self):
        """One more capture and its decision. Each is noted only once the screen has acknowledged it."""
        number, ask = len(self.captures), self.appliance.ask
        if number % NEW_SCENE_EVERY == 0:
            self.world.show(draw_lesion(Diagnosis.NAEVUS, number // NEW_SCENE_EVERY % 3 + 1, SIZE))
        if number % LESIONS_A_PATIENT == 0:
            self._patients += 1
            self._patient = self.appliance.new_patient(self._patients)
        path = f"/patients/{self._patient}/new-lesion?view=front&x=0.56&y=0.25"
        if number % FOLLOW_UP_EVERY == 1:
            path = f"/lesions/{self._lesion}/capture"
        capture, self._lesion, seconds = self.appliance.capture(path)
        self.captures.append(capture)
        self.waits.append(seconds)
        if number % 4 == 0:
            action = Action.REFER if number % 20 == 0 else Action.REVIEW
            form = {"id": new_id(), "capture": capture, "action": action, "months": 3}
            ask(f"/lesions/{self._lesion}/decision", 303, **form)
            self.decisions.append(form["id"])

    def kill_the_service(self):
        killer = threading.Timer(self.chance.uniform(0, 0.5), self.appliance.process.kill)
        killer.start()
        with suppress(urllib3.exceptions.HTTPError):
            while True:
                self.examine()
        killer.join()
        self.faults["service killed"] += 1
        self.appliance.start()

    def upset_the_camera(self):
        fault = CAMERA_FAULTS[sum(self.faults[f"camera {each}"] for each in CAMERA_FAULTS) % 3]
        self.world.set(**{fault: True})
        eventually(lambda: b'"fault"' in self._camera_state())
        self.world.set(**{fault: False})
        self.faults[f"camera {fault}"] += 1
        with suppress(CameraFaultError):  # it may already have been trying again
            self.examine()
        eventually(lambda: b'"ready"' in self._camera_state())

    def kill_the_archive(self):
        self.orthanc.kill()
        self.faults["archive killed"] += 1
        for _ in range(3):
            self.examine()
        self.orthanc.start()

    def wait_until_sent(self):
        self.appliance.ask("/settings/archive/now", 303, now="")
        while self.store.outbox.backlog().waiting:
            self.appliance.ask("/login/still-here", 204, now="")
            left, deadline = self.store.outbox.backlog().waiting, time.monotonic() + 240
            while left and self.store.outbox.backlog().waiting == left:
                assert time.monotonic() < deadline, self.store.outbox.contact
                time.sleep(0.2)

    def assert_nothing_lost(self):
        verdict = verify(self.store)
        assert (verdict.damaged, verdict.faults) == ([], [])
        assert set(self.captures) <= set(verdict.captures)
        archived = Counter()
        for instance in self.orthanc.rest("/instances"):
            fact = read_fact(data := self.orthanc.rest(f"/instances/{instance}/file"))
            if (fact.kind, fact.event) in (("capture", "added"), ("decision", "added")):
                archived[fact.record.id] += 1
            if (fact.kind, fact.event) == ("capture", "added"):
                sent = dcmread(io.BytesIO(data)).pixel_array
                assert np.array_equal(sent, self.store.captures.picture(fact.record.id))
        assert {*verdict.captures, *self.decisions} <= set(archived)
        assert set(archived.values()) == {1}

    def _camera_state(self):
        return self.appliance.ask("/camera/preview?after=0", 200, 204).headers["X-Camera"].encode()


@pytest.fixture
def trial(tmp_path, small_atlas, orthanc, monkeypatch):
    trial = Trial(tmp_path, small_atlas, orthanc, monkeypatch)
    trial.appliance.start()
    yield trial
    trial.appliance.kill()
    trial.store.close()
    assert "Traceback" not in trial.appliance.log.read_text()


def run(trial, count, kills, upsets):
    """The service's vitals after each capture of its last life."""
    due = [(count // 5 * each // kills, trial.kill_the_service) for each in range(kills)]
    for mishap, offset in ((trial.upset_the_camera, 0.3), (trial.kill_the_archive, 0.7)):
        due += [(int(count * (each + offset) / upsets), mishap) for each in range(upsets)]
    due.sort(key=lambda each: -each[0])
    vitals = {}
    while len(trial.captures) < count:
        trial.examine()
        while due and due[-1][0] < len(trial.captures):
            due.pop()[1]()
        if len(trial.captures) > count // 5:
            vitals[len(trial.captures) - 1] = now = trial.appliance.vitals()
            if len(trial.captures) % 250 == 0:
                print(len(trial.captures), now, f"{median(trial.waits[-250:]):.3f} s", flush=True)
    trial.wait_until_sent()
    trial.assert_nothing_lost()
    print(f"{len(trial.captures)} captures and {len(trial.decisions)} decisions. {dict(trial.faults)}")
    return vitals


def test_a_short_day(trial):
    vitals = list(run(trial, 14, kills=1, upsets=1).values())
    assert trial.faults.total() == 3
    assert vitals[-1].children == 1


@pytest.mark.soak
def test_five_thousand_captures(trial):
    count = 5000
    vitals = run(trial, count, kills=20, upsets=24)

    def figures(start):
        numbers = [number for number in vitals if start <= number < start + count // 5]
        spent = vitals[numbers[-1]].processor_seconds - vitals[numbers[0]].processor_seconds
        usual = {
            name: median(getattr(vitals[number], name) for number in numbers)
            for name in ("megabytes", "handles", "threads", "children")
        }
        wait = median(trial.waits[number] for number in numbers)
        return usual | {"wait": wait, "processor": spent / (numbers[-1] - numbers[0])}

    early, late = figures(count * 3 // 10), figures(count * 4 // 5)
    print(f"Early: {early}\nLate: {late}\nPeak: {max(each.megabytes for each in vitals.values()):.0f} MB")
    assert late["megabytes"] <= early["megabytes"] + 20
    assert late["handles"] <= early["handles"] + 4  # one more connection to the database
    assert late["threads"] <= early["threads"] + 1
    assert late["children"] == 1
    assert late["processor"] <= 1.25 * early["processor"]
    assert late["wait"] <= 1.5 * early["wait"]
