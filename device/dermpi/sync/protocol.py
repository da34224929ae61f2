"""What a device and a hub say to each other besides DICOMweb: JSON, at these paths under its address.

A failure's body is {"error": "one line, which the device shows"}.
"""

from datetime import datetime
from typing import Annotated

import msgspec

from dermpi.care.events import CalibrationMark

PREFIX = "/dermpi/v1"
HELLO = f"{PREFIX}/hello"  # GET -> Hello. Whatever else answers here is no hub.
ENROL = f"{PREFIX}/enrol"  # POST Application -> Welcome, with no credential
CHECK_IN = f"{PREFIX}/check-in"  # POST Report -> News
PATIENTS = f"{PREFIX}/patients"  # DELETE /ID, or /ID/objects/UID -> 204
PIECES = f"{PREFIX}/pieces"  # PUT /PATIENT/UID?Piece, with its bytes -> Held
POINT_CONTEXT = b"dermpi operating point 1\0"  # so that no signature of a pack can pass for one


class Hello(msgspec.Struct, frozen=True, kw_only=True):
    order: int  # the highest `Fact.order` that the hub has from this device, or 0
    takes_pieces: bool = False  # and reading copies
    refusals: list[str] = []  # of consent, which a restored device must know of before it sends


class Piece(msgspec.Struct, frozen=True, kw_only=True):
    """Where some bytes belong in a DICOM file. With no bytes, it asks how much of the file the hub holds."""

    digest: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]  # SHA-256 of the whole file
    size: Annotated[int, msgspec.Meta(gt=0)]  # of the whole file
    start: Annotated[int, msgspec.Meta(ge=0)]


class Held(msgspec.Struct, frozen=True, kw_only=True):
    until: Annotated[int, msgspec.Meta(ge=0)] = 0  # where the next piece is to start
    stored: bool = False  # in the archive, whole
    refused: str = ""


class Application(msgspec.Struct, frozen=True, kw_only=True):
    """A device's request to enrol.

    The device makes its own password, so that it can ask again if the reply is lost.
    """

    code: str
    device: str  # its user name from then on
    password: str
    name: str


class Welcome(msgspec.Struct, frozen=True, kw_only=True):
    clinic: str
    pack_key: str = ""  # the public key that signs atlas packs, in hexadecimal


class Report(msgspec.Struct, frozen=True, kw_only=True):
    bookmark: str = ""  # of the last news that the device has kept; empty asks for all of it
    waiting: int = 0
    refused: int = 0
    calibration: CalibrationMark | None = None  # None if the sender cannot tell, as a command cannot
    calibrated: datetime | None = None
    free_bytes: int = 0
    software: str = ""
    model: str = ""
    pack: int = 0
    pack_trouble: str = ""
    point: int = 0  # the number of the operating point that it holds
    reads: int = 1  # the newest version of a fact
    lacks_links: bool = False  # it was restored, and asks for those that are open


class SignedPoint(msgspec.Struct, frozen=True):
    """An operating point as JSON, and the Ed25519 signature of POINT_CONTEXT and that by the pack key."""

    body: bytes
    signature: bytes


class News(msgspec.Struct, frozen=True, kw_only=True):
    facts: list[msgspec.Raw] = []  # what hubs wrote about this device's patients, in the archive's order
    bookmark: str = ""
    more: bool = False
    send_again: bool = False  # the archive is not the one of the bookmark, and may lack what it confirmed
    withdrawals: dict[str, int] = {}  # of consent, by patient; like `erased`, news only to a restored device
    erased: list[str] = []  # patients
    links: list[msgspec.Raw] | None = None  # the facts of the open ones, if the report asked
    pack: int = 0  # the newest
    pack_digest: str = ""  # of its head, since a restored archive may use a number again
    audit_share: float = 0
    point: SignedPoint | None = None
    public_address: str = ""  # where a patient's phone reaches the hub
