"""Picture files of every kind, and colour profiles."""

import io
import json
import shutil
import struct
import zlib
from datetime import timedelta

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from dermpi.calibration.correction import correct
from dermpi.calibration.profile import parse_profile
from dermpi.errors import DermpiError
from dermpi.hardware.interface import Light
from dermpi.imaging import loader
from dermpi.imaging.loader import encode_jpeg, encode_png, load_full_depth, load_image, upright_size
from dermpi.station.logbook import Logbook
from tests.fixtures.clinic import noise
from tests.fuzz.damage import hold_to_the_rule, spoiled, twisted
from tests.imaging.test_dicom import EXACT, SCENE, as_jpeg
from tests.imaging.test_loader import KINDS, saved, tagged

ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def tiled():
    tifffile.imwrite(file := io.BytesIO(), SCENE.astype("u2") << 8, tile=(16, 16), compression="zlib")
    return file.getvalue()


def with_metadata(kind):
    image = tagged(SCENE, 6)
    return saved(image, kind, exif=image.info["exif"], **({} if kind == "HEIF" else {"icc_profile": ICC}))


FILES = {
    **{kind: lambda kind=kind: with_metadata(kind) for kind in KINDS},
    "progressive": lambda: saved(Image.fromarray(SCENE), "JPEG", progressive=True),
    "palette": lambda: saved(Image.fromarray(SCENE).quantize(), "PNG", transparency=3),
    "sixteen bits": lambda: encode_png(SCENE.astype("u2") << 8),
    "tiled": tiled,
    **{f"DICOM {form}": make for form, make in EXACT.items()},
    "DICOM jpeg": lambda: as_jpeg(encode_jpeg(SCENE)),
}


def with_valid_checksums(png):
    parts, at = [png[:8]], 8
    while at + 12 <= len(png) and (end := at + 8 + int.from_bytes(png[at : at + 4], "big")) + 4 <= len(png):
        parts += png[at:end], struct.pack(">I", zlib.crc32(png[at + 4 : end]))
        at = end + 4
    return b"".join([*parts, png[at:]])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", FILES)
def test_picture_files(kind, chance, effort):
    def read(data):
        picture = load_image(data, most_pixels=1_000_000)
        assert (picture.dtype, picture.shape) == (np.uint8, (*upright_size(data)[::-1], 3))
        assert load_full_depth(data).shape == picture.shape
        assert load_image(data, least_pixels=200).size <= picture.size

    sound = FILES[kind]()
    files = (spoiled(sound, chance, chance.choice((100, 900, None))) for _ in range(60 * effort))
    hold_to_the_rule(read, map(with_valid_checksums, files) if sound.startswith(b"\x89PNG") else files)


def test_a_heic_item_whose_type_is_not_text_does_not_end_the_process():
    with pytest.raises(DermpiError, match="cut off or damaged"):
        load_image(FILES["HEIF"]().replace(b"Exif", b"\xc5xif", 1))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("least", [None, 3000])
def test_a_picture_is_the_same_in_bands_as_whole(orientation, least, monkeypatch):
    image = tagged(noise(height=203, width=157), orientation)
    file = saved(image, "PNG", exif=image.info["exif"], icc_profile=ICC)
    whole = load_image(file, least_pixels=least)
    monkeypatch.setattr(loader, "_BAND_PIXELS", 1)
    assert np.array_equal(load_image(file, least_pixels=least), whole)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_colour_profiles(calibration_folder, chance, effort):
    sound = next(calibration_folder.rglob("profiles/*.json")).read_bytes()
    picture, fields = noise(height=760 // 10, width=1014 // 10), json.loads(sound)

    def read(data):
        assert correct(picture, parse_profile(data)).shape == picture.shape

    def files():
        for _ in range(25 * effort):
            yield spoiled(sound, chance, chance.choice((600, None)))
            yield from (json.dumps(twisted(fields, chance)).encode() for _ in range(3))

    assert hold_to_the_rule(read, files())["read"]


def test_a_damaged_logbook_costs_the_calibration_and_not_the_start(
    calibration_folder, tmp_path, chance, effort
):
    folder = shutil.copytree(calibration_folder / "simulator", tmp_path / "logbook")
    sound = (page := folder / "polarised.json").read_bytes()

    def read(data):
        page.write_bytes(data)
        try:
            calibration = Logbook(folder, "steady", timedelta(days=1)).current(None, Light.POLARISED)
        except DermpiError as error:
            raise AssertionError(error) from error
        if calibration.status.state == "missing":
            raise DermpiError(calibration.status.message)
        assert calibration.profile.id == json.loads(sound)["profile"]

    files = [spoiled(sound, chance) for _ in range(40 * effort)]
    hold_to_the_rule(read, files + [json.dumps(twisted(json.loads(sound), chance)).encode() for _ in files])
