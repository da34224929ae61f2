"""What the clinic's pages hold between requests."""

from dataclasses import dataclass, field
from pathlib import Path

from flask import current_app

from dermpi.records.users import Users
from dermpi.records.vault import Vault
from dermpi.sync.courier import Courier
from dermpi.web.clinic.jobs import Jobs
from dermpi.web.clinic.logins import Logins
from dermpi.web.clinic.own_cases import OwnCases


@dataclass
class Draft:
    """Secrets part-way through a set-up. They stay here, and never go into a cookie."""

    token: str
    recovery_key: str
    clinic_name: str = ""
    passphrase: str = ""
    key_copied: bool = False


@dataclass
class Doorway:
    """What a device and a hub both need to tell who is there."""

    vault: Vault
    logins: Logins
    users: type[Users]


@dataclass
class ClinicState(Doorway):
    own_cases: OwnCases
    courier: Courier
    jobs: Jobs = field(default_factory=Jobs)
    draft: Draft | None = None
    folder: Path | None = None  # of the store that the logins belong to
    erasures: int | None = None
    last_user: str | None = None
    just_powered_on: bool = False


def doorway() -> Doorway:
    return current_app.extensions["clinic"]


def clinic_state() -> ClinicState:
    return current_app.extensions["clinic"]
