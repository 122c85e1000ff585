"""Affinity propagation that always gives an answer, on any number of frames."""

import warnings

import numpy as np
from sklearn.cluster import AffinityPropagation
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin

from meltwatch_training.arrays import Ints, Reals

MAX_CLUSTERED = 1000
"""Time and memory are quadratic, so exemplars are sought among at most this many frames."""


def find_exemplars(features: Reals, seed: int) -> Ints:
    """For each of (n, channels) features, the index of the one that stands for its cluster.

    scikit-learn's defaults come first. If they oscillate, heavier damping is tried; if that fails
    too, or there is nothing to tell apart, all form one cluster around the most central.
    """
    sample = np.sort(np.random.default_rng(seed).permutation(len(features))[:MAX_CLUSTERED])
    features = features.astype(np.float64)
    if len(np.unique(features[sample], axis=0)) > 2:
        for damping, iterations in ((0.5, 200), (0.9, 600)):
            clustering = AffinityPropagation(
                damping=damping, max_iter=iterations, random_state=seed
            )
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                warnings.filterwarnings("ignore", "All samples have mutually equal")
                clustering.fit(features[sample])
            exemplars = sample[np.asarray(clustering.cluster_centers_indices_, int)]
            if len(exemplars) and clustering.n_iter_ < iterations:
                return np.asarray(
                    exemplars[pairwise_distances_argmin(features, features[exemplars])]
                )
    central = np.linalg.norm(features - features.mean(axis=0), axis=1).argmin()
    return np.full(len(features), central)
