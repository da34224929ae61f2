"""A hub with 100,000 lesions: its pages, and how soon an urgent referral is on an open queue and in the post.

Orthanc, two `dermpi hub` processes, Chromium and an SMTP server are real. Only the first hub has the crowd.
`python -m benchmarks.bench_hub 2000` tries it with fewer lesions.
"""

import random
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from benchmarks.isolated import isolated_rows, print_rows
from benchmarks.timing import limit_row, milliseconds

LESIONS, REPEATS, REFERRALS = 100_000, 21, 10
PAGE_MS, ALERT_MS = 300, 15_000


def rows():
    return isolated_rows(__name__)


def pages(hub, atlas, browser, url):
    """From request to whole reply, over loopback. Each case is another, so that none is cached."""
    import urllib3

    from dermpi.hub.mirror.queue import Queue, Wanted
    from dermpi.hub.tokens import MOST_PER_MINUTE, Tokens

    cookies = {"Cookie": "; ".join(f"{each['name']}={each['value']}" for each in browser.cookies())}
    csrf = next(each["value"] for each in browser.cookies() if each["name"] == "dermpi_csrf")
    token, _ = Tokens(hub).issue("Benchmark", "Benchmark", MOST_PER_MINUTE)
    cases = iter(Queue(hub.mirror.database).page(Wanted(), limit=REPEATS + 1))

    def ask(path, method="GET", headers=cookies, **body):
        reply = urllib3.request(method, url + path, headers=headers, redirect=False, timeout=60, **body)
        assert reply.status == 200, (path, reply.status)

    for name, request in {
        "queue": lambda: ask("/queue"),
        "queue_renewed": lambda: ask("/queue/fresh"),
        "queue_of_a_clinic": lambda: ask("/queue?clinic=Clinic+3&reason=referred"),
        "queue_answered": lambda: ask("/queue?tray=answered"),
        "case": lambda: ask(f"/cases/{next(cases).lesion}"),
        "find": lambda: ask("/patients", "POST", fields={"text": "ba", "csrf_token": csrf}),
        "fleet": lambda: ask("/fleet"),
        "api": lambda: ask(
            "/api/search", "POST", {"Authorization": f"Bearer {token}"}, body=atlas.picture(0)
        ),
    }.items():
        request()
        times = [milliseconds(request) for _ in range(REPEATS)]
        yield limit_row(f"hub_{name}", median(times), "the budget", PAGE_MS, slowest_ms=round(max(times), 1))


def alerts(store, orthanc, page, mail):
    """From just before the device sends, at a random moment of the hubs' rounds. The slowest counts."""
    from dermpi.care.events import Action
    from dermpi.retrieval.results import Urgency
    from dermpi.sync.sender import Sender
    from dermpi.sync.transports.connecting import connect
    from tests.fixtures.care import decide_on
    from tests.fixtures.clinic import visit
    from tests.running import until

    chance, shown, posted = random.Random(0), [], []
    before = len(mail.messages)
    page.goto("/queue?clinic=Bench")  # the crowd's urgent cases have waited longer, and fill the first page
    for number in range(1, REFERRALS + 1):
        decide_on(store, visit(store, f"Urgent {number}"), Action.REFER, urgency=Urgency.URGENT)
        time.sleep(chance.uniform(0, 4))
        start = time.monotonic()
        with closing(connect(orthanc.url, orthanc.user, orthanc.password)) as archive:
            list(Sender(store, archive, orthanc.url).run(at_once=True))
        page.get_by_text(f"Urgent {number}", exact=True).wait_for(timeout=60_000)
        shown.append(1000 * (time.monotonic() - start))
        until(lambda number=number: len(ours(mail, before)) >= number)
        posted.append(1000 * (ours(mail, before)[-1] - start))
    time.sleep(10)
    assert len(ours(mail, before)) == REFERRALS, mail.titles
    for name, times in (("on_open_queue", shown), ("message_sent", posted)):
        yield limit_row(
            f"hub_urgent_{name}", max(times), "the budget", ALERT_MS, median_ms=round(median(times))
        )


def ours(mail, before):
    """When each message about the benchmark's own clinic came. The crowd's cases go on falling overdue."""
    later = zip(mail.times[before:], mail.messages[before:], strict=False)
    return [at for at, message in later if "Bench" in message.get_content()]


def measure():
    from playwright.sync_api import sync_playwright

    from benchmarks.kept_hub import kept_hub
    from dermpi.demo import synthetic_atlas
    from dermpi.hub.fleet.members import Fleet
    from dermpi.hub.mirror.archive import Orthanc as Archive
    from dermpi.sync.protocol import Application
    from tests.fixtures.archive import Orthanc
    from tests.fixtures.browser import launch_chromium
    from tests.fixtures.clinic import new_store
    from tests.fixtures.mail import mail_server
    from tests.fixtures.network import HubProcess
    from tests.fixtures.staff import log_in_by_keyboard
    from tests.running import until

    lesions = int(sys.argv[1]) if sys.argv[1:] else LESIONS
    with ExitStack() as stack:
        folder, mail = (
            Path(stack.enter_context(tempfile.TemporaryDirectory())),
            stack.enter_context(mail_server()),
        )
        atlas, orthanc = synthetic_atlas(folder / "atlas", 70), Orthanc(folder / "archive")
        stack.callback(orthanc.kill)
        orthanc.start()
        archive = Archive(orthanc.url, orthanc.user, orthanc.password)
        hub = stack.enter_context(kept_hub(lesions, archive))
        store = stack.enter_context(new_store(folder / "device"))
        code, _ = Fleet(hub).issue_code("Bench", "Benchmark")
        Fleet(hub).enrol(Application(code=code, device=store.device, password="x" * 32, name="Room"))
        (folder / "settings.toml").write_text(f'hub.messages.duty = "{mail.url()}"')
        processes = [HubProcess(folder / name, orthanc, atlas.path) for name in ("first", "second")]
        processes[0].data = hub.data
        for each in processes:
            each.environment["DERMPI_SETTINGS"] = str(folder / "settings.toml")
            stack.callback(each.kill)
            each.start(), each.wait()
        until(lambda: mail.messages)  # about the crowd's backlog
        chromium = launch_chromium(stack.enter_context(sync_playwright()))
        page = chromium.new_context(base_url=processes[0].url).new_page()
        page.goto("/queue")
        log_in_by_keyboard(page)
        page.goto("about:blank")
        for row in (*pages(hub, atlas, page.context, processes[0].url), *alerts(store, orthanc, page, mail)):
            yield row | {"lesions": lesions}


if __name__ == "__main__":
    print_rows(measure)
