import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

from meltwatch_training.learners.forest import Forest


@pytest.mark.parametrize("classes", [[3], [0, 1], [0, 2], [0, 1, 4]])
@pytest.mark.parametrize("max_leaves", [None, 8])
def test_it_votes_as_scikit_learns_forest_does(classes, max_leaves):
    random = np.random.default_rng(0)
    labels = random.choice(classes, 200)
    features = random.normal(labels[:, None], 0.7, (200, 30))
    ours = Forest.grow(features[:140], labels[:140], 20, 7, max_leaves)
    theirs = RandomForestClassifier(20, max_leaf_nodes=max_leaves, random_state=7)
    expected = theirs.fit(features[:140], labels[:140]).predict_proba(features[140:])
    np.testing.assert_array_equal(ours.classes, theirs.classes_)
    # Rounding may settle a tie between two equally good splits the other way, in a rare tree.
    assert np.isclose(ours.votes(features[140:]), expected).mean() > 0.9
    np.testing.assert_allclose(ours.votes(features[140:]), expected, atol=0.101)
