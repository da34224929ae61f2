"""What a region's servers spend on each capture and each check-in, against the budget of 1,000 devices.

It runs nginx, two hubs, Orthanc and PostgreSQL as deployed, in a second process where loopback is the sole
interface. Times are of the servers' CPUs, less what they spend when idle, so other load barely moves them.
"""

import os
import shutil
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from itertools import cycle, islice
from math import inf
from pathlib import Path

from benchmarks.isolated import isolated_rows, print_rows
from benchmarks.timing import BUILD, limit_row
from dermpi.clinic import deciding
from dermpi.hub.review.previews import PAUSE_SECONDS

DEVICES, CAPTURES_A_DAY, WORKING_SECONDS = 1000, 40, 8 * 3600
SMALL_CAPTURES, FULL_CAPTURES, CHECK_INS, BACKLOG = 100, 10, 200, 200
SMALL = 640, 480
FOLDER = BUILD.absolute() / "fleet"
_PARTS = {"dermpi": "hubs", "Orthanc": "orthanc", "postgres": "postgresql", "nginx": "nginx"}


def rows():
    return isolated_rows(__name__)


def servers(file):
    """That file of each. The namespace holds no process but this benchmark's."""
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):  # PostgreSQL's workers come and go
            if part := _PARTS.get((folder / "comm").read_text().strip()):
                yield part, (folder / file).read_text()


def cpu_ms():
    spent = Counter()
    for part, stat in servers("stat"):
        ticks = stat.rpartition(")")[2].split()[11:15]
        spent[part] += sum(map(int, ticks)) * 1000 / os.sysconf("SC_CLK_TCK")
    return spent


def wait_until_quiet():
    """Until the servers use under a twentieth of a core for longer than a hub rests between previews."""
    seconds, before = PAUSE_SECONDS + 1, -inf
    while (now := cpu_ms().total()) - before > 50 * seconds:
        before = now
        time.sleep(seconds)


