import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.spectra import colour
from dermpi.calibration.colours import cie76
from dermpi.calibration.errors import CalibrationError
from dermpi.calibration.fit import calibrate
from dermpi.calibration.patches import PATCHES
from dermpi.calibration.reference import DESIGN, read_reference, reference_csv
from dermpi.errors import DermpiError

D50 = colour.CCS_ILLUMINANTS["CIE 1931 2 Degree Standard Observer"]["D50"]
RGB = np.array([patch.rgb for patch in PATCHES])
XYZ_D50 = colour.sRGB_to_XYZ(RGB / 255, D50, "Bradford")
LAB_D50 = colour.XYZ_to_Lab(XYZ_D50, D50)
LAB_D65 = colour.XYZ_to_Lab(colour.sRGB_to_XYZ(RGB / 255))
OURS = reference_csv(DESIGN).decode()


def rows(values, pattern):
    return "".join(pattern.format(number, *row) + "\n" for number, row in enumerate(values, 1))


def cgats(fields, body, keywords=""):
    return (
        f'CGATS.17\nORIGINATOR "Café spectro"\n{keywords}\nNUMBER_OF_FIELDS 5\nBEGIN_DATA_FORMAT\n{fields}\n'
        f"END_DATA_FORMAT\nNUMBER_OF_SETS 48\nBEGIN_DATA\n# measured twice\n{body}END_DATA\n"
    )


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("values") / "values.txt"

    def read(text, illuminant=None):
        path.write_bytes(text.encode("latin-1", "replace"))
        return read_reference(path, illuminant)

    return read


FILES = {
    "ours": OURS,
    "reversed and repeated": "\n".join(
        [OURS.splitlines()[0], *OURS.splitlines()[:0:-1], OURS.splitlines()[5]]
    ),
    "continental": "Slide 7\n\nPatch;L;A;B;Illuminant\n"
    + rows(LAB_D50, "{};{:.2f};{:.2f};{:.2f};d50/2").replace(".", ","),
    "xyz": "id,X,Y,Z,illuminant\n" + rows(100 * XYZ_D50, "Patch {},{},{},{},D50"),
    "xyz to one": "id,X,Y,Z,illuminant\n" + rows(XYZ_D50, "{},{},{},{},D50"),
    "srgb": "patch,R,G,B\n" + rows(RGB, "{},{},{},{}"),
    "cgats": cgats("SAMPLE_ID SAMPLE_NAME\nLAB_L LAB_A LAB_B", rows(LAB_D50, '{}\t"a b"\t{} {} {}')),
    "cgats xyz": cgats(
        "SAMPLE_ID RGB_R RGB_G RGB_B XYZ_X XYZ_Y XYZ_Z", rows(100 * XYZ_D50, "{} 1 2 3 {} {} {}")
    ),
    "cgats d65": cgats(
        "SampleID LAB_L LAB_A LAB_B",
        rows(LAB_D65, "{} {} {} {}"),
        'KEYWORD "ILLUMINATION_NAME"\nWEIGHTING_FUNCTION "ILLUMINANT, D65"\n'
        'WEIGHTING_FUNCTION "OBSERVER, 2 degree"',
    ).replace("\n", "\r\n"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_spelling_gives_the_same_colours(read, name):
    reference = read(FILES[name])
    assert reference.source == "measured"
    assert cie76(reference.linear, DESIGN.linear).max() < 0.06


def test_an_unstated_illuminant_is_never_guessed(read):
    text = "patch,L*,a*,b*\n" + rows(LAB_D50, "{},{},{},{}")
    with pytest.raises(DermpiError, match="which light"):
        read(text)
    assert cie76(read(text, "D50").linear, DESIGN.linear).max() < 0.06


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (OURS.rsplit("\n", 2)[0], "no values for patch 48"),
        (OURS + "3,90,0,0,D65\n", "line 50: patch 3 was listed before"),
        (OURS + "49,90,0,0,D65\n", "from 1 to 48"),
        (OURS + "3,90,,0,D65\n", "must each be a number"),
        (OURS.replace("D65", "D65/10"), "2 degrees"),
        (FILES["cgats d65"].replace("2 degree", "10 degree"), "2 degrees"),
        ("patch,R,G,B\n" + rows(RGB / 255, "{},{},{},{}"), "should be white"),
        (cgats("SAMPLE_ID RGB_R RGB_G RGB_B", rows(RGB, "{} {} {} {}")), "needs the columns"),
        ("x" * 1_000_001, "limit of 1 MB"),
    ],
    ids=lambda text: text[:30],
)
def test_a_faulty_file_is_refused_with_the_cause(read, text, reason):
    with pytest.raises(DermpiError, match=reason):
        read(text)


@given(st.sampled_from(list(FILES.values())), st.integers(0, 600), st.integers(0, 30), st.text(max_size=5))
def test_a_damaged_file_is_refused_or_gives_finite_colours(read, text, start, length, insertion):
    with contextlib.suppress(DermpiError):
        linear = read(text[:start] + insertion + text[start + length :]).linear
        assert linear.shape == DESIGN.linear.shape
        assert np.isfinite(linear).all()


def test_another_slides_values_are_refused_by_the_fit(bench, read):
    mixed = np.concatenate([LAB_D65[:16][::-1], LAB_D65[16:32], LAB_D65[32:][::-1]])
    with pytest.raises(CalibrationError, match="measured values"):
        calibrate(
            bench.slide, bench.flat, reference=read("patch,L,a,b\n" + rows(mixed, "{},{},{},{}"), "D65")
        )
