"""Erasing a patient, for good.

A tombstone is an empty file named by the erased id and its seal. It is written first, and outside any one
store, so an interrupted erasure is finished at the next start and no restore brings the patient back.
"""

from dermpi.records.audit import Audit
from dermpi.records.captures import Captures
from dermpi.records.ledger import Ledger
from dermpi.records.patients import Patients
from dermpi.records.sending.deletions import Deletions
from dermpi.records.sending.messages import KINDS
from dermpi.records.sending.outbox import Outbox
from dermpi.records.states import States
from dermpi.storage.bodies import decode
from dermpi.storage.markers import REFUSALS, TOMBSTONES


def honour_tombstones(ledger: Ledger) -> bool:
    """Erase whatever the tombstones beside this store name. Returns whether any was new to it."""
    database, root = ledger.database, ledger.folder.parent
    known = set(database.column("SELECT id FROM tombstones"))
    if not (ids := TOMBSTONES.read(root, ledger.key) - known):
        return False
    database.forget_the_copy()
    REFUSALS.lift(root, ids)
    with database.transaction():
        ledger.remember("erasures", len(known | ids))
        for id in sorted(ids):
            if Patients(ledger).find(id):
                _delete_patient(ledger, id)
        for id in sorted(ids):
            if capture := Captures(ledger).find(id):  # an older copy may have it under someone else
                States(ledger).note_teaching_change(capture.patient)
                _delete_capture(ledger, id)
                States(ledger).reckon(capture.lesion)
            elif not ledger.is_erased(id):
                Deletions(ledger).add(id)  # newer than this copy, but the archive may have them
            database.run("INSERT OR IGNORE INTO tombstones VALUES (?, 'unknown')", id)
            database.run("DELETE FROM inbox WHERE patient = ?", id)
    Captures(ledger).sweep(wait=True)
    database.forget_deleted_pages()
    return True


def _delete_patient(ledger: Ledger, id: str) -> None:
    database = ledger.database
    captures = database.column("SELECT id FROM captures WHERE patient = ?", id)
    TOMBSTONES.lay(ledger.folder.parent, ledger.key, captures)
    States(ledger).note_teaching_change(id)
    Deletions(ledger).add(id)  # while the outbox still shows where they were sent
    query = "SELECT kind, events.body FROM lesions JOIN events ON lesion = lesions.id WHERE patient = ?"
    records = (decode(KINDS[kind], body) for kind, body in database.rows(query, id))
    names = sorted({name for each in records for name in getattr(each, "ids", [each.id])})
    for capture in captures:
        _delete_capture(ledger, capture, erasing=id)
    # What moved here was first journalled and sent under another patient.
    elsewhere = (
        "SELECT 1 FROM events JOIN lesions ON lesions.id = lesion WHERE events.id = ? AND patient != ?"
    )
    for name in names:
        if not database.value(elsewhere, name, id):
            database.run("DELETE FROM journal WHERE subject = ?", name)
            Outbox(ledger).forget("record", name, erasing=id)
    database.run("DELETE FROM patients WHERE id = ?", id)
    database.run("INSERT OR REPLACE INTO tombstones VALUES (?, 'patient')", id)
    Audit(ledger).record("patient.erased", id)


def _delete_capture(ledger: Ledger, id: str, erasing: str | None = None) -> None:
    Outbox(ledger).forget("capture", id, erasing=erasing)
    for statement in (
        "DELETE FROM journal WHERE subject = ?",
        "DELETE FROM events WHERE capture = ?",
        "DELETE FROM captures WHERE id = ?",
        "INSERT OR IGNORE INTO loose_pictures VALUES (?)",
        "INSERT OR REPLACE INTO tombstones VALUES (?, 'capture')",
    ):
        ledger.database.run(statement, id)
