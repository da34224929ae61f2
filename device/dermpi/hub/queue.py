"""Which lesions wait for a specialist, and in what order."""

from dermpi.hub.history import History
from dermpi.records.database import Database
from dermpi.retrieval.results import Urgency

SCHEMA = """
CREATE TABLE queue (lesion TEXT PRIMARY KEY, urgent INTEGER NOT NULL, since REAL NOT NULL) WITHOUT ROWID;
"""


def reckon(database: Database, lesion: str, history: History | None) -> None:
    """Called in the transaction of every change to the lesion. It has no history once it is erased."""
    database.run("DELETE FROM queue WHERE lesion = ?", lesion)
    if history and (waiting := [each for each in history.referrals if each.open and not each.answered]):
        urgent = any(each.urgency is Urgency.URGENT for each in waiting)
        database.insert("queue", lesion=lesion, urgent=urgent, since=waiting[0].made.at.timestamp())
