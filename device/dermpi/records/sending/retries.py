"""Trying again later, for whatever waits to be sent or deleted."""

from dermpi.records.section import Section
from dermpi.storage import clock

FIRST_WAIT_SECONDS = 5
LONGEST_WAIT_SECONDS = 300
LONGEST_WAIT_IF_REFUSED_SECONDS = 3600

# Waits are counted in running time, which nobody can set, and end at a restart.
DUE = "(item.boot IS NOT ?1 OR item.due <= ?2)"
# Nothing leaves of a patient who refuses it, but that an archive which knows them hears of the refusal.
CONSENTED = """(NOT EXISTS (SELECT 1 FROM patients WHERE patients.id = item.patient
        AND json_extract(CAST(patients.body AS TEXT), '$.sending.given') = 0)
    OR item.lesion IS NULL
        AND EXISTS (SELECT 1 FROM outbox WHERE patient = item.patient AND (done = 1 OR copied)))"""
WHENEVER = "", 0.0  # a time at which everything is due


def running_time() -> tuple[str, float]:
    return clock.boot(), clock.uptime()


class Queue(Section):
    table: str

    def postpone(self, id: str, refused: str | None = None) -> None:
        """Put off the next try. Each wait is twice the one before."""
        longest = LONGEST_WAIT_IF_REFUSED_SECONDS if refused else LONGEST_WAIT_SECONDS
        self._db.run(
            f"UPDATE {self.table} SET boot = ?, due = ? + min(?, ? << min(tries, 20)), tries = tries + 1,"
            " refused = iif(done, NULL, coalesce(?, refused)) WHERE id = ?",
            *running_time(),
            longest,
            FIRST_WAIT_SECONDS,
            refused,
            id,
        )

    def end_waits(self) -> None:
        self._db.run(f"UPDATE {self.table} SET boot = NULL WHERE NOT done AND boot NOT NULL")
