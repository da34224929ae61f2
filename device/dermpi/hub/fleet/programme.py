"""What the hubs set for every device: the share of audits, and the operating point."""

from dermpi.care import checks
from dermpi.clinic.operating_point import log_choice
from dermpi.hub.hub import Hub
from dermpi.hub.mirror.feed import PATIENCE_SECONDS
from dermpi.hub.mirror.notes import Note
from dermpi.hub.packs.signing import make_key, required_key
from dermpi.outcomes.lesions import Stepped
from dermpi.outcomes.thresholds import next_point
from dermpi.retrieval.results import OperatingPoint
from dermpi.storage import bodies, clock
from dermpi.sync.protocol import POINT_CONTEXT, SignedPoint
from dermpi.wording import N_

USUAL_PERCENT = 5
_CURRENT = "current"


class AuditShare(Note, frozen=True):
    tag = "AuditShare"
    percent: int


class FleetPoint(Note, frozen=True):
    tag = "FleetPoint"
    signed: SignedPoint


def audit_percent(hub: Hub) -> int:
    return note.percent if (note := hub.note(AuditShare, _CURRENT)) else USUAL_PERCENT


def set_audit_percent(hub: Hub, percent: int, by: str) -> None:
    """Set the share of lesions that is drawn for audits.

    It holds for the pictures that a device takes once it has heard of it.
    """
    checks.within(percent, 0, 100, N_("share of audits, in per cent,"), "percent")
    hub.set_note(AuditShare(key=_CURRENT, percent=percent))
    hub.store.acting_as(by).audit.record(f"audits.{percent} in 100")


def signed_point(hub: Hub) -> SignedPoint | None:
    return note.signed if (note := hub.note(FleetPoint, _CURRENT)) else None


def fleet_point(hub: Hub) -> OperatingPoint | None:
    return bodies.decode(OperatingPoint, signed.body) if (signed := signed_point(hub)) else None


def choose_point(hub: Hub, lesions: Stepped, shift: float, by: str) -> None:
    """Set the fleet's operating point.

    Each device takes it at its next check-in. A shift of 0 goes back to the model's own thresholds.
    """
    hub.feed.catch_up(PATIENCE_SECONDS)
    point = next_point(lesions, shift, fleet_point(hub), by, clock.now())
    make_key(hub)
    publish_point(hub, point)
    log_choice(hub.store, point)


def publish_point(hub: Hub, point: OperatingPoint) -> None:
    """Sign a point with the present pack key, and keep it for the devices to take."""
    body = bodies.encode(point)
    hub.set_note(
        FleetPoint(key=_CURRENT, signed=SignedPoint(body, required_key(hub).sign(POINT_CONTEXT + body)))
    )