def peak_mb():
    peaks = Counter()
    for part, status in servers("status"):
        peak = dict(line.split(":", 1) for line in status.splitlines()).get("VmHWM", "0")
        peaks[f"{part}_peak_mb"] = max(peaks[f"{part}_peak_mb"], int(peak.split()[0]) // 1024)
    return dict(peaks)


class Bench:
    def __init__(self, network, stack):
        from dermpi.hub.fleet.members import Fleet
        from dermpi.hub.fleet.programme import set_audit_percent
        from dermpi.sync import enrolment
        from tests.fixtures.clinic import new_store

        self.network, self.idle = network, Counter()
        self.hub = network.hubs[0].open(stack)
        set_audit_percent(self.hub, 0, "Administrator")  # a draw would add to the queue by chance
        self.store = stack.enter_context(new_store(FOLDER / "device"))
        code, _ = Fleet(self.hub).issue_code("Clinic", "Administrator")
        asking = enrolment.begin(self.store, network.url, code, settings=network.settings)
        enrolment.complete(self.store, asking, network.settings)
        self.late = self.late_hub(stack)
        self.rebuild()  # the first has costs that no later one has
        wait_until_quiet()
        before = cpu_ms()
        time.sleep(10)
        self.idle = Counter({part: round((ms - before[part]) / 10, 1) for part, ms in cpu_ms().items()})

    def connect(self):
        from dermpi.sync.transports.connecting import connect

        account = self.store.outbox.account
        return closing(
            connect(account.address, account.user, account.password, settings=self.network.settings)
        )

    def sync(self):
        from dermpi.sync.exchange import Exchange

        with self.connect() as archive:
            list((exchange := Exchange(self.store, archive, self.store.outbox.account.address)).run())
        assert exchange.checked_in
        assert not self.store.outbox.backlog().waiting

    def spent(self, work, count):
        """It includes what the servers do afterwards, such as making previews."""
        before, began = cpu_ms(), time.monotonic()
        work()
        wait_until_quiet()
        after, seconds = cpu_ms(), time.monotonic() - began
        return {
            part: round((after[part] - before[part] - self.idle[part] * seconds) / count, 1) for part in after
        }

    def stored_bytes(self):
        size = "SELECT pg_database_size(current_database())"
        database = self.hub.mirror.database
        return {
            "archive_kb": int(self.network.orthanc.rest("/statistics")["TotalDiskSize"]),
            "postgresql_kb": int(
                subprocess.check_output(["psql", self.network.orthanc.postgres, "-Atc", size])
            ),
            "mirror_kb": database.value("PRAGMA page_count") * int(database.value("PRAGMA page_size")),
        }

    def see_a_patient(self, number, picture, shown, one_in=10):
        """A picture with its matches, and a decision. `one_in` so many is referred, and so previewed."""
        from dermpi.care.entities import Lesion, Patient
        from dermpi.care.events import Action, Capture, Decision

        store = self.store
        lesion = Lesion(patient=store.patients.add(Patient(name=f"Patient {number}")).id)
        capture = store.captures.add(Capture(lesion=lesion.id), picture, new_lesion=lesion, shown=shown)
        action = Action.NO_ACTION if number % one_in else Action.REFER
        deciding.decide(store, Decision(lesion=lesion.id, capture=capture.id, action=action))

    def captures(self, name, pictures, count, shown, one_in=10):
        def work():
            for number, picture in enumerate(islice(cycle(pictures), count)):
                self.see_a_patient(number, picture, shown, one_in)
                self.sync()

        before, _ = self.stored_bytes(), self.rebuild()
        parts = self.spent(work, count)
        grown = {
            key: round((size - before[key]) / count / 1000, 1) for key, size in self.stored_bytes().items()
        }
        notes = grown | {"rebuild_ms": round(self.rebuild()[1] / count, 1)} | peak_mb()
        return row(name, parts, WORKING_SECONDS / (DEVICES * CAPTURES_A_DAY), **notes)

    def check_ins(self):
        from dermpi.sync.courier import CHECK_IN_SECONDS

        parts = self.spent(lambda: [self.sync() for _ in range(CHECK_INS)], CHECK_INS)
        idle = {f"idle_{part}_ms_per_s": each for part, each in self.idle.items()}
        return row("fleet_check_in", parts, CHECK_IN_SECONDS / DEVICES, **idle)

    def backlog(self, picture, shown):
        """Objects that are encoded already, one batch after another."""
        from dermpi.records.sending.retries import WHENEVER
        from dermpi.sync.translation import instance_of

        for number in range(BACKLOG):
            self.see_a_patient(number, picture, shown)
        objects = [instance_of(self.store, each) for each in self.store.outbox.due(WHENEVER, most=2**40)]
        rates, _ = {}, self.rebuild()

        def work():
            began = time.monotonic()
            with self.connect() as archive:
                for at in range(0, len(objects), 20):
                    assert not archive.store(objects[at : at + 20]).refused
            rates["objects_per_s"] = round(len(objects) / (time.monotonic() - began))

        parts = self.spent(work, len(objects))
        rates["rebuilt_objects_per_s"] = round(len(objects) / self.rebuild()[0])
        self.sync()
        return row("fleet_backlog_object", parts, WORKING_SECONDS / (DEVICES * CAPTURES_A_DAY * 2), **rates)

    def late_hub(self, stack):
        """One that follows only when it is told to, as a rebuild does."""
        from dermpi.hub.opening import open_hub, remembered_account

        (folder := FOLDER / "late").mkdir()
        return stack.enter_context(open_hub(folder, self.hub.store, remembered_account(self.hub.store)))

    def rebuild(self):
        """For all since the last call: the seconds, and the CPU time of that hub, Orthanc and PostgreSQL."""
        before, own, began = cpu_ms(), time.process_time(), time.monotonic()
        self.late.catch_up()
        own, seconds, after = time.process_time() - own, time.monotonic() - began, cpu_ms()
        return seconds, own * 1000 + sum(after[part] - before[part] for part in ("orthanc", "postgresql"))


def row(name, parts, budget_seconds, **notes):
    peer = f"one core's time for each, with {DEVICES:,} devices"
    shares = {f"{part}_ms": each for part, each in parts.items()}
    return limit_row(name, sum(parts.values()), peer, budget_seconds * 1000, **shares, **notes)


def measure():
    import cv2
    from msgspec.structs import replace

    from benchmarks.bench_records import frames
    from dermpi.care.events import Shown
    from dermpi.demo import synthetic_atlas
    from dermpi.retrieval.results import Call
    from dermpi.retrieval.search import Searcher
    from tests.fixtures.network import Network

    os.sched_setaffinity(0, range(os.cpu_count()))  # the servers stand for other computers
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    atlas, full = synthetic_atlas(FOLDER / "atlas", 42), list(frames())
    small = [cv2.resize(each, SMALL, interpolation=cv2.INTER_AREA) for each in full]
    shown = Shown.of(Searcher(atlas).search(small[0]), model=None, atlas=None)
    # A flag would put each case in the queue, whatever was decided.
    shown = replace(shown, opinion=replace(shown.opinion, call=Call.NO_FLAG, urgency=None))
    with Network(FOLDER, atlas.path, StableAge=1) as network, ExitStack() as stack:
        bench = Bench(network, stack)
        yield bench.captures("fleet_capture_small", small, SMALL_CAPTURES, shown)
        yield bench.check_ins()
        yield bench.backlog(small[0][:48, :64], shown)
        yield bench.captures("fleet_capture_12mp", full, FULL_CAPTURES, shown)
        yield bench.captures("fleet_referral_12mp", full, FULL_CAPTURES, shown, one_in=1)
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    print_rows(measure)
