"""The balance study's fits as a plain scikit-learn and imbalanced-learn loop, to time against.

It gets the study's shrunk frames, splits and polar features, so that the fits are the same.
"""

import csv
import sys
from pathlib import Path

import numpy as np
from imblearn.over_sampling import SMOTE, RandomOverSampler
from joblib import Parallel, delayed
from sklearn import metrics
from sklearn.cluster import AffinityPropagation
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedShuffleSplit

from meltwatch_training import Cada, load_dataset
from meltwatch_training.arrays import silent
from meltwatch_training.balancers.rotation import rotate
from meltwatch_training.data.thumbnails import thumbnails
from meltwatch_training.fitting.validation import BASE_SIDE
from meltwatch_training.learners.polar import PolarFeatures
from meltwatch_training.learners.polar_forest import PolarForest
from meltwatch_training.studies import BalanceSettings
from meltwatch_training.studies.balance import design_for, methods_of
from meltwatch_training.studies.frames import StudyFrames


def misses(features, labels, seed):
    counts = np.zeros(len(labels))
    splits = StratifiedShuffleSplit(Cada.splits, test_size=0.3, random_state=seed)
    for train, test in splits.split(features, labels):
        # So small a forest is quicker on one thread.
        forest = RandomForestClassifier(Cada.trees, random_state=seed)
        counts[test] += forest.fit(features[train], labels[train]).predict(features[test]) == 0
    return counts[labels == 1]


def balance(method, images, labels, polar, seed):
    if method.balance == "none":
        return images, labels
    if method.balance in ("ros", "smote"):
        neighbours = min(5, labels.sum() - 1)
        sampler = RandomOverSampler() if method.balance == "ros" else SMOTE(k_neighbors=neighbours)
        rows = images.reshape(len(images), -1).astype(np.float32)
        rows, labels = sampler.set_params(random_state=seed).fit_resample(rows, labels)
        return rows.round().astype(images.dtype).reshape(-1, *images.shape[1:]), labels
    defects, random = images[labels == 1], np.random.default_rng(seed)
    weights = np.ones(len(defects))
    if method.balance != "rda":
        clusters = AffinityPropagation(random_state=seed).fit_predict(thumbnails(defects)) + 1
        weights /= np.bincount(clusters)[clusters]
    if method.balance == "cada":
        hard = np.bincount(clusters, misses(polar(images), labels, seed) >= 2)[clusters] * weights
        weights = 1 + hard / max(hard.mean(), 1e-9)
    wanted = len(labels) - 2 * len(defects)
    chosen = random.choice(len(defects), wanted, p=weights / weights.sum())
    copies = rotate(defects[chosen], random.uniform(-1, 1, wanted) * method.rotation_deg)
    return np.concatenate([images, copies]), np.r_[labels, np.ones(wanted, int)]


def fit(images, labels, case, method, threads):
    polar, truth = PolarFeatures.for_images(images), labels[case.test]
    more, more_labels = balance(method, images[case.train], labels[case.train], polar, case.seed)
    forest = RandomForestClassifier(
        PolarForest.trees,
        max_leaf_nodes=PolarForest.max_leaves,
        random_state=case.seed,
        n_jobs=threads,
    )
    score = forest.fit(polar(more), more_labels).predict_proba(polar(images[case.test]))[:, 1]
    return {
        "method": method.balance,
        "sensitivity": metrics.recall_score(truth, score > 0.5),
        "f_score": metrics.f1_score(truth, score > 0.5),
        "auc": metrics.roc_auc_score(truth, score),
        "average_precision": metrics.average_precision_score(truth, score),
    }


def main(data, out, repeats, spread):
    """`spread` says what the cores share: the `trees` of each forest, or the `fits`."""
    settings = BalanceSettings(repeats=repeats)
    frames = StudyFrames.read(load_dataset(data), [], silent)
    processes, threads = (-1, 1) if spread == "fits" else (1, -1)
    rows = Parallel(processes)(
        delayed(fit)(frames.images[BASE_SIDE], frames.labels, case, method, threads)
        for case in design_for(frames, settings).cases(frames, settings)
        for method in methods_of(settings)
    )
    with Path(out, "fits.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
