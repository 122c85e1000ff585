import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from meltwatch_models.devices import cpu_session
from meltwatch_models.frames import Size
from meltwatch_training.export.graph import Graph
from meltwatch_training.learners.polar import RINGS, SECTORS, PolarFeatures, polar_matrix
from tests.training.pools import pools

sizes = st.builds(Size, st.integers(8, 70), st.integers(8, 70))


@given(sizes, st.sampled_from([1, 3, 64]), st.sampled_from([np.uint16, np.float32]))
def test_features_are_exact_at_any_batch_size_so_no_split_can_flip(size, batch, dtype):
    images = np.random.default_rng(batch).uniform(60_000, 65_536, (batch, *size)).astype(dtype)
    polar, graph = PolarFeatures.for_images(images), Graph(size)
    model = graph.finish({"features": (polar.write(graph, "image"), (SECTORS + RINGS,))})
    session = cpu_session(model.SerializeToString())
    whole = np.round(images.reshape(batch, -1) * np.float32(polar.gain or 1)).astype(np.int64)
    exact = whole @ polar_matrix(size).astype(np.int64)
    np.testing.assert_array_equal(polar(images), exact)
    np.testing.assert_array_equal(session.run(None, {"image": images.astype(np.float32)})[0], exact)


def test_features_follow_the_projections_of_opencvs_polar_image():
    frame = np.roll(pools(["wide"], (64, 64))[0], (3, 5), (0, 1))
    polar = cv2.warpPolar(frame, (10 * (RINGS - 1), 360), (31.5, 31.5), 31.5, cv2.INTER_LINEAR)
    features = PolarFeatures(None)(frame[None])[0] / 256
    rays, circles = polar.reshape(SECTORS, -1), polar.T.reshape(RINGS - 1, -1)
    assert np.corrcoef(features[:SECTORS], rays.mean(axis=1))[0, 1] > 0.95
    np.testing.assert_allclose(features[SECTORS:-1], circles.mean(axis=1), rtol=0.05)
