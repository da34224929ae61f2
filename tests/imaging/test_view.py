import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dermpi.imaging.field import field_of
from dermpi.imaging.reduce import reduce, reduce_to
from dermpi.imaging.view import VIEW_PIXELS, UnusablePicture, view_of

SKIN, BLACK_LESION = (215, 165, 145), (14, 9, 10)
SYMMETRIES = [np.rot90, np.fliplr, np.flipud, lambda array: array.swapaxes(0, 1)]


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def skin():
    return np.full((225, 300, 3), SKIN, np.uint8)


def disc(x, y, radius):
    rows, columns = np.indices((225, 300))
    return np.hypot(columns - x, rows - y) <= radius


def overlaps(size, smaller):
    edges = np.arange(smaller + 1) * size / smaller
    pixels = np.arange(size)
    return (
        (np.minimum(edges[1:, None], pixels + 1) - np.maximum(edges[:-1, None], pixels)).clip(0)
        * smaller
        / size
    )


@given(st.integers(2, 200), st.integers(2, 200), st.floats(0.0005, 0.99))
def test_reduce_is_the_area_average(height, width, share):
    picture = noise(height, width)
    small = reduce(picture, max(1, int(share * height * width)))
    down, across = overlaps(height, small.shape[0]), overlaps(width, small.shape[1])
    exact = np.stack([down @ picture[..., channel] @ across.T for channel in range(3)], axis=2)
    assert abs(small - exact).max() <= 0.5 + 1e-6


@pytest.mark.parametrize("factor", range(2, 11))
def test_reduce_by_a_whole_factor_is_the_mean_of_each_box(factor):
    picture = noise(7 * factor, 45 * factor)
    picture[:factor] = 255
    means = picture.reshape(7, factor, 45, factor, 3).mean(axis=(1, 3))
    assert abs(reduce(picture, 7 * 45) - means).max() <= 0.5


@pytest.mark.parametrize("pixels", [1, 12, VIEW_PIXELS])
def test_reduce_keeps_a_white_frame_white(pixels):
    assert (reduce(np.full((1520, 2028, 3), 255, np.uint8), pixels) == 255).all()


def test_reduce_agrees_with_opencv_across_cores():
    picture = noise(1521, 2029)
    small = reduce(picture, VIEW_PIXELS)
    assert abs(small - cv2.resize(picture, (300, 225), interpolation=cv2.INTER_AREA).astype(int)).max() <= 1


def test_squeezing_to_a_square_agrees_with_opencv():
    picture = np.random.default_rng(0).integers(0, 256, (225, 300, 3), np.uint8)
    difference = cv2.absdiff(
        reduce_to(picture, (224, 224)), cv2.resize(picture, (224, 224), interpolation=cv2.INTER_AREA)
    )
    assert difference.max() <= 1
    assert difference.mean() < 0.001
    with pytest.raises(ValueError, match="cannot be reduced"):
        reduce_to(picture, (226, 224))


def test_reduce_refuses_other_kinds_of_pixel():
    with pytest.raises(ValueError, match="8-bit RGB"):
        reduce(np.zeros((50, 50, 3), np.uint16), 100)


@pytest.mark.parametrize("size", [(225, 300), (451, 601), (777, 333), (110, 1000), (16, 16), (60, 80)])
def test_views_share_one_area_and_are_their_own_views(size):
    view = view_of(noise(*size))
    assert view.field.size == pytest.approx(VIEW_PIXELS, rel=0.01)
    assert view.rgb.shape[0] / view.rgb.shape[1] == pytest.approx(size[0] / size[1], rel=0.01)
    assert np.array_equal(view_of(view.rgb).rgb, view.rgb)


@pytest.mark.parametrize("change", SYMMETRIES)
def test_the_view_of_a_turned_picture_is_the_turned_view(change):
    picture = cv2.resize((noise(225, 300) // 2 + 100) * disc(140, 120, 150)[..., None], (701, 523))
    view, changed = view_of(picture), view_of(change(picture))
    assert not view.field.all()
    assert np.array_equal(changed.rgb, change(view.rgb))
    assert np.array_equal(changed.field, change(view.field))


@pytest.mark.parametrize(("size", "cause"), [((1, 1), "small"), ((15, 90), "small"), ((30, 4000), "thin")])
def test_absurd_pictures_are_refused(size, cause):
    with pytest.raises(UnusablePicture, match=f"too {cause}: {size[1]} x {size[0]}"):
        view_of(noise(*size))


def bars():
    lit = np.zeros((225, 300), bool)
    lit[30:-30] = True
    return lit


def turned_frame():
    turn = cv2.getRotationMatrix2D((150, 112), 30, 0.7)
    return cv2.warpAffine(np.ones((225, 300), np.uint8), turn, (300, 225)) > 0


@pytest.mark.parametrize(
    "lit", [disc(150, 112, 170), disc(150, 112, 60), disc(110, 112, 170), bars(), turned_frame()]
)
def test_a_dark_surround_is_masked_and_a_black_lesion_in_it_is_not(lit):
    picture = skin()
    picture[disc(150, 112, 35)] = BLACK_LESION
    picture[~lit] = 6
    field = field_of(picture)
    assert not field[~lit].any()
    assert field[disc(150, 112, 35)].all()
    assert field.sum() > 0.88 * lit.sum()


@pytest.mark.parametrize(
    "lesion", [disc(150, 112, 140), disc(0, 112, 80), disc(0, 0, 130), disc(40, 30, 90), disc(20, 112, 150)]
)
def test_a_black_lesion_that_runs_off_the_picture_stays_in_the_field(lesion):
    picture = skin()
    picture[lesion] = BLACK_LESION
    assert field_of(picture).all()


@pytest.mark.parametrize(("colour", "columns"), [((45, 16, 10), 100), (BLACK_LESION, 200)])
def test_a_lesion_across_one_whole_side_stays_in_the_field(colour, columns):
    picture = skin()
    picture[:, :columns] = colour
    assert field_of(picture).all()


def test_a_lesion_at_the_rim_of_a_lens_stays_in_the_field():
    picture = skin()
    picture[disc(235, 112, 40)] = BLACK_LESION
    picture[~disc(150, 112, 110)] = 0
    assert field_of(picture)[disc(225, 112, 20)].all()


def test_lettering_in_the_surround_is_masked():
    picture = skin() * disc(150, 112, 100)[..., None]
    picture[210:220, 10:40] = 255
    assert not field_of(picture)[210:220, 10:40].any()


@pytest.mark.parametrize("level", [0, 25, 255])
def test_an_even_picture_is_all_field(level):
    assert field_of(np.full((225, 300, 3), level, np.uint8)).all()


@given(st.integers(0, 10_000), st.integers(2, 12))
def test_any_pattern_of_light_leaves_some_field(seed, blocks):
    pattern = np.random.default_rng(seed).random((blocks, blocks)) < 0.3
    lit = cv2.resize(pattern.astype(np.uint8), (300, 225), interpolation=cv2.INTER_NEAREST)
    assert field_of(skin() * lit[..., None]).any()
