"""Choosing where the device flags. Only a device with no hub does so for itself."""

from msgspec.structs import replace

from dermpi.errors import DermpiError
from dermpi.outcomes.lesions import Stepped
from dermpi.outcomes.thresholds import next_point
from dermpi.records.store import Store
from dermpi.retrieval.results import OperatingPoint
from dermpi.wording import N_


def is_set_by_a_hub(store: Store) -> bool:
    return bool((hub := store.inbox.hub) and hub.pack_key)


def choose_point(store: Store, lesions: Stepped, shift: float) -> None:
    """Set the operating point for new opinions. A shift of 0 goes back to the model's own thresholds."""
    with store.transaction():
        if is_set_by_a_hub(store):
            raise DermpiError(N_("This device takes its threshold from its hub. Ask a specialist there."))
        put_in_force(store, next_point(lesions, shift, store.programme.point, store.by, store.stamp().at))


def put_in_force(store: Store, point: OperatingPoint | None, signer: str = "") -> None:
    held = store.programme
    store.remember("programme", replace(held, point=point, signer=signer))
    if point != held.point:
        log_choice(store, point)


def log_choice(store: Store, point: OperatingPoint | None) -> None:
    """Enter a point in the audit log under whoever chose it, with its shift and model."""
    if point is None:
        store.audit.record("threshold.dropped")
    else:
        store.audit.record("threshold.chosen", f"{point.shift:+.1f}/{point.model}", by=point.by)
