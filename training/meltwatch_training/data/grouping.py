"""Which frames must stay on one side of a split, so that validation sees new material."""

from dataclasses import dataclass

import numpy as np

from meltwatch_training.arrays import Images, Ints, Names, Reals
from meltwatch_training.data.thumbnails import thumbnails

_BLOCKS = 24
_STRETCHES = 6
_SEQUENCE_RATIO = 0.75
_NEAR_RATIO = 0.25
_NEIGHBOURS = 6
_LARGEST_SHARE = 0.2
_MOST_COMPARED = 100_000
"""The search for near-copies is quadratic."""


@dataclass(frozen=True)
class Grouping:
    """A group name for each frame, and how the names came about."""

    names: Names
    basis: str
    near_copies: int = 0
    """How many frames were tied to another because the two look alike."""
    divided: bool = False
    """The given groups were too few, so stretches of them stand in."""


def group_frames(images: Images, labels: Ints, given: Names, digests: Names) -> Grouping:
    """Use the given groups; where there are none, find stretches and near-copies.

    A frame that repeats an earlier one pixel for pixel joins that frame's group.
    """
    names, known = given.astype(object), given != ""
    basis, near_copies = ["the given groups"] if known.any() else [], 0
    if not known.all():
        numbers, found_by, near_copies = _infer(thumbnails(images)[~known], labels[~known])
        names[~known] = [f"part {number + 1}" for number in numbers]
        basis.append(found_by)
    divided = False
    for side in (labels == 0, labels > 0):
        if side.sum() > 1 and len(set(names[side])) == 1:
            whole, stretch = names[side][0], np.arange(side.sum()) * _STRETCHES // side.sum()
            names[side] = [f"{whole}, stretch {number + 1}" for number in stretch]
            divided = True
    _, first, copy_of = np.unique(digests, return_index=True, return_inverse=True)
    return Grouping(names[first[copy_of]].astype(str), " and ".join(basis), near_copies, divided)


def _infer(small: Reals, labels: Ints) -> tuple[Ints, str, int]:
    count = len(small)
    if count < 2 * _NEIGHBOURS:
        return np.arange(count), "single frames", 0
    looks = _looks(small)
    if _is_sequence(looks, labels):
        blocks, basis = np.arange(count) * min(_BLOCKS, count // 2) // count, "stretches of frames"
    else:
        blocks, basis = np.arange(count), "single frames"
    if count > _MOST_COMPARED:
        return blocks, basis, 0
    groups, near_copies = _join_near_copies(blocks, looks)
    return groups, f"{basis}, with near-copies kept together", near_copies


def _looks(small: Reals) -> Reals:
    """Coordinates in which a picture and its other exposures lie close together."""
    from sklearn.decomposition import PCA  # slow to import, and given groups need none of it

    small = small - small.mean(axis=1, keepdims=True)
    small /= small.std(axis=1, keepdims=True) + 1e-6
    if not small.std(axis=0).any():
        return np.zeros((len(small), 1))
    return np.asarray(PCA(min(32, len(small) - 1), random_state=0).fit_transform(small))


def _step_length(looks: Reals) -> float:
    return float(np.median(np.linalg.norm(np.diff(looks, axis=0), axis=1)))


def _is_sequence(looks: Reals, labels: Ints) -> bool:
    """Whether frames of the commonest class resemble their successors more than strangers."""
    common = looks[labels == np.bincount(labels).argmax()]
    if len(common) < _NEIGHBOURS:
        return False
    shuffled = np.random.default_rng(0).permutation(common)
    return _step_length(common) < _SEQUENCE_RATIO * _step_length(shuffled)


def _join_near_copies(blocks: Ints, looks: Reals) -> tuple[Ints, int]:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from sklearn.neighbors import NearestNeighbors

    distances, neighbours = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(looks).kneighbors()
    reach = _NEAR_RATIO * _step_length(np.random.default_rng(0).permutation(looks))
    # Frames of a steady process chain into one lump, so the reach shrinks until none is too large.
    for _ in range(12):
        frames, rank = np.nonzero(distances < reach)
        pairs = blocks[frames], blocks[neighbours[frames, rank]]
        links = coo_array((np.ones(len(frames)), pairs), shape=(blocks.max() + 1,) * 2)
        groups = connected_components(links, directed=False)[1][blocks]
        if np.bincount(groups).max() <= _LARGEST_SHARE * len(blocks):
            return groups.astype(np.int64), len(np.unique(frames[pairs[0] != pairs[1]]))
        reach *= 0.7
    return blocks, 0
