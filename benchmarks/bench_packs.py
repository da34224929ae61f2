"""Publishing and installing an atlas pack of real pictures, each against the work that cannot be avoided.

Orthanc runs only where loopback is the sole interface, so the work is done by a second process.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from benchmarks.timing import BUILD, DATA, side_by_side
from tests.fixtures.archive import ISOLATED, Orthanc, is_isolated

PUBLISHED = 12  # of twelve megapixels
PACK, EARLIER = 100, 800
TAPS = 9


def rows():
    command = [*ISOLATED, sys.executable, "-m", "benchmarks.bench_packs"]
    yield from map(json.loads, subprocess.check_output(command).splitlines())


def timed(work):
    start = time.perf_counter()
    work()
    return round((time.perf_counter() - start) * 1000, 1)


def publishing(folder):
    from benchmarks.bench_records import frames
    from dermpi.atlas.diagnoses import Diagnosis
    from dermpi.atlas.pictures import keep
    from dermpi.hub import archive, packs_key
    from dermpi.hub.hub import Hub
    from dermpi.hub.packs import Publisher
    from dermpi.records.entities import Histology
    from dermpi.sync.sender import Sender
    from dermpi.sync.transport import connect
    from tests.fixtures.clinic import new_store, visit

    orthanc = Orthanc(folder / "archive").start()
    login = orthanc.url, orthanc.user, orthanc.password
    try:
        with new_store(folder / "device") as store, closing(connect(*login)) as target:
            for picture in islice(cycle(frames()), PUBLISHED):
                capture = visit(store, picture=picture, teaching_consent=True)
                store.histology.add(Histology(lesion=capture.lesion, diagnosis=Diagnosis.NAEVUS))
            list(Sender(store, target, orthanc.url).run(at_once=True))
        with (
            new_store(folder / "hub") as store,
            closing(Hub(folder / "hub", store, archive.Orthanc(*login))) as hub,
        ):
            packs_key.make_key(hub)
            images = [each.image for each in Publisher(hub).plan().adding]
            peer_ms = timed(lambda: [keep(hub.picture(each)) for each in images])
            ours_ms = timed(lambda: Publisher(hub).publish("Benchmark"))
            assert len(Publisher(hub).plan().staying) == PUBLISHED
    finally:
        orthanc.kill()
    peer = "only fetching, decoding and reducing the pictures"
    return {
        "name": "pack_publish",
        "ours_ms": ours_ms,
        "peer": peer,
        "peer_ms": peer_ms,
        "most": 1.5,
        "cases": PUBLISHED,
    }


def searching_meanwhile(searcher, pictures):
    from dermpi.packs.keeper import Keeper
    from dermpi.sync.courier import QUIET_SECONDS, Courier

    keeper = Keeper(searcher, (courier := Courier(None)).make_way)

    def tap(picture, pause):
        time.sleep(pause)
        courier.stand_back()
        return timed(lambda: searcher.search(picture))

    idle = [tap(picture, 0.5) for picture in pictures[:TAPS]]
    keeper.wake()
    busy = [tap(picture, QUIET_SECONDS + 0.3) for picture in pictures[:TAPS]]
    assert keeper.busy
    keeper.wait()
    peer = "the same search with nothing to install"
    return {
        "name": "search_during_install",
        "ours_ms": median(busy),
        "peer": peer,
        "peer_ms": median(idle),
        "most": 1.2,
        "slowest_ms": max(busy),
    }


def installing(folder):
    import numpy as np

    from benchmarks.augmented import sources
    from dermpi.atlas.pictures import keep
    from dermpi.demo import demo_atlas
    from dermpi.imaging.loader import load_for_search
    from dermpi.packs.in_force import open_searcher
    from dermpi.packs.library import Library
    from dermpi.retrieval.indexing import stored_description
    from dermpi.retrieval.learned.rankers import FUSED
    from tests.fixtures.packs import Press

    (folder / "atlas").symlink_to(demo_atlas(DATA, BUILD / "demo").path.absolute())
    library, press = Library(folder / "atlas"), Press()
    alone, together = open_searcher(library.atlas), open_searcher(library.atlas)
    alone.packs = lambda: None
    alone.warm_up()
    lesions = list({case.lesion: (case, path) for case, path in sources("queries")}.values())
    offered = (lesions[each] for each in np.random.default_rng(0).permutation(len(lesions)))

    def install(count):
        cases = [(case, keep(path).jpeg) for case, path in islice(offered, count)]
        assert len(press.publish_cases(cases, synthetic=False).added) == count
        ours_ms = timed(lambda: press.deliver(library))
        assert library.read().in_force(alone.atlas.revision) == len(press.heads)
        return ours_ms, [jpeg for _, jpeg in cases]

    install(1)  # so that the kernels are loaded
    first_ms, jpegs = install(PACK)
    yield {
        "name": "pack_install",
        "ours_ms": first_ms,
        "peer": "only describing the pictures",
        "peer_ms": timed(lambda: [stored_description(FUSED.signatures, each) for each in jpegs]),
        "most": 3,
        "cases": PACK,
        "atlas": len(alone.atlas),
    }
    pictures = [load_for_search(path) for _, path in islice(offered, 40)]
    press.publish_cases([(case, keep(path).jpeg) for case, path in islice(offered, EARLIER - PACK)], False)
    press.send(library)
    yield searching_meanwhile(together, pictures)
    yield {
        "name": "pack_install_growth",
        "ours_ms": install(PACK)[0],
        "peer": "as large a pack, with none before it",
        "peer_ms": first_ms,
        "most": 3,
        "earlier_cases": EARLIER,
    }
    yield side_by_side(
        "search_with_packs", together.search, "the atlas alone", alone.search, pictures, most=1.2
    )


def main():
    folder = Path(tempfile.mkdtemp(dir=BUILD)).absolute()
    try:
        print(json.dumps(publishing(folder)), flush=True)
        for row in installing(folder):
            print(json.dumps(row), flush=True)
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main() if is_isolated() else print(*rows(), sep="\n")
