import json

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import wasserstein_distance

from meltwatch_models.devices import BoundRunner, cpu_session
from meltwatch_models.drift import quantiles, wasserstein_shift
from meltwatch_models.errors import InputError, MeltwatchError
from meltwatch_models.info import Capture
from meltwatch_models.model import Model
from meltwatch_models.output import whole_file
from meltwatch_models.packing import pack
from meltwatch_models.registry import Registry
from tests.rig.cell import sim_frames_of


@pytest.fixture(scope="module")
def model(sim_model):
    return Model.load(sim_model)


@pytest.fixture(scope="module")
def frames(small_sim):
    return sim_frames_of(small_sim, "ok", 300)


def with_metadata(path, change):
    graph = onnx.load(path)
    metadata = change(json.loads(graph.metadata_props[0].value))
    onnx.helper.set_model_props(
        graph, {} if metadata is None else {"meltwatch": json.dumps(metadata)}
    )
    return graph.SerializeToString()


def with_zeros(path):
    """Zeros within the largest block of numbers leave the file well-formed."""
    content = path.read_bytes()
    numbers = max((each.raw_data for each in onnx.load(path).graph.initializer), key=len)
    assert any(numbers[:4096])
    return content.replace(numbers, bytes(len(numbers[:4096])) + numbers[4096:])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (with_zeros, "checksum is wrong"),
        (lambda path: b"", "not an ONNX model"),
        (lambda path: path.read_bytes()[:5000], "not an ONNX model"),
        (lambda path: with_metadata(path, lambda info: None), "not one of meltwatch's"),
        (lambda path: with_metadata(path, lambda info: info | {"threshold": "x"}), "damaged"),
        (lambda path: with_metadata(path, lambda info: info | {"format_version": 9}), "upgrade"),
        (lambda path: with_metadata(path, lambda info: info | {"classes": ["ok"]}), "contract"),
    ],
)
def test_a_bad_model_file_is_refused_with_its_cause(sim_model, tmp_path, damage, message):
    (tmp_path / "bad.onnx").write_bytes(damage(sim_model))
    with pytest.raises(InputError, match=f"bad.onnx .*{message}"):
        Model.load(tmp_path / "bad.onnx")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame[:32], "64×32"),
        (lambda frame: (frame >> 4).astype(np.uint8), "8-bit"),
        (lambda frame: frame >> 4, "peaks at"),
        (lambda frame: frame << 4, "peaks at"),
    ],
)
def test_frames_that_do_not_fit_are_never_scored(model, frames, change, message):
    with pytest.raises(InputError, match=message):
        model.predict([frames[0], change(frames[1])])


def test_the_way_frames_are_taken_must_match(model, sim_model, frames):
    with pytest.raises(InputError, match="simulated"):
        model.check(frames[:1], Capture())
    info = model.info.model_copy(update={"capture": Capture(camera={"ExposureTime": 100.0})})
    exposed = Model(pack(onnx.load(sim_model), info))
    exposed.check(frames[:1], Capture(camera={"ExposureTime": 100.4, "Gain": 3.0}))
    with pytest.raises(InputError, match=r"ExposureTime is 150.0, but .* at 100.0"):
        exposed.check(frames[:1], Capture(camera={"ExposureTime": 150.0}))


@given(count=st.integers(1, 300))
def test_padding_to_fixed_batches_changes_no_output(model, frames, count):
    images = model.info.preparation.apply(frames[:count])
    session = cpu_session(model.content)
    bound = BoundRunner(session, model.info.preparation.input_size, memory="cpu")
    for ours, plain in zip(bound(images), session.run(None, {"image": images}), strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-5)


@pytest.mark.parametrize("device", ["cuda", "tensorrt"])
def test_a_gpu_that_is_asked_for_runs_or_fails_aloud(sim_model, model, frames, device):
    try:
        on_gpu = Model.load(sim_model, device)
    except MeltwatchError as error:
        assert "--device cpu" in str(error)  # noqa: PT017
    else:
        assert on_gpu.device == device
        np.testing.assert_allclose(
            on_gpu.predict(frames).score, model.predict(frames).score, atol=1e-5
        )


def test_the_shift_is_the_mean_wasserstein_distance():
    first, second = np.random.default_rng(0).normal(
        [[[0, 0]], [[1, 0]]], [[[1, 1]], [[1, 3]]], (2, 5000, 2)
    )
    exact = np.mean([wasserstein_distance(first[:, n], second[:, n]) for n in range(2)])
    assert wasserstein_shift(quantiles(first), quantiles(second)) == pytest.approx(exact, rel=0.02)


def test_the_registry_notices_a_changed_file(model, camera_model, tmp_path):
    registry = Registry(tmp_path)
    registry.add(model)
    assert registry.load(model.id).content == model.content
    registry.path(model.id).write_bytes(camera_model.read_bytes())
    with pytest.raises(InputError, match="has changed"):
        registry.load(model.id)
    with pytest.raises(InputError, match="has no model"):
        registry.load("../elsewhere")


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(ZeroDivisionError), whole_file(tmp_path / "out") as draft:
        draft.write_text("half") / 0
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}
