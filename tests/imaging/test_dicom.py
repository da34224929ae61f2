import io

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imagecodecs import jpegls_encode
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from dermpi.atlas.diagnoses import Diagnosis
from dermpi.atlas.store import Atlas
from dermpi.hardware.simulated.lesions import draw_lesion
from dermpi.imaging.loader import ImageError, encode_jpeg, load_full_depth, load_image, upright_size

Y, X = np.mgrid[:48, :64]
SCENE = np.dstack([3 * X + 40, 4 * Y + 20, X + Y]).astype(np.uint8)
GREY = SCENE[..., 0].copy()


def dicom(pixels=SCENE, kind="RGB", bits=8, *, compress=None, frame=None, syntax=None, **changes):
    dataset = Dataset()
    dataset.SOPClassUID = uid.DermoscopicPhotographyImageStorage
    dataset.set_pixel_data(pixels, kind, bits)
    dataset.SOPInstanceUID = "2.25.1"
    if compress:
        dataset.compress(compress, generate_instance_uid=False)
    if frame:
        dataset.PixelData = encapsulate([frame])
    if syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
    dataset.update(changes)
    dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def jpeg_2000():
    Image.fromarray(SCENE).save(file := io.BytesIO(), "JPEG2000", no_jp2=True)
    return file.getvalue()


def as_jpeg(frame, **changes):
    return dicom(
        frame=frame, syntax=uid.JPEGBaseline8Bit, **{"PhotometricInterpretation": "YBR_FULL_422", **changes}
    )


def pillow_jpeg(pixels=SCENE, *, bare=False, **options):
    """A `bare` one says nothing of its colours: it has no JFIF or Adobe marker, and numbered channels."""
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=98, **options)
    data = file.getvalue()
    if bare:
        data = data[:2] + data[4 + int.from_bytes(data[4:6], "big") :]
        data = data.replace(b"R\x11\0G\x11\0B", b"\1\x11\0\2\x11\0\3").replace(b"R\0G\0B", b"\1\0\2\0\3")
    return data


def lossless(bits=8, stream_bits=None, predictor=1):
    pixels = SCENE if bits == 8 else SCENE.astype(np.uint16) << bits - 8
    frame = imagecodecs.jpeg8_encode(
        pixels, lossless=True, predictor=predictor, bitspersample=stream_bits or bits
    )
    return dicom(pixels, bits=bits, frame=frame, syntax=uid.JPEGLosslessSV1)


EXACT = {
    "plain": dicom,
    "implicit": lambda: dicom(syntax=uid.ImplicitVRLittleEndian),
    "planes": lambda: dicom(PixelData=SCENE.transpose(2, 0, 1).tobytes(), PlanarConfiguration=1),
    "twelve bits": lambda: dicom(SCENE.astype(np.uint16) << 4, bits=12),
    "rle": lambda: dicom(compress=uid.RLELossless),
    "jpeg-ls": lambda: dicom(compress=uid.JPEGLSLossless),
    "jpeg 2000": lambda: dicom(frame=jpeg_2000(), syntax=uid.JPEG2000Lossless),
    "jpeg 2000 in 16 bits": lambda: dicom(
        deep := SCENE.astype(np.uint16) << 8,
        bits=16,
        frame=imagecodecs.jpeg2k_encode(deep, codecformat="j2k"),
        syntax=uid.JPEG2000Lossless,
    ),
    "lossless jpeg": lossless,
    "lossless jpeg in 12 bits": lambda: lossless(12, predictor=6),
    "lossless jpeg with 12 bits in 16": lambda: lossless(12, 16),
}


@pytest.mark.parametrize("form", EXACT)
def test_every_lossless_form_gives_the_same_picture(form, tmp_path):
    (path := tmp_path / "IM0001").write_bytes(EXACT[form]())
    assert np.array_equal(load_image(path), SCENE)
    assert np.array_equal(load_full_depth(path), SCENE)
    assert upright_size(path) == (64, 48)
    assert load_image(path, least_pixels=700).shape == (24, 32, 3)


def test_jpeg_and_grey():
    assert np.abs(load_image(as_jpeg(encode_jpeg(SCENE))).astype(int) - SCENE).mean() < 1.5
    assert np.array_equal(load_image(dicom(GREY, "MONOCHROME2"))[..., 1], GREY)
    assert np.array_equal(load_image(dicom(~GREY, "MONOCHROME1"))[..., 1], GREY)


