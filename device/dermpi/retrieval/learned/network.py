"""Running the ONNX networks on a view: the small one, which describes and outlines, and the classifier."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import cv2
import numpy as np
import zstandard

from dermpi.arrays import Array, Picture
from dermpi.errors import DermpiError
from dermpi.imaging.reduce import reduce_to
from dermpi.imaging.view import View
from dermpi.jit import kernel
from dermpi.memory import give_back

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

NETWORK_FILE, MAPS_FILE, CLASSIFIER_FILE = "network.onnx", "maps.onnx", "classifier.onnx.zst"
_MOST_RUNS_KEPT = 16  # of nearly a megabyte each
_FLIP_CODES: dict[tuple[int, ...], int] = {(0,): 0, (1,): 1, (0, 1): -1}  # OpenCV's, by the axes flipped


class Reading(NamedTuple):
    """What the network makes of a view."""

    classes: Array  # logits of the model's diagnoses
    look: Array  # tells this lesion from every other
    general: Array  # what a general-purpose network would have seen
    subject: Array  # logits of a lesion, bare skin, and anything else


class Maps(NamedTuple):
    """The network's maps of a view: squeezed square, but the same way round as the view."""

    look_map: Array  # rows x columns x features; its mean is the look
    outline: Array  # rows x columns of logits


class Pose(NamedTuple):
    """The one of a picture's eight turns and mirror images that the network is shown."""

    transposed: bool
    flipped: tuple[int, ...]

    @classmethod
    def of(cls, view: View) -> "Pose":
        """The pose that makes a picture landscape, with the pigment towards the top left.

        However the device was held, the network then sees the same pixels.
        """
        darkness = np.invert(cv2.extractChannel(view.rgb, 1)) * view.field.view(np.uint8)
        (height, width), moments = darkness.shape, cv2.moments(darkness)  # whole numbers, and so exact
        leans = [
            2 * moments[name] - (side - 1) * moments["m00"]
            for name, side in (("m01", height), ("m10", width))
        ]
        transposed = height > width or (height == width and abs(leans[0]) > abs(leans[1]))
        return cls(transposed, tuple(axis for axis, lean in enumerate(leans) if lean > 0))

    def strike(self, rgb: Array) -> Array:
        flipped = cv2.flip(rgb, _FLIP_CODES[self.flipped]) if self.flipped else rgb
        return cv2.transpose(flipped) if self.transposed else flipped

    def undo(self, image: Array) -> Array:
        return np.ascontiguousarray(np.flip(image.swapaxes(0, 1) if self.transposed else image, self.flipped))


class _Run(NamedTuple):
    pose: Pose
    reading: Reading
    layers: dict[str, Array]  # that the maps are drawn from


class Network:
    """The small network.

    Threads may share it. A recent view is read once, however many questions are asked about it.
    """

    def __init__(self, folder: Path) -> None:
        self._reader, self._mapper = open_session(folder / NETWORK_FILE), open_session(folder / MAPS_FILE)
        self._side = self._reader.get_inputs()[0].shape[-1]
        self._layers = [layer.name for layer in self._mapper.get_inputs()]
        self._runs: WeakKeyDictionary[View, _Run] = WeakKeyDictionary()

    def read(self, view: View) -> Reading:
        return self._run(view).reading

    def maps(self, view: View) -> Maps:
        pose, _, layers = self._run(view)
        look_map, outline = self._mapper.run(Maps._fields, layers)
        return Maps(pose.undo(look_map[0].transpose(1, 2, 0)), pose.undo(outline[0, 0]))

    def _run(self, view: View) -> _Run:
        if run := self._runs.get(view):
            return run
        pose, names = Pose.of(view), [*Reading._fields, *self._layers]
        outputs = dict(zip(names, self._reader.run(names, _shown(view, pose, self._side)), strict=True))
        run = _Run(pose, Reading(*(outputs.pop(name)[0] for name in Reading._fields)), outputs)
        if len(self._runs) >= _MOST_RUNS_KEPT:
            self._runs = WeakKeyDictionary()
        self._runs[view] = run
        return run


class Classifier:
    """The larger network, which is shown a lesion at the standard size. Threads may share it.

    Its reading is the same to the last bit on any number of `cores`, which the small network's is not.
    """

    def __init__(self, folder: Path, cores: int = 1) -> None:
        self._session = open_session(folder / CLASSIFIER_FILE, cores)
        self._side = self._session.get_inputs()[0].shape[-1]

    def read(self, view: View) -> tuple[Array, Array]:
        """The logits of the model's diagnoses, and the features that they were read from."""
        classes, features = self._session.run(None, _shown(view, Pose.of(view), self._side))
        return classes[0], features[0]


def _shown(view: View, pose: Pose, side: int) -> dict[str, Array]:
    return {"picture": _planes(_squeezed(pose.strike(view.rgb), side))[None]}


def _squeezed(rgb: Picture, side: int) -> Array:
    if min(rgb.shape[:2]) > side:
        return reduce_to(rgb, (side, side))  # the same averages as OpenCV's, sooner
    return cv2.resize(rgb, (side, side), interpolation=cv2.INTER_AREA)


@kernel
def _planes(rgb: Picture) -> Array:
    """A picture as the network's input: channels first, from 0 to 1."""
    pixels, planes = rgb.reshape(-1), np.empty((3, rgb.size // 3), np.float32)
    for x in range(planes.shape[1]):
        for channel in range(3):
            planes[channel, x] = pixels[np.uint64(3 * x + channel)] * np.float32(1 / 255)
    return planes.reshape(3, rgb.shape[0], rgb.shape[1])


def open_session(path: Path, cores: int = 1) -> "InferenceSession":
    # Left alone, onnxruntime stores a device id and reports to its maker as soon as it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case a program that uses dermpi imported it first
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores  # with one there is no pool, which a fork would lose
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the screen needs the cores
    options.enable_mem_pattern = False  # it would hold each network's layers twice
    try:
        with _unpacked(path) as graph:
            session = onnxruntime.InferenceSession(
                graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
    except Exception as error:  # its errors share no other base class
        raise DermpiError(
            f"{path} is damaged, or too new for onnxruntime {onnxruntime.__version__}."
        ) from error
    give_back()  # loading leaves twice the weights' size in freed gaps
    return session


@contextmanager
def _unpacked(path: Path) -> Iterator[str]:
    """The name of a plain ONNX file. Given bytes in its place, onnxruntime would copy them, and keep them."""
    if path.suffix != ".zst":
        yield str(path)
        return
    with path.open("rb") as packed, os.fdopen(os.memfd_create("network"), "wb") as plain:
        zstandard.ZstdDecompressor().copy_stream(packed, plain)
        plain.flush()
        yield f"/proc/self/fd/{plain.fileno()}"
