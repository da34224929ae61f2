"""The crowded hub that the benchmarks share. It is kept in `build/`, since filling it takes minutes."""

from contextlib import contextmanager

from benchmarks.timing import BUILD
from dermpi.hub.staff import Staff
from dermpi.retrieval.learned.models import current_model
from tests.fixtures.crowded_hub import crowded_hub
from tests.fixtures.staff import NAMES, PASSWORD


@contextmanager
def kept_hub(lesions, archive=None):
    BUILD.mkdir(exist_ok=True)
    with crowded_hub(BUILD.absolute() / f"hub-{current_model().id}-{lesions}", lesions, archive) as hub:
        if not hub.store.users.all():
            for role, name in NAMES.items():
                Staff(hub.store).add(name, role, PASSWORD)
        yield hub
