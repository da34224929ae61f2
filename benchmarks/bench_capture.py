"""From a 12-megapixel frame in memory to 24 matches and the opinion, against stock pipelines.

Ours corrects the colour, checks the quality and gives an opinion. The peers do none of the three.
"""

import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any
from unittest import mock

import cv2
import faiss
import msgspec
import numpy as np
import zstandard

from benchmarks.augmented import augmented_index, sources
from benchmarks.stock_classifier import in_float32
from benchmarks.stock_resnet import FEATURES, SIDE, resnet50
from benchmarks.timing import BUILD, DATA, side_by_side
from dermpi.arrays import Array
from dermpi.atlas.cases import Case
from dermpi.atlas.store import Atlas
from dermpi.calibration.fit import calibrate
from dermpi.hardware.interface import Controls, Frame, Light
from dermpi.hardware.simulated.device import simulated_device
from dermpi.retrieval.indexing import build_atlas
from dermpi.retrieval.learned.models import current_model
from dermpi.retrieval.learned.network import CLASSIFIER_FILE, MAPS_FILE, NETWORK_FILE
from dermpi.retrieval.learned.rankers import FUSED
from dermpi.retrieval.learned.signature import SIGNATURE, VECTOR
from dermpi.retrieval.results import Result
from dermpi.retrieval.search import MATCHES, Searcher
from dermpi.retrieval.vectors import restore
from dermpi.station.capture import develop
from dermpi.station.logbook import Calibration
from dermpi.station.status import CalibrationStatus

FRAMES = 14


def rows() -> Iterator[dict[str, Any]]:
    cv2.setNumThreads(1)
    ours, frames, searcher = examining()
    embeddings = restore(searcher.atlas.columns([SIGNATURE])[VECTOR])
    passes = {id(frame): _passes_of(ours, frame) for frame in frames}
    classifier = zstandard.decompress((current_model().folder / CLASSIFIER_FILE).read_bytes())
    for name, kind, graph in (
        ("capture_same_network", "float32", in_float32(classifier)),
        ("capture_same_files", "our own 8-bit", classifier),
    ):
        yield side_by_side(
            name,
            ours,
            f"OpenCV resize by a whole factor, the same passes in {kind} onnxruntime, and FAISS IndexFlatIP",
            _same_networks(graph, embeddings, passes),
            frames * 2,
            passes=Counter(file for each in passes.values() for file in each),
        )
    yield side_by_side(
        "capture_to_result",
        ours,
        "OpenCV area resize, ResNet-50 in onnxruntime and FAISS IndexFlatIP",
        _stock_pipeline(embeddings),
        frames * 2,
        calls=Counter(ours(frame).opinion.call for frame in frames),
    )


def examining() -> tuple[Callable[[Frame], Result], list[Frame], Searcher]:
    device = simulated_device(sorted((DATA / "isic/full_size").glob("*.jpg")))
    camera = device.camera.open()
    device.ring.show(Light.POLARISED)

    def still(scene: str) -> Frame:
        device.camera.next_lesion()
        device.camera.show(scene)
        device.camera.preview(Controls())
        return device.camera.still()

    profile = calibrate(still("slide").pixels, still("white").pixels)
    calibration = Calibration(CalibrationStatus("ok", ""), profile=profile)
    frames = [still("lesion") for _ in range(FRAMES)]
    searcher = Searcher(large_atlas())

    def ours(frame: Frame) -> Result:
        return searcher.search(develop(frame, camera, Light.POLARISED, calibration).view)

    return ours, frames, searcher


def large_atlas() -> Atlas:
    folder = BUILD / "atlases" / "-".join(signature.version for signature in FUSED.signatures)
    if not folder.exists():
        index, partial = augmented_index(*FUSED.signatures), folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        entries = ((_case(row), index.description(row)) for row in range(len(index)))
        build_atlas(partial, entries, signatures=FUSED.signatures)
        partial.rename(folder)
    return Atlas.open(folder)


def _case(row: int) -> Case:
    """Copies of a lesion are further lesions of one patient, so that they never vouch for each other."""
    copy, source = divmod(row, len(sources()))
    case, suffix = sources()[source][0], f"-{copy}" if copy else ""
    return msgspec.structs.replace(
        case, id=case.id + suffix, lesion=case.lesion + suffix, patient=case.lesion
    )


def _stock_session(graph: bytes) -> Any:
    import onnxruntime  # only after dermpi has, with its own settings

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _passes_of(ours: Callable[[Frame], Result], frame: Frame) -> list[str]:
    """The file of each network that our search of this frame runs, in order."""
    reader, passes = current_model().reader, []
    sessions = reader.network._reader, reader.network._mapper, reader._classifier._session
    with ExitStack() as stack:
        for name, session in zip((NETWORK_FILE, MAPS_FILE, CLASSIFIER_FILE), sessions, strict=True):

            def noted(*given: Any, name: str = name, run: Any = session.run) -> Any:
                passes.append(name)
                return run(*given)

            stack.enter_context(mock.patch.object(session, "run", noted))
        ours(frame)
    return passes


def _same_networks(
    classifier: bytes, embeddings: Array, passes: dict[int, list[str]]
) -> Callable[[Frame], Array]:
    """The peer is spared finding the lesion: after the whole picture, it looks at the middle."""
    folder, flat = current_model().folder, faiss.IndexFlatIP(embeddings.shape[1])
    flat.add(embeddings)
    sessions = {name: _stock_session((folder / name).read_bytes()) for name in (NETWORK_FILE, MAPS_FILE)}
    sessions[CLASSIFIER_FILE] = _stock_session(classifier)
    sides = {name: session.get_inputs()[0].shape[-1] for name, session in sessions.items()}
    outputs = {name: [each.name for each in session.get_outputs()] for name, session in sessions.items()}
    layers = [each.name for each in sessions[MAPS_FILE].get_inputs()]

    def search(frame: Frame) -> Array:
        part = small = cv2.resize(frame.pixels, None, fx=1 / 4, fy=1 / 4, interpolation=cv2.INTER_AREA)
        (height, width), found = small.shape[:2], {}
        for name in passes[id(frame)]:
            if name == MAPS_FILE:
                given = {each: found[each] for each in layers}
            else:
                square = cv2.resize(part, (sides[name],) * 2, interpolation=cv2.INTER_AREA)
                given = {"picture": cv2.dnn.blobFromImage(square, 1 / 255)}
                part = small[height // 4 : -height // 4, width // 4 : -width // 4]
            found |= zip(outputs[name], sessions[name].run(None, given), strict=True)
        query = np.resize(found["features"], (1, flat.d))  # a flat scan takes as long whatever the values
        faiss.normalize_L2(query)
        return flat.search(query, MATCHES)[1]

    return search


def _stock_pipeline(embeddings: Array) -> Callable[[Frame], Array]:
    network = _stock_session(resnet50())
    # A flat scan takes as long whatever its values, so ours, widened, stand in for ResNet's features.
    flat = faiss.IndexFlatIP(FEATURES)
    flat.add(np.tile(embeddings, FEATURES // embeddings.shape[1]))

    def search(frame: Frame) -> Array:
        small = cv2.resize(frame.pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        (features,) = network.run(None, {"picture": cv2.dnn.blobFromImage(small, 1 / 255)})
        faiss.normalize_L2(features)
        return flat.search(features, MATCHES)[1]

    return search
