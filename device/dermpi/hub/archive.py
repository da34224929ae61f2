"""Orthanc's own interface, as a hub uses it. DICOMweb has no feed of changes, and no deletion."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import urllib3

from dermpi.archive.orthanc import resource_id
from dermpi.errors import DermpiError
from dermpi.sync import transport
from dermpi.sync.header import FACT_ELEMENT, PRIVATE_GROUP
from dermpi.sync.transport import ArchiveError, Trouble

CONNECTIONS = 16
_CHANGES_AT_ONCE = 1000
_BODY = f"{PRIVATE_GROUP:04x}-10{FACT_ELEMENT:02x}"


@dataclass(frozen=True)
class Arrivals:
    objects: list[tuple[int, str]]  # each one's place in the feed, and Orthanc's name for it
    last: int
    done: bool


class Orthanc:
    """Threads may share it."""

    def __init__(self, url: str, user: str, password: str, *, ca: Path | None = None) -> None:
        """`url` is the archive's DICOMweb address, one level under Orthanc's own."""
        address, tls = transport.checked_address(url, ca)
        if not address.scheme.startswith("http"):
            raise ArchiveError(Trouble.ADDRESS, "A hub needs Orthanc's DICOMweb address.")
        self._host, self._root = address.hostname or "", address.path.rstrip("/").rpartition("/")[0]
        self._pool = urllib3.connection_from_url(
            f"{address.scheme}://{address.netloc}",
            maxsize=CONNECTIONS,
            headers=urllib3.make_headers(basic_auth=f"{user}:{password}", basic_auth_encoding="utf-8"),
            timeout=urllib3.Timeout(connect=transport.CONNECT_SECONDS, read=transport.SILENCE_SECONDS),
            # Once, for a connection that Orthanc closed while it was idle. Every request can be repeated.
            retries=urllib3.Retry(1, allowed_methods=None, redirect=False),
            **({"ssl_context": tls} if tls else {}),
        )

    def store(self, data: bytes) -> str:
        """Orthanc's name for the object. One that it holds already is left as it was."""
        reply = self._request("POST", "/instances", data, allowed=(400, 415))
        if reply.status != 200:
            raise DermpiError("The archive cannot read the object.")
        return reply.json()["ID"]

    def arrivals(self, since: int) -> Arrivals:
        page = self._request("GET", f"/changes?since={since}&limit={_CHANGES_AT_ONCE}").json()
        new = [(each["Seq"], each["ID"]) for each in page["Changes"] if each["ChangeType"] == "NewInstance"]
        return Arrivals(new, page["Last"], page["Done"])

    def body(self, instance: str) -> bytes | None:
        """The JSON that an object carries. None if it has none, or is gone."""
        return self._content(f"/instances/{instance}/content/{_BODY}")

    def file(self, instance: str) -> bytes | None:
        return self._content(f"/instances/{instance}/file")

    def delete(self, instance: str) -> None:
        self._request("DELETE", f"/instances/{instance}", allowed=(404,))

    def delete_patient(self, patient: str) -> None:
        self._request("DELETE", f"/patients/{resource_id(patient)}", allowed=(404,))

    def close(self) -> None:
        self._pool.close()

    def _content(self, path: str) -> bytes | None:
        reply = self._request("GET", path, allowed=(404,))
        return reply.data if reply.status == 200 else None

    def _request(
        self, method: str, path: str, body: bytes | None = None, allowed: tuple[int, ...] = ()
    ) -> urllib3.BaseHTTPResponse:
        try:
            reply = self._pool.urlopen(method, self._root + path, body, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            cause: Any = getattr(error, "reason", error)
            cause = cause.__cause__ or next((each for each in cause.args if isinstance(each, OSError)), cause)
            raise transport.link_failure(cause, self._host, connected=False) from error
        if reply.status == 200 or reply.status in allowed:
            return reply
        if reply.status == 401:
            raise transport.wrong_password()
        if reply.status == 507:
            raise transport.archive_full()
        raise ArchiveError(Trouble.FAULT, f"The archive at {self._host} failed (HTTP {reply.status}).")
