import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dermpi.hardware.simulated.lesions import DRAWN_DIAGNOSES, draw_lesion
from dermpi.imaging import quality, sharpness
from dermpi.imaging.loader import encode_jpeg, load_image
from dermpi.imaging.view import view_of


def scaled(picture, gain):
    return np.clip(picture * float(gain), 0, 255).astype(np.uint8)


def blurred(picture, share=0.01):
    return cv2.GaussianBlur(picture, (0, 0), share * picture.shape[1])


def shaken(picture):
    return cv2.blur(picture, (picture.shape[1] // 20, 1))


def kinds(picture):
    return [fault.kind for fault in quality.assess(view_of(picture)).faults]


@pytest.fixture(scope="module")
def lesion():
    return draw_lesion(DRAWN_DIAGNOSES[0], 3)


def test_each_fault_is_named_alone(lesion):
    assert kinds(lesion) == []
    assert kinds(blurred(lesion)) == kinds(shaken(lesion)) == ["blur"]
    assert kinds(scaled(lesion, 0.2)) == ["dark"]
    assert kinds(scaled(lesion, 2.5)) == ["bright"]
    assert kinds(cv2.circle(lesion.copy(), (300, 200), 90, (255, 255, 255), -1)) == ["glare"]


def test_skin_whose_red_alone_is_burnt_out_is_too_bright(lesion):
    burnt = lesion.copy()
    burnt[:, :, 0] = 255
    assert kinds(burnt) == ["bright"]
    burnt[150:, :, 0] = lesion[150:, :, 0]  # as the fairest published skin is
    assert kinds(burnt) == []


def test_framing_is_a_hint_and_does_not_spoil_a_picture(lesion):
    aside = np.roll(lesion, 300, axis=1)[:, 150:]
    aside = np.ascontiguousarray(aside[:, 60:])
    assert kinds(aside) == ["framing"]
    assert quality.faults(view_of(aside)) == ()


def test_dark_skin_is_neither_dark_nor_blurred(lesion):
    very_dark_skin = np.array([82, 56, 44])  # L* 26
    toned = (lesion * (very_dark_skin / np.median(lesion[:40], axis=(0, 1)))).astype(np.uint8)
    assert quality.faults(view_of(toned)) == ()


def test_the_sharp_rim_of_a_lens_does_not_pass_for_focus(lesion):
    lens = cv2.circle(np.zeros(lesion.shape, np.uint8), (300, 225), 250, (1, 1, 1), -1)
    assert kinds(blurred(lesion) * lens) == ["blur"]
    assert kinds(lesion * lens) == []


def test_focus_falls_with_blur_whatever_the_size_or_turn(lesion):
    focus = [quality.assess(view_of(blurred(lesion, share))).focus for share in (0.001, 0.003, 0.006, 0.012)]
    assert focus == sorted(focus, reverse=True)
    margin = quality.sharpness(view_of(lesion))
    assert quality.sharpness(view_of(np.rot90(lesion))) == pytest.approx(margin, abs=0.03)
    larger = cv2.resize(lesion, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
    assert quality.sharpness(view_of(larger)) == pytest.approx(margin, abs=0.1)


@given(st.integers(0, 2**32), st.integers(40, 400), st.integers(40, 400), st.sampled_from([1, 2, 256]))
def test_any_picture_gets_a_verdict(seed, height, width, levels):
    picture = np.random.default_rng(seed).integers(0, levels, (height, width, 3), np.uint8)
    assert 0 <= quality.assess(view_of(picture)).focus <= 1


@given(st.integers(0, 2**32), st.integers(17, 60), st.integers(17, 60), st.sampled_from([0.6, 1.0, 2.0]))
def test_the_smoothing_is_a_gaussian_blur(seed, height, width, sigma):
    grey = 255 * np.random.default_rng(seed).random((height, width), np.float32)
    ours, opencvs = sharpness._blurred(grey, sharpness._taps(sigma)), cv2.GaussianBlur(grey, (0, 0), sigma)
    assert np.allclose(ours[8:-8, 8:-8], opencvs[8:-8, 8:-8], atol=1e-3)


@given(st.integers(0, 2**32), st.integers(1, 50), st.integers(200, 256))
def test_the_levels_are_those_of_the_field(seed, side, top):
    random = np.random.default_rng(seed)
    rgb, field = random.integers(top - 20, top, (side, 70, 3), np.uint8), random.random((side, 70)) < 0.8
    peaks, clipped = np.sort(rgb[field].max(axis=1)), (rgb[field] >= 250).sum(axis=1)
    shares = [np.mean(clipped >= channels) for channels in (1, 2, 3)]
    assert quality._levels(rgb, field) == pytest.approx([peaks[len(peaks) * 9 // 10], *shares])


@given(st.integers(0, 2**32), st.sampled_from([1, 2, 4]))
def test_the_kernel_equals_its_formula(seed, step):
    grey = np.random.default_rng(seed).random((40, 50), np.float32)
    means = sharpness._curvature(grey, step, np.array([8, 20, 32]), np.array([8, 30, 42]))
    for direction, shift in enumerate([(0, step), (step, 0), (step, step), (step, -step)]):
        bend = np.roll(grey, shift, (0, 1)) + np.roll(grey, np.negative(shift), (0, 1)) - 2 * grey
        assert means[1, 1, direction] == pytest.approx((bend[20:32, 30:42] ** 2).mean(), rel=1e-4)


SPOILINGS = {
    "blurred": lambda picture: load_image(encode_jpeg(blurred(picture), quality=80)),
    "shaken": shaken,
    "dark": lambda picture: scaled(picture, 0.25),
    "bright": lambda picture: scaled(picture, 2),
}


@pytest.mark.parametrize("count", [120, pytest.param(None, marks=pytest.mark.soak, id="all")])
def test_real_pictures_pass_and_spoilt_ones_do_not(real_data, count):
    pictures = [load_image(path) for path in sorted((real_data / "ham10000/queries").iterdir())[:count]]
    refused = {
        name: np.mean([bool(quality.faults(view_of(spoil(picture)))) for picture in pictures])
        for name, spoil in ({"real": np.asarray} | SPOILINGS).items()
    }
    print({name: f"{share:.1%}" for name, share in refused.items()})
    assert refused.pop("real") <= 0.01
    assert min(refused.values()) >= 0.95
