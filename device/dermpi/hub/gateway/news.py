"""What a device is told when it checks in, and how it learns that the archive has lost its records.

A bookmark names the newest object of each of the device's last few patients, with its place in the feed. Any
hub can check that against its own mirror. An object that is neither there nor erased has been lost. It names
the device's last erasure too, since a restore may have undone nothing else.
"""

import msgspec

from dermpi.care.entities import Invitation
from dermpi.dicom.facts import VERSION, decode, for_reader
from dermpi.hub.fleet.programme import audit_percent, signed_point
from dermpi.hub.hub import Hub
from dermpi.hub.mirror.notes import Erasure, Loss
from dermpi.storage import bodies, clock
from dermpi.sync.protocol import Hello, News

PAGE_FACTS, PAGE_BYTES = 200, 2_000_000
_PATIENTS = 3  # so that erasing the last leaves something to check


class _Bookmark(msgspec.Struct, frozen=True, array_like=True):
    loss: str  # the last that the device has been told of
    marks: list[tuple[int, str, str, list[str]]]  # place, patient, UID, and the pictures that it is about
    erasure: str = ""


def hello_for(hub: Hub, device: str) -> Hello:
    order = hub.mirror.database.value("SELECT max(ordinal) FROM facts WHERE device = ?", device)
    query = "SELECT DISTINCT patient FROM facts WHERE device = ? AND refuses"
    newest = "+device = ? AND patient = ? ORDER BY ordinal DESC, seq DESC LIMIT 1"
    refusals = [
        name
        for patient in hub.mirror.database.column(query, device)
        for filed in hub.mirror.select(newest, device, patient)
        for name in sorted(filed.fact.patient.refusals)
    ]
    return Hello(order=order or 0, takes_pieces=True, refusals=refusals)


def news_for(hub: Hub, device: str, bookmark: str, reads: int = VERSION, *, links: bool = False) -> News:
    until = hub.mirror.position  # first, so that the new bookmark passes over nothing that arrives meanwhile
    query = "SELECT seq, body FROM facts WHERE from_hub AND device = ? AND seq > ? AND seq <= ?"
    loss = found.of if (found := hub.note(Loss, device)) else ""
    since, erasures = _checked_place(hub, device, bookmark, loss), _erasures(hub, device)
    rows = hub.mirror.database.rows(
        f"{query} ORDER BY seq LIMIT ?", device, since or 0, until, PAGE_FACTS + 1
    )
    facts: list[msgspec.Raw] = []
    size = 0
    for _, body in rows[:PAGE_FACTS]:
        facts.append(msgspec.Raw(for_reader(body, reads)))
        if (size := size + len(body)) > PAGE_BYTES:
            break
    if more := len(facts) < len(rows):
        until = rows[len(facts) - 1][0]
    query = "SELECT patient, max(withdrawals) FROM facts WHERE device = ? AND withdrawals GROUP BY patient"
    return News(
        facts=facts,
        bookmark=_bookmark(hub, device, until, loss, max(erasures, default=(0, ""))[1]),
        more=more,
        send_again=since is None,
        audit_share=audit_percent(hub) / 100,
        point=signed_point(hub),
        withdrawals=dict(hub.mirror.database.rows(query, device)),
        links=_open_links(hub, device) if links else None,
        # The longer keys name one object.
        erased=[key.split("/")[1] for seq, key in erasures if seq > (since or 0) and key.count("/") == 1],
    )


def _open_links(hub: Hub, device: str) -> list[msgspec.Raw]:
    query = "SELECT record, body FROM facts WHERE device = ? AND kind = 'invitation' ORDER BY ordinal"
    newest, now = dict(hub.mirror.database.rows(query, device)), clock.now()
    return [
        msgspec.Raw(body)
        for body in newest.values()
        if isinstance(link := decode(body).record, Invitation) and link.open_at(now)
    ]


def _erasures(hub: Hub, device: str) -> list[tuple[int, str]]:
    query = "SELECT seq, key FROM notes WHERE kind = ?1 AND key > ?2 || '/' AND key < ?2 || '/~'"
    return hub.mirror.database.rows(query, Erasure.tag, device)


def _bookmark(hub: Hub, device: str, until: int, loss: str, erasure: str) -> str:
    marks: list[tuple[int, str, str, list[str]]] = []
    while len(marks) < _PATIENTS:
        others = f"patient NOT IN ({', '.join('?' * len(marks))})"
        condition = f"device = ? AND seq <= ? AND {others} ORDER BY seq DESC LIMIT 1"
        if not (found := hub.mirror.select(condition, device, until, *(each[1] for each in marks))):
            break
        until, fact = found[0].seq, found[0].fact
        marks.append((until, fact.patient.id, fact.uids[2], fact.erased_with))
    return bodies.encode(_Bookmark(loss, marks, erasure)).decode()


def _checked_place(hub: Hub, device: str, bookmark: str, loss: str) -> int | None:
    """The place after which everything is news. None if the archive may have lost something."""
    try:
        given = bodies.decode(_Bookmark, bookmark.encode())
    except msgspec.MsgspecError:
        given = _Bookmark("", [])
    if given.loss != loss or (given.erasure and not hub.note(Erasure, given.erasure)):
        return None
    for place, patient, uid, about in given.marks[:_PATIENTS]:
        if place in hub.mirror.database.column(
            "SELECT seq FROM facts WHERE uid = ? AND +device = ?", uid, device
        ):
            return place
        erased = hub.mirror.has_tombstone(device, patient, uid, *about[:100])
        if not (erased or hub.mirror.is_withdrawn(device, patient, uid)):
            return None
    return 0
