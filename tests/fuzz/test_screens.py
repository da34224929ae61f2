"""Odd values in every part of every request that the device's screen answers.

Plausible requests are found by following its links and forms. The routes that are left are asked directly,
and any other field that a route looks for is learnt by watching it.
"""

import io
import logging
import re
import traceback
from collections import deque
from html.parser import HTMLParser
from typing import ClassVar
from urllib.parse import parse_qsl, quote, urljoin, urlsplit

import pytest
from werkzeug.datastructures import ImmutableMultiDict

from dermpi.atlas.diagnoses import Diagnosis
from dermpi.care.entities import Role
from dermpi.care.events import Histology
from dermpi.clinic import deciding
from dermpi.web.shared.protection import InMemoryRequest
from tests.fixtures.clinic import PASSPHRASE, PIN, cheap_keys, log_in
from tests.fuzz.damage import ODD_TEXTS
from tests.web.patients.desk import Desk, clinic_app, mole

MARKUP = "\"'><x-typed onx=1>{{7*191}}"
ODD = [*ODD_TEXTS, MARKUP, "//elsewhere.invalid", "javascript:x"]
LAST = re.compile(r"/(lock|erase|move|withdraw|retract|users/.*|pin|passphrase)$")  # they undo the scene


class Page(HTMLParser):
    """Its requests, as method, address and fields, and whether typed markup has become part of it."""

    def __init__(self, address, html):
        super().__init__()
        self.address, self.requests, self.injected, self._fields, self._select = address, [], False, {}, None
        self.feed(html)

    def handle_starttag(self, tag, pairs):
        attributes = dict(pairs)
        self.injected |= tag == "x-typed" or "onx" in attributes
        for name, value in attributes.items():
            self.injected |= name in ("href", "action") and (value or "").startswith(("javascript:", "//"))
            if value and value.startswith(("/", "?")) and name not in ("action", "formaction", "value"):
                self.requests.append(("GET", urljoin(self.address, value), {}))
        if tag == "form":
            self._fields = {}
            target = urljoin(self.address, attributes.get("action") or "")
            self.requests.append(((attributes.get("method") or "GET").upper(), target, self._fields))
        elif tag == "option" and self._select:
            self._fields[self._select] = self._fields[self._select] or attributes.get("value") or ""
        elif (name := attributes.get("name")) and tag in ("input", "textarea", "select", "button"):
            self._select = name if tag == "select" else None
            self._fields[name] = (
                self._fields.get(name) or attributes.get("value") or _plausible(name, attributes)
            )
        if "formaction" in attributes:
            self.requests.append(("POST", urljoin(self.address, attributes["formaction"]), self._fields))


def _plausible(name, attributes):
    if name.endswith(("_year", "_month", "_day")):
        return "2020" if name.endswith("_year") else "2"
    if attributes.get("type") in ("date", "number"):
        return "2020-01-02" if attributes["type"] == "date" else "3"
    return PIN if "pin" in name else PASSPHRASE if "passphrase" in name or name == "again" else ""


class Watched(ImmutableMultiDict):
    asked: ClassVar[set] = set()

    def __contains__(self, name):
        self.asked.add(name)
        return super().__contains__(name)

    def __getitem__(self, name):
        self.asked.add(name)
        return super().__getitem__(name)

    def getlist(self, name, type=None):
        self.asked.add(name)
        return super().getlist(name, type)


