"""Two short scripts that a user could write instead, on frames shrunk to 25×25."""

import cv2
import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC


def _pixels(frames):
    small = [cv2.resize(np.float32(f), (25, 25), interpolation=cv2.INTER_AREA) for f in frames]
    return np.reshape(small, (len(frames), -1))


def kernel_svm(frames, defect):
    """Standardised pixels, an RBF kernel and balanced class weights. It flags from 0 up."""
    machine = make_pipeline(StandardScaler(), SVC(class_weight="balanced"))
    machine.fit(_pixels(frames), defect)
    return lambda tested: machine.decision_function(_pixels(tested))


def subspace_novelty(good):
    """24 principal components: the distance within them plus the residual. It flags from 0 up.

    Each half of the reference scores the other, and the 99th percentile is the threshold.
    """

    def fit(pixels):
        pca = PCA(24, whiten=True, random_state=0).fit(pixels)

        def parts(tested):
            within = pca.transform(tested)
            rest = tested - pca.inverse_transform(within)
            return np.linalg.norm(within, axis=1), np.linalg.norm(rest, axis=1)

        usual = np.median(parts(pixels), axis=1, keepdims=True)
        return lambda tested: np.sum(parts(tested) / usual, axis=0)

    first, second = np.array_split(pixels := _pixels(good), 2)
    threshold = np.quantile(np.r_[fit(first)(second), fit(second)(first)], 0.99)
    novelty = fit(pixels)
    return lambda tested: novelty(_pixels(tested)) / threshold - 1
