import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dermpi.atlas.diagnoses import Diagnosis
from dermpi.errors import DermpiError
from dermpi.hardware.simulated.lesions import draw_lesion, draw_lesion_with_mask
from dermpi.imaging.loader import load_image
from dermpi.imaging.view import View, view_of
from dermpi.retrieval.learned.heads import Heads
from dermpi.retrieval.learned.maps import aimed_at, heat_maps, learned_outline
from dermpi.retrieval.learned.models import HEADS_FILE, SHIPPED, Model, current_model
from dermpi.retrieval.learned.network import Classifier, Network, Pose
from dermpi.retrieval.learned.signature import MEMORISED, VECTOR, describe
from dermpi.retrieval.vectors import restore


def every_turn(picture):
    return [
        np.ascontiguousarray(np.rot90(each, turns)) for each in (picture, picture[::-1]) for turns in range(4)
    ]


@given(st.integers(0, 2**32), st.sampled_from([(30, 40), (40, 30), (32, 32)]))
def test_every_turn_and_mirror_image_strikes_the_same_pose(seed, shape):
    picture = np.random.default_rng(seed).integers(0, 256, (*shape, 3), np.uint8)
    struck = []
    for turned in every_turn(picture):
        pose = Pose.of(View(turned, np.ones(turned.shape[:2], bool)))
        struck.append(pose.strike(turned))
        assert np.array_equal(pose.undo(struck[-1]), turned)
    assert all(np.array_equal(each, struck[0]) for each in struck)


def test_the_classifier_reads_the_same_on_any_number_of_cores():
    views = [view_of(draw_lesion(Diagnosis.MELANOMA, seed, (400, 300))) for seed in range(3)]
    alone, spread = Classifier(SHIPPED), Classifier(SHIPPED, cores=4)
    for view in views:
        assert all(map(np.array_equal, alone.read(view), spread.read(view)))


def test_turns_and_resolution_leave_the_vector_alone():
    picture = draw_lesion(Diagnosis.MELANOMA, 3)
    larger = picture.repeat(3, axis=0).repeat(3, axis=1)
    first, *rest = (restore(describe(view_of(each))[VECTOR]) for each in [*every_turn(picture), larger])
    other = restore(describe(view_of(draw_lesion(Diagnosis.MELANOMA, 4)))[VECTOR])
    assert min(first @ each for each in rest) > 0.999 > 0.98 > first @ other


@pytest.mark.parametrize("turns", range(4))
def test_the_outline_lies_on_the_lesion_whichever_way_up(turns):
    picture, truth = (
        np.rot90(each, turns) for each in draw_lesion_with_mask(Diagnosis.NAEVUS, 5, (300, 225))
    )
    outline = learned_outline(view_of(np.ascontiguousarray(picture)))
    assert (outline & truth).sum() / (outline | truth).sum() > 0.75


def test_a_small_central_lesion_wins_over_a_large_shadow_at_the_edge():
    shadow, mole = np.zeros((2, 225, 300), bool)
    shadow[:, :30], mole[100:125, 140:165] = True, True
    assert np.array_equal(aimed_at(shadow | mole), mole)
    assert aimed_at(shadow) is None


def test_even_skin_has_no_outline():
    skin = np.random.default_rng(0).normal((215, 165, 150), 2, (225, 300, 3)).astype(np.uint8)
    assert learned_outline(view_of(skin)) is None


def test_a_match_is_traced_to_the_lesion_more_than_to_the_skin():
    picture, lesion = draw_lesion_with_mask(Diagnosis.MELANOMA, 8, (300, 225))
    own, other = heat_maps(view_of(picture), view_of(np.ascontiguousarray(np.rot90(picture))))
    assert own.max() == pytest.approx(1)
    assert own[lesion].mean() > 1.5 * own[~lesion].mean()
    assert np.allclose(np.rot90(own), other, atol=0.02)


def test_training_pictures_are_recognised_at_another_size_and_others_are_not(real_data):
    originals = sorted((real_data / "ham10000/originals").iterdir())
    trained = [path.stem in current_model().trained_on for path in originals]
    assert [bool(describe(view_of(load_image(path)))[MEMORISED]) for path in originals] == trained
    assert 0 < sum(trained) < len(trained)


def test_no_test_source_had_a_part_in_the_model(real_data):
    lines = (real_data / "ham10000/queries.csv").read_text().splitlines()
    kept_out = {name for line in lines for name in line.split(",")[:2]}
    for sheet in real_data.glob("isic/acral_*/metadata.csv"):
        kept_out |= {line.split(",")[0] for line in sheet.read_text().splitlines() if "Imperial" in line}
    kept_out |= {path.stem for path in real_data.glob("isic2019/images/*")}
    assert len(kept_out) > 4000
    assert kept_out.isdisjoint(current_model().fitted_on)


def test_the_shipped_model_is_within_its_size():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 40e6


def test_other_heads_make_another_model(tmp_path):
    folder = shutil.copytree(SHIPPED, tmp_path / "model")
    assert Model(folder).id == current_model().id
    heads = Heads.read(folder / HEADS_FILE)
    (folder / HEADS_FILE).write_bytes(replace(heads, weights=2 * heads.weights).to_bytes())
    assert Model(folder).id != current_model().id


def test_a_newer_or_incomplete_model_is_refused(tmp_path):
    with pytest.raises(DermpiError, match=r"has no network\.onnx"):
        Model(tmp_path)
    np.savez(tmp_path / HEADS_FILE, format=3)
    with pytest.raises(DermpiError, match="newer dermpi"):
        Heads.read(tmp_path / HEADS_FILE)


def test_one_flipped_bit_in_the_shipped_model_is_noticed(tmp_path, monkeypatch):
    folder = shutil.copytree(SHIPPED, tmp_path / "model")
    monkeypatch.setattr("dermpi.retrieval.learned.models.SHIPPED", folder)
    network = bytearray((folder / "network.onnx").read_bytes())
    network[len(network) // 2] ^= 1
    (folder / "network.onnx").write_bytes(network)
    with pytest.raises(DermpiError, match="Install dermpi again"):
        Model(folder)


def test_a_damaged_network_is_named(tmp_path):
    folder = shutil.copytree(SHIPPED, tmp_path / "model")
    (folder / "maps.onnx").write_bytes((folder / "maps.onnx").read_bytes()[:5000])
    with pytest.raises(DermpiError, match=r"maps\.onnx is damaged"):
        Network(folder)


def test_the_look_is_the_mean_of_its_map():
    view, network = view_of(draw_lesion(Diagnosis.MELANOMA, 3)), current_model().network
    assert np.allclose(network.maps(view).look_map.mean(axis=(0, 1)), network.read(view).look, atol=1e-4)


def test_threads_that_share_the_network_each_get_their_own_views_answers():
    network = current_model().network
    views = [view_of(draw_lesion(Diagnosis.NAEVUS, seed, (300, 225))) for seed in range(20)]
    alone = [network.maps(view).outline for view in views]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda view: network.maps(view).outline, views * 2))
    assert np.array_equal(together, alone * 2)