class Vandal:
    def __init__(self, desk):
        self.desk, self.faults, self.tried = desk, {}, {}
        self._routes = desk.app.url_map.bind("localhost")

    def explore(self, *starts):
        """The first request of each kind: its route, method and field names."""
        waiting = deque(("GET", start, {}) for start in starts)
        while waiting:
            method, address, fields = waiting.popleft()
            parts = urlsplit(address)
            query = dict(parse_qsl(parts.query)) | (fields if method == "GET" else {})
            form = {
                name: value for name, value in fields.items() if method == "POST" and name != "csrf_token"
            }
            if parts.path.startswith("/static") or parts.path == "/lock":
                continue
            if not self._routes.test(parts.path, method):
                continue
            kind = self._routes.match(parts.path, method)[0], method, frozenset([*query, *form])
            if kind not in self.tried:
                self.tried[kind] = method, parts.path, query, form
                if method == "GET":
                    waiting += self.send(*self.tried[kind])

    def add_the_rest(self, ids):
        """`ids` are by the first part of the path."""
        reached = {kind[:2] for kind in self.tried}
        for rule in self.desk.app.url_map.iter_rules():
            path = re.sub(r"<any\((\w+)[^>]*>", r"\1", re.sub(r"<int:\w+>", "0", rule.rule))
            path = re.sub(r"<[^>]+>", ids.get(path.split("/")[1], "0"), path)
            for method in sorted(rule.methods & {"GET", "POST"}):
                if (rule.endpoint, method) not in reached and rule.endpoint != "static":
                    self.tried[rule.endpoint, method] = method, path, {}, {}

    def send(self, method, path, query, form):
        client = self.desk.client
        response = client.open(path, method=method, query_string=query, data=form, buffered=True)
        said = f"{method} {path} {query} {form}"[:300]
        if response.status_code >= 500:
            self.faults.setdefault((path, "crash"), said)
        if urlsplit(location := response.location or "").netloc not in (
            "",
            "localhost",
        ) or location.startswith("javascript"):
            self.faults.setdefault((path, "redirect"), said)
        if location.startswith("/login"):
            log_in(client, Role.ADMINISTRATOR)
        elif location.startswith("/") and not location.startswith("//") and response.status_code == 303:
            return [("GET", location, {})]
        if response.mimetype != "text/html":
            return []
        page = Page(response.request.full_path, response.text)
        if page.injected or "&gt;1337" in response.text:
            self.faults.setdefault((path, "markup"), said)
        return page.requests

    def spoil(self, request, values):
        """Each field in turn, and each part of the address that varies."""
        method, path, query, form = request
        for value in self._routes.match(path, method)[1].values():
            for odd in values():
                self.send(method, path.replace(f"/{value}", f"/{quote(odd, safe='')}", 1), query, form)
        Watched.asked.clear()
        self.send(*request)
        for name in sorted({*query, *form, *Watched.asked} - {"csrf_token"}):
            for odd in values():
                changed = [
                    {**fields, name: odd} if name not in other else fields
                    for fields, other in ((query, form), (form, query))
                ]
                self.send(method, path, changed[0], changed[1] if method == "POST" else {})
            if name in query or name in form:
                self.send(
                    method, path, *({key: each[key] for key in each if key != name} for each in (query, form))
                )
        if form:
            self.send(method, path, query, {name: (io.BytesIO(b"x"), MARKUP) for name in form})


@pytest.fixture
def desk(tmp_path, searcher, station, monkeypatch):
    """No command reaches the machine, and no typed address is looked up or connected to."""

    def unreachable(*arguments, **options):
        raise OSError("Network is unreachable")

    monkeypatch.setattr("dermpi.web.device.machine.run", lambda *arguments, **options: "")
    monkeypatch.setattr("socket.getaddrinfo", unreachable)
    monkeypatch.setattr("socket.socket.connect", unreachable)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
    monkeypatch.setattr("dermpi.records.users.FIRST_WAIT_SECONDS", 0)  # or the odd PINs would lock us out
    monkeypatch.setattr(InMemoryRequest, "parameter_storage_class", Watched)
    (tmp_path / "sticks" / "stick").mkdir(parents=True)
    with cheap_keys():
        app = clinic_app(tmp_path, searcher, station)
        yield Desk(app)
        app.extensions["filings"].wait()
        app.extensions["clinic"].vault.close()


def test_every_form_and_link(desk, chance, effort, caplog):
    patient = desk.patient(f"Zed {MARKUP}", number="7", note=MARKUP, address=MARKUP)
    first = desk.stored(desk.new_lesion(patient))
    desk.decide(first, "refer", note=MARKUP, urgency="urgent")
    latest = desk.follow_up(first.lesion, mole(gain=0.3))
    look, store = desk.shoot("/look"), desk.store
    store.invitations.allow(True)
    ids = {
        **{"patients": patient.id, "lesions": first.lesion, "captures": first.id, "results": latest.id},
        "histology": deciding.add_histology(
            store, Histology(lesion=first.lesion, diagnosis=Diagnosis.NAEVUS)
        ).id,
        "screenings": store.screenings.start(MARKUP).id,
    }
    starts = ["/", "/patients", f"/patients/{patient.id}", f"/results/{latest.id}", f"/results/{look.id}"]
    starts += [f"/patients/{patient.id}?look={look.id}", "/camera/preview?after=0"]
    held = desk.services.examinations
    held.get = lambda id, get=held.get: (
        {latest.id: latest, look.id: look}.get(id) or get(id)
    )  # never pushed out
    (vandal := Vandal(desk)).explore(*starts)
    assert len(vandal.tried) > 80
    vandal.add_the_rest(ids)
    requests = sorted(vandal.tried.values(), key=lambda each: (bool(LAST.search(each[1])), each[0]))
    for request in requests if effort > 1 else [each for each in requests if chance.random() < 0.2]:
        vandal.spoil(request, lambda: ODD if effort > 1 else [chance.choice(ODD)])
    (reader := Vandal(desk)).explore(*starts if effort > 1 else ())  # what was stored must show, and as text
    crashes = {
        f"{record.exc_info[1]!r:.150} at {_place(record.exc_info[2])}"
        for record in caplog.records
        if record.levelno >= logging.ERROR and record.exc_info
    }
    faults = [*crashes, *(f"{key[1]}: {said!a}" for key, said in (vandal.faults | reader.faults).items())]
    assert not faults, "\n".join(faults)


def _place(trace):
    frames = [frame for frame in traceback.extract_tb(trace) if "/dermpi/" in frame.filename]
    return " ".join(f"{frame.filename.partition('/dermpi/')[2]}:{frame.lineno}" for frame in frames[-3:])
