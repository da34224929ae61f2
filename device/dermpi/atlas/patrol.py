"""Finding decay on the card, which changes neither a file's size nor its dates."""

import logging
import os
import threading
import time
import weakref

from dermpi.atlas.store import Atlas

EVERY_SECONDS = 6 * 3600


def patrol(atlas: Atlas) -> None:
    """Read the atlas through in the background, now and then, for as long as it is in use."""
    threading.Thread(target=_walk, args=[weakref.ref(atlas)], name="patrol", daemon=True).start()


def _walk(in_use: "weakref.ref[Atlas]") -> None:
    os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)
    while (atlas := in_use()) is not None:
        for name in atlas.decayed():
            logging.getLogger(__name__).error("%s is damaged, and is no longer used.", atlas.path / name)
        del atlas
        time.sleep(EVERY_SECONDS)
