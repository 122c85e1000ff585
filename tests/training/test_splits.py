import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from meltwatch_training.data.grouping import group_frames
from meltwatch_training.data.splits import grouped_folds

frames = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), min_size=1, max_size=60)


@given(frames, st.integers(2, 6), st.integers(0, 99))
def test_no_class_of_a_group_is_on_both_sides_and_no_frame_is_tested_twice(rows, folds, seed):
    labels, groups = np.array(rows).T
    splits = grouped_folds(labels, groups, folds, seed)
    tested = [index for split in splits for index in split.test]
    assert len(tested) == len(set(tested))
    for split in splits:
        learned, held = ({(groups[i], labels[i] > 0) for i in side} for side in split)
        assert not learned & held
        assert set(labels[split.train] > 0) == set(labels > 0)


def test_defects_are_spread_over_the_folds():
    groups = np.repeat(np.arange(30), 10)
    labels = (np.arange(300) < 60) & (np.arange(300) % 10 == 0)
    splits = grouped_folds(labels.astype(int), groups, 3, seed=0)
    assert [labels[split.test].sum() for split in splits] == [2, 2, 2]
    assert [len(split.test) for split in splits] == [100, 100, 100]


def textures(count, seed=0):
    noise = np.random.default_rng(seed).normal(100, 40, (count, 32, 32)).astype(np.float32)
    return np.array([cv2.GaussianBlur(each, (0, 0), 2) for each in noise])


def groups_of(images, given=None, digests=None):
    count = len(images)
    given = np.full(count, "") if given is None else np.array(given)
    digests = np.arange(count) if digests is None else np.array(digests)
    return group_frames(images, np.zeros(count, int), given, digests)


def test_other_exposures_of_one_part_share_a_group():
    parts = textures(40)
    grouping = groups_of(np.concatenate([parts, parts * 0.5 + 10]))
    assert list(grouping.names[:40]) == list(grouping.names[40:])
    assert len(set(grouping.names)) == 40


def test_a_sequence_is_cut_into_stretches():
    scenes = textures(250)
    drifting = np.array([scenes[start : start + 10].mean(axis=0) for start in range(240)])
    grouping = groups_of(drifting)
    assert grouping.basis.startswith("stretches")
    assert 5 <= np.sum(grouping.names[1:] != grouping.names[:-1]) < 24


def test_an_exact_copy_joins_the_group_of_its_original():
    assert list(groups_of(textures(4), list("abcd"), [1, 2, 3, 1]).names) == list("abca")


def test_a_single_group_is_divided():
    grouping = groups_of(textures(30), ["run 1"] * 30)
    assert grouping.divided
    assert len(set(grouping.names)) == 6