DISAGREEMENTS = {
    "planes": lambda: as_jpeg(pillow_jpeg(), PlanarConfiguration=1),
    "size": lambda: as_jpeg(pillow_jpeg(), Rows=64, Columns=48),
    "depth": lambda: as_jpeg(pillow_jpeg(), BitsAllocated=16, BitsStored=12),
    "grey": lambda: as_jpeg(pillow_jpeg(), SamplesPerPixel=1, PhotometricInterpretation="MONOCHROME2"),
    "JFIF called RGB": lambda: as_jpeg(pillow_jpeg(subsampling=0), PhotometricInterpretation="RGB"),
    "subsampled called RGB": lambda: as_jpeg(pillow_jpeg(bare=True), PhotometricInterpretation="RGB"),
    "RGB called YBR": lambda: as_jpeg(pillow_jpeg(keep_rgb=True)),
    "RGB by the header alone": lambda: as_jpeg(
        pillow_jpeg(keep_rgb=True, bare=True), PhotometricInterpretation="RGB"
    ),
    "YBR by the header alone": lambda: as_jpeg(pillow_jpeg(subsampling=0, bare=True)),
    "progressive called baseline": lambda: as_jpeg(pillow_jpeg(progressive=True)),
    "JPEG 2000 called JPEG and YBR": lambda: as_jpeg(imagecodecs.jpeg2k_encode(SCENE, codecformat="j2k")),
    "JPEG 2000 in planes": lambda: dicom(frame=jpeg_2000(), syntax=uid.JPEG2000, PlanarConfiguration=1),
    "JPEG-LS in planes": lambda: dicom(compress=uid.JPEGLSLossless, PlanarConfiguration=1, Rows=4),
}


@pytest.mark.parametrize("form", DISAGREEMENTS)
def test_the_stream_is_believed_before_the_header(form):
    assert np.abs(load_image(DISAGREEMENTS[form]()).astype(int) - SCENE).mean() < 1.5


def test_a_palette():
    tables = {}
    for name, levels in ("Red", np.arange(256)), ("Green", 255 - np.arange(256)), ("Blue", np.full(256, 9)):
        tables[f"{name}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tables[f"{name}PaletteColorLookupTableData"] = (levels * 257).astype("<u2").tobytes()
    assert np.array_equal(
        load_image(dicom(GREY, "PALETTE COLOR", **tables)), np.dstack([GREY, ~GREY, GREY * 0 + 9])
    )


def test_an_atlas_takes_the_picture_and_not_the_patient(dermpi, tmp_path):
    (tmp_path / "cases/melanoma").mkdir(parents=True)
    frame = encode_jpeg(picture := draw_lesion(Diagnosis.MELANOMA, 1, (320, 240)))
    file = as_jpeg(frame, Rows=picture.shape[0], Columns=picture.shape[1], PatientName="Private^Person")
    (tmp_path / "cases/melanoma/one.DCM").write_bytes(file)
    assert dermpi("atlas", "import", tmp_path / "cases", "--atlas", tmp_path / "atlas").exit_code == 0
    assert len(Atlas.open(tmp_path / "atlas")) == 1
    assert not any(b"Private" in each.read_bytes() for each in tmp_path.glob("atlas/**/*") if each.is_file())


def test_the_colour_profile_is_applied():
    from dermpi.dicom.images import _srgb_profile

    swapped = _srgb_profile().replace(b"rXYZ", b"xXYZ").replace(b"bXYZ", b"rXYZ").replace(b"xXYZ", b"bXYZ")
    assert np.abs(load_image(dicom(ICCProfile=swapped)).astype(int) - SCENE[..., ::-1]).max() <= 1


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: dicom(Rows=60_000, Columns=60_000), "above the limit"),
        (lambda: as_jpeg(encode_jpeg(SCENE).replace(b"\0\x30\0\x40", b"\x70\0\x70\0")), "above the limit"),
        (lambda: as_jpeg(encode_jpeg(SCENE)[:-200]), "cut off"),
        (lambda: dicom(frame=jpegls_encode(SCENE)[:-200], syntax=uid.JPEGLSLossless), "rows are missing"),
        (lambda: dicom(ColorSpace="NEW"), "unknown colour space"),
        (lambda: as_jpeg(b"..", PixelData=encapsulate([encode_jpeg(SCENE)] * 3)), "holds 3 frames"),
        (lambda: as_jpeg(encode_jpeg(SCENE)[:-200] + b"\xff\xd9"), "cut off"),
        (lambda: dicom(np.stack([SCENE] * 2)), "holds 2 frames"),
        (lambda: dicom(GREY.astype(np.int16), "MONOCHROME2", 16), "not a photograph"),
        (lambda: dicom(syntax=uid.DeflatedExplicitVRLittleEndian), "Deflated"),
        (lambda: dicom().partition(b"\xe0\x7f\x10\x00")[0], "holds no picture"),
    ],
)
def test_refusals_name_the_cause(make, words):
    with pytest.raises(ImageError, match=rf"\AThe file .*{words}.*\Z"):
        load_image(make())


@pytest.mark.filterwarnings("ignore:::pydicom")
@settings(max_examples=150)
@given(st.sampled_from(list(EXACT)), st.floats(0, 0.97), st.integers(0, 255))
def test_damage_gives_one_line(form, share, byte):
    data = EXACT[form]()
    with pytest.raises(ImageError, match=r"\A.*\Z"):
        load_image(data[: int(len(data) * share)])
    at = 128 + int(share * 500)
    try:
        outcome = load_image(data[:at] + bytes([byte]) + data[at + 1 :]).shape[2] == 3
    except ImageError as error:
        outcome = "\n" not in str(error)
    assert outcome
