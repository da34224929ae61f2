"""The picture in a DICOM file, for the loader."""

import io
import struct
import warnings
import zlib
from typing import IO

import numpy as np
from PIL import Image
from pydicom import Dataset, dcmread, pixels, uid
from pydicom.encaps import get_frame
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.filereader import read_dataset

from dermpi.imaging.guards import UnsuitableError, check_scans, check_size, room_for

READING_ERRORS = (
    *(InvalidDicomError, BytesLengthException, struct.error, zlib.error, StopIteration),
    *(OSError, EOFError, ValueError, TypeError, LookupError, AttributeError, RuntimeError, ArithmeticError),
)
_PLAIN = uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.RLELossless
_BY_PILLOW = uid.JPEGBaseline8Bit, uid.JPEG2000Lossless, uid.JPEG2000

warnings.filterwarnings("ignore", module="pydicom")  # of irregular attributes, which do not spoil the pixels


def read_picture(file: IO[bytes], most_pixels: int) -> Image.Image:
    try:
        dataset = _dataset(file)
        hungry = dataset.BitsAllocated > 8 or dataset.file_meta.TransferSyntaxUID in _BY_PILLOW
        check_size(dataset.Columns, dataset.Rows, most_pixels, hungry=hungry)
        if _coded_size(dataset) != (dataset.Columns, dataset.Rows):
            raise ValueError("its picture is not of the size that it states")
        with room_for(dataset.Columns * dataset.Rows, hungry=hungry):
            image = Image.fromarray(_eight_bits(dataset))
    except READING_ERRORS as error:
        raise ValueError(error) from error
    if dataset.file_meta.TransferSyntaxUID == uid.JPEGBaseline8Bit:
        image.info["jpeg"] = get_frame(dataset.PixelData, 0, number_of_frames=1)
    if dataset.get("ColorSpace") != "SRGB" and isinstance(profile := dataset.get("ICCProfile"), bytes):
        image.info["icc_profile"] = profile
    return image


def _dataset(file: IO[bytes]) -> Dataset:
    file.seek(132)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)  # type: ignore[arg-type]
    if (syntax := meta.TransferSyntaxUID) not in (*_PLAIN, *_BY_PILLOW, *uid.JPEGLSTransferSyntaxes):
        raise UnsuitableError(
            f"is DICOM in a form that cannot be read ({syntax.name}). Save it uncompressed."
        )
    file.seek(0)
    dataset = dcmread(file)  # type: ignore[arg-type]
    if "PixelData" not in dataset:
        raise UnsuitableError("is a DICOM file that holds no picture, or is cut off.")
    if int(dataset.get("NumberOfFrames") or 1) != 1:
        raise UnsuitableError(f"holds {dataset.NumberOfFrames} frames. Save the one that you mean by itself.")
    if dataset.PixelRepresentation or dataset.BitsAllocated not in (8, 16) or dataset.SamplesPerPixel > 3:
        raise UnsuitableError("is a DICOM scan, not a photograph.")
    return dataset


def _coded_size(dataset: Dataset) -> tuple[int, int]:
    """A decoder believes its own stream, which could be far larger than the file states."""
    if (syntax := dataset.file_meta.TransferSyntaxUID) in _PLAIN:
        return dataset.Columns, dataset.Rows
    frame = get_frame(dataset.PixelData, 0, number_of_frames=1)
    if syntax == uid.JPEGBaseline8Bit:
        check_scans(frame)
    if syntax in _BY_PILLOW:
        return Image.open(io.BytesIO(frame), formats=("JPEG", "JPEG2000")).size
    at = 2
    while frame[at : at + 2] != b"\xff\xf7":
        at += 2 + struct.unpack_from(">H", frame, at + 2)[0]
    height, width = struct.unpack_from(">HH", frame, at + 5)
    return width, height


def _eight_bits(dataset: Dataset) -> np.ndarray:
    decoder, bits = pixels.get_decoder(dataset.file_meta.TransferSyntaxUID), dataset.BitsStored
    samples, decoded = decoder.as_array(dataset, index=0, as_rgb=False)  # type: ignore[arg-type]
    if decoded["photometric_interpretation"] in ("YBR_FULL", "YBR_FULL_422"):
        for band in np.array_split(samples, len(samples) // 64 + 1):  # the conversion works in floats
            band[:] = pixels.convert_color_space(band, "YBR_FULL", "RGB")
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        samples = pixels.apply_color_lut(samples, dataset)[..., :3]
        bits = 16 if samples.max() > 255 else 8
    samples = (samples >> bits - 8 if bits > 8 else samples).astype(np.uint8, copy=False)
    return ~samples if dataset.PhotometricInterpretation == "MONOCHROME1" else samples
