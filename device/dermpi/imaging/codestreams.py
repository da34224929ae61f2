"""What a JPEG, JPEG-LS or JPEG 2000 stream says of itself, and its samples."""

import re
import struct
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from dermpi.arrays import Array
from dermpi.imaging.guards import MOST_READS, check_scans

_MARKER = re.compile(rb"\xff+([^\xff])")
_JPEG_2000 = b"\xff\x4f\xff\x51"
_END = b"\xff\xd9"


class Coding(Enum):
    JPEG = auto()
    LOSSLESS_JPEG = auto()
    JPEG_LS = auto()
    JPEG_2000 = auto()


_FRAMES = {
    **dict.fromkeys((0xC0, 0xC1, 0xC2, 0xC9, 0xCA), Coding.JPEG),
    0xC3: Coding.LOSSLESS_JPEG,
    0xF7: Coding.JPEG_LS,
}


@dataclass(frozen=True)
class Codestream:
    data: bytes
    coding: Coding
    width: int
    height: int
    channels: int
    bits: int
    signed: bool = False
    luma_and_chroma: bool | None = None  # whether `samples` gives YCbCr; None if the stream does not say

    def samples(self) -> Array:
        """The decoded samples: rows, columns and perhaps channels, with no conversion but JPEG 2000's own."""
        import imagecodecs

        if self.coding is Coding.JPEG_2000:
            return imagecodecs.jpeg2k_decode(self.data, planar=False)
        if self.coding is Coding.JPEG_LS:
            if _END not in self.data:  # the decoder may read on past the end for seconds before it says so
                raise EOFError("its last rows are missing")
            return imagecodecs.jpegls_decode(self.data)
        check_scans(self.data)
        space = "RGB" if self.channels == 3 else "GRAYSCALE"  # the same in and out converts nothing

        def decoded(data: bytes) -> Array:
            return imagecodecs.jpeg8_decode(data, colorspace=space, outcolorspace=space)

        # The decoder fills what is missing with mid-grey. If that is real, more data does not change it.
        scans, samples = self.data.rpartition(_END)[0], decoded(self.data)
        grey = (samples[-1, -1] == 2 ** (self.bits - 1)).all()
        if grey and not (scans and np.array_equal(samples[-1], decoded(scans + bytes(4096) + _END)[-1])):
            raise EOFError("its last rows are missing")
        return samples


def read_codestream(data: bytes) -> Codestream:
    """Describe a stream from the headers alone, so that its size can be judged before it is decoded."""
    return _jpeg(data) if data.startswith(b"\xff\xd8") else _jpeg_2000(data)


def _jpeg(data: bytes) -> Codestream:
    at, frame, coding, jfif, adobe = 2, b"", None, False, None
    for _ in range(MOST_READS):
        if not (marker := _MARKER.search(data, at)) or (kind := marker[1][0]) == 0xDA:
            break
        at = marker.end() + struct.unpack_from(">H", data, marker.end())[0]
        body = data[marker.end() + 2 : at]
        if kind in _FRAMES and coding is None:
            coding, frame = _FRAMES[kind], body
        jfif |= kind == 0xE0 and body.startswith(b"JFIF")
        if kind == 0xEE and body.startswith(b"Adobe") and len(body) >= 12:
            adobe = body[11] != 0
    if coding is None:
        raise ValueError("its JPEG stream has no frame that can be read")
    bits, height, width, channels = struct.unpack_from(">BHHB", frame)
    if frame[6::3].upper() == b"RGB":
        luma_and_chroma: bool | None = False
    elif coding is not Coding.JPEG:  # lossless coders convert nothing, whatever markers they write
        luma_and_chroma = None
    else:  # only chroma is ever subsampled
        luma_and_chroma = True if jfif or len(set(frame[7::3])) > 1 else adobe
    return Codestream(data, coding, width, height, channels, bits, luma_and_chroma=luma_and_chroma)


def _jpeg_2000(data: bytes) -> Codestream:
    if (at := data.find(_JPEG_2000)) < 0:
        raise ValueError("its picture is not JPEG, JPEG-LS or JPEG 2000")
    length, right, bottom, left, top, channels, depth = struct.unpack_from(">H2x4I16xHB", data, at + 4)
    style = data.index(b"\xff\x52", at + 4 + length)
    # The decoder undoes the stream's own transform, and the sYCC of a JP2 file around it.
    gives_rgb = data[style + 8] == 1 or b"colr\1\0\0\0\0\0\x12" in data[:at]
    size, bits, signed = (right - left, bottom - top), depth % 128 + 1, depth >= 128
    return Codestream(data, Coding.JPEG_2000, *size, channels, bits, signed, False if gives_rgb else None)
