"""What a hub has told this device."""

from typing import Any

import msgspec
from msgspec.structs import replace

from dermpi.records.section import Section


class KnownHub(msgspec.Struct, frozen=True, kw_only=True):
    clinic: str = ""  # the hub's name for the group of devices that this one is in
    pack_key: str = ""  # as it was at enrolment
    public_address: str = ""
    archive: str = ""
    bookmark: str = ""


class Inbox(Section):
    @property
    def hub(self) -> KnownHub | None:
        """None unless the archive is a hub."""
        return self._store.fact("hub", KnownHub)

    def note(self, **fields: Any) -> None:
        with self._db.transaction():
            old = self.hub
            if (new := replace(old or KnownHub(), **fields)) != old:
                self._store.set_fact("hub", new)
