"""Publishing and installing an atlas pack of real pictures, each against the work that cannot be avoided."""

import tempfile
import time
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from benchmarks.isolated import isolated_rows, print_rows
from benchmarks.timing import BUILD, DATA, limit_row, milliseconds, side_by_side
from dermpi.clinic import deciding
from tests.fixtures.archive import Orthanc

PUBLISHED = 12  # of twelve megapixels
PACK, EARLIER = 100, 800
TAPS = 9


def rows():
    return isolated_rows(__name__)


def publishing(folder):
    from benchmarks.bench_records import frames
    from dermpi.atlas.diagnoses import Diagnosis
    from dermpi.atlas.pictures import keep
    from dermpi.care.events import Histology
    from dermpi.hub.hub import Hub
    from dermpi.hub.mirror import archive
    from dermpi.hub.packs import signing
    from dermpi.hub.packs.publishing import Publisher
    from dermpi.sync.sender import Sender
    from dermpi.sync.transports.connecting import connect
    from tests.fixtures.clinic import new_store, visit

    orthanc = Orthanc(folder / "archive").start()
    login = orthanc.url, orthanc.user, orthanc.password
    try:
        with new_store(folder / "device") as store, closing(connect(*login)) as target:
            for picture in islice(cycle(frames()), PUBLISHED):
                capture = visit(store, picture=picture, teaching_consent=True)
                deciding.add_histology(store, Histology(lesion=capture.lesion, diagnosis=Diagnosis.NAEVUS))
            list(Sender(store, target, orthanc.url).run(at_once=True))
        with (
            new_store(folder / "hub") as store,
            closing(Hub(folder / "hub", store, archive.Orthanc(*login))) as hub,
        ):
            signing.make_key(hub)
            images = [each.image for each in Publisher(hub).plan().adding]
            peer_ms = milliseconds(lambda: [keep(hub.picture(each)) for each in images])
            ours_ms = milliseconds(lambda: Publisher(hub).publish("Benchmark"))
            assert len(Publisher(hub).plan().staying) == PUBLISHED
    finally:
        orthanc.kill()
    peer = "only fetching, decoding and reducing the pictures"
    return limit_row("pack_publish", ours_ms, peer, peer_ms, 1.5, cases=PUBLISHED)


def searching_meanwhile(searcher, pictures):
    from dermpi.packs.keeper import Keeper
    from dermpi.sync.courier import QUIET_SECONDS, Courier

    keeper = Keeper(searcher, (courier := Courier(None)).make_way)

    def tap(picture, pause):
        time.sleep(pause)
        courier.stand_back()
        return milliseconds(lambda: searcher.search(picture))

    idle = [tap(picture, 0.5) for picture in pictures[:TAPS]]
    keeper.wake()
    busy = [tap(picture, QUIET_SECONDS + 0.3) for picture in pictures[:TAPS]]
    assert keeper.busy
    keeper.wait()
    peer = "the same search with nothing to install"
    return limit_row(
        "search_during_install", median(busy), peer, median(idle), 1.2, slowest_ms=round(max(busy), 1)
    )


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
        ours_ms = milliseconds(lambda: press.deliver(library))
        assert library.read().in_force() == len(press.heads)
        return ours_ms, [jpeg for _, jpeg in cases]

    install(1)  # so that the kernels are loaded
    first_ms, jpegs = install(PACK)
    peer_ms = milliseconds(lambda: [stored_description(FUSED.signatures, each) for each in jpegs])
    peer = "only describing the pictures"
    yield limit_row("pack_install", first_ms, peer, peer_ms, 3, cases=PACK, atlas=len(alone.atlas))
    pictures = [load_for_search(path) for _, path in islice(offered, 40)]
    press.publish_cases([(case, keep(path).jpeg) for case, path in islice(offered, EARLIER - PACK)], False)
    press.send(library)
    yield searching_meanwhile(together, pictures)
    peer = "as large a pack, with none before it"
    yield limit_row("pack_install_growth", install(PACK)[0], peer, first_ms, 3, earlier_cases=EARLIER)
    yield side_by_side(
        "search_with_packs", together.search, "the atlas alone", alone.search, pictures, most=1.2
    )


def measure():
    with tempfile.TemporaryDirectory(dir=BUILD.absolute()) as folder:
        yield publishing(Path(folder))
        yield from installing(Path(folder))


if __name__ == "__main__":
    print_rows(measure)
